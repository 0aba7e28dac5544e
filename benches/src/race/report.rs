//! The result of a race, as a table, plots and JSON.

use std::{fmt, fs, path::Path};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use support::{LinePlot, Table, write_json};

use super::clock::{Checkpoint, Trace};
use super::{Entrant, Goal, Schedule, Settings};
use crate::Model;

/// Version 2 added the mini-batch races. A report of version 1 is one of version 2 as it stands.
const VERSION: u32 = 2;
/// What the test error of least squares is called.
const RMSE: &str = "test RMSE";

/// One race.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    /// The version of this format.
    pub version: u32,
    /// The data and the penalty.
    pub problem: String,
    /// The linear model; `None` for a network.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<Model>,
    /// The least value of the objective; `None` for a network.
    pub optimum: Option<f64>,
    /// For a network, the loss at which tuned Adam ends.
    pub target: Option<f64>,
    /// Each entrant's best run.
    pub runs: Vec<Standing>,
    /// In a mini-batch race, the Adam run that sets the target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pacemaker: Option<Schedule>,
    /// In a mini-batch race, the runs without tuning, if they were asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untuned: Vec<Swap>,
    /// In a mini-batch race without noise, the runs that take as long as the one that sets the target.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub equal_time: Vec<Stint>,
    /// The name of the graphics adapter, if the race ran on one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub adapter: Option<String>,
    /// In a race on a time budget, what that meant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Conditions>,
}

/// How a race was fitted into its time budget.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Conditions {
    /// The time of all entrants' first short runs, in which a GPU compiles its kernels.
    pub warm_up_seconds: f64,
    /// In a full-batch race, the time after which a run is stopped.
    pub longest_run_seconds: Option<f64>,
    /// The entrants that had settings left to try when their share of the budget was spent.
    pub search_cut_short: Vec<String>,
}

impl Conditions {
    /// Notes that the search of `entrant` ended, and whether it `is_cut` short.
    pub(super) fn searched(&mut self, entrant: Entrant, is_cut: bool) {
        if is_cut && !self.search_cut_short.contains(&entrant.to_string()) {
            self.search_cut_short.push(entrant.to_string());
        }
    }
}

impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Warm-up, which no time above includes: {:.1} s.", self.warm_up_seconds)?;
        if let Some(seconds) = self.longest_run_seconds {
            write!(f, " The limit on a run: {seconds:.1} s.")?;
        }
        if self.search_cut_short.is_empty() {
            return Ok(());
        }
        write!(f, " Time ran out in the tuning of {}.", self.search_cut_short.join(", "))
    }
}

/// One optimizer's runs of a given duration. Each figure is the median of the seeds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Stint {
    /// The entrant's name.
    pub optimizer: String,
    /// Its best schedule of that duration.
    pub schedule: Schedule,
    /// The time that it took.
    pub seconds: f64,
    /// The last validation loss; `None` if the runs diverged.
    pub loss: Option<f64>,
    /// The same after as long at a constant rate of 10⁻³.
    pub loss_at_usual_rate: Option<f64>,
}

/// One optimizer's runs at a rate that was not chosen for it. Each figure is the median of the seeds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Swap {
    /// `adam` or `layer-nystrom`.
    pub optimizer: String,
    /// Whether the rate is a constant 10⁻³; otherwise it is tuned Adam's schedule.
    pub constant_rate: bool,
    /// The last loss on the training rows; `None` if the runs diverged.
    pub training_loss: Option<f64>,
    /// The best validation accuracy, if there are labels.
    pub accuracy: Option<f64>,
    /// The highest of the seeds' accuracies less the lowest.
    pub accuracy_range: Option<f64>,
}

