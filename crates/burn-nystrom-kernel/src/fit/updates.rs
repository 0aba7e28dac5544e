//! The multiplicative updates.

use faer::{unzip, zip};
use serde::{Deserialize, Serialize};

use super::objective;
use crate::Summary;
use crate::matrix::Matrix;

/// Added to the denominators of the non-negative updates.
const GUARD: f64 = 1e-10;
/// Added to the denominators of the signed updates.
const SIGNED_GUARD: f64 = 1e-16;

/// How the basis is rescaled at the start and after each of its updates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Normalization {
    /// Each column sums to 1.
    ColumnSums,
    /// Each column has Euclidean norm 1.
    ColumnNorms,
    /// All entries together sum to 1.
    TotalSum,
    /// It is not rescaled.
    None,
    /// It is neither rescaled nor updated.
    Fixed,
}

impl Normalization {
    /// Rescales `basis`, and returns what each column was divided by. A zero column stays zero.
    fn apply(self, basis: &mut Matrix, guard: f64) -> Vec<f64> {
        let total = basis.sum();
        let rescale = |column: faer::ColMut<'_, f64>| {
            let size = match self {
                Self::ColumnSums => column.sum(),
                Self::ColumnNorms => column.norm_l2(),
                Self::TotalSum => total,
                Self::None | Self::Fixed => return 1.0,
            };
            let divisor = if size > 0.0 { size + guard } else { 1.0 };
            column.iter_mut().for_each(|value| *value /= divisor);
            divisor
        };
        basis.col_iter_mut().map(rescale).collect()
    }
}

/// `values ⊙ numerator ⊘ (denominator + guard)`
fn scaled(values: &Matrix, numerator: &Matrix, denominator: &Matrix, guard: f64) -> Matrix {
    zip!(values, numerator, denominator)
        .map(|unzip!(value, above, below)| value * above / (below + guard))
}

/// The positive and negative parts, both non-negative.
pub(super) fn split(matrix: &Matrix) -> [Matrix; 2] {
    [1.0, -1.0].map(|sign: f64| matrix.map(|value| (sign * value).max(0.0)))
}

/// The state of the non-negative fit.
pub(super) struct NonNegative<'a> {
    summary: &'a Summary,
    normalization: Normalization,
    /// Whether `C` is updated for the new basis alone, so that the error never rises.
    descends: bool,
    pub basis: Matrix,
    pub coefficients: Matrix,
}

impl<'a> NonNegative<'a> {
    /// Starts from the `supplied` coefficients, or from ones.
    pub fn new(
        summary: &'a Summary,
        normalization: Normalization,
        mut basis: Matrix,
        supplied: Option<Matrix>,
    ) -> Self {
        normalization.apply(&mut basis, 0.0);
        // Under nmfkc's update, a column whose size is free swings between two sizes for ever.
        let sizes_are_free = matches!(normalization, Normalization::TotalSum | Normalization::None);
        let descends = sizes_are_free && supplied.is_none();
        let ones = || Matrix::ones(basis.ncols(), summary.gram.ncols());
        let coefficients = supplied.unwrap_or_else(ones);
        Self { summary, normalization, descends, basis, coefficients }
    }

    /// Returns the objective from before the update
    ///
    /// ```text
    /// X′ = normalise(X ⊙ G₀Cᵀ ⊘ XCSCᵀ)
    /// C′ = C ⊙ X′ᵀG₀ ⊘ X′ᵀXCS
    /// ```
    ///
    /// As in nmfkc, `C` does not make up for the normalisation, and its denominator has both the
    /// new basis and the old. A fit that `descends` has the new one twice.
    pub fn step(&mut self) -> f64 {
        let Self { summary, normalization, descends, basis, coefficients } = &*self;
        let smoothed = coefficients * &summary.gram;
        let before = objective(summary, basis, coefficients, &smoothed);
        let mut fitted = basis * &smoothed;
        let mut next = basis.clone();
        if *normalization != Normalization::Fixed {
            let transposed = coefficients.transpose();
            next = scaled(basis, &(&summary.cross * transposed), &(&fitted * transposed), GUARD);
            normalization.apply(&mut next, 0.0);
        }
        if *descends {
            fitted = &next * smoothed;
        }
        let (above, below) = (next.transpose() * &summary.cross, next.transpose() * fitted);
        self.coefficients = scaled(coefficients, &above, &below, GUARD);
        self.basis = next;
        before
    }
}

/// The state of the signed fit, in which `C = C⁺ − C⁻`.
pub(super) struct Signed<'a> {
    summary: &'a Summary,
    normalization: Normalization,
    pub basis: Matrix,
    /// `C⁺` and `C⁻`.
    parts: [Matrix; 2],
    /// `C⁺S` and `C⁻S`.
    smoothed: [Matrix; 2],
}

impl<'a> Signed<'a> {
    pub fn new(
        summary: &'a Summary,
        normalization: Normalization,
        basis: Matrix,
        parts: [Matrix; 2],
    ) -> Self {
        let smoothed = parts.each_ref().map(|part| part * &summary.gram);
        let mut state = Self { summary, normalization, basis, parts, smoothed };
        state.normalize();
        state
    }

    pub fn coefficients(&self) -> Matrix {
        &self.parts[0] - &self.parts[1]
    }

    pub fn objective(&self) -> f64 {
        let smoothed = &self.smoothed[0] - &self.smoothed[1];
        objective(self.summary, &self.basis, &self.coefficients(), &smoothed)
    }

    /// With `G = XᵀG₀`, `H = XᵀX`, `R = G₀Cᵀ`, `T = CSCᵀ`, and subscripts for their parts:
    ///
    /// ```text
    /// C⁺ ← C⁺ ⊙ (G₊ + HC⁻S) ⊘ (G₋ + HC⁺S)
    /// C⁻ ← C⁻ ⊙ (G₋ + HC⁺S) ⊘ (G₊ + HC⁻S)
    /// X  ← X  ⊙ (R₊ + XT₋)  ⊘ (R₋ + XT₊)
    /// ```
    ///
    /// Features are never negative, so `S` has no negative part.
    pub fn step(&mut self) {
        let Summary { gram, cross, .. } = self.summary;
        let overlap = self.basis.transpose() * &self.basis;
        let projected = split(&(self.basis.transpose() * cross));
        for (own, other) in [(0, 1), (1, 0)] {
            let above = &projected[own] + &overlap * &self.smoothed[other];
            let below = &projected[other] + &overlap * &self.smoothed[own];
            self.parts[own] = scaled(&self.parts[own], &above, &below, SIGNED_GUARD);
            self.smoothed[own] = &self.parts[own] * gram;
        }
        if self.normalization != Normalization::Fixed {
            let coefficients = self.coefficients();
            let smoothed = &self.smoothed[0] - &self.smoothed[1];
            let linear = split(&(cross * coefficients.transpose()));
            let quadratic = split(&(smoothed * coefficients.transpose()));
            let above = &linear[0] + &self.basis * &quadratic[1];
            let below = &linear[1] + &self.basis * &quadratic[0];
            self.basis = scaled(&self.basis, &above, &below, SIGNED_GUARD);
            self.normalize();
        }
    }

    /// Normalises the basis, leaving `XC` as it was.
    fn normalize(&mut self) {
        let divisors = self.normalization.apply(&mut self.basis, SIGNED_GUARD);
        for matrix in self.parts.iter_mut().chain(&mut self.smoothed) {
            for (row, divisor) in matrix.row_iter_mut().zip(&divisors) {
                row.iter_mut().for_each(|value| *value *= divisor);
            }
        }
    }
}
