//! The curvature of an objective at one point.

use super::passes::{Chosen, Passes};
use crate::operator::check_columns;
use crate::{Error, Operator, Parameters, Result};
use burn::tensor::{DType, Device, Tensor};

/// An [`Objective`](super::Objective)'s Hessian or Gauss-Newton matrix at fixed weights, as an
/// [`Operator`].
///
/// For one batch it holds the linearisation, so each product pays for its tangents alone. For a
/// [`Stream`](crate::Stream) it holds nothing and each call is a pass over the data, so multiply
/// many vectors in one call.
pub struct Curvature<'a> {
    pub(super) parameters: &'a Parameters,
    pub(super) products: Products<'a>,
}

pub(super) enum Products<'a> {
    Resident(Box<dyn Operator + 'a>),
    Streamed { passes: &'a dyn Streamed, weights: Box<Tensor<1>>, chosen: Option<Chosen> },
}

type Product<'a> = &'a dyn Fn(&dyn Operator) -> Result<Tensor<2>>;

/// [`Passes`] without the lifetime of its data.
pub(super) trait Streamed {
    fn multiply(
        &self,
        weights: &Tensor<1>,
        chosen: Option<&Chosen>,
        product: Product,
    ) -> Result<Tensor<2>>;
}

impl Streamed for Passes<'_> {
    fn multiply(
        &self,
        weights: &Tensor<1>,
        chosen: Option<&Chosen>,
        product: Product,
    ) -> Result<Tensor<2>> {
        let [mean] = self.mean(chosen, |term| Ok([product(&*term.linearize(weights, None)?)?]))?;
        Ok(mean)
    }
}

impl Curvature<'_> {
    fn multiply(&self, product: Product) -> Result<Tensor<2>> {
        match &self.products {
            Products::Resident(operator) => product(&**operator),
            Products::Streamed { passes, weights, chosen } => {
                passes.multiply(weights, chosen.as_ref(), product)
            }
        }
    }
}

impl Operator for Curvature<'_> {
    fn dim(&self) -> usize {
        self.parameters.dim()
    }

    fn device(&self) -> Device {
        self.parameters.device().clone()
    }

    fn dtype(&self) -> DType {
        self.parameters.dtype()
    }

    fn apply(&self, vectors: Tensor<2>) -> Result<Tensor<2>> {
        Error::check_range("the number of vectors", vectors.dims()[0], 1..usize::MAX)?;
        let vectors = self.parameters.adopt(vectors)?;
        self.multiply(&|operator| operator.apply(vectors.clone()))
    }

    fn columns(&self, indices: &[usize]) -> Result<Tensor<2>> {
        check_columns(indices, self.dim())?;
        self.multiply(&|operator| operator.columns(indices))
    }
}

impl std::fmt::Debug for Curvature<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Curvature").field("dim", &self.dim()).finish_non_exhaustive()
    }
}
