//! An optimizer with all its settings, ready to run on any contest.

use std::{fmt, mem::discriminant, ops::ControlFlow};

use burn::module::ParamGroup;
use burn_curvature::{Batch, Parameters};
use burn_nystrom::{MinimizerConfig, NystromConfig, Probes, SketchConfig, SketchSize};
use serde::{Deserialize, Serialize};

use super::training::epoch;
use super::{Contest, Schedule, Training};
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
    /// An entrant of a mini-batch race.
    Scheduled(Schedule),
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

    pub(super) fn has_rate(mut self) -> bool {
        self.descent().is_some()
    }

    /// Whether its rate falls to 0, so that it must know its length from the start.
    pub(super) fn decays(mut self) -> bool {
        self.descent().is_some_and(|descent| descent.batch.is_some())
    }

    /// The same with its rate falling, or its run ending, after this many `epochs`.
    pub(super) fn lasting(mut self, epochs: usize) -> Self {
        self.descent().into_iter().for_each(|descent| descent.epochs = epochs);
        self
    }

    /// The first of `known` with the same optimizer and batches, or else itself.
    pub(super) fn at_known_rate(self, known: impl IntoIterator<Item = Self>) -> Self {
        let kind = |mut it: Self| (discriminant(&it), it.descent().map(|descent| descent.batch));
        known.into_iter().find(|it| it.has_rate() && kind(*it) == kind(self)).unwrap_or(self)
    }

    /// Unless it `is_judged`, the weights and the products that `observer` sees may be stale.
    pub(super) fn run<C: Contest>(
        self,
        contest: &C,
        (model, is_judged): (C::Model, bool),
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
                let epoch = epoch(contest.data().rows(), descent.batch);
                let stepper = Stepper::nystrom(&NystromConfig::nsgd().with_refresh_interval(epoch));
                return descent.run(contest, (model, is_judged), stepper, observer);
            }
            Self::Adam(descent) => {
                return descent.run(contest, (model, is_judged), Stepper::adam(), observer);
            }
            Self::Sgd(descent) => {
                return descent.run(contest, (model, is_judged), Stepper::sgd(), observer);
            }
            Self::Baseline(baseline) => {
                return baseline.minimize(model, contest.data(), loss, observer).map(drop);
            }
            Self::Scheduled(_) => anyhow::bail!("these settings are for a mini-batch race"),
        };
        baselines::minimize(&config, model, contest.data(), loss, observer).map(drop)
    }
}

impl Descent {
    fn run<C: Contest>(
        self,
        contest: &C,
        (model, is_judged): (C::Model, bool),
        stepper: Stepper,
        observer: Observer<'_>,
    ) -> anyhow::Result<()> {
        let parameters = Parameters::of(&model, &ParamGroup::all())?;
        let (Self { rate, batch, epochs }, mut products) = (self, 0);
        let mut weights = parameters.read(&model);
        let epoch = epoch(contest.data().rows(), batch);
        let steps = epochs * epoch;
        let rate = |step| batch.map_or(rate, |_| rate * (1.0 - step as f64 / steps as f64));
        let training = Training { steps, rate, batch, seed: 0 };
        let trained = training.run(contest, model, stepper, |steps, model, stepper| {
            // Asking for products and flattening weights are the judge's work, not the optimizer's.
            if is_judged {
                products += stepper.products()?;
            }
            if steps % epoch != 0 {
                return Ok(ControlFlow::Continue(()));
            }
            if is_judged {
                weights = parameters.read(model);
            }
            let (weights, passes) = (weights.clone(), (steps / epoch) as f64);
            Ok(observer(Progress { weights, loss: f64::NAN, gradients: passes, products, passes }))
        });
        trained.map(drop)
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
            Self::Scheduled(schedule) => schedule.fmt(f),
        }
    }
}
