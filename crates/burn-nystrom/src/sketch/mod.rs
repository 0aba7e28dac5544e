//! The Nyström approximation of a symmetric operator, and functions of it.

mod cholesky;
mod config;
mod factor;
mod probes;

use std::sync::OnceLock;

use burn::tensor::Tensor;
use burn_curvature::algebra::{self, Bundle};

pub use config::{SketchConfig, SketchSize};
pub(crate) use factor::resolved;
pub use probes::Probes;
pub(crate) use probes::{Vectors, gaussian};

use crate::block::{Axis, Block};
use crate::{Error, Result};

/// The least damping that [`Sketch::solve`] divides by: its reciprocal is finite in f32.
const LEAST_DAMPING: f64 = 1e-30;

/// A positive semidefinite matrix of low rank, N = Uᵀ·diag(L)·U, held as its orthonormal basis U
/// (`[rank, dim]`) and its eigenvalues L. The default is the zero matrix, of rank 0.
///
/// [`SketchConfig::sketch`] makes one from any symmetric operator.
#[derive(Clone, Debug, Default)]
pub struct Sketch {
    basis: Option<Bundle>,
    eigenvalues: Vec<f64>,
    /// A basis of several pieces as one tensor, once a caller has asked for that.
    joined: OnceLock<Box<Tensor<2>>>,
}

impl Sketch {
    /// Puts together again what [`basis`](Self::basis) and [`eigenvalues`](Self::eigenvalues) gave,
    /// if there is one positive, finite eigenvalue for each row, largest first.
    pub fn from_parts(basis: Option<Tensor<2>>, eigenvalues: Vec<f64>) -> Option<Self> {
        Self::from_vectors(basis.map(Bundle::from), eigenvalues)
    }

    /// The same for a basis in pieces.
    pub(crate) fn from_vectors(basis: Option<Bundle>, eigenvalues: Vec<f64>) -> Option<Self> {
        let rows = basis.as_ref().map_or(0, |basis| basis.dims()[0]);
        let valid = rows == eigenvalues.len()
            && eigenvalues.iter().all(|value| value.is_finite() && *value > 0.0)
            && eigenvalues.is_sorted_by(|a, b| a >= b);
        valid.then(|| Self::new(basis.filter(|_| rows > 0), eigenvalues))
    }

    fn new(basis: Option<Bundle>, eigenvalues: Vec<f64>) -> Self {
        Self { basis, eigenvalues, joined: OnceLock::new() }
    }

    /// The sketch of the operator that turns the orthonormal rows of `probes` into `products`.
    pub(crate) fn from_products(probes: Tensor<2>, products: Tensor<2>) -> Result<Self> {
        let [size, dim] = probes.dims();
        let core = match size == dim {
            true => algebra::long_matmul(probes.transpose(), products.clone()),
            false => algebra::inner_products(&products, &probes),
        };
        factor::factor(products.into(), core.into(), size)
    }

    /// Orthonormal rows of this `shape`: the leading eigenvectors, then random ones that `seed`
    /// decides. They have the device and dtype of `like`.
    pub(crate) fn completed_basis(
        &self,
        shape: [usize; 2],
        like: &Tensor<2>,
        seed: u64,
    ) -> Result<Tensor<2>> {
        let kept = self.basis.as_ref().map(|basis| basis.narrow(0..self.rank().min(shape[0])));
        let rows = match kept {
            Some(kept) if kept.dims() == shape => kept,
            // One pass leaves an error where the rows fill most of the space.
            kept => probes::filled(kept, shape, (&like.device(), like.dtype()), seed)
                .and_then(cholesky::orthonormalize)?,
        };
        Ok(rows.into_tensor())
    }

    /// Rank 0 in the place of an error about curvature that is not finite, or that differences
    /// cannot find. A loss such as |w|^1.5 has a gradient where it has no curvature.
    pub(crate) fn if_not_finite(error: Error) -> Result<Self> {
        if let Error::NotFinite(_) | Error::Curvature(burn_curvature::Error::NotSmooth) = error {
            Ok(Self::default())
        } else {
            Err(error)
        }
    }

