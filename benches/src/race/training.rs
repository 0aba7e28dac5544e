//! The one loop in which every optimizer without a line search trains.

use std::ops::ControlFlow;

use burn::module::Module;
use burn::tensor::Tensor;
use burn_curvature::Batch;
use burn_nystrom::Error;
use rand::{SeedableRng, rngs::ChaCha8Rng, seq::SliceRandom};

use crate::Stepper;

/// Rows, and a loss on any of them.
pub trait Task {
    /// What is trained.
    type Model: Module + 'static;
    /// Some rows of the data.
    type Batch: Batch + Send + 'static;

    /// All the training rows.
    fn data(&self) -> &Self::Batch;
    /// The training rows with these indices.
    fn select(&self, rows: &[i64]) -> Self::Batch;
    /// The loss that the entrants see.
    fn loss(&self) -> impl Fn(&Self::Model, Self::Batch) -> Tensor<1> + Copy + Send + 'static;
}

/// How long a run is, and what it sees at each step.
pub struct Training<R> {
    /// The number of steps.
    pub steps: usize,
    /// The learning rate at a step, counted from 0.
    pub rate: R,
    /// The rows in a shuffled mini-batch; all rows if `None`.
    pub batch: Option<usize>,
    /// Decides the order of the rows.
    pub seed: u64,
}

/// The steps of a pass over this many `rows`.
pub(super) fn epoch(rows: usize, batch: Option<usize>) -> usize {
    batch.map_or(1, |size| rows.div_ceil(size.max(1)))
}

impl<R: Fn(usize) -> f64> Training<R> {
    /// The trained model, or `None` if it diverged and `stepper` refused to go on. After each step
    /// `observer` sees the count of steps, and may end the run.
    ///
    /// # Errors
    /// If the optimizer or the observer fails.
    pub fn run<T: Task>(
        &self,
        task: &T,
        mut model: T::Model,
        mut stepper: Stepper,
        mut observer: impl FnMut(usize, &T::Model, &Stepper) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<Option<T::Model>> {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        let mut order: Vec<i64> = (0..task.data().rows() as i64).collect();
        let (rows, batches) = (order.len(), epoch(order.len(), self.batch));
        for step in 0..self.steps {
            let batch = if self.batch.is_some() {
                let index = step % batches;
                if index == 0 {
                    order.shuffle(&mut random);
                }
                // Batches of one size, since a short last one would give its rows more weight.
                task.select(&order[index * rows / batches..(index + 1) * rows / batches])
            } else {
                task.data().clone()
            };
            model = match stepper.step((self.rate)(step), model, batch, task.loss()) {
                Err(Error::NotFinite(_)) => return Ok(None),
                stepped => stepped?,
            };
            if observer(step + 1, &model, &stepper)?.is_break() {
                break;
            }
        }
        Ok(Some(model))
    }
}
