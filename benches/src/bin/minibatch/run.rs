//! One timed training run.

use std::time::Instant;

use benches::Stepper;
use benches::networks::{Network, Problem};
use burn::module::Module;
use burn_curvature::Batch;
use burn_nystrom::{Error, NystromConfig};
use rand::{SeedableRng, rngs::ChaCha8Rng, seq::SliceRandom};

/// How to train. The rate falls linearly to 0 over the run.
#[derive(Clone)]
pub struct Plan {
    /// The settings of this project's optimizer, or `None` for Burn's Adam.
    pub nystrom: Option<NystromConfig>,
    pub rate: f64,
    pub steps: usize,
    pub batch_size: usize,
}

/// Where a run ended.
pub struct Outcome {
    /// The loss on all training rows; infinite if training diverged.
    pub loss: f64,
    pub test_accuracy: Option<f64>,
    pub seconds: f64,
}

impl Plan {
    /// Trains from the weights, and in the order of rows, that `seed` decides.
    pub fn run(&self, problem: &Problem, seed: u64) -> anyhow::Result<Outcome> {
        let mut model = problem.network(seed);
        let ours = |config: &NystromConfig| Stepper::nystrom(&config.clone().with_seed(seed));
        let mut stepper = self.nystrom.as_ref().map_or_else(Stepper::adam, ours);
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut order: Vec<i64> = (0..problem.train.rows() as i64).collect();

        let start = Instant::now();
        for step in 0..self.steps {
            let first = step % (order.len() / self.batch_size) * self.batch_size;
            if first == 0 {
                order.shuffle(&mut random);
            }
            let batch = problem.train.select(&order[first..][..self.batch_size]);
            let rate = self.rate * (1.0 - step as f64 / self.steps as f64);
            model = match stepper.step(rate, model, batch, Network::loss) {
                Err(Error::NotFinite(_)) => {
                    let seconds = start.elapsed().as_secs_f64();
                    return Ok(Outcome { loss: f64::INFINITY, test_accuracy: None, seconds });
                }
                stepped => stepped?,
            };
        }
        model.devices()[0].sync()?;
        let seconds = start.elapsed().as_secs_f64();

        let loss: f64 = model.loss(problem.train.clone()).into_scalar();
        let loss = if loss.is_nan() { f64::INFINITY } else { loss };
        Ok(Outcome { loss, test_accuracy: model.accuracy(problem.test.clone()), seconds })
    }
}
