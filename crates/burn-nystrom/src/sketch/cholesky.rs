//! Cholesky factors of small matrices, and what they orthonormalise.

use burn_curvature::algebra::{Bundle, gram};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Mat, Par, Side};

use crate::{Result, epsilon};

/// One pass of Cholesky QR: each of `rows`, whose norms are near 1, is made orthogonal to those
/// before it.
pub(super) fn orthonormalize(rows: Bundle) -> Result<Bundle> {
    let gram = gram(&rows)?;
    // Rows that are dependent to working precision factor only after a shift.
    let mut shift = 0.0;
    loop {
        if let Some(inverse) = inverse_root(&gram, shift) {
            return Ok(rows.combine(inverse.as_ref()));
        }
        shift = (10.0 * shift).max(epsilon(rows.dtype()));
    }
}

/// L⁻¹ for the Cholesky factor L of `matrix` + `shift`·I, if that is positive definite.
pub(super) fn inverse_root(matrix: &Mat<f64>, shift: f64) -> Option<Mat<f64>> {
    let identity = Mat::<f64>::identity(matrix.nrows(), matrix.nrows());
    let factor = (matrix + &identity * shift).llt(Side::Lower).ok()?;
    let mut inverse = identity;
    invert_lower_triangular(inverse.as_mut(), factor.L(), Par::Seq);
    Some(inverse)
}
