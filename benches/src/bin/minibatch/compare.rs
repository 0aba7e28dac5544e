//! The table of one problem.

use anyhow::Result;
use benches::networks::{Problem, Suite, Task};
use burn::module::Module;
use burn::tensor::Device;
use burn_nystrom::{Matrix, NystromConfig, SketchConfig, SketchSize};
use support::{Table, median};

use crate::run::{Outcome, Plan};

const ROWS: usize = 8192;
const BATCH_SIZE: usize = 128;

/// Prints Adam at its best rate beside this project's optimizer at the same rate.
pub fn compare(task: Task, suite: Suite, seeds: u64, device: &Device) -> Result<()> {
    let bench = Bench { problem: Problem::new(task, suite, ROWS, device), seeds };
    let epochs = match task {
        Task::Logistic | Task::Mlp => 20,
        Task::Cnn => 6,
        Task::Regression => 30,
    };
    let steps = epochs * ROWS / BATCH_SIZE;
    let adam = bench.tune(Plan { nystrom: None, rate: 0.01, steps, batch_size: BATCH_SIZE })?;

    let default = NystromConfig::new();
    let off =
        default.clone().with_sketch(SketchConfig { size: SketchSize::Count(0), ..default.sketch });
    let hessian = default.clone().with_matrix(Matrix::Hessian);
    let automatic = default.clone().with_automatic_rate(true);
    let plan =
        |config: Option<&NystromConfig>, rate| Plan { nystrom: config.cloned(), rate, ..adam };
    let mut rows = vec![
        ("Adam", adam.clone()),
        ("Nyström", plan(Some(&default), adam.rate)),
        ("Nyström, sketch off", plan(Some(&off), adam.rate)),
        ("Nyström, Hessian", plan(Some(&hessian), adam.rate)),
        ("Nyström, automatic rate", plan(Some(&automatic), 1.0)),
        ("Adam, rate × 10", plan(None, 10.0 * adam.rate)),
        ("Nyström, rate × 10", plan(Some(&default), 10.0 * adam.rate)),
        ("Adam, rate × 100", plan(None, 100.0 * adam.rate)),
        ("Nyström, rate × 100", plan(Some(&default), 100.0 * adam.rate)),
    ];
    let mut outcomes = bench.medians(&rows.iter().map(|(_, plan)| plan).collect::<Vec<_>>())?;
    if task == Task::Regression {
        let steps = (steps as f64 * outcomes[1].seconds / outcomes[0].seconds).ceil() as usize;
        let longer = bench.tune(Plan { steps, ..adam })?;
        outcomes.insert(1, bench.medians(&[&longer])?.remove(0));
        rows.insert(1, ("Adam, equal time", longer));
    }

    let header = [
        "Optimizer",
        "Rate",
        "Training loss",
        "Against Adam",
        "Test accuracy",
        "Seconds",
        "Against Adam",
    ];
    let mut table = Table::new(header);
    for ((name, plan), outcome) in rows.iter().zip(&outcomes) {
        table.row([
            name.to_string(),
            plan.rate.to_string(),
            format!("{:.2e}", outcome.loss),
            format!("{:.2}", outcome.loss / outcomes[0].loss),
            outcome.test_accuracy.map_or("–".into(), |share| format!("{share:.3}")),
            format!("{:.3}", outcome.seconds),
            format!("{:.2}", outcome.seconds / outcomes[0].seconds),
        ]);
    }
    let parameters = bench.problem.network(0).num_params();
    println!(
        "{task:?}: {parameters} parameters, {epochs} epochs, median of {seeds} seeds\n\n{table}"
    );
    Ok(())
}

struct Bench {
    problem: Problem,
    seeds: u64,
}

impl Bench {
    /// The median outcome of each plan. They take turns, so that a slow spell hits all alike.
    fn medians(&self, plans: &[&Plan]) -> Result<Vec<Outcome>> {
        let mut runs: Vec<Vec<Outcome>> = plans.iter().map(|_| Vec::new()).collect();
        for seed in 0..self.seeds {
            for (plan, runs) in plans.iter().zip(&mut runs) {
                runs.push(plan.run(&self.problem, seed)?);
            }
        }
        let summarise = |runs: Vec<Outcome>| {
            let accuracies: Option<Vec<f64>> = runs.iter().map(|run| run.test_accuracy).collect();
            Outcome {
                loss: median(&runs.iter().map(|run| run.loss).collect::<Vec<_>>()),
                test_accuracy: accuracies.as_deref().map(median),
                seconds: median(&runs.iter().map(|run| run.seconds).collect::<Vec<_>>()),
            }
        };
        Ok(runs.into_iter().map(summarise).collect())
    }

    /// Doubles or halves the rate for as long as the median training loss falls.
    fn tune(&self, mut best: Plan) -> Result<Plan> {
        let start = best.rate;
        let mut least = self.medians(&[&best])?[0].loss;
        for factor in [2.0, 0.5] {
            loop {
                let trial = Plan { rate: best.rate * factor, ..best.clone() };
                let loss = self.medians(&[&trial])?[0].loss;
                if loss >= least {
                    break;
                }
                (best, least) = (trial, loss);
            }
            if best.rate != start {
                break;
            }
        }
        Ok(best)
    }
}
