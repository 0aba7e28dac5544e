//! Races optimizers to a given loss, with fair clocks.

mod clock;
mod entrant;
mod lineup;
mod network;
mod report;
mod settings;
mod tuning;

use burn::module::Module;
use burn::tensor::Tensor;
use burn_curvature::Batch;

pub use entrant::Entrant;
pub use lineup::{Builtin, Lineup};
pub use report::{Report, Standing};
pub use settings::Settings;

/// A problem that optimizers can be raced on.
pub trait Contest {
    /// What is trained.
    type Model: Module + 'static;
    /// Some rows of the data.
    type Batch: Batch + Send + 'static;

    /// The initial model, the same at every call.
    fn start(&self) -> Self::Model;
    /// All the training rows.
    fn data(&self) -> &Self::Batch;
    /// The training rows with these indices.
    fn select(&self, rows: &[i64]) -> Self::Batch;
    /// The loss that the entrants see.
    fn loss(&self) -> impl Fn(&Self::Model, Self::Batch) -> Tensor<1> + Copy + Send + 'static;
    /// Judges flat weights, off the clock.
    ///
    /// # Errors
    /// If the weights cannot be read from their device.
    fn score(&self, weights: &Tensor<1>) -> anyhow::Result<Score>;
}

/// How good some weights are.
#[derive(Clone, Copy, Debug)]
pub struct Score {
    /// The training objective.
    pub loss: f64,
    /// The share of test rows that are classed wrongly, if there are any.
    pub test_error: Option<f64>,
}

/// What a race is run to.
#[derive(Clone, Copy, Debug)]
enum Goal {
    /// Relative gaps of 10⁻⁴ and 10⁻⁶ to this optimum, from a start at log 2.
    Optimum(f64),
    /// This loss.
    Loss(f64),
}

impl Goal {
    /// The relative gap, or the loss itself where no optimum is known. Divergence is infinity.
    fn gap(self, loss: f64) -> f64 {
        match self {
            _ if loss.is_nan() => f64::INFINITY,
            Self::Optimum(optimum) => (loss - optimum) / (std::f64::consts::LN_2 - optimum),
            Self::Loss(_) => loss,
        }
    }

    /// The gaps that are timed. The second is the finish.
    fn marks(self) -> [f64; 2] {
        match self {
            Self::Optimum(_) => [1e-4, 1e-6],
            Self::Loss(loss) => [loss; 2],
        }
    }
}
