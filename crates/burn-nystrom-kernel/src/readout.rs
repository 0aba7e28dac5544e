//! Reading classes and probabilities off a model's response, and true classes off targets.

use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::{FitMethod, Result, Summary, matrix};

/// How far the shares of a soft label may be from summing to 1. Half precision needs this much.
const SUM_TOLERANCE: f64 = 1e-2;

/// What a model's outputs stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Readout {
    /// Several outputs, each a class.
    Columns,
    /// One output with two labels: class 0 is the lower, and class 1 the higher.
    Labels([f64; 2]),
    /// One output that is a quantity.
    Quantity,
    /// A version 1 file does not say. Each output is a class, even a single one, and the
    /// non-negative fit's probabilities are shares of `C·features`.
    #[default]
    Unrecorded,
}

impl Readout {
    pub fn of(summary: &Summary) -> Self {
        if summary.outputs() > 1 {
            return Self::Columns;
        }
        match summary.targets.sample(1).0.row(0).iter().collect::<Vec<_>>()[..] {
            [&first, &second] => Self::Labels([first.min(second), first.max(second)]),
            _ => Self::Quantity,
        }
    }

    /// The class that one sample's response names.
    pub fn class(self, response: &[f64]) -> Option<usize> {
        match self {
            Self::Labels([low, high]) => Some(usize::from(response[0] > low.midpoint(high))),
            Self::Quantity => None,
            Self::Columns | Self::Unrecorded => (response.iter().any(|&output| output != 0.0))
                .then(|| matrix::first_max(response.iter().copied())),
        }
    }

    /// One sample's probabilities. `loading` is the sum of its `C·features`.
    pub fn probabilities(
        self,
        response: &[f64],
        method: FitMethod,
        loading: f64,
    ) -> impl Iterator<Item = f64> {
        let positive: f64 = response.iter().map(|output| output.max(0.0)).sum();
        let (zero, whole) = match (self, method) {
            (Self::Labels([low, high]), _) => (low, (high - low).max(response[0] - low)),
            (Self::Unrecorded, FitMethod::NonNegative) => (0.0, loading + 1e-10),
            (_, FitMethod::NonNegative) => (0.0, positive + 1e-10),
            (_, FitMethod::Signed | FitMethod::Ridge) => (0.0, positive + 1e-12),
        };
        response.iter().map(move |output| (output - zero).max(0.0) / whole)
    }

    /// The class that a row of targets names, if it is a label at all.
    pub fn truth(self, targets: &[f64]) -> Option<usize> {
        if let Self::Labels(labels) = self {
            // The model may have been fitted in another precision.
            return labels.iter().position(|&label| label as f32 == targets[0] as f32);
        }
        let are_shares = targets.iter().all(|&target| target >= 0.0)
            && (targets.iter().sum::<f64>() - 1.0).abs() <= SUM_TOLERANCE;
        let are_signs = targets.iter().all(|target| target.abs() == 1.0)
            && targets.iter().filter(|&&target| target > 0.0).count() == 1;
        (targets.len() > 1 && (are_shares || are_signs))
            .then(|| matrix::first_max(targets.iter().copied()))
    }

    pub fn check(self, outputs: usize) -> Result<()> {
        if let Self::Labels([low, high]) = self {
            require!(outputs == 1 && low < high, "two labels need one output, and the lower first");
        }
        Ok(())
    }
}
