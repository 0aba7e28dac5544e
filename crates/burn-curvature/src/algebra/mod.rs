//! Algebra on blocks of flat vectors: long products on the device, and small f64 matrices on the host.
//!
//! Vectors are rows. Every product has the precision of its dtype, whatever the device's own has.

mod bundle;

pub use crate::raw::widened;
pub use bundle::Bundle;

use crate::run::Machine;
use crate::{Error, Result};
use burn::tensor::{DType, Tensor, TensorData};
use burn_nystrom_device::Profile;
use faer::{Mat, MatRef, Side};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

/// The most that the order of its terms is taken to change a sum, in machine epsilons.
const REORDERING: f64 = 100.0;

/// `left.matmul(right)` for flat vectors: their inner products, or their linear combinations.
///
/// Back ends leave such a product to one thread, or each of its long sums to one GPU worker. This
/// cuts the long side into parts that run side by side.
///
/// # Panics
///
/// If `left` does not have as many columns as `right` has rows.
pub fn long_matmul(left: Tensor<2>, right: Tensor<2>) -> Tensor<2> {
    if left.dims()[1] != right.dims()[0] {
        return left.matmul(right);
    }
    let machine = Machine::new(left.device());
    Tensor::from_dispatch(machine.matmul(left.into_dispatch(), right.into_dispatch()))
}

/// The inner product of each of `rows` with each of `others`, on the device.
pub fn inner_products(rows: &Tensor<2>, others: &Tensor<2>) -> Tensor<2> {
    long_matmul(rows.clone(), others.clone().transpose())
}

/// The elements of `tensor` in row-major order. Waits for the device.
pub fn read<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f64>> {
    tensor.try_into_vec_as().map_err(|error| Error::Device { message: error.to_string() })
}

/// The largest magnitude among the elements. Waits for the device.
pub(crate) fn largest<const D: usize>(tensor: &Tensor<D>) -> Result<f64> {
    Ok(read(tensor.clone().abs().max())?[0])
}

/// The Euclidean length, also where its square is out of range. Waits for the device.
pub fn norm(vector: &Tensor<1>) -> Result<f64> {
    let unit = unit(largest(vector)?);
    Ok(read((vector.clone() / unit).square().sum())?[0].sqrt() * unit)
}

/// Whether two runs gave one result. A GPU adds up a sum's terms in any order, so there they may
/// differ by rounding. Waits for the device.
pub(crate) fn repeats(first: Tensor<1>, second: Tensor<1>) -> Result<bool> {
    if Profile::of(&first.device()).is_cpu() {
        return Ok(first.into_data().as_bytes() == second.into_data().as_bytes());
    }
    // Sums are taken in the wider type, and rounded once.
    let epsilon = |dtype: DType| dtype.finfo().map_or(0.0, |info| info.epsilon);
    let (stored, dtype) = (first.dtype(), widened(first.dtype()));
    let tolerance = (REORDERING * epsilon(dtype)).max(2.0 * epsilon(stored));
    let [first, second] = [first, second].map(|it| it.without_autodiff().cast(dtype));
    let (size, gap) = (norm(&first)?, norm(&(first - second))?);
    Ok(gap.is_nan() || gap <= tolerance * size)
}

/// A power of two near `size`, to divide by without rounding; 1 for a size that gives no scale.
pub(crate) fn unit(size: f64) -> f64 {
    if size.is_normal() { size.log2().floor().exp2() } else { 1.0 }
}

/// A fixed vector of random signs, with the length, device and dtype of `like`.
pub(crate) fn random_signs(like: &Tensor<1>) -> Tensor<1> {
    let mut generator = ChaCha8Rng::seed_from_u64(0);
    let signs = (0..like.dims()[0]).map(|_| if generator.random() { 1.0 } else { -1.0 });
    row(signs.collect(), &like.clone().unsqueeze()).flatten(0, 1)
}

/// `values` as one row, with the device and dtype of `like`.
pub fn row(values: Vec<f64>, like: &Tensor<2>) -> Tensor<2> {
    let shape = [1, values.len()];
    Tensor::from_data(TensorData::new(values, shape), (&like.device(), like.dtype()))
}

/// `matrix`, with the device and dtype of `like`.
fn upload(matrix: MatRef<'_, f64>, like: &Tensor<2>) -> Tensor<2> {
    let values = matrix.row_iter().flat_map(|row| row.iter().copied()).collect();
    row(values, like).reshape([matrix.nrows(), matrix.ncols()])
}

/// The symmetric part of a square matrix that was computed from curvature products. Waits for the
/// device.
pub fn symmetric(square: impl Into<Bundle>) -> Result<Mat<f64>> {
    let square = square.into();
    let size = square.dims()[0];
    let values = square.read()?;
    if !values.iter().all(|value| value.is_finite()) {
        return Err(Error::NotFinite);
    }
    Ok(Mat::from_fn(size, size, |i, j| 0.5 * (values[i * size + j] + values[j * size + i])))
}

/// The inner products of all pairs of `rows`. Waits for the device.
pub fn gram(rows: &Bundle) -> Result<Mat<f64>> {
    symmetric(rows.inner_products(rows))
}

/// The eigenvalues of a symmetric matrix by falling magnitude, and its eigenvectors as rows.
pub fn eigen(matrix: &Mat<f64>) -> Result<(Vec<f64>, Mat<f64>)> {
    let pairs = matrix.self_adjoint_eigen(Side::Lower).map_err(|_| Error::NotFinite)?;
    let (values, vectors) = (pairs.S().column_vector(), pairs.U());
    let size = matrix.nrows();
    let mut order: Vec<usize> = (0..size).collect();
    order.sort_by(|&i, &j| values[j].abs().total_cmp(&values[i].abs()));
    let rows = Mat::from_fn(size, size, |i, j| vectors[(j, order[i])]);
    Ok((order.iter().map(|&i| values[i]).collect(), rows))
}

/// diag(values)^(−½)·vectors, for as many of `vectors` as there are `values`.
pub fn whitening(values: &[f64], vectors: &Mat<f64>) -> Mat<f64> {
    let scales: Vec<f64> = values.iter().map(|value| value.sqrt().recip()).collect();
    Mat::from_fn(values.len(), vectors.ncols(), |i, j| scales[i] * vectors[(i, j)])
}

/// A weighted mean of tensors that arrive one at a time. It lives on the device of the first.
#[derive(Clone, Debug, Default)]
pub struct Mean<const D: usize> {
    mean: Option<Tensor<D>>,
    total: usize,
}

impl<const D: usize> Mean<D> {
    /// Takes in `term` with this `weight`.
    pub fn add(&mut self, term: Tensor<D>, weight: usize) {
        self.total += weight;
        let share = weight as f64 / self.total as f64;
        self.mean = Some(match self.mean.take() {
            Some(mean) => term.to_device(&mean.device()) * share + mean * (1.0 - share),
            None => term,
        });
    }

    /// The mean, if there was a term.
    pub fn finish(self) -> Option<Tensor<D>> {
        self.mean
    }
}
