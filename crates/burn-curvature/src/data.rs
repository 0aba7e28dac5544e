//! What a loss is evaluated on: one batch, or a stream of them.

use crate::{Batch, Error, Result, batch};
use burn::backend::TensorMetadata;
use std::cmp::Reverse;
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
/// is the mean of the batches' losses, weighted by their rows. A tensor that is as long in every
/// batch, while others are not, holds no rows. One batch is alive at a time.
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

/// Which of a batch's tensors tells its rows.
#[derive(Clone, Copy)]
pub(crate) struct RowCount(usize);

impl RowCount {
    /// Returns the first batch too. If its tensors differ in length, this passes over a stream.
    pub fn find<D: Data>(data: &D) -> Result<(D::Batch, Self)> {
        let first = || data.batches().next().ok_or(Error::NoData)?;
        let batch = first()?;
        let mut columns: Vec<Vec<usize>> = lengths(&batch).into_iter().map(|it| vec![it]).collect();
        if D::RESIDENT || columns.iter().all(|column| *column == columns[0]) {
            return Ok((batch, Self::most_common(&columns)));
        }
        drop(batch);
        for batch in data.batches() {
            columns.iter_mut().zip(lengths(&batch?)).for_each(|(column, it)| column.push(it));
        }
        Ok((first()?, Self::most_common(&columns)))
    }

    /// Given each tensor's lengths in all batches: one that varies, and that most others agree with.
    fn most_common(columns: &[Vec<usize>]) -> Self {
        let rank = |&(index, column): &(usize, &Vec<usize>)| {
            let varies = column.iter().any(|length| *length != column[0]);
            (varies, columns.iter().filter(|other| *other == column).count(), Reverse(index))
        };
        Self(columns.iter().enumerate().max_by_key(rank).map_or(0, |(index, _)| index))
    }

    /// A batch with its own idea of [`Batch::rows`] has the last word.
    pub fn of(self, batch: &impl Batch) -> usize {
        let (lengths, rows) = (lengths(batch), batch.rows());
        lengths.get(self.0).copied().filter(|_| rows == lengths[0]).unwrap_or(rows)
    }
}

fn lengths(batch: &impl Batch) -> Vec<usize> {
    batch::tensors(batch).iter().map(|tensor| tensor.shape()[0]).collect()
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
