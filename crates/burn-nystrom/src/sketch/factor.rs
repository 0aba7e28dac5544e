//! From products to an eigendecomposition.

use burn::tensor::Tensor;
use faer::Mat;

use super::Sketch;
use crate::{Result, host};

/// Eigenvalues under this many machine epsilons of the largest are rounding error.
const NOISE: f64 = 10.0;

/// Diagonalises N = ZᵀZ, where Z = |M|ₖ^(−½)·Y for the `products` Y, the `core` M and `rank` k.
pub(super) fn factor(products: Tensor<2>, core: Tensor<2>, rank: usize) -> Result<Sketch> {
    let noise = NOISE * host::epsilon(products.dtype());

    let (mut values, vectors) = host::eigen(&host::symmetric(core)?)?;
    values.truncate(rank);
    if values[0] == 0.0 {
        return Ok(Sketch::default());
    }
    // In an indefinite core, positive and negative curvature can cancel. An eigenvalue smaller than
    // the most negative one may be such a remainder, and dividing by it would invent curvature.
    let floor = values.iter().fold(noise * values[0].abs(), |floor, value| floor.max(-value));
    let floored: Vec<f64> = values.iter().map(|value| value.abs().max(floor)).collect();
    let root = whiten(&floored, &vectors, products);

    let (mut eigenvalues, vectors) = host::eigen(&host::gram(&root)?)?;
    let least = noise * eigenvalues[0].abs();
    eigenvalues.truncate(eigenvalues.iter().take_while(|&&value| value > least).count());
    if eigenvalues.is_empty() {
        return Ok(Sketch::default());
    }
    let basis = host::orthonormalize(whiten(&eigenvalues, &vectors, root))?;
    Ok(Sketch { basis: Some(basis), eigenvalues })
}

/// diag(values)^(−½)·vectors·rows, for as many of `vectors` as there are `values`.
fn whiten(values: &[f64], vectors: &Mat<f64>, rows: Tensor<2>) -> Tensor<2> {
    let scales: Vec<f64> = values.iter().map(|value| value.sqrt().recip()).collect();
    let weights = Mat::from_fn(values.len(), vectors.ncols(), |i, j| scales[i] * vectors[(i, j)]);
    host::combine(weights.as_ref(), rows)
}
