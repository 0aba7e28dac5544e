//! Mini-batch races as tables and a plot.

use std::{fmt, path::Path};

use clap::ValueEnum;
use support::{BarChart, Table};

use crate::race::{Entrant, Report, Standing};

const MEAN: &str = "geometric mean";

/// Prints one race.
pub struct MiniBatchTable<'a>(pub &'a Report);

/// Several races side by side, as times sooner than Adam.
pub struct Overview<'a>(pub &'a [Report]);

fn show(value: Option<f64>, decimals: usize) -> String {
    value.map_or("-".into(), |value| format!("{value:.decimals$}"))
}

fn loss(value: Option<f64>) -> String {
    value.map_or("diverged".into(), |value| format!("{value:.3e}"))
}

/// Adam's time over that of `run`, if it got to the target.
fn sooner(report: &Report, run: &Standing) -> Option<f64> {
    Some(report.standing(Entrant::Adam)?.seconds_to_target? / run.seconds_to_target?)
}

impl fmt::Display for MiniBatchTable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let report = self.0;
        let mut table = Table::new([
            "optimizer",
            "settings",
            "steps",
            "seconds to target",
            "times sooner",
            "validation loss",
            "accuracy",
        ]);
        for run in &report.runs {
            table.row([
                run.optimizer.clone(),
                run.settings.clone(),
                run.gradients.to_string(),
                show(run.seconds_to_target, 2),
                show(sooner(report, run), 2),
                loss(run.final_gap),
                show(run.test_error.map(|error| 1.0 - error), 4),
            ]);
        }
        write!(f, "{}: target {}\n\n{table}", report.problem, loss(report.target))?;
        if let Some(adam) = report.equal_time.first() {
            let mut table = Table::new([
                "in equal time",
                "settings",
                "steps",
                "seconds",
                "validation loss",
                "times below",
                "at a constant 0.001",
            ]);
            for stint in &report.equal_time {
                table.row([
                    stint.optimizer.clone(),
                    stint.schedule.to_string(),
                    stint.schedule.steps.to_string(),
                    show(Some(stint.seconds), 2),
                    loss(stint.loss),
                    show(adam.loss.zip(stint.loss).map(|(adams, own)| adams / own), 1),
                    loss(stint.loss_at_usual_rate),
                ]);
            }
            write!(f, "\n{table}")?;
        }
        if report.untuned.is_empty() {
            return Ok(());
        }

        let mut table =
            Table::new(["untuned", "rate", "training loss", "best accuracy", "its range"]);
        for swap in &report.untuned {
            table.row([
                swap.optimizer.clone(),
                if swap.constant_rate { "constant 0.001" } else { "Adam's best" }.into(),
                loss(swap.training_loss),
                show(swap.accuracy, 4),
                show(swap.accuracy_range, 4),
            ]);
        }
        write!(f, "\n{table}")
    }
}

impl Overview<'_> {
    /// Writes `mini-batch.svg` into `folder`.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn plot(&self, folder: &Path) -> anyhow::Result<()> {
        self.chart().save(folder.join("mini-batch.svg"))
    }

    fn chart(&self) -> BarChart {
        let workload = |report: &Report| report.problem.split(',').take(1).collect();
        let rivals = Entrant::value_variants().iter().filter(|it| **it != Entrant::Adam);
        let mut entered: Vec<_> = rivals
            .filter(|it| self.0.iter().any(|report| report.standing(**it).is_some()))
            .collect();
        // Those that race on mini-batches alone come first, ours at their head.
        entered.sort_by_key(|entrant| entrant.races_full_batch());
        let series = entered.into_iter().map(|&entrant| {
            let mut ratios: Vec<_> =
                self.0.iter().map(|report| sooner(report, report.standing(entrant)?)).collect();
            let product: Option<f64> = ratios.iter().copied().product();
            ratios.push(product.map(|product| product.powf(1.0 / self.0.len() as f64)));
            (entrant.to_string(), ratios)
        });
        BarChart {
            title: "Times sooner than tuned Adam, to its validation loss".into(),
            groups: self.0.iter().map(workload).chain([MEAN.into()]).collect(),
            series: series.collect(),
        }
    }
}

impl fmt::Display for Overview<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let BarChart { title, groups, series } = self.chart();
        let mut table = Table::new(["optimizer".into()].into_iter().chain(groups));
        for (name, ratios) in series {
            table.row([name].into_iter().chain(ratios.into_iter().map(|ratio| show(ratio, 2))));
        }
        write!(f, "{title}. A dash: not within twice its steps.\n\n{table}")
    }
}
