//! The vectors with which a sketch measures its operator.

use burn::config::Config;
use burn::tensor::{DType, Device, Int, Tensor, TensorData};
use burn_curvature::{Operator, algebra};
use rand::{SeedableRng, rngs::ChaCha8Rng, seq::index};
use rand_distr::{Distribution, StandardNormal};

use super::Sketch;

/// The vectors that a sketch multiplies by the curvature.
#[derive(Config, Debug, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Probes {
    /// Coordinate vectors, drawn uniformly without replacement, so that the products are columns.
    /// This is the published method, and each product is cheaper than a general one.
    Columns,
    /// The previous sketch's leading eigenvectors, filled up with Gaussian vectors (at least an
    /// eighth of the whole). Each sketch is then one step of a subspace iteration.
    Gaussian,
}

impl Probes {
    /// The products ΩH, `[size, dim]`, and the core ΩHΩᵀ, `[size, size]`, for orthonormal probes Ω.
    pub(super) fn measure(
        self,
        operator: &impl Operator,
        size: usize,
        previous: &Sketch,
        seed: u64,
    ) -> crate::Result<(Tensor<2>, Tensor<2>)> {
        let dim = operator.dim();
        // All the columns span what any other `dim` probes do.
        if self == Self::Columns || size == dim {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            let mut indices = index::sample(&mut random, dim, size).into_vec();
            indices.sort_unstable();
            let columns = operator.columns(&indices)?;
            let indices = TensorData::new(indices.iter().map(|&i| i as i64).collect(), [size]);
            let indices = Tensor::<1, Int>::from_data(indices, &columns.device());
            return Ok((columns.clone(), columns.select(1, indices)));
        }
        let count = previous.rank().min(size - (size / 8).max(1));
        let basis = previous.basis().filter(|basis| basis.dims()[1] == dim && count > 0);
        let kept = basis.map(|basis| basis.clone().narrow(0, 0, count));
        let probes = filled(kept, [size, dim], (&operator.device(), operator.dtype()), seed)?;
        let products = operator.apply(probes.clone())?;
        Ok((products.clone(), algebra::inner_products(&products, &probes)))
    }
}

/// Orthonormal rows of this shape: those `kept`, then Gaussian ones that `seed` decides.
pub(super) fn filled(
    kept: Option<Tensor<2>>,
    [size, dim]: [usize; 2],
    options: (&Device, DType),
    seed: u64,
) -> crate::Result<Tensor<2>> {
    let count = size - kept.as_ref().map_or(0, |kept| kept.dims()[0]);
    let spread = (dim as f32).sqrt().recip();
    let draws = StandardNormal.sample_iter(ChaCha8Rng::seed_from_u64(seed));
    let draws = draws.map(|draw: f32| draw * spread).take(count * dim);
    let fresh = Tensor::from_data(TensorData::new(draws.collect(), [count, dim]), options);
    super::cholesky::orthonormalize(match kept {
        Some(kept) => Tensor::cat(vec![kept, fresh], 0),
        None => fresh,
    })
}
