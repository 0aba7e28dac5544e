//! An objective as a weighted mean of its batches' losses.

use super::{Cost, Evaluation};
use crate::{Operator, Result};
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
