//! A mini-batch optimizer with its rate and its length.

use std::fmt;

use burn::optim::AdamConfig;
use burn_nystrom::{LayerNystromConfig, NystromConfig, Probes, SketchConfig, SketchSize};
use serde::{Deserialize, Serialize};

use crate::networks::Network;
use crate::{Stepper, baselines};

/// The rate rises over the first of this many parts of a run.
const WARM_UP: usize = 20;

/// An optimizer, with the settings other than the rate that are tuned.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    /// `LayerNystromConfig`'s defaults.
    LayerNystrom,
    /// The same at rank 0.
    LayerNoSketch,
    /// `NystromConfig`'s defaults.
    ExactNystrom,
    /// The same with no products, and the most momentum that they can bring about.
    ExactNoProducts,
    /// Burn's Adam.
    Adam {
        /// Its β₂.
        beta_2: f32,
        /// Its ε.
        epsilon: f32,
    },
    /// Burn's SGD with a momentum of 0.9.
    Sgd,
    /// Burn's Muon on the hidden matrices, and Adam on the rest.
    Muon {
        /// Its momentum.
        momentum: f64,
        /// The length of its steps over that of Adam's.
        boost: f64,
    },
}

/// A run whose rate rises for a twentieth of the steps, then falls linearly to zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schedule {
    /// The optimizer.
    pub rule: Rule,
    /// The highest rate.
    pub rate: f64,
    /// The length.
    pub steps: usize,
}

impl Rule {
    pub(super) fn stepper(self, network: &Network) -> Stepper {
        Stepper::Burn(match self {
            Self::LayerNystrom => LayerNystromConfig::new().init(),
            Self::LayerNoSketch => LayerNystromConfig::new().with_rank(0).init(),
            Self::Adam { beta_2, epsilon } => {
                AdamConfig::new().with_beta_2(beta_2).with_epsilon(epsilon).init()
            }
            Self::Muon { momentum, boost } => {
                baselines::muon(network.hidden_matrices(), momentum, boost)
            }
            Self::ExactNystrom => return Stepper::nystrom(&NystromConfig::new()),
            Self::ExactNoProducts => {
                let sketch = SketchConfig::new(SketchSize::Count(0), Probes::Gaussian);
                return Stepper::nystrom(
                    &NystromConfig::new().with_sketch(sketch).with_beta_1(0.98),
                );
            }
            Self::Sgd => return Stepper::sgd(),
        })
    }

    /// The rules that differ in one setting. Ours have none: only their rates are tuned.
    pub(super) fn neighbours(self) -> Vec<Self> {
        match self {
            Self::Adam { beta_2, epsilon } => vec![
                Self::Adam { beta_2: if beta_2 == 0.99 { 0.999 } else { 0.99 }, epsilon },
                Self::Adam { beta_2, epsilon: if epsilon == 1e-8 { 1e-5 } else { 1e-8 } },
            ],
            Self::Muon { momentum, boost } => {
                let momenta = [0.95, 0.9, 0.8].into_iter().filter(|other| *other != momentum);
                let boosts =
                    [0.5, 2.0].map(|factor| Self::Muon { momentum, boost: boost * factor });
                momenta.map(|momentum| Self::Muon { momentum, boost }).chain(boosts).collect()
            }
            _ => Vec::new(),
        }
    }
}

impl Schedule {
    /// The rate at `step`, counted from 0.
    pub(super) fn rate_at(self, step: usize) -> f64 {
        let warm_up = self.steps.div_ceil(WARM_UP);
        let rising = (step + 1) as f64 / warm_up as f64;
        self.rate * rising.min((self.steps - step) as f64 / (self.steps + 1 - warm_up) as f64)
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rate {}", self.rate)?;
        match self.rule {
            Rule::Adam { beta_2, epsilon } => write!(f, ", β₂ {beta_2}, ε {epsilon:e}"),
            Rule::Muon { momentum, boost } => write!(f, ", momentum {momentum}, boost {boost}"),
            _ => Ok(()),
        }
    }
}
