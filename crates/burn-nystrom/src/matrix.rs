//! The curvature matrix that an optimizer ends up with.

use burn_curvature::{Error, Matrix, Objective, ObjectiveConfig, Result};

/// The objective that `init` makes of `config`, and its matrix. That is the Hessian where the
/// Gauss-Newton matrix cannot be had: an optimizer's result does not depend on which it uses.
pub(crate) fn or_hessian<'a>(
    config: ObjectiveConfig,
    init: impl Fn(&ObjectiveConfig) -> Result<Objective<'a>>,
) -> Result<(Objective<'a>, Matrix)> {
    match init(&config) {
        Err(Error::UnmarkedNetwork | Error::GaussNewtonByDifferences) => {
            Ok((init(&config.with_matrix(Matrix::Hessian))?, Matrix::Hessian))
        }
        objective => Ok((objective?, config.matrix)),
    }
}