/// One entrant's best run. A time is `None` if the run never got there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Standing {
    /// The entrant's name.
    pub optimizer: String,
    /// Its settings in words.
    pub settings: String,
    /// Its settings in the form that a later race can use again.
    pub configuration: Settings,
    /// The seconds to a relative gap of 10⁻⁴.
    #[serde(rename = "seconds_to_1e-4")]
    pub seconds_to_coarse: Option<f64>,
    /// The seconds to a relative gap of 10⁻⁶.
    #[serde(rename = "seconds_to_1e-6")]
    pub seconds_to_fine: Option<f64>,
    /// The seconds to the finish: a gap of 10⁻⁶, or a network's target.
    pub seconds_to_target: Option<f64>,
    /// The same in the first run of an untuned entrant, in which a GPU compiles its kernels.
    pub first_run_seconds: Option<f64>,
    /// The gradients of the whole data that the run took; in a mini-batch race, its steps.
    pub gradients: f64,
    /// The curvature products that it took.
    pub products: usize,
    /// The last relative gap, or a network's last loss; `None` if the run diverged.
    pub final_gap: Option<f64>,
    /// The last share of test rows classed wrongly; for least squares, the root mean square error
    /// in the target's units.
    pub test_error: Option<f64>,
    #[serde(skip)]
    pub(super) checkpoints: Vec<Checkpoint>,
}

impl Standing {
    /// An entrant that has yet to run.
    pub(super) fn entered(entrant: Entrant, settings: Settings) -> Self {
        Self {
            optimizer: entrant.to_string(),
            settings: settings.to_string(),
            configuration: settings,
            seconds_to_coarse: None,
            seconds_to_fine: None,
            seconds_to_target: None,
            first_run_seconds: None,
            gradients: 0.0,
            products: 0,
            final_gap: None,
            test_error: None,
            checkpoints: Vec::new(),
        }
    }

    pub(super) fn new(
        entrant: Entrant,
        trace: Trace,
        goal: Goal,
        first_run_seconds: Option<f64>,
    ) -> Self {
        let [coarse, fine] = goal.marks().map(|mark| trace.reaching(mark).map(|it| it.seconds));
        let has_optimum = matches!(goal, Goal::Optimum { .. });
        let last = trace.checkpoints.last();
        Self {
            seconds_to_coarse: coarse.filter(|_| has_optimum),
            seconds_to_fine: fine.filter(|_| has_optimum),
            seconds_to_target: fine,
            first_run_seconds,
            gradients: last.map_or(0.0, |last| last.gradients),
            products: last.map_or(0, |last| last.products),
            final_gap: Some(trace.final_gap()).filter(|gap| gap.is_finite()),
            test_error: last.and_then(|last| last.test_error),
            checkpoints: trace.checkpoints,
            ..Self::entered(entrant, trace.settings)
        }
    }
}

impl Report {
    pub(super) fn new(problem: String, goal: Goal, runs: Vec<Standing>) -> Self {
        let (model, optimum, target) = match goal {
            Goal::Optimum { model, optimum, .. } => (Some(model), Some(optimum), None),
            Goal::Loss(loss) => (None, None, Some(loss)),
        };
        Self {
            version: VERSION,
            problem,
            model,
            optimum,
            target,
            runs,
            pacemaker: None,
            untuned: Vec::new(),
            equal_time: Vec::new(),
            adapter: None,
            conditions: None,
        }
    }

    /// The settings of `entrant` in the first of `reports` that has it race on `problem`.
    pub(super) fn settings(reports: &[Self], problem: &str, entrant: Entrant) -> Option<Settings> {
        let mut reports = reports.iter().filter(|report| report.problem == problem);
        Some(reports.find_map(|report| report.standing(entrant))?.configuration)
    }

    pub(super) fn standing(&self, entrant: Entrant) -> Option<&Standing> {
        self.runs.iter().find(|run| run.optimizer == entrant.to_string())
    }

    /// The mini-batch races that the manual reports, with their tuned schedules.
    pub fn stored() -> Vec<Self> {
        Self::parse(include_bytes!("../../tuned.json")).expect("the stored reports are valid")
    }

