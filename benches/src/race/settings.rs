//! An optimizer with all its settings, ready to run on any contest.

use std::fmt;

use burn::module::ParamGroup;
use burn_curvature::{Batch, Parameters};
use burn_nystrom::{Error, MinimizerConfig, NystromConfig, Probes, SketchConfig, SketchSize};
use rand::{SeedableRng, rngs::ChaCha8Rng, seq::SliceRandom};
use serde::{Deserialize, Serialize};

use super::Contest;
use crate::Stepper;
use crate::baselines::{self, Baseline, Observer, Progress};

/// An optimizer and its settings.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Settings {
    /// The default, untuned.
    Nystrom,
    /// The default with m = 0.
    NoSketch,
    /// The NGD preset.
    Ngd,
    /// The NGD1 preset, with this share of the columns in place of its 50.
    Ngd1(Option<f64>),
    /// The NGD2 preset.
    Ngd2,
    /// The NSGD preset.
    Nsgd(Descent),
    /// Burn's Adam.
    Adam(Descent),
    /// Burn's SGD with a momentum of 0.9.
    Sgd(Descent),
    /// One of the full-batch baselines.
    Baseline(Baseline),
}

/// The rate and the batches of an optimizer without a line search.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Descent {
    /// The learning rate.
    pub rate: f64,
    /// The rows in a shuffled mini-batch; all rows if `None`.
    pub batch: Option<usize>,
    /// The most epochs. With mini-batches, the rate falls linearly to 0 over them.
    pub epochs: usize,
}

impl Settings {
    /// The part that is tuned on a grid, if there is one.
    pub(super) fn descent(&mut self) -> Option<&mut Descent> {
        match self {
            Self::Nsgd(descent) | Self::Adam(descent) | Self::Sgd(descent) => Some(descent),
            _ => None,
        }
    }

    pub(super) fn run<C: Contest>(
        self,
        contest: &C,
        model: C::Model,
        observer: Observer<'_>,
    ) -> anyhow::Result<()> {
        let loss = contest.loss();
        let sized = |config: MinimizerConfig, size| {
            config.with_sketch(Some(SketchConfig::new(size, Probes::Columns)))
        };
        let config = match self {
            Self::Nystrom => MinimizerConfig::new(),
            Self::NoSketch => sized(MinimizerConfig::new(), SketchSize::Count(0)),
            Self::Ngd => MinimizerConfig::ngd(),
            Self::Ngd1(None) => MinimizerConfig::ngd1(),
            Self::Ngd1(Some(share)) => sized(MinimizerConfig::ngd1(), SketchSize::Fraction(share)),
            Self::Ngd2 => MinimizerConfig::ngd2(),
            Self::Nsgd(descent) => {
                let epoch = descent.batches(contest.data().rows());
                let stepper = Stepper::nystrom(&NystromConfig::nsgd().with_refresh_interval(epoch));
                return descent.run(contest, model, stepper, observer);
            }
            Self::Adam(descent) => return descent.run(contest, model, Stepper::adam(), observer),
            Self::Sgd(descent) => return descent.run(contest, model, Stepper::sgd(), observer),
            Self::Baseline(baseline) => {
                return baseline.minimize(model, contest.data(), loss, observer).map(drop);
            }
        };
        baselines::minimize(&config, model, contest.data(), loss, observer).map(drop)
    }
}

impl Descent {
    fn batches(self, rows: usize) -> usize {
        self.batch.map_or(1, |size| rows.div_ceil(size.max(1)))
    }

    fn run<C: Contest>(
        self,
        contest: &C,
        mut model: C::Model,
        mut stepper: Stepper,
        observer: Observer<'_>,
    ) -> anyhow::Result<()> {
        let parameters = Parameters::of(&model, &ParamGroup::all())?;
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let mut order: Vec<i64> = (0..contest.data().rows() as i64).collect();
        let mut products = 0;
        for epoch in 0..self.epochs {
            let batches = self.batches(order.len());
            if self.batch.is_some() {
                order.shuffle(&mut random);
            }
            for index in 0..batches {
                let (rate, batch) = if self.batch.is_some() {
                    // Batches of one size, since a short last one would give its rows more weight.
                    let rows = index * order.len() / batches..(index + 1) * order.len() / batches;
                    let spent = (epoch * batches + index) as f64 / (self.epochs * batches) as f64;
                    (self.rate * (1.0 - spent), contest.select(&order[rows]))
                } else {
                    (self.rate, contest.data().clone())
                };
                model = match stepper.step(rate, model, batch, contest.loss()) {
                    // At too high a rate NSGD diverges and refuses to go on.
                    Err(Error::NotFinite(_)) => return Ok(()),
                    stepped => stepped?,
                };
                products += stepper.products()?;
            }
            let (weights, passes) = (parameters.read(&model), epoch as f64 + 1.0);
            let progress =
                Progress { weights, loss: f64::NAN, gradients: passes, products, passes };
            if observer(progress).is_break() {
                break;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nystrom => write!(f, "defaults"),
            Self::NoSketch => write!(f, "m = 0"),
            Self::Ngd | Self::Ngd1(None) | Self::Ngd2 => write!(f, "preset"),
            Self::Ngd1(Some(share)) => write!(f, "m = {:.0}% of d", 100.0 * share),
            Self::Nsgd(descent) | Self::Adam(descent) | Self::Sgd(descent) => match *descent {
                Descent { rate, batch: None, .. } => write!(f, "rate {rate:.2e}, full batch"),
                Descent { rate, batch: Some(size), epochs } => {
                    write!(f, "rate {rate:.2e}, batches of {size}, {epochs} epochs")
                }
            },
            Self::Baseline(Baseline::GradientDescent | Baseline::Newton) => write!(f, "Armijo"),
            Self::Baseline(Baseline::SubspaceNewton(size)) => write!(f, "{size} coordinates"),
            Self::Baseline(Baseline::NewtonSketch(share)) => {
                write!(f, "at least {:.0}% of the rows", 100.0 * share)
            }
            Self::Baseline(Baseline::Lbfgs(pairs)) => write!(f, "{pairs} pairs"),
        }
    }
}
