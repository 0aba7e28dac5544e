//! The vectors with which a sketch measures its operator.

use burn::config::Config;
use burn::tensor::{Int, Tensor, TensorData};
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
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        // All the columns span what any other `dim` probes do.
        if self == Self::Columns || size == operator.dim() {
            let mut indices = index::sample(&mut random, operator.dim(), size).into_vec();
            indices.sort_unstable();
            let columns = operator.columns(&indices)?;
            let indices = TensorData::new(indices.iter().map(|&i| i as i64).collect(), [size]);
            let indices = Tensor::<1, Int>::from_data(indices, &columns.device());
            return Ok((columns.clone(), columns.select(1, indices)));
        }
        let probes = recycled(operator, size, previous, &mut random)?;
        let products = operator.apply(probes.clone())?;
        Ok((products.clone(), algebra::inner_products(&products, &probes)))
    }
}

fn recycled(
    operator: &impl Operator,
    size: usize,
    previous: &Sketch,
    random: &mut ChaCha8Rng,
) -> crate::Result<Tensor<2>> {
    let (dim, device, dtype) = (operator.dim(), operator.device(), operator.dtype());
    let basis = previous.basis().filter(|basis| basis.dims()[1] == dim);
    let kept = basis.map_or(0, |_| previous.rank().min(size - (size / 8).max(1)));

    let spread = (dim as f32).sqrt().recip();
    let draws = StandardNormal.sample_iter(random).map(|draw: f32| draw * spread);
    let fresh = TensorData::new(draws.take((size - kept) * dim).collect(), [size - kept, dim]);
    let fresh = Tensor::from_data(fresh, (&device, dtype));
    super::cholesky::orthonormalize(match basis {
        Some(basis) if kept > 0 => Tensor::cat(vec![basis.clone().narrow(0, 0, kept), fresh], 0),
        _ => fresh,
    })
}