    /// Writes one report as a JSON object, or several as an array of them.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(path: &Path, reports: &[Self]) -> anyhow::Result<()> {
        match reports {
            [report] => write_json(path, report),
            reports => write_json(path, &reports),
        }
    }

    /// Reads what [`save`](Self::save) wrote.
    ///
    /// # Errors
    /// If the file cannot be read or holds anything else.
    pub fn load(path: &Path) -> anyhow::Result<Vec<Self>> {
        let read = || Self::parse(&fs::read(path)?);
        read().with_context(|| format!("cannot read the report {}", path.display()))
    }

    fn parse(json: &[u8]) -> anyhow::Result<Vec<Self>> {
        let reports: Vec<Self> = serde_json::from_value(match serde_json::from_slice(json)? {
            Value::Array(reports) => reports.into(),
            report => vec![report].into(),
        })?;
        let known = |report: &Self| (1..=VERSION).contains(&report.version);
        ensure!(reports.iter().all(known), "this build reads versions 1 to {VERSION}");
        Ok(reports)
    }

    /// Writes `gap.svg` into `folder`, and `test-error.svg` if there are test sets, with a panel for
    /// each report.
    ///
    /// # Errors
    /// If a file cannot be written.
    pub fn plot(folder: &Path, reports: &[Self]) -> anyhow::Result<()> {
        let gaps = reports.iter().map(|report| match report.optimum {
            // The last step often goes far past the finish, which is where the plot ends.
            Some(_) => report.panel("relative gap", |it| Some(it.gap.clamp(1e-6, 10.0))).log_y(),
            None => report.panel("training loss", |it| Some(it.gap)).log_y(),
        });
        let tested = reports.iter().filter(|it| it.runs.iter().any(|run| run.test_error.is_some()));
        // At w = 0 every row is a tie and counts as wrong, which would flatten the rest of the plot.
        let error = |it: &Checkpoint| it.test_error.filter(|error| *error < 1.0);
        let errors = tested.map(|report| match report.model {
            Some(Model::LeastSquares) => report.panel(RMSE, |it| it.test_error).log_y(),
            _ => report.panel("test error", error),
        });
        for (name, panels) in
            [("gap.svg", gaps.collect::<Vec<_>>()), ("test-error.svg", errors.collect())]
        {
            match &panels[..] {
                // One from an earlier run would pass for this one's.
                [] if folder.join(name).exists() => std::fs::remove_file(folder.join(name))?,
                [] => {}
                [panel] => panel.save(folder.join(name))?,
                panels => LinePlot::save_grid(folder.join(name), panels, 2)?,
            }
        }
        Ok(())
    }

    fn panel(&self, label: &str, value: impl Fn(&Checkpoint) -> Option<f64>) -> LinePlot {
        self.runs.iter().fold(
            LinePlot::new(&self.problem, "seconds", label).log_x(),
            |plot, run| {
                let twins =
                    self.runs.iter().filter(|other| other.optimizer == run.optimizer).count() > 1;
                let points = run.checkpoints.iter().filter_map(|it| Some((it.seconds, value(it)?)));
                plot.series(if twins { &run.settings } else { &run.optimizer }, points)
            },
        )
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn show(value: Option<f64>, format: impl Fn(f64) -> String) -> String {
            value.map_or("-".into(), format)
        }
        fn time(seconds: Option<f64>) -> String {
            show(seconds, |seconds| format!("{:.1}", 1e3 * seconds))
        }
        type Column = (&'static str, fn(&Standing) -> String);
        let (value, finish, last) = match self.optimum {
            Some(optimum) => (format!("optimum {optimum:.12}"), "ms to 1e-6", "final gap"),
            None => (
                show(self.target, |loss| format!("target {loss:.3e}")),
                "ms to target",
                "final loss",
            ),
        };
        let error: Column = match self.model {
            Some(Model::LeastSquares) => {
                (RMSE, |run| show(run.test_error, |it| format!("{it:.3e}")))
            }
            _ => ("test error", |run| show(run.test_error, |it| format!("{:.2}%", 100.0 * it))),
        };
        let mut columns: Vec<Column> = vec![
            ("optimizer", |run| run.optimizer.clone()),
            ("settings", |run| run.settings.clone()),
            ("ms to 1e-4", |run| time(run.seconds_to_coarse)),
            (finish, |run| time(run.seconds_to_target)),
            ("first run, ms", |run| time(run.first_run_seconds)),
            ("gradients", |run| run.gradients.to_string()),
            ("products", |run| run.products.to_string()),
            (last, |run| show(run.final_gap, |gap| format!("{gap:.1e}"))),
            error,
        ];
        columns
            .retain(|(name, cell)| *name == finish || self.runs.iter().any(|run| cell(run) != "-"));
        let mut table = Table::new(columns.iter().map(|column| column.0));
        for run in &self.runs {
            table.row(columns.iter().map(|column| column.1(run)));
        }
        write!(f, "{}: {value}\n\n{table}", self.problem)
    }
}
