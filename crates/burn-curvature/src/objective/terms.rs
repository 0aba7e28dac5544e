//! An objective as a weighted mean of its batches' losses.

use super::{Cost, Evaluation};
use crate::algebra::Mean;
use crate::{Error, Operator, Result};
use burn::tensor::Tensor;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

/// The loss on one batch.
pub(super) trait Term {
    fn evaluate(&self, weights: &Tensor<1>) -> Evaluation;

    /// The curvature, from a sample of the rows where the term can take one.
    fn linearize(
        &self,
        weights: &Tensor<1>,
        sample: Option<Sample>,
    ) -> Result<Box<dyn Operator + '_>>;

    fn cost(&self) -> Cost;

    fn updates_statistics(&self) -> bool;

    fn is_random(&self) -> bool;
}

/// A batch's rows, and the way to its term if that is wanted.
pub(super) type Pending<'a> = (usize, Box<dyn FnOnce() -> Result<Box<dyn Term + 'a>> + 'a>);

type Pass<'a> = Box<dyn Iterator<Item = Result<Pending<'a>>> + 'a>;

/// Starts a pass over a stream's batches.
pub(super) struct Passes<'a>(pub Box<dyn Fn() -> Pass<'a> + 'a>);

impl Passes<'_> {
    /// The number of batches and of rows.
    pub fn count(&self) -> Result<(usize, usize)> {
        self.0().try_fold((0, 0), |(batches, rows), next| Ok((batches + 1, rows + next?.0)))
    }

    /// The mean, weighted by rows, of each tensor that `compute` gives for the `chosen` batches.
    pub fn mean<const D: usize, const N: usize>(
        &self,
        chosen: Option<&[usize]>,
        compute: impl Fn(&dyn Term) -> Result<[Tensor<D>; N]>,
    ) -> Result<[Tensor<D>; N]> {
        let mut means = [(); N].map(|()| Mean::default());
        for (position, next) in self.0().enumerate() {
            let (rows, term) = next?;
            if rows > 0 && chosen.is_none_or(|chosen| chosen.binary_search(&position).is_ok()) {
                let values = compute(&*term()?)?;
                means.iter_mut().zip(values).for_each(|(mean, value)| mean.add(value, rows));
            }
        }
        let means: Vec<_> = means.into_iter().filter_map(Mean::finish).collect();
        means.try_into().map_err(|_| Error::NoData)
    }
}

/// A share of the blocks or batches, spread evenly so that sorted data is covered too.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub fraction: f64,
    pub seed: u64,
}

impl Sample {
    /// Ascending indices below `count`, as many as a multiple of `lanes` if there are enough.
    pub fn choose(self, count: usize, lanes: usize) -> Vec<usize> {
        let wanted =
            ((self.fraction * count as f64).ceil() as usize).next_multiple_of(lanes).min(count);
        let offset = ChaCha8Rng::seed_from_u64(self.seed).random_range(0..count.max(1));
        (0..wanted).map(|index| (index * count + offset) / wanted).collect()
    }
}
