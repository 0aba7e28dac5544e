//! How large a sketch is, and whether it fits in memory.

use burn::config::Config;
use burn::tensor::DType;
use burn_curvature::Operator;

use super::{Probes, Sketch};
use crate::error::{Error, require};

/// The number m of vectors that a sketch multiplies by the curvature. It never exceeds the number
/// of parameters.
#[derive(Config, Debug, Copy, PartialEq)]
pub enum SketchSize {
    /// This many; 0 switches the sketch off.
    Count(usize),
    /// This share of the parameters, from 0 to 1, rounded up.
    Fraction(f64),
    /// This many, or as many as fit in the memory budget. On mini-batches, also only as many as the
    /// curvature calls for.
    UpTo(usize),
}

/// How to take a [`Sketch`].
///
/// ```
/// use burn::tensor::{Device, Tensor};
/// use burn_nystrom::{Probes, Sketch, SketchConfig, SketchSize};
///
/// let matrix = Tensor::<2>::from_floats([[4.0, 2.0], [2.0, 1.0]], &Device::flex());
/// let config = SketchConfig::new(SketchSize::Count(1), Probes::Columns);
/// let sketch = config.sketch(&matrix, &Sketch::default(), 0)?;
/// assert!((sketch.eigenvalues()[0] - 5.0).abs() < 1e-5);
/// # Ok::<(), burn_nystrom::Error>(())
/// ```
#[derive(Config, Debug, Copy, PartialEq)]
pub struct SketchConfig {
    /// The number m of products.
    pub size: SketchSize,
    /// The rank k ≤ m to which the m×m core is cut; all of it if `None`.
    pub rank: Option<usize>,
    /// The vectors that are multiplied.
    pub probes: Probes,
    /// The most bytes that taking the sketch may need, 4 GiB by default.
    #[config(default = "u32::MAX as usize")]
    pub memory_budget: usize,
}

impl SketchConfig {
    /// The published sketch: 50 sampled columns.
    pub(crate) fn published() -> Self {
        Self::new(SketchSize::Count(50), Probes::Columns)
    }

    /// The sketch that `minimize` takes.
    pub(crate) fn gaussian(size: usize) -> Self {
        Self::new(SketchSize::Count(size), Probes::Gaussian)
    }

    /// The number of products that a sketch over `dim` parameters of type `dtype` takes.
    ///
    /// # Errors
    /// If a setting is out of range, or the sketch would pass the memory budget.
    pub fn products(&self, dim: usize, dtype: DType) -> crate::Result<usize> {
        require(self.rank != Some(0), "rank", "at least 1", 0)?;
        let size = match self.size {
            SketchSize::Count(count) => count.min(dim),
            SketchSize::UpTo(count) => Self::largest(dim, dtype, self.memory_budget).min(count),
            SketchSize::Fraction(share) => {
                require((0.0..=1.0).contains(&share), "size", "a fraction from 0 to 1", share)?;
                // 0.07 × 100 is just above 7 in binary, and must not round up to 8.
                (share * dim as f64 * (1.0 - f64::EPSILON)).ceil() as usize
            }
        };
        let (needed, budget) = (bytes(size, dim, dtype), self.memory_budget);
        if needed > budget as u128 {
            let fits = Self::largest(dim, dtype, budget);
            return Err(Error::SketchTooLarge { size, dim, needed, budget, fits });
        }
        Ok(size)
    }

    /// The most products that fit in `budget` bytes.
    pub(crate) fn largest(dim: usize, dtype: DType, budget: usize) -> usize {
        (1..=dim).take_while(|&size| bytes(size, dim, dtype) <= budget as u128).count()
    }

    /// The Nyström approximation N = Yᵀ·|M|ₖ⁺·Y of `operator` H, where the rows of Ω are the probes,
    /// Y = ΩH, and |M|ₖ keeps the k eigenvalues of M = ΩHΩᵀ of largest magnitude, made positive.
    ///
    /// `previous` is the last sketch of a similar operator, or the default one; [`Probes::Gaussian`]
    /// starts from its basis. `seed` alone decides the random draws, so give each sketch its own.
    ///
    /// # Errors
    /// As [`products`](Self::products), or if the operator fails or its products are not finite.
    pub fn sketch(
        &self,
        operator: &impl Operator,
        previous: &Sketch,
        seed: u64,
    ) -> crate::Result<Sketch> {
        let size = self.products(operator.dim(), operator.dtype())?;
        if size == 0 {
            return Ok(Sketch::default());
        }
        let (shape, options) = ([size, operator.dim()], (&operator.device(), operator.dtype()));
        let vectors = self.probes.choose(shape, previous.vectors(), options, seed)?;
        vectors.sketch(vectors.multiply(operator)?, self.rank)
    }
}

/// The peak memory of a sketch: four `[size, dim]` blocks on the device (the previous basis, the
/// probes, their products and a recombination) and six square f64 matrices on the host.
fn bytes(size: usize, dim: usize, dtype: DType) -> u128 {
    let (size, dim) = (size as u128, dim as u128);
    4 * size * dim * dtype.size() as u128 + 6 * size * size * size_of::<f64>() as u128
}
