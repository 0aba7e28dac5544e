//! The vectors with which a sketch measures its operator.

use std::ops::Range;

use burn::config::Config;
use burn::tensor::{DType, Device, IndexingUpdateOp, Int, Tensor, TensorData};
use burn_curvature::Operator;
use burn_curvature::algebra::{self, Bundle};
use burn_nystrom_device::Profile;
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
    Rows(Bundle),
}

impl Probes {
    /// `size` probes of length `dim`. Gaussian ones begin with the rows of `start`, which have about
    /// unit length.
    pub(crate) fn choose(
        self,
        [size, dim]: [usize; 2],
        start: Option<&Bundle>,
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
        let kept = start.map(|rows| rows.narrow(0..rows.dims()[0].min(most)));
        Ok(Vectors::Rows(filled(kept, [size, dim], options, seed)?))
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
    pub fn rows(&self, dim: usize, options: (&Device, DType)) -> Bundle {
        let zeros = |rows: Range<usize>| Tensor::zeros([rows.len(), dim], options);
        self.shift(Bundle::build([self.count(), dim], options, zeros), 1.0)
    }

    /// The products ΩH, on the device of the `operator` H.
    pub fn multiply(&self, operator: &impl Operator) -> crate::Result<Bundle> {
        let (shape, device) = ([self.count(), operator.dim()], operator.device());
        Ok(Bundle::try_build(shape, (&device, operator.dtype()), |range| match self {
            Self::Units(indices) => operator.columns(&indices[range]),
            Self::Rows(rows) => operator.apply(rows.narrow(range).into_tensor().to_device(&device)),
        })?)
    }

    /// From the `products` with H, those with H + `shift`·I.
    pub fn shift(&self, products: Bundle, shift: f64) -> Bundle {
        let options = (&products.device(), products.dtype());
        products.map_rows(|range, products| match self {
            Self::Rows(rows) => {
                products + rows.narrow(range).into_tensor().to_device(options.0) * shift
            }
            Self::Units(indices) => {
                let diagonal = positions(&indices[range], options.0).unsqueeze_dim(1);
                let shifts = Tensor::full(diagonal.shape(), shift, options);
                products.scatter(1, diagonal, shifts, IndexingUpdateOp::Add)
            }
        })
    }

    /// The sketch of the operator that gave these `products`, cut to `rank`.
    pub fn sketch(&self, products: Bundle, rank: Option<usize>) -> crate::Result<Sketch> {
        let core = self.core(&products);
        factor::factor(products, core, rank.unwrap_or(self.count()))
    }

    /// The same as any rows Z with N = ZᵀZ, which saves diagonalising it. `None` if it is zero.
    pub fn root(&self, products: Bundle, rank: Option<usize>) -> crate::Result<Option<Bundle>> {
        let core = algebra::symmetric(self.core(&products))?;
        let rank = rank.unwrap_or(self.count());
        (core.norm_max() > 0.0).then(|| factor::root(products, &core, rank)).transpose()
    }

    /// ΩHΩᵀ.
    pub fn core(&self, products: &Bundle) -> Bundle {
        let device = products.device();
        match self {
            Self::Units(indices) => {
                let columns = positions(indices, &device);
                products.clone().map(|products| products.select(1, columns.clone()))
            }
            Self::Rows(rows) => {
                products.inner_products(&rows.clone().map(|rows| rows.to_device(&device)))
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
    kept: Option<Bundle>,
    [size, dim]: [usize; 2],
    options: (&Device, DType),
    seed: u64,
) -> crate::Result<Bundle> {
    let count = size - kept.as_ref().map_or(0, |kept| kept.dims()[0]);
    let fresh = gaussian([count, dim], (dim as f32).sqrt().recip(), options, seed);
    super::cholesky::orthonormalize(match kept {
        Some(kept) => kept.append(fresh),
        None => fresh,
    })
}

/// Independent normal draws with this standard deviation, which `seed` alone decides.
pub(crate) fn gaussian(
    [count, dim]: [usize; 2],
    spread: f32,
    options @ (device, dtype): (&Device, DType),
    seed: u64,
) -> Bundle {
    let (profile, mut random) = (Profile::of(device), ChaCha8Rng::seed_from_u64(seed));
    Bundle::build([count, dim], options, |rows| {
        let (shape, elements) = ([rows.len(), dim], rows.len() * dim);
        let normal = burn::tensor::Distribution::Normal(0.0, spread.into());
        if let Some(draws) = profile.draw(elements, normal, &mut random, device) {
            return draws.reshape(shape).cast(dtype);
        }
        let draws = StandardNormal.sample_iter(&mut random).map(|draw: f32| draw * spread);
        Tensor::from_data(TensorData::new(draws.take(elements).collect(), shape), options)
    })
}
