//! Small f64 matrices on the host, and their passage to and from tensors and files.

use burn::tensor::{Tensor, TensorData};
use faer::{Mat, MatRef};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

use crate::{Error, Result};

pub(crate) type Matrix = Mat<f64>;

fn device_error(error: impl ToString) -> Error {
    Error::Device(error.to_string())
}

/// A tensor's values, row after row.
pub(crate) fn values(tensor: Tensor<2>) -> Result<Vec<f64>> {
    tensor.try_into_vec_as().map_err(device_error)
}

pub(crate) fn from_tensor(tensor: Tensor<2>) -> Result<Matrix> {
    from_data(tensor.try_into_data().map_err(device_error)?)
}

pub(crate) fn from_data(data: TensorData) -> Result<Matrix> {
    crate::error::same_count("dimensions in a matrix", 2, data.rank())?;
    let [rows, columns] = data.shape().dims();
    let values = data.try_into_vec_as::<f64>().map_err(device_error)?;
    Ok(MatRef::from_row_major_slice(&values, rows, columns).to_owned())
}

pub(crate) fn to_data(matrix: &Matrix) -> TensorData {
    TensorData::new(rows(matrix).concat(), [matrix.nrows(), matrix.ncols()])
}

pub(crate) fn rows(matrix: &Matrix) -> Vec<Vec<f64>> {
    matrix.row_iter().map(|row| row.iter().copied().collect()).collect()
}

pub(crate) fn select_rows(matrix: &Matrix, rows: &[usize]) -> Matrix {
    Mat::from_fn(rows.len(), matrix.ncols(), |row, column| matrix[(rows[row], column)])
}

pub(crate) fn select_columns(matrix: &Matrix, columns: &[usize]) -> Matrix {
    let mut selected = Mat::zeros(matrix.nrows(), columns.len());
    for (to, &from) in columns.iter().enumerate() {
        selected.col_as_slice_mut(to).copy_from_slice(matrix.col_as_slice(from));
    }
    selected
}

/// The index of one column of each value, in the values' order.
pub(crate) fn distinct_columns(matrix: &Matrix) -> Vec<usize> {
    let mut columns: Vec<_> = (0..matrix.ncols()).map(|at| (matrix.col_as_slice(at), at)).collect();
    columns.sort_unstable_by(|a, b| a.partial_cmp(b).expect("the values are finite"));
    columns.dedup_by_key(|(values, _)| *values);
    columns.into_iter().map(|(_, at)| at).collect()
}

/// Subtracts `center` from every row.
pub(crate) fn centered(matrix: &Matrix, center: &[f64]) -> Matrix {
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |row, column| {
        matrix[(row, column)] - center[column]
    })
}

/// Each column's upper median. Unlike a mean it is one of the column's own values, so
/// subtracting it keeps exact coordinates exact, and outliers do not move it.
pub(crate) fn column_medians(matrix: &Matrix) -> Vec<f64> {
    let median = |column| {
        let mut values = matrix.col_as_slice(column).to_vec();
        *values.select_nth_unstable_by(matrix.nrows() / 2, f64::total_cmp).1
    };
    (0..matrix.ncols()).map(median).collect()
}

/// The sum of elementwise products.
pub(crate) fn inner(left: &Matrix, right: &Matrix) -> f64 {
    left.col_iter().zip(right.col_iter()).map(|(left, right)| left.transpose() * right).sum()
}

/// The first position of the largest value.
pub(crate) fn first_max(values: impl IntoIterator<Item = f64>) -> usize {
    let mut best = (0, f64::NEG_INFINITY);
    for (index, value) in values.into_iter().enumerate() {
        if value > best.1 {
            best = (index, value);
        }
    }
    best.0
}

/// For `#[serde(with = "matrix")]`: an array of rows.
pub(crate) fn serialize<S: Serializer>(matrix: &Matrix, output: S) -> Result<S::Ok, S::Error> {
    rows(matrix).serialize(output)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Matrix, D::Error> {
    let rows = Vec::<Vec<f64>>::deserialize(input)?;
    let columns = rows.first().map_or(0, Vec::len);
    if columns == 0 || rows.iter().any(|row| row.len() != columns) {
        return Err(D::Error::custom("a matrix is empty or has rows of unequal length"));
    }
    Ok(Mat::from_fn(rows.len(), columns, |row, column| rows[row][column]))
}
