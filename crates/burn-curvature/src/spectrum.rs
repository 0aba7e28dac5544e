//! Top eigenpairs, trace and diagonal of any [`Operator`], from its products.

use crate::algebra::{Bundle, eigen, gram, largest, row, symmetric, unit, whitening};
use crate::{Error, Operator, raw};
use burn::config::Config;
use burn::tensor::{DType, Tensor, TensorData};
use burn_nystrom_device::Profile;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

/// The most elements in one block of probes.
const PROBE_ELEMENTS: usize = 1 << 24;
/// A matrix may differ from its transpose by this share of its largest eigenvalue.
const ASYMMETRY: f64 = 1e-2;

/// Configuration of [`eigenpairs`](Self::eigenpairs), [`trace`](Self::trace) and
/// [`diagonal`](Self::diagonal).
#[derive(Config, Debug)]
pub struct SpectrumConfig {
    /// The products that an estimate uses, and the most that each eigenpair may use.
    #[config(default = "128")]
    pub products: usize,
    /// An eigenpair has converged once ‖A·v − λ·v‖ is below this times the largest |λ|.
    #[config(default = "1e-4")]
    pub tolerance: f64,
    /// Fixes the random vectors.
    #[config(default = "0")]
    pub seed: u64,
}

/// The eigenpairs of largest magnitude.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Eigenpairs {
    /// With their signs, by descending magnitude.
    pub values: Vec<f64>,
    /// Orthonormal rows, one for each value.
    pub vectors: Tensor<2>,
    /// Whether all of them met the tolerance within the products allowed.
    pub converged: bool,
}

/// An unbiased estimate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Estimate<T> {
    /// The mean over the probes.
    pub value: T,
    /// The standard error of that mean.
    pub standard_error: T,
}

impl SpectrumConfig {
    /// The `count` eigenpairs of largest magnitude, by block Lanczos with full reorthogonalisation
    /// and thick restarts. It holds at most 2·(6·`count` + 16) vectors.
    ///
    /// A matrix that shows itself not to be symmetric gets [`Error::NotSymmetric`].
    pub fn eigenpairs(&self, operator: &impl Operator, count: usize) -> crate::Result<Eigenpairs> {
        Error::check_range("the number of eigenpairs", count, 1..operator.dim() + 1)?;
        let mut generator = ChaCha8Rng::seed_from_u64(self.seed);
        let (dim, options) = (operator.dim(), (&operator.device(), operator.dtype()));
        // Unit rows of a random square matrix can be nearly dependent; all of the space is simpler.
        let mut basis = if 2 * count > dim {
            Bundle::build([dim, dim], options, |rows| {
                let ones: Vec<_> = rows.collect();
                Tensor::from_dispatch(raw::one_hot(&ones, dim, options.1, options.0))
            })
        } else {
            let start = Bundle::build([count, dim], options, |rows| {
                random(operator, rows.len(), || generator.sample(StandardNormal))
            });
            orthonormal(start, None)?.ok_or(Error::NotFinite)?
        };
        let images_of = |rows: &Bundle| rows.clone().try_map(|rows| multiply(operator, &rows));
        let images = images_of(&basis)?;
        // All work is in this unit, so that no square overflows or vanishes.
        let unit = unit(largest_of(&images)?);
        let mut images = images.map(|rows| rows / unit);
        let mut used = basis.dims()[0];
        loop {
            let projected = basis.inner_products(&images).into_tensor();
            let (values, rotation) = eigen(&symmetric(projected.clone())?)?;
            if largest(&(projected.clone() - projected.transpose()))? > ASYMMETRY * values[0].abs()
            {
                return Err(Error::NotSymmetric);
            }
            let top = |rows: usize, of: &Bundle| of.clone().combine(rotation.subrows(0, rows));
            let (vectors, values) = (top(count, &basis), values[..count].to_vec());
            let residuals = top(count, &images).map_rows(|rows, images| {
                let values = row(values[rows.clone()].into(), &images).transpose();
                images - vectors.narrow(rows).into_tensor() * values
            });
            let worst = largest_of(&residuals.clone().map(|rows| rows.square().sum_dim(1)))?.sqrt();
            let converged = worst <= self.tolerance * values[0].abs();

            if basis.dims()[0] > 5 * count + 16 {
                (basis, images) = (top(2 * count + 8, &basis), top(2 * count + 8, &images));
            }
            let searching = !converged && used < self.products.saturating_mul(count);
            let next = if searching { orthonormal(residuals, Some(&basis))? } else { None };
            let Some(next) = next else {
                let values = values.into_iter().map(|value| value * unit).collect();
                return Ok(Eigenpairs { values, vectors: vectors.into_tensor(), converged });
            };
            used += next.dims()[0];
            images = images.append(images_of(&next)?.map(|rows| rows / unit));
            basis = basis.append(next);
        }
    }

