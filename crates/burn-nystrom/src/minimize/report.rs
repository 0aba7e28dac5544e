//! What a run tells its caller.

use std::collections::{HashMap, VecDeque};
use std::fmt;

use burn::module::Module;
use burn::tensor::Tensor;
use burn_curvature::fields::{self, Fields};
use burn_curvature::{Matrix, Parameters};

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
    /// The loss at the new weights. BatchNorm on a stream has each batch's own statistics in it.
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
    pub(super) model: Loader<'a>,
}

/// Gives the tensors of the model that a step stands for.
#[derive(Clone, Copy)]
pub(super) struct Loader<'a>(pub &'a dyn Fn() -> crate::Result<Fields>);

impl fmt::Debug for Loader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").finish_non_exhaustive()
    }
}

impl Step<'_> {
    /// The model that the run would return if it ended here, for validation or a checkpoint. `model`
    /// is a clone of the one that is being minimized, or of a part, also after `valid()`. Running
    /// statistics take a few passes over the data.
    ///
    /// # Panics
    /// If `model` has none of the parameters, or the data fails to load.
    pub fn load<M: Module>(&self, model: M) -> M {
        let found = self.model.0().unwrap_or_else(|error| panic!("{error}"));
        // A frozen copy has the ids of its original, and is told from it by the order.
        let mut by_id = HashMap::<_, VecDeque<_>>::new();
        found
            .tensors
            .into_iter()
            .for_each(|it| by_id.entry(it.id).or_default().push_back(it.tensor));
        let own = Fields::of(&model).tensors;
        let is_known = own.iter().any(|field| by_id.contains_key(&field.id));
        assert!(is_known, "`Step::load` needs a clone of the model that is being minimized");
        fields::copy(&model, |index| by_id.get_mut(&own[index].id)?.pop_front())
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
    /// The gradient is within the tolerance; or, by a fresh look at the curvature, what is left to
    /// gain nearby is lost in rounding.
    Converged,
    /// The curvature promises a lower loss, yet the method's steps find none.
    Stalled,
    /// The loss fell until it or the weights were about to overflow.
    Unbounded,
    /// `max_steps` steps were taken.
    StepLimit,
    /// The next gradient or sketch, or the check of a minimum, would have passed the `budget`.
    BudgetSpent,
    /// The observer asked to stop.
    Stopped,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Converged => "converged",
            Self::Stalled => {
                "stalled: no step lowers the loss; it may have a kink or a detached term here, need \
                 f64, or not suit the damping that was set"
            }
            Self::Unbounded => "unbounded: the loss falls without end; check its sign, or add a penalty",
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
    /// The loss of `model` in evaluation mode.
    pub loss: f64,
    /// The Euclidean norm of its gradient.
    pub gradient_norm: f64,
    /// The number of steps taken.
    pub steps: usize,
    /// What the run computed.
    pub counts: Counts,
    /// The curvature matrix that it used: the Hessian if the Gauss-Newton matrix could not be had.
    pub matrix: Matrix,
}
