//! Who races, under which limits, and on which generated problems.

use anyhow::{Context, ensure};
use burn::tensor::Device;
use burn_curvature::Batch;
use clap::ValueEnum;

use super::clock::Trace;
use super::tuning::Tuner;
use super::{Contest, Entrant, Goal, Report, Settings, Standing};
use crate::dataset::Dataset;
use crate::generated::Generator;
use crate::linear::LinearProblem;
use crate::networks::Problem;

/// The rows of a network's data, and the epochs of the Adam run that sets its target.
const NETWORK_ROWS: usize = 2048;
const NETWORK_EPOCHS: usize = 100;
/// The shares of the columns in the published study of the sketch's size.
const SKETCH_SHARES: [f64; 6] = [0.01, 0.02, 0.05, 0.1, 0.15, 0.2];

/// A generated problem. They run in this order, the quick ones first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Builtin {
    /// Logistic, 50,000×22 like ijcnn1.
    Tall,
    /// Logistic, 300×10,000.
    Wide,
    /// Logistic, 40,000×100, with under 1% of the rows positive.
    Rare,
    /// Logistic, 20,000×100, with feature scales from 0.03 to 30 that are not standardised.
    Unscaled,
    /// A tanh network that fits a smooth function.
    Regression,
    /// Logistic, 6,000×5,000 like gisette, ill-conditioned.
    Dense,
    /// Logistic, 200,000×2,000. Run by default on a hardware GPU only.
    Large,
    /// A small convolutional classifier.
    Cnn,
}

/// The entrants and the rules of a race.
#[derive(Clone, Debug)]
pub struct Lineup {
    /// The optimizers.
    pub entrants: Vec<Entrant>,
    /// Races NGD1 with 1% to 20% of the columns in place of the entrants.
    pub sketch_sizes: bool,
    /// The device, without autodiff.
    pub device: Device,
    /// The most passes over the data.
    pub passes: usize,
    /// The timed repeats, of which the median counts.
    pub repeats: usize,
    /// After this long, an entrant that has yet to finish tries no further rate at full length.
    pub tuning_seconds: f64,
    /// Earlier reports, whose tuned settings are used again on problems of the same name.
    pub tuned: Vec<Report>,
}

impl Lineup {
    /// Races on the linear model of `train` with λ = `penalty`, to a relative gap of 10⁻⁶.
    ///
    /// # Errors
    /// If the penalty is not positive, the optimum cannot be proven or an entrant fails.
    pub fn linear(
        &self,
        name: &str,
        (train, test): (&Dataset, Option<&Dataset>),
        penalty: f64,
    ) -> anyhow::Result<Report> {
        ensure!(
            penalty > 0.0 && penalty.is_finite(),
            "the penalty must be positive, not {penalty}"
        );
        let contest = LinearProblem::new(train, test, penalty, &self.device);
        let optimum = contest.optimum().with_context(|| format!("cannot race on {name}"))?;
        let goal = Goal::Optimum { model: train.model(), initial: contest.initial(), optimum };
        self.race(format!("{name}, λ = {penalty:e}"), &contest, goal, None)
    }

    /// Races on a generated problem: once for each of `penalties` if it is a logistic one.
    ///
    /// # Errors
    /// As [`linear`](Self::linear), or if the problem does not fit in memory.
    pub fn builtin(&self, problem: Builtin, penalties: &[f64]) -> anyhow::Result<Vec<Report>> {
        let name = format!("{problem:?}").to_lowercase();
        let shape = |rows, features, correlation| Generator {
            rows,
            features,
            correlation,
            bias: 0.0,
            decades: 0.0,
        };
        let generator = match problem {
            Builtin::Dense => shape(6_000, 5_000, 0.99),
            Builtin::Tall => shape(50_000, 22, 0.8),
            Builtin::Wide => shape(300, 10_000, 0.99),
            Builtin::Rare => Generator { bias: -12.0, ..shape(40_000, 100, 0.9) },
            Builtin::Unscaled => Generator { decades: 3.0, ..shape(20_000, 100, 0.5) },
            Builtin::Large => shape(200_000, 2_000, 0.99),
            Builtin::Regression => return Ok(vec![self.network(name, Problem::waves)?]),
            Builtin::Cnn => return Ok(vec![self.network(name, Problem::patterns)?]),
        };
        let [train, test] = generator.generate()?;
        penalties
            .iter()
            .map(|&penalty| self.linear(&name, (&train, Some(&test)), penalty))
            .collect()
    }

    /// Races to the loss at which tuned Adam ends.
    fn network(&self, name: String, make: fn(usize, &Device) -> Problem) -> anyhow::Result<Report> {
        let contest = make(NETWORK_ROWS, &self.device.clone().autodiff());
        let epochs = NETWORK_EPOCHS.min(self.passes);
        let adam = self.best(&name, Entrant::Adam, &contest, Goal::Loss(0.0), epochs, None)?;
        self.race(name, &contest, Goal::Loss(adam.final_gap()), Some(adam))
    }

    fn race(
        &self,
        name: String,
        contest: &impl Contest,
        goal: Goal,
        adam: Option<Trace>,
    ) -> anyhow::Result<Report> {
        let sized = SKETCH_SHARES.map(|share| (Entrant::Ngd1, Some(Settings::Ngd1(Some(share)))));
        let field = match self.sketch_sizes {
            true => sized.to_vec(),
            false => (self.entrants.iter().filter(|entrant| entrant.races_full_batch()))
                .map(|entrant| (*entrant, None))
                .collect(),
        };
        let mut runs = Vec::new();
        for (entrant, settings) in field {
            eprintln!("{name}: {entrant}");
            let mut trace = match (settings, &adam) {
                (Some(settings), _) => {
                    Trace::record(contest, goal, settings, (self.passes as f64, f64::INFINITY))?
                }
                (None, adam) => {
                    let known = adam.clone().filter(|_| entrant == Entrant::Adam);
                    self.best(&name, entrant, contest, goal, self.passes, known)?
                }
            };
            // An entrant with a choice of settings has been warmed up by making it.
            let is_first = entrant.candidates(1).len() == 1 && trace.settings.descent().is_none();
            let first_run =
                trace.reaching(goal.marks()[1]).filter(|_| is_first).map(|it| it.seconds);
            trace.retime(contest, goal, self.repeats)?;
            runs.push(Standing::new(entrant, trace, goal, first_run));
        }
        Ok(Report::new(name, goal, runs))
    }

    fn best(
        &self,
        name: &str,
        entrant: Entrant,
        contest: &impl Contest,
        goal: Goal,
        passes: usize,
        known: Option<Trace>,
    ) -> anyhow::Result<Trace> {
        match Report::settings(&self.tuned, name, entrant) {
            Some(settings) => {
                Trace::record(contest, goal, settings, (passes as f64, f64::INFINITY))
            }
            None => {
                let candidates = entrant.candidates(contest.data().rows());
                Tuner::new(contest, goal, passes).with(known).best(candidates, self.tuning_seconds)
            }
        }
    }
}
