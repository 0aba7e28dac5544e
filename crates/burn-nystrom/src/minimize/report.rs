//! What a run tells its caller.

use std::fmt;

use burn::module::Module;
use burn::tensor::Tensor;
use burn_curvature::Parameters;

/// What a run has computed so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Counts {
    /// Evaluations of the loss and its gradient, the line search's included.
    pub gradients: usize,
    /// Products of the curvature with a vector.
    pub products: usize,
    /// Sketches taken.
    pub sketches: usize,
    /// One for each gradient, and two for each product times the share of the rows that it used.
    pub work: f64,
}

/// The state after a step, as an observer sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Step<'a> {
    /// The number of steps taken, this one included.
    pub step: usize,
    /// The loss at the new weights.
    pub loss: f64,
    /// The Euclidean norm of the gradient at the new weights.
    pub gradient_norm: f64,
    /// The damping ρ that the step used; 0 while the default has no sketch to damp.
    pub damping: f64,
    /// The rank of the sketch that the step used.
    pub rank: usize,
    /// The multiple η of the direction that the search accepted.
    pub step_size: f64,
    /// The totals so far.
    pub counts: Counts,
    /// The new weights, flat.
    pub weights: &'a Tensor<1>,
    /// The layout of `weights`.
    pub parameters: &'a Parameters,
}

impl Step<'_> {
    /// `model` with the new weights, for validation or a checkpoint.
    pub fn load<M: Module>(&self, model: M) -> M {
        self.parameters.write(model, self.weights.clone())
    }
}

impl fmt::Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { step, loss, gradient_norm, damping, rank, step_size, counts, .. } = self;
        write!(
            f,
            "step {step}: loss {loss:.6e}, |g| {gradient_norm:.2e}, damping {damping:.2e}, \
             rank {rank}, size {step_size:.2e}, {} gradients, {} products",
            counts.gradients, counts.products
        )
    }
}

/// Why a run ended. Its `Display` form says what to try next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The gradient is within the tolerance, or what is left to gain is lost in rounding.
    Converged,
    /// The gradient is not small, yet no step lowers the loss.
    Stalled,
    /// `max_steps` steps were taken.
    StepLimit,
    /// The next gradient or sketch would have passed the `budget`.
    BudgetSpent,
    /// The observer asked to stop.
    Stopped,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Converged => "converged",
            Self::Stalled => {
                "stalled: no step lowers the loss; it may have a kink or a detached term here, or \
                 need f64 or better scaled inputs"
            }
            Self::StepLimit => "reached the step limit; raise `max_steps` to go on",
            Self::BudgetSpent => "spent the budget; raise `budget` to go on",
            Self::Stopped => "stopped by the observer",
        })
    }
}

/// The result of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Solution<M> {
    /// The model with the last accepted weights.
    pub model: M,
    /// Why the run ended.
    pub outcome: Outcome,
    /// The loss of `model`.
    pub loss: f64,
    /// The Euclidean norm of its gradient.
    pub gradient_norm: f64,
    /// The number of steps taken.
    pub steps: usize,
    /// What the run computed.
    pub counts: Counts,
}
