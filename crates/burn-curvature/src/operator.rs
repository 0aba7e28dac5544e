//! The one interface to every curvature matrix.

use crate::{Error, Result, raw};
use burn::tensor::{DType, Device, Tensor};
use burn_nystrom_device::Profile;

/// A d×d matrix that is known by its products. Vectors are rows, as Burn's samples are.
pub trait Operator {
    /// d.
    fn dim(&self) -> usize;

    /// The device of the products.
    fn device(&self) -> Device;

    /// The type of the products.
    fn dtype(&self) -> DType;

    /// Multiplies m vectors by the matrix: `[m, d]` in, `[m, d]` out.
    fn apply(&self, vectors: Tensor<2>) -> Result<Tensor<2>>;

    /// The matrix's columns at `indices`, as the rows of an `[m, d]` tensor.
    fn columns(&self, indices: &[usize]) -> Result<Tensor<2>> {
        check_columns(indices, self.dim())?;
        let units = raw::one_hot(indices, self.dim(), self.dtype(), &self.device());
        self.apply(Tensor::from_dispatch(units))
    }
}

pub(crate) fn check_columns(indices: &[usize], dim: usize) -> Result<()> {
    Error::check_range("the number of columns", indices.len(), 1..usize::MAX)?;
    indices.iter().try_for_each(|&index| Error::check_range("a column index", index, 0..dim))
}

/// A dense square matrix.
impl Operator for Tensor<2> {
    fn dim(&self) -> usize {
        self.dims()[0]
    }

    fn device(&self) -> Device {
        Tensor::device(self)
    }

    fn dtype(&self) -> DType {
        Tensor::dtype(self)
    }

    fn apply(&self, vectors: Tensor<2>) -> Result<Tensor<2>> {
        let dim = Operator::dim(self);
        Error::check_shape([dim, dim], self.dims())?;
        Error::check_length(dim, vectors.dims()[1])?;
        Ok(Profile::of(&vectors.device()).matmul(vectors, self.clone().transpose()))
    }
}
