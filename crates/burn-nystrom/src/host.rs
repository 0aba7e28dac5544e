//! The bridge between long vectors, which stay on the device, and small f64 algebra on the host.

use burn::tensor::{DType, Tensor, TensorData};
use burn_curvature::long_matmul;
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Mat, MatRef, Par, Side};

use crate::{Error, Result};

/// The machine epsilon of a flat tensor, which is f32 or f64.
pub(crate) fn epsilon(dtype: DType) -> f64 {
    if dtype == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() }
}

/// The elements of `tensor` in row-major order. Waits for the device.
pub(crate) fn read<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f64>> {
    tensor.try_into_vec_as().map_err(|error| Error::Device(error.to_string()))
}

/// `values` as one row, with the device and dtype of `like`.
pub(crate) fn row(values: Vec<f64>, like: &Tensor<2>) -> Tensor<2> {
    let shape = [1, values.len()];
    Tensor::from_data(TensorData::new(values, shape), (&like.device(), like.dtype()))
}

/// `matrix`, with the device and dtype of `like`.
pub(crate) fn upload(matrix: MatRef<'_, f64>, like: &Tensor<2>) -> Tensor<2> {
    let values = matrix.row_iter().flat_map(|row| row.iter().copied()).collect();
    row(values, like).reshape([matrix.nrows(), matrix.ncols()])
}

/// The product `weights · rows`, on the device.
pub(crate) fn combine(weights: MatRef<'_, f64>, rows: Tensor<2>) -> Tensor<2> {
    long_matmul(upload(weights, &rows), rows)
}

/// The inner product of each of `rows` with each of `others`, on the device.
pub(crate) fn inner_products(rows: &Tensor<2>, others: &Tensor<2>) -> Tensor<2> {
    long_matmul(rows.clone(), others.clone().transpose())
}

/// The symmetric part of a square tensor that was computed from curvature products.
pub(crate) fn symmetric(square: Tensor<2>) -> Result<Mat<f64>> {
    let [size, _] = square.dims();
    let values = read(square)?;
    if !values.iter().all(|value| value.is_finite()) {
        return Err(Error::NotFinite("the curvature"));
    }
    Ok(Mat::from_fn(size, size, |i, j| 0.5 * (values[i * size + j] + values[j * size + i])))
}

/// The inner products of all pairs of `rows`.
pub(crate) fn gram(rows: &Tensor<2>) -> Result<Mat<f64>> {
    symmetric(inner_products(rows, rows))
}

/// The eigenvalues of a symmetric matrix by falling magnitude, and its eigenvectors as rows.
pub(crate) fn eigen(matrix: &Mat<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let pairs = matrix.self_adjoint_eigen(Side::Lower);
    let pairs = pairs.map_err(|_| Error::NotFinite("the curvature's spectrum"))?;
    let (values, vectors) = (pairs.S().column_vector(), pairs.U());
    let size = matrix.nrows();
    let mut order: Vec<usize> = (0..size).collect();
    order.sort_by(|&i, &j| values[j].abs().total_cmp(&values[i].abs()));
    let rows = Mat::from_fn(size, size, |i, j| vectors[(j, order[i])]);
    Ok((order.iter().map(|&i| values[i]).collect(), rows))
}

/// One pass of Cholesky QR: each of `rows`, whose norms are near 1, is made orthogonal to those
/// before it.
pub(crate) fn orthonormalize(rows: Tensor<2>) -> Result<Tensor<2>> {
    let gram = gram(&rows)?;
    // Rows that are dependent to working precision factor only after a shift.
    let mut shift = 0.0;
    loop {
        if let Some(inverse) = inverse_root(&gram, shift) {
            return Ok(combine(inverse.as_ref(), rows));
        }
        shift = (10.0 * shift).max(epsilon(rows.dtype()));
    }
}

/// L⁻¹ for the Cholesky factor L of `matrix` + `shift`·I, if that is positive definite.
pub(crate) fn inverse_root(matrix: &Mat<f64>, shift: f64) -> Option<Mat<f64>> {
    let identity = Mat::<f64>::identity(matrix.nrows(), matrix.nrows());
    let factor = (matrix + &identity * shift).llt(Side::Lower).ok()?;
    let mut inverse = identity;
    invert_lower_triangular(inverse.as_mut(), factor.L(), Par::Seq);
    Some(inverse)
}
