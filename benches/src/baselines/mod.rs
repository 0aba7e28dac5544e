//! The methods that ours are compared with, for any model, batch and loss.

mod lbfgs;
mod muon;
mod newton;

use std::ops::ControlFlow;

use burn::module::Module;
use burn::tensor::Tensor;
use burn_curvature::{Batch, Objective};
use burn_nystrom::{DampingConfig, MinimizerConfig, Probes, SketchConfig, SketchSize, Step};
use serde::{Deserialize, Serialize};

pub use muon::muon;

/// Where an optimizer stands after a step.
#[derive(Clone, Debug)]
pub struct Progress {
    /// The flat weights, laid out by [`burn_curvature::Parameters`].
    pub weights: Tensor<1>,
    /// The loss at `weights`, as the optimizer computed it; NaN from a mini-batch method.
    pub loss: f64,
    /// The gradients so far; one of a mini-batch counts as its share of the rows.
    pub gradients: f64,
    /// The curvature products so far.
    pub products: usize,
    /// The passes over the data so far: a block of products is two, whatever its size.
    pub passes: f64,
}

impl From<&Step<'_>> for Progress {
    fn from(step: &Step<'_>) -> Self {
        let counts = step.counts;
        Self {
            weights: step.weights.clone(),
            loss: step.loss,
            gradients: counts.gradients as f64,
            products: counts.products,
            passes: (counts.gradients + 2 * counts.sketches) as f64,
        }
    }
}

/// Sees each step, and ends the run with [`ControlFlow::Break`].
pub type Observer<'a> = &'a mut dyn FnMut(Progress) -> ControlFlow<()>;

/// A full-batch optimizer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Baseline {
    /// Gradient descent with Armijo backtracking.
    GradientDescent,
    /// Newton's method with Armijo backtracking.
    Newton,
    /// Randomized Subspace Newton (Gower et al. 2019), in this many random coordinates a step.
    SubspaceNewton(usize),
    /// Newton Sketch (Pilanci and Wainwright 2017), by uniform sampling of this share of the rows.
    /// Where [`Objective::sampled_curvature`] cannot cut the rows, this is Newton's method.
    NewtonSketch(f64),
    /// Burn's L-BFGS on Burn's own gradients, with a strong Wolfe search and this many pairs.
    Lbfgs(usize),
}

impl Baseline {
    /// Minimizes `loss` until `observer` breaks or no step helps any more.
    ///
    /// # Errors
    /// If the model has nothing to train, or the loss cannot be differentiated.
    pub fn minimize<M: Module, B: Batch>(
        self,
        model: M,
        batch: &B,
        loss: impl Fn(&M, B) -> Tensor<1>,
        observer: Observer<'_>,
    ) -> anyhow::Result<M> {
        let (coordinates, rows) = match self {
            Self::Lbfgs(pairs) => return lbfgs::minimize(pairs, model, batch, loss, observer),
            Self::GradientDescent => {
                return minimize(&gradient_descent(), model, batch, loss, observer);
            }
            Self::Newton => (usize::MAX, 1.0),
            Self::SubspaceNewton(coordinates) => (coordinates, 1.0),
            Self::NewtonSketch(rows) => (usize::MAX, rows),
        };
        let objective = Objective::new(&model, batch, loss)?;
        let weights = newton::minimize(&objective, coordinates, rows, observer)?;
        Ok(objective.parameters().write(model, weights))
    }
}

/// Runs one of this project's full-batch optimizers under the same observer as the baselines.
///
/// # Errors
/// As [`burn_nystrom::Minimizer::minimize`].
pub fn minimize<M: Module, B: Batch>(
    config: &MinimizerConfig,
    model: M,
    batch: &B,
    loss: impl Fn(&M, B) -> Tensor<1>,
    observer: Observer<'_>,
) -> anyhow::Result<M> {
    let mut minimizer = config.init().observe(|step| observer(step.into()));
    Ok(minimizer.minimize(model, batch, loss)?.model)
}

/// The published step with no sketch and ρ = 1 is −g.
fn gradient_descent() -> MinimizerConfig {
    let unit = DampingConfig::new().with_coefficient(0.0).with_floor(1.0);
    MinimizerConfig::ngd()
        .with_sketch(Some(SketchConfig::new(SketchSize::Count(0), Probes::Columns)))
        .with_damping(Some(unit))
}
