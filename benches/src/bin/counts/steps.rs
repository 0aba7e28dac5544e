//! The optimizers, and the traffic of each of their steps.

use std::{fmt, ops::ControlFlow};

use anyhow::{Context, Result};
use benches::Stepper;
use benches::baselines::{self, Baseline, Observer, Progress};
use benches::networks::{Network, Problem};
use benches::race::Training;
use burn_nystrom::{LayerNystromConfig, MinimizerConfig, NystromConfig};
use clap::ValueEnum;
use serde::Serialize;
use support::progress;

use crate::tally::{Tally, Traffic};

/// The steps of a run. They take in a refresh, and the first sketch of exact curvature.
const STEPS: usize = 40;
/// The first mini-batch steps are not counted, since each of them refreshes.
const SETTLING: usize = 12;

/// An optimizer, with its default settings.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Optimizer {
    /// Burn's Adam.
    Adam,
    /// `LayerNystromConfig`.
    LayerNystrom,
    /// `NystromConfig`.
    ExactNystrom,
    /// The same with its automatic rate.
    AutomaticRate,
    /// `NystromConfig::nsgd`, with a sketch every 20 steps.
    Nsgd,
    /// Burn's L-BFGS, with 20 pairs.
    Lbfgs,
    /// `minimize`.
    Minimize,
}

/// What a step does besides taking a gradient and moving the weights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Plain,
    /// It factors each layer's covariances.
    Refresh,
    /// It takes products with the exact curvature.
    Sketch,
}

/// One step, or for a full-batch optimizer one line search.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Step {
    optimizer: Optimizer,
    pub kind: Kind,
    pub gradients: usize,
    #[serde(flatten)]
    pub traffic: Traffic,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Plain, Self::Refresh, Self::Sketch];
}

impl Optimizer {
    /// Trains on all the rows of `problem`, which are on the device already.
    pub fn count(self, problem: &Problem, tally: &Tally) -> Result<Vec<Step>> {
        let _spinner = progress::spinner(format!("Counting {self}"));
        let (layer, exact) = (LayerNystromConfig::new(), NystromConfig::new());
        let (start, rows) = (problem.network(0), &problem.train);
        let stepper = match self {
            Self::Adam => Stepper::adam(),
            Self::LayerNystrom => Stepper::Burn(layer.init()),
            Self::ExactNystrom => Stepper::nystrom(&exact),
            Self::AutomaticRate => Stepper::nystrom(&exact.with_automatic_rate(true)),
            Self::Nsgd => Stepper::nystrom(&NystromConfig::nsgd().with_refresh_interval(20)),
            Self::Lbfgs => {
                return self.searches(tally, |observer| {
                    Baseline::Lbfgs(20).minimize(start, rows, Network::loss, observer)
                });
            }
            Self::Minimize => {
                return self.searches(tally, |observer| {
                    baselines::minimize(
                        &MinimizerConfig::new(),
                        start,
                        rows,
                        Network::loss,
                        observer,
                    )
                });
            }
        };

        let has_layers = !matches!(self, Self::Adam | Self::Nsgd);
        let rate = if self == Self::AutomaticRate { 1.0 } else { 1e-3 };
        let training = Training { steps: STEPS, rate: |_| rate, batch: None, seed: 0 };
        let mut steps = Vec::new();
        let trained = training.run(problem, start, stepper, |step, _, stepper| {
            let traffic = tally.take()?;
            let kind = match stepper.products()? {
                0 if has_layers && step % layer.refresh_interval == 0 => Kind::Refresh,
                0 => Kind::Plain,
                _ => Kind::Sketch,
            };
            // Asking for the products is a read, and not the step's.
            tally.take()?;
            steps.push(Step { optimizer: self, kind, gradients: 1, traffic });
            Ok(ControlFlow::Continue(()))
        })?;
        trained.with_context(|| format!("{self} diverged"))?;
        Ok(steps.split_off(SETTLING))
    }

    /// The steps of a full-batch `run` after its first, which also sets it up.
    fn searches(
        self,
        tally: &Tally,
        run: impl FnOnce(Observer<'_>) -> Result<Network>,
    ) -> Result<Vec<Step>> {
        let mut seen = Vec::new();
        run(&mut |Progress { gradients, products, .. }| {
            seen.push(tally.take().map(|traffic| (gradients as usize, products, traffic)));
            if seen.len() < STEPS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        let seen = seen.into_iter().collect::<Result<Vec<_>>>()?;
        let steps = seen.array_windows().map(|&[before, (gradients, products, traffic)]| Step {
            optimizer: self,
            kind: if products > before.1 { Kind::Sketch } else { Kind::Plain },
            gradients: gradients - before.0,
            traffic,
        });
        Ok(steps.collect())
    }
}

impl fmt::Display for Optimizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
