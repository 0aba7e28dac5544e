//! The Nyström approximation of a symmetric operator, and functions of it.

mod cholesky;
mod config;
mod factor;
mod probes;

use burn::tensor::Tensor;
use burn_curvature::algebra;

pub use config::{SketchConfig, SketchSize};
pub use probes::Probes;

use crate::{Error, Result};

/// The least damping that [`Sketch::solve`] divides by: its reciprocal is finite in f32.
const LEAST_DAMPING: f64 = 1e-30;

/// A positive semidefinite matrix of low rank, N = Uᵀ·diag(L)·U, held as its orthonormal basis U
/// (`[rank, dim]`) and its eigenvalues L. The default is the zero matrix, of rank 0.
///
/// [`SketchConfig::sketch`] makes one from any symmetric operator.
#[derive(Clone, Debug, Default)]
pub struct Sketch {
    basis: Option<Tensor<2>>,
    eigenvalues: Vec<f64>,
}

impl Sketch {
    /// Puts together again what [`basis`](Self::basis) and [`eigenvalues`](Self::eigenvalues) gave,
    /// if there is one positive, finite eigenvalue for each row, largest first.
    pub fn from_parts(basis: Option<Tensor<2>>, eigenvalues: Vec<f64>) -> Option<Self> {
        let rows = basis.as_ref().map_or(0, |basis| basis.dims()[0]);
        let valid = rows == eigenvalues.len()
            && eigenvalues.iter().all(|value| value.is_finite() && *value > 0.0)
            && eigenvalues.is_sorted_by(|a, b| a >= b);
        valid.then(|| Self { basis: basis.filter(|_| rows > 0), eigenvalues })
    }

    /// Rank 0 in the place of an error about curvature that is not finite. A loss such as |w|^1.5
    /// has a gradient where it has no curvature.
    pub(crate) fn if_not_finite(error: Error) -> Result<Self> {
        if let Error::NotFinite(_) = error { Ok(Self::default()) } else { Err(error) }
    }

    /// The eigenvectors as orthonormal rows, `[rank, dim]`; `None` at rank 0.
    pub fn basis(&self) -> Option<&Tensor<2>> {
        self.basis.as_ref()
    }

    /// The positive eigenvalues, largest first.
    pub fn eigenvalues(&self) -> &[f64] {
        &self.eigenvalues
    }

    /// The number of eigenvalues.
    pub fn rank(&self) -> usize {
        self.eigenvalues.len()
    }

    /// Multiplies the component of `vector` along each eigenvector by `factor(eigenvalue)`, which
    /// must not be negative, and leaves the rest as it is.
    ///
    /// The map is applied as its square root R(v) = v + Uᵀ((√factor − 1) ∗ Uv), twice. Applied at
    /// once, factors near the machine epsilon would be lost in the subtraction.
    pub fn scale(&self, vector: Tensor<1>, factor: impl Fn(f64) -> f64) -> Tensor<1> {
        let Some(basis) = &self.basis else { return vector };
        let [rank, dim] = basis.dims();
        let weights = |weight: &dyn Fn(f64) -> f64| {
            algebra::row(
                self.eigenvalues.iter().map(|&value| weight(factor(value))).collect(),
                basis,
            )
        };
        let project = |vector: Tensor<2>, weights: Tensor<2>| {
            algebra::long_matmul(algebra::inner_products(&vector, basis) * weights, basis.clone())
        };
        let vector = vector.reshape([1, dim]);
        if rank == dim {
            return project(vector, weights(&|factor| factor)).reshape([dim]);
        }
        let weights = weights(&|factor| factor.sqrt() - 1.0);
        let root = |vector: Tensor<2>| project(vector.clone(), weights.clone()) + vector;
        root(root(vector)).reshape([dim])
    }

    /// (N + ρI)⁻¹·`vector` for the `damping` ρ, in O(rank · dim) operations.
    pub fn solve(&self, vector: Tensor<1>, damping: f64) -> Tensor<1> {
        let damping = damping.max(LEAST_DAMPING);
        self.scale(vector, |value| damping / (value + damping)).div_scalar(damping)
    }
}
