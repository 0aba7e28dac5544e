//! What a loss is evaluated on: one batch, or a stream of them.

use crate::{Batch, Error, Result};
use std::fmt::Display;

/// The data of an [`Objective`](crate::Objective): any [`Batch`], or a [`Stream`] of them.
/// No other type can implement it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is neither a batch nor a `Stream` of batches",
    note = "for a struct of your own, name its fields once: `burn_nystrom::batch!(MyBatch {{ inputs, targets }});` (or `burn_curvature::batch!`)"
)]
pub trait Data: Sealed {
    /// What the loss receives.
    type Batch: Batch;

    /// Whether this is one batch, so that work on it may be kept between calls.
    const RESIDENT: bool;

    /// One pass over the data, without the batches that have no rows.
    fn batches(&self) -> impl Iterator<Item = Result<Self::Batch>>;
}

pub trait Sealed {}
impl<B: Batch> Sealed for B {}
impl<F> Sealed for Stream<F> {}

impl<B: Batch> Data for B {
    type Batch = B;
    const RESIDENT: bool = true;

    fn batches(&self) -> impl Iterator<Item = Result<B>> {
        std::iter::once(Ok(self.clone())).filter(has_rows)
    }
}

/// A data set as a function that starts a pass over its batches, such as
/// `Stream(|| loader.iter())` for one of Burn's data loaders.
///
/// A pass yields batches, or `Result`s of them whose errors become [`Error::Stream`]. The objective
/// is the mean of the batches' losses, weighted by their rows: the length of the tensors
/// that the loss averages over. One batch is alive at a time.
///
/// Passes may differ in order if the objective stays the same. Where it does not, as under dropout
/// or batch normalisation, the result is [`Error::StreamChanges`].
#[derive(Clone, Copy, Debug)]
pub struct Stream<F>(pub F);

impl<F, I> Data for Stream<F>
where
    F: Fn() -> I,
    I: IntoIterator<Item: BatchOrResult>,
{
    type Batch = <I::Item as BatchOrResult>::Batch;
    const RESIDENT: bool = false;

    fn batches(&self) -> impl Iterator<Item = Result<Self::Batch>> {
        (self.0)().into_iter().map(BatchOrResult::into_batch).filter(has_rows)
    }
}

fn has_rows(batch: &Result<impl Batch>) -> bool {
    !matches!(batch, Ok(batch) if batch.rows() == 0)
}

/// What a [`Stream`] may yield.
pub trait BatchOrResult {
    type Batch: Batch;

    fn into_batch(self) -> Result<Self::Batch>;
}

impl<B: Batch> BatchOrResult for B {
    type Batch = B;

    fn into_batch(self) -> Result<B> {
        Ok(self)
    }
}

impl<B: Batch, E: Display> BatchOrResult for std::result::Result<B, E> {
    type Batch = B;

    fn into_batch(self) -> Result<B> {
        self.map_err(|error| Error::Stream { message: error.to_string() })
    }
}
