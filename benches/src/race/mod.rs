//! Races optimizers to a given loss, with fair clocks.

mod budget;
mod builtin;
mod clock;
mod entrant;
mod grid;
mod lineup;
mod mini_batch;
mod network;
mod rates;
mod report;
mod schedule;
mod settings;
mod suite;
mod training;
mod tuning;

use burn::tensor::Tensor;

use crate::Model;
pub use budget::Budget;
pub use builtin::Builtin;
pub use entrant::Entrant;
pub use lineup::Lineup;
pub use mini_batch::{MiniBatchRace, MiniBatchTable, Overview};
pub use rates::Rates;
pub use report::{Conditions, Report, Standing, Stint, Swap};
pub use schedule::{Rule, Schedule};
pub use settings::Settings;
pub use suite::Suite;
pub use training::{Task, Training};

/// A problem on which optimizers are raced from one start, and judged by their flat weights.
pub trait Contest: Task {
    /// The initial model, the same at every call.
    fn start(&self) -> Self::Model;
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
    /// If there are test rows, the share classed wrongly, or the root mean square error of values.
    pub test_error: Option<f64>,
}

/// What a race is run to.
#[derive(Clone, Copy, Debug)]
enum Goal {
    /// Relative gaps of 10⁻⁴ and 10⁻⁶ to the `optimum` of a linear `model`, from the `initial` loss.
    Optimum { model: Model, initial: f64, optimum: f64 },
    /// This loss.
    Loss(f64),
}

impl Goal {
    /// The relative gap, or the loss itself where no optimum is known. Divergence is infinity.
    fn gap(self, loss: f64) -> f64 {
        match self {
            _ if loss.is_nan() => f64::INFINITY,
            Self::Optimum { initial, optimum, .. } => (loss - optimum) / (initial - optimum),
            Self::Loss(_) => loss,
        }
    }

    /// The gaps that are timed. The second is the finish.
    fn marks(self) -> [f64; 2] {
        match self {
            Self::Optimum { .. } => [1e-4, 1e-6],
            Self::Loss(loss) => [loss; 2],
        }
    }
}
