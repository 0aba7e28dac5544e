//! Passes over a stream, and the check that they all give one objective.

use super::{Evaluation, Term};
use crate::algebra::{Mean, norm, random_signs};
use crate::{Error, Result};
use burn::tensor::Tensor;
use std::cell::{Cell, OnceCell};
use std::hash::{DefaultHasher, Hash, Hasher};

/// A short stream may repeat an order by chance, so this many passes look for another.
const TRIES: usize = 4;

/// A batch, and the way to its term if that is wanted.
pub(super) struct Pending<'a> {
    pub rows: usize,
    /// Differs between batches that begin with different rows.
    pub digest: u64,
    pub term: Box<dyn FnOnce() -> Result<Box<dyn Term + 'a>> + 'a>,
}

type Start<'a> = Box<dyn Fn() -> Box<dyn Iterator<Item = Result<Pending<'a>>> + 'a> + 'a>;

pub(super) struct Passes<'a> {
    start: Start<'a>,
    weights: Tensor<1>,
    /// The relative rounding error of the terms' arithmetic.
    epsilon: f64,
    /// The digest of the last pass.
    last: Cell<Option<u64>>,
    /// Whether passes were seen to differ, and to give the same objective all the same.
    order_is_free: Cell<bool>,
}

/// The batches of a sample.
pub(super) struct Chosen {
    /// Ascending.
    positions: Vec<usize>,
    /// The digest of the first pass over them.
    digest: OnceCell<u64>,
}

impl Chosen {
    pub fn new(positions: Vec<usize>) -> Self {
        Self { positions, digest: OnceCell::new() }
    }
}

impl<'a> Passes<'a> {
    pub fn new(start: Start<'a>, weights: Tensor<1>, epsilon: f64) -> Self {
        Self { start, weights, epsilon, last: None.into(), order_is_free: false.into() }
    }

    /// The number of batches and of rows.
    pub fn count(&self) -> Result<(usize, usize)> {
        (self.start)().try_fold((0, 0), |(batches, rows), it| Ok((batches + 1, rows + it?.rows)))
    }

    /// The mean, weighted by rows, of each tensor that `compute` gives for the `chosen` batches.
    pub fn mean<const D: usize, const N: usize>(
        &self,
        chosen: Option<&Chosen>,
        compute: impl Fn(&dyn Term) -> Result<[Tensor<D>; N]>,
    ) -> Result<[Tensor<D>; N]> {
        let (means, digest) = self.pass(chosen.map(|chosen| &chosen.positions[..]), compute)?;
        if chosen.is_some_and(|chosen| *chosen.digest.get_or_init(|| digest) != digest) {
            return Err(Error::StreamChanges);
        }
        if !self.order_is_free.get() && self.last.get().is_some_and(|last| last != digest) {
            self.compare_passes()?;
        }
        self.last.set(Some(digest));
        Ok(means)
    }

    /// Refuses a stream whose gradient depends on the pass.
    fn compare_passes(&self) -> Result<()> {
        // Away from the model's weights, which may be a minimum or all zero.
        let weights = self.weights.clone() + random_signs(&self.weights) * 0.01;
        let pass = || {
            self.pass(None, |term| {
                let Evaluation { gradient, .. } = term.evaluate(&weights);
                Ok([gradient])
            })
        };
        let ([first], digest) = pass()?;
        for _ in 0..TRIES {
            let ([second], other) = pass()?;
            if other != digest {
                let tolerance = self.epsilon.sqrt().max(1e-5) * norm(&first)?;
                let differs = norm(&(second - first))? > tolerance;
                self.order_is_free.set(!differs);
                return if differs { Err(Error::StreamChanges) } else { Ok(()) };
            }
        }
        Ok(())
    }

    /// The means over the batches at `positions`, and the digest of all batches.
    fn pass<const D: usize, const N: usize>(
        &self,
        positions: Option<&[usize]>,
        compute: impl Fn(&dyn Term) -> Result<[Tensor<D>; N]>,
    ) -> Result<([Tensor<D>; N], u64)> {
        let (mut means, mut hasher) = ([(); N].map(|()| Mean::default()), DefaultHasher::new());
        for (position, next) in (self.start)().enumerate() {
            let Pending { rows, digest, term } = next?;
            digest.hash(&mut hasher);
            if rows > 0 && positions.is_none_or(|chosen| chosen.binary_search(&position).is_ok()) {
                let values = compute(&*term()?)?;
                means.iter_mut().zip(values).for_each(|(mean, value)| mean.add(value, rows));
            }
        }
        let means: Vec<_> = means.into_iter().filter_map(Mean::finish).collect();
        Ok((means.try_into().map_err(|_| Error::NoData)?, hasher.finish()))
    }
}
