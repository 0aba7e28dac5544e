//! The bridge between long vectors, which stay on the device, and small f64 algebra on the host.

use burn::tensor::{DType, Tensor, TensorData};
use faer::{Mat, MatRef, Side};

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

/// The product `weights · rows`, on the device.
pub(crate) fn combine(weights: MatRef<'_, f64>, rows: Tensor<2>) -> Tensor<2> {
    let values = weights.row_iter().flat_map(|row| row.iter().copied()).collect();
    row(values, &rows).reshape([weights.nrows(), weights.ncols()]).matmul(rows)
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
    symmetric(rows.clone().matmul(rows.clone().transpose()))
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
    let mut gram = gram(&rows)?;
    // Rows that are dependent to working precision factor only after a shift.
    let mut shift = epsilon(rows.dtype());
    let factor = loop {
        match gram.llt(Side::Lower) {
            Ok(factor) => break factor,
            Err(_) => (0..gram.nrows()).for_each(|i| gram[(i, i)] += shift),
        }
        shift *= 10.0;
    };
    let mut inverse = Mat::identity(gram.nrows(), gram.nrows());
    factor.L().solve_lower_triangular_in_place(inverse.as_mut());
    Ok(combine(inverse.as_ref(), rows))
}
