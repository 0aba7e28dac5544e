//! From products to an eigendecomposition.

use burn::tensor::{DType, TensorData};
use burn_curvature::algebra::{self, Bundle};
use faer::{Mat, Side};

use super::Sketch;
use crate::Result;

/// Eigenvalues under this many machine epsilons of the largest are rounding error.
const NOISE: f64 = 10.0;

/// Diagonalises N = ZᵀZ, where Z = |M|ₖ^(−½)·Y for the `products` Y, the `core` M and `rank` k.
pub(super) fn factor(products: Bundle, core: Bundle, rank: usize) -> Result<Sketch> {
    let [size, dim] = products.dims();
    let dtype = products.dtype();
    let core = algebra::symmetric(core)?;
    if core.norm_max() == 0.0 {
        return Ok(Sketch::default());
    }

    if size == dim {
        // The core is the whole operator, so its eigenvectors are those of N.
        let (values, vectors) = algebra::eigen(&core)?;
        let ratios = values.iter().zip(magnitudes(&values, rank, NOISE * crate::epsilon(dtype)));
        let eigenvalues = resolved(
            ratios.map(|(value, size)| value.abs() * (value.abs() / size)).collect(),
            dtype,
        );
        let rows = vectors.row_iter().take(eigenvalues.len()).flat_map(|row| row.iter().copied());
        let rows = TensorData::new(rows.collect(), [eigenvalues.len(), dim]);
        let upload = || Bundle::from_data(rows, (&products.device(), dtype));
        return Ok(Sketch::new((!eigenvalues.is_empty()).then(upload), eigenvalues));
    }

    let root = root(products, &core, rank)?;
    let (eigenvalues, vectors) = algebra::eigen(&algebra::gram(&root)?)?;
    let eigenvalues = resolved(eigenvalues, dtype);
    if eigenvalues.is_empty() {
        return Ok(Sketch::default());
    }
    let basis = root.combine(algebra::whitening(&eigenvalues, &vectors).as_ref());
    Ok(Sketch::new(Some(super::cholesky::orthonormalize(basis)?), eigenvalues))
}

/// Z = |M|ₖ^(−½)·Y, up to a rotation, for a `core` M that is not zero.
pub(super) fn root(products: Bundle, core: &Mat<f64>, rank: usize) -> Result<Bundle> {
    let (size, noise) = (core.nrows(), NOISE * crate::epsilon(products.dtype()));
    // A Cholesky factor is ten times cheaper than eigenvectors, and does as well where it exists.
    let definite = rank >= size && core.llt(Side::Lower).is_ok();
    let weights =
        match definite.then(|| super::cholesky::inverse_root(core, noise * core.norm_l2())) {
            Some(Some(weights)) => weights,
            _ => {
                let (values, vectors) = algebra::eigen(core)?;
                algebra::whitening(&magnitudes(&values, rank, noise), &vectors)
            }
        };
    Ok(products.combine(weights.as_ref()))
}

/// The eigenvalues of |M|ₖ, from those of M by falling magnitude.
///
/// In an indefinite core, positive and negative curvature can cancel. An eigenvalue smaller than the
/// most negative one may be such a remainder, and dividing by it would invent curvature.
fn magnitudes(values: &[f64], rank: usize, noise: f64) -> Vec<f64> {
    let values = &values[..rank.min(values.len())];
    let floor = values.iter().fold(noise * values[0].abs(), |floor, value| floor.max(-value));
    values.iter().map(|value| value.abs().max(floor)).collect()
}

/// The leading `eigenvalues` that stand out from rounding error.
pub(crate) fn resolved(mut eigenvalues: Vec<f64>, dtype: DType) -> Vec<f64> {
    let least = NOISE * crate::epsilon(dtype) * eigenvalues[0].abs();
    eigenvalues.truncate(eigenvalues.iter().take_while(|&&value| value > least).count());
    eigenvalues
}
