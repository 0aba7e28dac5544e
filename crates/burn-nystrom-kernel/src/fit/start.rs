//! Where the NMF starts.

use burn::tensor::TensorData;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::error::require;
use crate::matrix::{self, Matrix};
use crate::{Result, Summary, kmeans};

/// The k-means centres of the targets' magnitudes as columns, or uniform entries if there are too
/// few distinct targets or a centre is zero.
pub(super) fn basis(summary: &Summary, rank: usize, seed: u64) -> Matrix {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (targets, weights) = summary.targets.sample(summary.outputs());
    let centers = kmeans::best_of(1, &targets.map(|value| value.abs()), &weights, rank, &mut rng);
    let Some(mut basis) = centers.filter(|it| it.col_iter().all(|center| center.sum() > 0.0))
    else {
        return Matrix::from_fn(summary.outputs(), rank, |_, _| rng.random());
    };
    // Zeros persist, so an output that the sample of targets missed could never be fitted.
    let small = 0.01 * basis.norm_max();
    for (mut row, products) in basis.row_iter_mut().zip(summary.cross.row_iter()) {
        if row.sum() == 0.0 && products.norm_max() > 0.0 {
            row.fill(small);
        }
    }
    basis
}

/// `C⁺` and `C⁻` whose difference is the non-negative `coefficients`. Both are positive, so that
/// each entry can take either sign, and `C⁻S` is comparable to `G₀`.
pub(super) fn signed_parts(summary: &Summary, coefficients: &Matrix) -> [Matrix; 2] {
    let (rank, landmarks) = coefficients.shape();
    let size = summary.cross.norm_l1() / (rank as f64 * summary.gram.sum());
    let part = Matrix::full(rank, landmarks, if size.is_finite() { size } else { 0.0 });
    [coefficients + &part, part]
}

/// A starting matrix that the caller gave.
pub(super) fn supplied(
    name: &str,
    data: &TensorData,
    shape: (usize, usize),
    may_be_negative: bool,
) -> Result<Matrix> {
    let matrix = matrix::from_data(data.clone())?;
    let found = matrix.shape();
    require!(found == shape, "the initial {name} must have shape {shape:?}, not {found:?}");
    require!(matrix.is_all_finite(), "the initial {name} must be finite");
    require!(
        may_be_negative || matrix.as_ref().min() >= Some(0.0),
        "the initial {name} must not be negative"
    );
    Ok(matrix)
}