    /// The eigenvectors as orthonormal rows, `[rank, dim]`; `None` at rank 0.
    ///
    /// On a GPU a large basis is held in several buffers. This joins them, which the device may refuse.
    pub fn basis(&self) -> Option<&Tensor<2>> {
        self.basis.as_ref().map(|basis| match basis.pieces() {
            [whole] => whole,
            _ => self.joined.get_or_init(|| basis.clone().into_tensor().into()),
        })
    }

    /// The eigenvectors as they are held.
    pub(crate) fn vectors(&self) -> Option<&Bundle> {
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

    /// Multiplies the component of `vector` along each eigenvector by `factor(eigenvalue)`, and
    /// leaves the rest as it is.
    ///
    /// With a small factor, the map is applied as its square root R(v) = v + Uᵀ((√factor − 1) ∗ Uv),
    /// twice. Applied at once, factors near the machine epsilon would be lost in the subtraction.
    ///
    /// # Panics
    /// If a factor is negative.
    pub fn scale(&self, vector: Tensor<1>, factor: impl Fn(f64) -> f64) -> Tensor<1> {
        self.scale_rows(vector.unsqueeze(), factor).squeeze_dim(0)
    }

    /// [`scale`](Self::scale), for each of the `rows`.
    pub(crate) fn scale_rows(&self, rows: Tensor<2>, factor: impl Fn(f64) -> f64) -> Tensor<2> {
        let Some(basis) = &self.basis else { return rows };
        let [rank, dim] = basis.dims();
        let factors: Vec<f64> = self.eigenvalues.iter().map(|&value| factor(value)).collect();
        assert!(!factors.iter().any(|factor| *factor < 0.0), "a sketch's factor is negative");
        if rank == dim {
            return basis.weighted(&(basis.components(&rows) * algebra::row(factors, &rows)));
        }
        let is_mild = factors.iter().all(|factor| *factor >= crate::epsilon(basis.dtype()).sqrt());
        let (changes, times) = match is_mild {
            true => (factors.iter().map(|factor| factor - 1.0).collect(), 1),
            false => (root_changes(factors.into_iter()), 2),
        };
        let stretches = self.stretches(&changes);
        (0..times)
            .flat_map(|_| &stretches)
            .fold(rows, |rows, [basis, changes]| stretch(rows, Axis::Columns, basis, changes))
    }

    /// The eigenvectors and their `changes` for [`stretch`], piece by piece. The pieces are
    /// orthogonal, so their stretches may follow each other in any order.
    pub(crate) fn stretches(&self, changes: &[f64]) -> Vec<[Tensor<2>; 2]> {
        let pieces = self.basis.iter().flat_map(Bundle::ranges);
        pieces
            .map(|(rows, basis)| [basis.clone(), algebra::row(changes[rows].into(), basis)])
            .collect()
    }

    /// (N + ρI)⁻¹·`vector` for the `damping` ρ, in O(rank · dim) operations.
    ///
    /// # Panics
    /// If the damping is negative or NaN.
    pub fn solve(&self, vector: Tensor<1>, damping: f64) -> Tensor<1> {
        assert!(damping >= 0.0, "the damping is {damping}");
        let damping = damping.max(LEAST_DAMPING);
        self.scale(vector, |value| damping / (value + damping)).div_scalar(damping)
    }
}

/// The `changes` with which [`stretch`], applied twice, multiplies each eigenvector by its factor.
pub(crate) fn root_changes(factors: impl Iterator<Item = f64>) -> Vec<f64> {
    factors.map(|factor| factor.sqrt() - 1.0).collect()
}

/// Multiplies `matrix`, along `axis`, by I + Uᵀ·diag(`changes`)·U for the orthonormal `basis` U.
pub(crate) fn stretch<B: Block>(matrix: B, axis: Axis, basis: &B, changes: &B) -> B {
    match axis {
        Axis::Rows => {
            let components = B::product(basis.view(), matrix.view()).scale(axis, changes);
            matrix.add_product(basis.transposed(), components.view())
        }
        Axis::Columns => {
            let components = B::product(matrix.view(), basis.transposed()).scale(axis, changes);
            matrix.add_product(components.view(), basis.view())
        }
    }
}
