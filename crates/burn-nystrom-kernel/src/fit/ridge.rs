//! Ridge regression on kernel features.

use burn::config::Config;
use faer::{Side, linalg::solvers::Solve};

use super::{FitMethod, FitReport, objective};
use crate::error::positive;
use crate::matrix::Matrix;
use crate::{Error, KernelModel, Result, Summary};

/// Minimises `‖Y − CA‖² + penalty · ‖C‖²`, so `C = G₀ (S + penalty · I)⁻¹`. The model's basis is
/// the identity, and there is no intercept.
#[derive(Config, Debug)]
pub struct RidgeConfig {
    /// Positive. It is set against the sum of the squared errors, not their mean.
    pub penalty: f64,
}

impl RidgeConfig {
    /// Fits a model, or returns [`Error::IllConditioned`] if `S + penalty · I` is singular to
    /// within the rounding error of `S`.
    pub fn fit(&self, summary: &Summary) -> Result<KernelModel> {
        positive("the penalty", self.penalty)?;
        let (gram, outputs) = (&summary.gram, summary.outputs());
        let noise = rounding_error(summary);
        let factor = |shift: f64| {
            let mut shifted = gram.clone();
            (0..gram.nrows()).for_each(|index| shifted[(index, index)] += shift);
            shifted
                .llt(Side::Lower)
                .map_err(|_| Error::IllConditioned { minimum: noise.max(self.penalty) })
        };
        if self.penalty < noise {
            factor(self.penalty - noise)?;
        }
        let solution = factor(self.penalty)?.solve(summary.cross.transpose());
        let coefficients = solution.transpose().to_owned();
        let basis = Matrix::identity(outputs, outputs);
        let report = FitReport {
            method: FitMethod::Ridge,
            objective: objective(summary, &basis, &coefficients, &(&coefficients * gram)),
            iterations: 0,
            converged: true,
            history: Vec::new(),
        };
        KernelModel::new(summary, basis, coefficients, report)
    }
}

/// An estimate of how far rounding has moved the eigenvalues of `S`. Independent errors in an M×M
/// matrix add up to about `√M` times one of them, and those of f32 blocks average out in f64.
fn rounding_error(summary: &Summary) -> f64 {
    let relative = if summary.single_precision {
        f64::from(f32::EPSILON) / (summary.blocks as f64).sqrt()
    } else {
        f64::EPSILON
    };
    4.0 * relative * summary.gram.norm_max() * (summary.gram.nrows() as f64).sqrt()
}
