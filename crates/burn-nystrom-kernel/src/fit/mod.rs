//! Fits of `Y ≈ XCA` from a summary alone.
//!
//! The basis `X` is P×Q and the coefficients `C` are Q×M. Everything here is f64 on the host, and
//! its cost does not depend on N.

mod nmf;
mod ridge;
mod start;
mod updates;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use nmf::NmfConfig;
pub use ridge::RidgeConfig;
pub use updates::Normalization;

use crate::Summary;
use crate::matrix::{Matrix, inner};

/// Which fit made a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FitMethod {
    /// NMF with a non-negative basis and coefficients.
    NonNegative,
    /// NMF with a non-negative basis and coefficients of either sign.
    Signed,
    /// Ridge regression.
    Ridge,
}

/// How a fit went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FitReport {
    /// The fit.
    pub method: FitMethod,
    /// The fitted model's squared error on the training data, `‖Y − XCA‖²`.
    pub objective: f64,
    /// The number of updates. Ridge regression is solved directly, and makes none.
    pub iterations: usize,
    /// False if the iteration limit came before the tolerance was met.
    pub converged: bool,
    /// The squared error that each iteration tested: before its update in the non-negative fit,
    /// after it in the signed one.
    pub history: Vec<f64>,
}

impl fmt::Display for FitReport {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.method {
            FitMethod::NonNegative => "Non-negative fit",
            FitMethod::Signed => "Signed fit",
            FitMethod::Ridge => {
                return write!(out, "Ridge fit: squared error {:.4e}", self.objective);
            }
        };
        let outcome = if self.converged { "converged" } else { "did NOT converge" };
        let Self { objective, iterations, .. } = self;
        write!(out, "{name}: squared error {objective:.4e}, {outcome} in {iterations} iterations")
    }
}

/// `‖Y − XCA‖² = ‖Y‖² − 2⟨XᵀG₀, C⟩ + ⟨XᵀX·CS, C⟩`, given the product `CS` as `smoothed`.
fn objective(summary: &Summary, basis: &Matrix, coefficients: &Matrix, smoothed: &Matrix) -> f64 {
    let linear = inner(&(basis.transpose() * &summary.cross), coefficients);
    let quadratic = inner(&(basis.transpose() * basis * smoothed), coefficients);
    summary.targets.squared_norm - 2.0 * linear + quadratic
}
