//! Full-batch optimizers: a direction paired with a line search, run until there is an outcome.

mod config;
mod damper;
mod direction;
mod meter;
mod pairs;
mod progress;
mod report;
mod run;
mod schedule;
mod search;
mod settle;

use std::ops::ControlFlow;

use burn::module::Module;
use burn::tensor::Tensor;
use burn_curvature::Data;

pub use config::MinimizerConfig;
pub use direction::Direction;
pub use report::{Counts, Outcome, Solution, Step};
pub use search::Search;

use crate::Result;
use meter::Meter;
use run::Run;
use settle::settle;

/// Minimizes `loss` on `data` over the trainable parameters of `model`, with no settings, for as
/// long as that makes progress.
///
/// `data` is one batch or a [`Stream`](burn_curvature::Stream) of them. [`MinimizerConfig`] offers
/// budgets, observers and the published methods. The [crate's front page](crate) has an example.
///
/// # Errors
/// If the loss cannot be recorded or differentiated, or is not finite at the start.
pub fn minimize<M: Module, D: Data>(
    model: M,
    data: &D,
    loss: impl Fn(&M, D::Batch) -> Tensor<1>,
) -> Result<Solution<M>> {
    MinimizerConfig::new().init().minimize(model, data, loss)
}

type Observer<'a> = Box<dyn FnMut(&Step<'_>) -> ControlFlow<()> + 'a>;

/// A full-batch optimizer, made by [`MinimizerConfig::init`]. It keeps nothing from run to run.
///
/// ```
/// use std::ops::ControlFlow;
///
/// use burn::nn::{Linear, LinearConfig};
/// use burn::tensor::{Device, Tensor};
/// use burn_nystrom::{MinimizerConfig, Outcome};
///
/// let device = Device::flex().autodiff();
/// let model = LinearConfig::new(2, 1).init(&device);
/// let inputs = Tensor::<2>::from_floats([[0.0, 1.0], [1.0, 3.0], [2.0, 0.0]], &device);
///
/// let solution = MinimizerConfig::ngd1()
///     .init()
///     .observe(|step| {
///         println!("{step}");
///         if step.loss < 1e-4 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
///     })
///     .minimize(model, &inputs, |model: &Linear, x| (model.forward(x) - 5.0).square().mean())?;
/// assert_eq!(solution.outcome, Outcome::Stopped);
/// # Ok::<(), burn_nystrom::Error>(())
/// ```
pub struct Minimizer<'a> {
    config: MinimizerConfig,
    observer: Option<Observer<'a>>,
}

impl<'a> Minimizer<'a> {
    /// Calls `observer` after each step. [`ControlFlow::Break`] ends the run there.
    pub fn observe(self, observer: impl FnMut(&Step<'_>) -> ControlFlow<()> + 'a) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }

    /// Minimizes `loss` on `data` over the trainable parameters of `model`.
    ///
    /// If the model keeps running statistics, as BatchNorm does in training, three more forward
    /// passes at the end set them to those of `data` under the final weights.
    ///
    /// # Errors
    /// As [`minimize()`], or if a setting is out of range or the sketch would not fit in memory.
    pub fn minimize<M: Module, D: Data>(
        &mut self,
        model: M,
        data: &D,
        loss: impl Fn(&M, D::Batch) -> Tensor<1>,
    ) -> Result<Solution<M>> {
        self.solve(model, data, &loss, None::<&D>)
    }

    /// As [`minimize()`](Self::minimize), with the sketches taken on `sample`, a smaller data set
    /// like `data`. The gradients, and so the minimum, are still those of `data`.
    pub fn minimize_with_sample<M: Module, D: Data>(
        &mut self,
        model: M,
        data: &D,
        sample: &impl Data<Batch = D::Batch>,
        loss: impl Fn(&M, D::Batch) -> Tensor<1>,
    ) -> Result<Solution<M>> {
        self.solve(model, data, &loss, Some(sample))
    }

    fn solve<M: Module, D: Data>(
        &mut self,
        model: M,
        data: &D,
        loss: &impl Fn(&M, D::Batch) -> Tensor<1>,
        sample: Option<&impl Data<Batch = D::Batch>>,
    ) -> Result<Solution<M>> {
        self.config.validate()?;
        let config = self.config.objective();
        let objective = config.init(&model, data, loss)?;
        let sample = sample.map(|sample| config.init(&model, sample, loss)).transpose()?;
        let meter = Meter::new(&objective, sample.as_ref(), self.config.budget)?;
        let mut run = Run::start(&self.config, meter)?;
        let outcome = run.finish(self.observer.as_mut())?;

        let model = objective.parameters().write(model, run.point.weights);
        if objective.updates_statistics() {
            settle(&model, &|| {
                for batch in data.batches() {
                    loss(&model, batch?);
                }
                Ok(())
            })?;
        }
        Ok(Solution {
            model,
            outcome,
            loss: run.point.loss,
            gradient_norm: run.point.gradient_norm,
            steps: run.steps,
            counts: run.meter.counts,
        })
    }
}
