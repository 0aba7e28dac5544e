//! The optimizers that can be entered, and the settings that each may choose from.

use std::fmt;

use clap::ValueEnum;

use super::Rule;
use super::settings::{Descent, Settings};
use crate::baselines::Baseline;

/// An optimizer, as named on the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Entrant {
    /// The full-batch default, untuned.
    Nystrom,
    /// The same with m = 0: L-BFGS on the recorded graph.
    NoSketch,
    /// Burn's L-BFGS with a strong Wolfe search, the better of 20 and 100 pairs.
    Lbfgs,
    /// Burn's Adam, tuned.
    Adam,
    /// Burn's SGD with momentum, tuned.
    Sgd,
    /// The published NGD.
    Ngd,
    /// The published NGD1.
    Ngd1,
    /// The published NGD2.
    Ngd2,
    /// The published NSGD, tuned.
    Nsgd,
    /// Gradient descent with Armijo backtracking.
    Gd,
    /// Newton's method.
    Newton,
    /// Randomized Subspace Newton, in as many coordinates as the presets have columns.
    Rsn,
    /// Newton Sketch by row sampling, the better of 5% and 25% of the rows.
    NewtonSketch,
    /// On mini-batches: `LayerNystromConfig`, with its rate tuned.
    LayerNystrom,
    /// On mini-batches: the same with its sketches off.
    LayerNoSketch,
    /// On mini-batches: `NystromConfig`, with its rate tuned.
    ExactNystrom,
    /// On mini-batches: the same with no products, and its momentum at the 0.98 that they may set.
    ExactNoProducts,
    /// On mini-batches: Burn's Muon, tuned.
    Muon,
}

impl Entrant {
    /// Those that race unless others are named.
    pub const DEFAULT: [Self; 9] = [
        Self::Nystrom,
        Self::NoSketch,
        Self::Lbfgs,
        Self::LayerNystrom,
        Self::LayerNoSketch,
        Self::ExactNystrom,
        Self::Adam,
        Self::Muon,
        Self::Sgd,
    ];

    /// Whether it can enter a full-batch race.
    pub fn races_full_batch(self) -> bool {
        !self.candidates(1).is_empty()
    }

    /// The rule from which its tuning starts, if it can enter a mini-batch race.
    pub fn rule(self) -> Option<Rule> {
        match self {
            Self::LayerNystrom => Some(Rule::LayerNystrom),
            Self::LayerNoSketch => Some(Rule::LayerNoSketch),
            Self::ExactNystrom => Some(Rule::ExactNystrom),
            Self::ExactNoProducts => Some(Rule::ExactNoProducts),
            Self::Adam => Some(Rule::Adam { beta_2: 0.99, epsilon: 1e-8 }),
            Self::Muon => Some(Rule::Muon { momentum: 0.9, boost: 1.0 }),
            Self::Sgd => Some(Rule::Sgd),
            _ => None,
        }
    }

    /// The settings to choose from on data with this many `rows`. Tuning moves their rates.
    pub(super) fn candidates(self, rows: usize) -> Vec<Settings> {
        let descents = |rate| {
            let batches = [None, Some((rows / 32).clamp(32, 1024))];
            batches.map(|batch| Descent { rate, batch, epochs: 0 })
        };
        let baselines = |all: &[Baseline]| all.iter().copied().map(Settings::Baseline).collect();
        match self {
            Self::Nystrom => vec![Settings::Nystrom],
            Self::NoSketch => vec![Settings::NoSketch],
            Self::Lbfgs => baselines(&[20, 100].map(Baseline::Lbfgs)),
            Self::Adam => descents(0.02).map(Settings::Adam).into(),
            Self::Sgd => descents(0.25).map(Settings::Sgd).into(),
            Self::Ngd => vec![Settings::Ngd],
            Self::Ngd1 => vec![Settings::Ngd1(None)],
            Self::Ngd2 => vec![Settings::Ngd2],
            Self::Nsgd => vec![Settings::Nsgd(Descent { rate: 0.01, batch: Some(128), epochs: 0 })],
            Self::Gd => baselines(&[Baseline::GradientDescent]),
            Self::Newton => baselines(&[Baseline::Newton]),
            Self::Rsn => baselines(&[Baseline::SubspaceNewton(50)]),
            Self::NewtonSketch => baselines(&[0.05, 0.25].map(Baseline::NewtonSketch)),
            Self::LayerNystrom
            | Self::LayerNoSketch
            | Self::ExactNystrom
            | Self::ExactNoProducts
            | Self::Muon => Vec::new(),
        }
    }
}

impl fmt::Display for Entrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}
