//! The vectors with which a sketch measures its operator.

use burn::config::Config;
use burn::tensor::{DType, Device, IndexingUpdateOp, Int, Tensor, TensorData};
use burn_curvature::{Operator, algebra};
use rand::{SeedableRng, rngs::ChaCha8Rng, seq::index};
use rand_distr::{Distribution, StandardNormal};

use super::{Sketch, factor};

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

/// The orthonormal probes Ω of one sketch.
#[derive(Clone)]
pub(crate) enum Vectors {
    /// Coordinate vectors, by their ascending indices.
    Units(Vec<usize>),
    Rows(Box<Tensor<2>>),
}

impl Probes {
    /// `size` probes of length `dim`. Gaussian ones begin with the rows of `start`, which have about
    /// unit length.
    pub(crate) fn choose(
        self,
        [size, dim]: [usize; 2],
        start: Option<&Tensor<2>>,
        options: (&Device, DType),
        seed: u64,
    ) -> crate::Result<Vectors> {
        // All the columns span what any other `dim` probes do.
        if self == Self::Columns || size == dim {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            let mut indices = index::sample(&mut random, dim, size).into_vec();
            indices.sort_unstable();
            return Ok(Vectors::Units(indices));
        }
        let most = size - (size / 8).max(1);
        let start = start.filter(|rows| rows.dims()[1] == dim && most > 0);
        let kept = start.map(|rows| rows.clone().narrow(0, 0, rows.dims()[0].min(most)));
        Ok(Vectors::Rows(filled(kept, [size, dim], options, seed)?.into()))
    }
}

impl Vectors {
    pub fn count(&self) -> usize {
        match self {
            Self::Units(indices) => indices.len(),
            Self::Rows(rows) => rows.dims()[0],
        }
    }

    /// Ω itself, for probes of length `dim`.
    pub fn rows(&self, dim: usize, options: (&Device, DType)) -> Tensor<2> {
        self.shift(Tensor::zeros([self.count(), dim], options), 1.0)
    }

    /// The products ΩH, on the device of the `operator` H.
    pub fn multiply(&self, operator: &impl Operator) -> crate::Result<Tensor<2>> {
        Ok(match self {
            Self::Units(indices) => operator.columns(indices),
            Self::Rows(rows) => operator.apply(rows.clone().to_device(&operator.device())),
        }?)
    }

    /// From the `products` with H, those with H + `shift`·I.
    pub fn shift(&self, products: Tensor<2>, shift: f64) -> Tensor<2> {
        let device = products.device();
        match self {
            Self::Rows(rows) => products + rows.clone().to_device(&device) * shift,
            Self::Units(indices) => {
                let diagonal = positions(indices, &device).unsqueeze_dim(1);
                let shifts = Tensor::full(diagonal.shape(), shift, (&device, products.dtype()));
                products.scatter(1, diagonal, shifts, IndexingUpdateOp::Add)
            }
        }
    }

    /// The sketch of the operator that gave these `products`, cut to `rank`.
    pub fn sketch(&self, products: Tensor<2>, rank: Option<usize>) -> crate::Result<Sketch> {
        factor::factor(products.clone(), self.core(products), rank.unwrap_or(self.count()))
    }

    /// The same as any rows Z with N = ZᵀZ, which saves diagonalising it. `None` if it is zero.
    pub fn root(
        &self,
        products: Tensor<2>,
        rank: Option<usize>,
    ) -> crate::Result<Option<Tensor<2>>> {
        let core = algebra::symmetric(self.core(products.clone()))?;
        let rank = rank.unwrap_or(self.count());
        (core.norm_max() > 0.0).then(|| factor::root(products, &core, rank)).transpose()
    }

    /// ΩHΩᵀ.
    fn core(&self, products: Tensor<2>) -> Tensor<2> {
        let device = products.device();
        match self {
            Self::Units(indices) => products.select(1, positions(indices, &device)),
            Self::Rows(rows) => {
                algebra::inner_products(&products, &rows.clone().to_device(&device))
            }
        }
    }
}

fn positions(indices: &[usize], device: &Device) -> Tensor<1, Int> {
    let indices: Vec<i64> = indices.iter().map(|&index| index as i64).collect();
    Tensor::from_data(indices.as_slice(), device)
}

/// Orthonormal rows of this shape: those `kept`, then Gaussian ones that `seed` decides.
pub(super) fn filled(
    kept: Option<Tensor<2>>,
    [size, dim]: [usize; 2],
    options: (&Device, DType),
    seed: u64,
) -> crate::Result<Tensor<2>> {
    let count = size - kept.as_ref().map_or(0, |kept| kept.dims()[0]);
    let fresh = gaussian([count, dim], (dim as f32).sqrt().recip(), options, seed);
    super::cholesky::orthonormalize(match kept {
        Some(kept) => Tensor::cat(vec![kept, fresh], 0),
        None => fresh,
    })
}

/// Independent normal draws with this standard deviation, which `seed` alone decides.
pub(crate) fn gaussian(
    shape: [usize; 2],
    spread: f32,
    options: (&Device, DType),
    seed: u64,
) -> Tensor<2> {
    let draws = StandardNormal.sample_iter(ChaCha8Rng::seed_from_u64(seed));
    let draws = draws.map(|draw: f32| draw * spread).take(shape[0] * shape[1]);
    Tensor::from_data(TensorData::new(draws.collect(), shape), options)
}
