//! Full-batch optimizers: a direction paired with a line search, run until there is an outcome.

mod broyden;
mod config;
mod coordinates;
mod damper;
mod direction;
mod look;
mod meter;
mod pairs;
mod progress;
mod report;
mod returned;
mod run;
mod schedule;
mod search;
mod settle;

use std::cell::OnceCell;
use std::ops::ControlFlow;

use burn::module::Module;
use burn::tensor::Tensor;
use burn_curvature::fields::Fields;
use burn_curvature::{Data, Matrix};

pub use config::MinimizerConfig;
pub use direction::Direction;
pub use report::{Counts, Outcome, Solution, Step};
pub use search::Search;

use crate::matrix::or_hessian;
use crate::statistics::Statistics;
use crate::{Error, Result};
use meter::Meter;
use report::Loader;
use returned::{Returned, collect_graphs, without_noise};
use run::{Run, Turn};

/// Minimizes `loss` on `data` over the trainable parameters of `model`, with no settings, for as
/// long as that makes progress.
///
/// `data` is one batch or a [`Stream`](burn_curvature::Stream) of them. [`MinimizerConfig`] offers
/// budgets, observers and the published methods. The [crate's front page](crate) has an example.
///
/// # Errors
/// If the loss cannot be recorded or differentiated, or is not finite at the start. Also if it is not
/// one function: if it draws random numbers other than in dropout, which is switched off, or if it or
/// the data changes from pass to pass.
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

impl MinimizerConfig {
    /// A minimizer with these settings. They are checked when it runs.
    pub fn init<'a>(&self) -> Minimizer<'a> {
        Minimizer { config: self.clone(), observer: None }
    }
}

impl<'a> Minimizer<'a> {
    /// Calls `observer` after each step. [`ControlFlow::Break`] ends the run there.
    pub fn observe(self, observer: impl FnMut(&Step<'_>) -> ControlFlow<()> + 'a) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }

    /// Minimizes `loss` on `data` over the trainable parameters of `model`.
    ///
    /// If the model keeps running statistics, as BatchNorm does in training, more forward
    /// passes at the end set them to those of all of `data` under the final weights.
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
        let quiet = without_noise(&model);
        let config = self.config.objective();
        let (objective, matrix) = or_hessian(config.clone(), |it| it.init(&quiet, data, loss))?;
        if objective.is_random() {
            return Err(Error::RandomLoss);
        }
        let sample = sample
            .map(|it| config.clone().with_matrix(matrix).init(&quiet, it, loss))
            .transpose()?;
        // The Gauss-Newton matrix cannot tell a saddle from a minimum.
        let hessian = OnceCell::new();
        let judge = || match matrix {
            Matrix::Hessian => Ok(&objective),
            _ => hessian
                .get_or_init(|| {
                    config.clone().with_matrix(Matrix::Hessian).init(&quiet, data, loss)
                })
                .as_ref()
                .map_err(|error| error.clone().into()),
        };
        let mut meter = Meter::new(&objective, sample.as_ref(), &judge, self.config.budget)?;
        let origin = meter.origin()?;

        let returned = Returned { model: &quiet, data, loss, objective: &objective };
        let is_coarse = returned.is_coarse();
        let mut run = Run::start(&self.config, meter, origin)?;
        let outcome = loop {
            let (damping, step_size, observer) = match (run.turn()?, &mut self.observer) {
                (Turn::Ended(outcome), _) => break outcome,
                (Turn::Stepped { damping, length }, Some(observer)) => (damping, length, observer),
                _ => continue,
            };
            let (loss, gradient_norm) = match is_coarse {
                true => returned.figures(&returned.at(&run.point.weights)?)?,
                false => (run.point.loss, run.point.gradient_norm),
            };
            let verdict = observer(&Step {
                step: run.steps,
                loss,
                gradient_norm,
                damping,
                rank: run.sketch.rank(),
                step_size,
                counts: run.meter.counts,
                weights: &run.point.weights,
                parameters: objective.parameters(),
                model: Loader(&|| Ok(Fields::of(&returned.at(&run.point.weights)?.valid()))),
            });
            collect_graphs(&objective);
            if verdict.is_break() {
                break Outcome::Stopped;
            }
        };

        let mut figures = (run.point.loss, run.point.gradient_norm);
        let mut statistics = None;
        if is_coarse || objective.updates_statistics() {
            let settled = returned.at(&run.point.weights)?;
            (figures, statistics) = (returned.figures(&settled)?, Some(Statistics::of(&settled)));
        }
        let model = objective.parameters().write(model, run.point.weights);
        if let Some(settled) = statistics {
            settled.restore(&model);
        }
        let (loss, gradient_norm) = figures;
        let (steps, counts) = (run.steps, run.meter.counts);
        Ok(Solution { model, outcome, loss, gradient_norm, steps, counts, matrix })
    }
}