    /// Hutchinson's estimate of the trace: the mean of zᵀ·A·z over vectors z of random signs.
    pub fn trace(&self, operator: &impl Operator) -> crate::Result<Estimate<f64>> {
        let Estimate { value, standard_error } =
            self.estimate(operator, |terms| terms.sum_dim(1))?;
        Ok(Estimate { value: value.into_scalar(), standard_error: standard_error.into_scalar() })
    }

    /// An estimate of the diagonal: the mean of z ⊙ A·z over vectors z of random signs.
    pub fn diagonal(&self, operator: &impl Operator) -> crate::Result<Estimate<Tensor<1>>> {
        self.estimate(operator, |terms| terms)
    }

    /// The mean over probes z of `statistic`(z ⊙ A·z).
    fn estimate(
        &self,
        operator: &impl Operator,
        statistic: impl Fn(Tensor<2>) -> Tensor<2>,
    ) -> crate::Result<Estimate<Tensor<1>>> {
        Error::check_range("the number of products", self.products, 2..usize::MAX)?;
        Error::check_range("the operator's dimension", operator.dim(), 1..usize::MAX)?;
        let mut generator = ChaCha8Rng::seed_from_u64(self.seed);
        let fitting =
            Profile::of(&operator.device()).rows_in_buffer(operator.dim(), operator.dtype());
        let block = (PROBE_ELEMENTS / operator.dim()).clamp(1, fitting);
        // Moments are taken about the first sample, so that the variance does not cancel, and in
        // units of the largest so far, so that no square overflows or vanishes.
        let mut moments: Option<[Tensor<2>; 4]> = None;
        let tiny = operator.dtype().finfo().map_or(0.0, |info| info.min_positive);
        for done in (0..self.products).step_by(block) {
            let rows = block.min(self.products - done);
            let probes = random(operator, rows, || if generator.random() { 1.0 } else { -1.0 });
            let samples = statistic(multiply(operator, &probes)? * probes);
            let [origin, before, sum, squares] = moments.unwrap_or_else(|| {
                let first = samples.clone().narrow(0, 0, 1);
                let zeros = first.zeros_like();
                [first, zeros.clone() + tiny, zeros.clone(), zeros]
            });
            let offsets = samples - origin.clone();
            let unit = offsets.clone().abs().max_dim(0).max_pair(before.clone());
            let (offsets, change) = (offsets / unit.clone(), before / unit.clone());
            let squares = squares * change.clone().square() + offsets.clone().square().sum_dim(0);
            moments = Some([origin, unit, sum * change + offsets.sum_dim(0), squares]);
        }
        let [origin, unit, sum, squares] =
            moments.expect("there are probes").map(|x| x.flatten::<1>(0, 1));
        if !squares.clone().sum().into_scalar::<f64>().is_finite() {
            return Err(Error::NotFinite);
        }
        let count = self.products as f64;
        let variance = (squares - sum.clone().square() / count).clamp_min(0.0) / (count - 1.0);
        let standard_error = (variance / count).sqrt() * unit.clone();
        Ok(Estimate { value: origin + sum / count * unit, standard_error })
    }
}

fn largest_of(rows: &Bundle) -> crate::Result<f64> {
    rows.pieces().iter().try_fold(0.0, |most, piece| Ok(largest(piece)?.max(most)))
}

fn multiply(operator: &impl Operator, vectors: &Tensor<2>) -> crate::Result<Tensor<2>> {
    let products = operator.apply(vectors.clone())?;
    Error::check_shape(vectors.dims(), products.dims()).map(|()| products)
}

fn random(operator: &impl Operator, rows: usize, draw: impl FnMut() -> f32) -> Tensor<2> {
    let values: Vec<f32> = std::iter::repeat_with(draw).take(rows * operator.dim()).collect();
    let data = TensorData::new(values, [rows, operator.dim()]);
    Tensor::from_data(data, (&operator.device(), operator.dtype()))
}

/// Orthonormal rows for what `rows` add to `basis`, or `None` if they add nothing.
fn orthonormal(mut rows: Bundle, basis: Option<&Bundle>) -> crate::Result<Option<Bundle>> {
    let negligible = if rows.dtype() == DType::F64 { 1e-10 } else { 1e-4 };
    rows = rows.map(|it| it.clone() / it.square().sum_dim(1).sqrt().clamp_min(f32::MIN_POSITIVE));
    // The second round removes what rounding left in the first.
    for _ in 0..2 {
        if let Some(basis) = basis {
            rows = rows.map(|rows| rows.clone() - basis.weighted(&basis.components(&rows)));
        }
        let (mut squares, rotation) = eigen(&gram(&rows)?)?;
        squares.truncate(squares.iter().take_while(|&&square| square > negligible).count());
        if squares.is_empty() {
            return Ok(None);
        }
        rows = rows.combine(whitening(&squares, &rotation).as_ref());
    }
    Ok(Some(rows))
}
