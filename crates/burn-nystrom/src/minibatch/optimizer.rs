//! The optimizer of a hand-written training loop.

use std::path::Path;

use burn::grad_clipping::GradientClipping;
use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::module::{Module, ParamGroup};
use burn::optim::{DynOptimizer, GradAdaptor, ModuleOptimizer, OptimizerRecord};
use burn::tensor::Tensor;
use burn_curvature::Batch;

use super::driver::{Driver, FLAT_ID, Stepped};
use super::{Nystrom, StepReport, report::PendingReport, strict::Strict};
use crate::{Error, Result};

/// Trains a module on mini-batches, in the place of Burn's Adam.
///
/// Compute each loss through [`forward`](Self::forward), so that the optimizer can measure its
/// curvature when a sketch is due.
///
/// ```
/// use burn::nn::{Linear, LinearConfig};
/// use burn::optim::GradientsParams;
/// use burn::prelude::*;
/// use burn_nystrom::NystromConfig;
///
/// fn loss(model: &Linear, (inputs, targets): (Tensor<2>, Tensor<2>)) -> Tensor<1> {
///     (model.forward(inputs) - targets).square().mean()
/// }
///
/// let device = Device::flex().autodiff();
/// let inputs = Tensor::from_floats([[1.0, 2.0], [3.0, -1.0]], &device);
/// let batch = (inputs, Tensor::from_floats([[1.0], [0.0]], &device));
/// let mut model = LinearConfig::new(2, 1).init(&device);
///
/// let mut optimizer = NystromConfig::new().init();
/// for _ in 0..300 {
///     let loss = optimizer.forward(&model, batch.clone(), loss);
///     let grads = GradientsParams::from_grads(loss.backward(), &model);
///     model = optimizer.step(0.05, &model, grads)?;
/// }
/// assert!(optimizer.report()?.loss < 1e-3);
/// # Ok::<(), burn_nystrom::Error>(())
/// ```
pub struct NystromOptimizer {
    pub(super) optimizer: ModuleOptimizer,
    pub(super) driver: Driver,
    last: Option<PendingReport>,
}

impl NystromOptimizer {
    pub(super) fn new(update: Nystrom) -> Self {
        let optimizer = ModuleOptimizer::from(update.clone());
        let optimizer = optimizer.with_group(ParamGroup::all(), Strict(update.clone()), None);
        Self { optimizer, driver: Driver::new(update), last: None }
    }

    /// Leaves the parameters in `group` to another optimizer, as
    /// [`ModuleOptimizer::with_group`] does. The curvature is then that of the others alone.
    ///
    /// Call it before loading a state.
    pub fn with_group(
        mut self,
        group: ParamGroup,
        optimizer: impl DynOptimizer + 'static,
        grad_clipping: Option<GradientClipping>,
    ) -> Self {
        // The last matching group wins, and the new one may match the flat parameter too.
        let flat = ParamGroup::from_ids(vec![FLAT_ID.into()]);
        self.optimizer = (self.optimizer.with_group(group.clone(), optimizer, grad_clipping))
            .with_group(flat, Strict(self.driver.update.clone()), None);
        self.driver.leave(group);
        self
    }

    /// Returns `loss(model, batch)`, and keeps all three as the next step's source of curvature.
    ///
    /// Call it once for each batch whose gradient goes into that step, and for no other. Whatever
    /// scales the loss or adds to it belongs inside `loss`, or the curvature would miss it.
    pub fn forward<M, B>(
        &mut self,
        model: &M,
        batch: B,
        loss: impl Fn(&M, B) -> Tensor<1> + Clone + Send + 'static,
    ) -> Tensor<1>
    where
        M: Module + 'static,
        B: Batch + Send + 'static,
    {
        self.driver.watch(model, batch.clone(), loss.clone());
        let loss = loss(model, batch);
        self.driver.add_loss(loss.clone());
        loss
    }

    /// Forgets the batches given to [`forward`](Self::forward) since the last step, and undoes what
    /// they did to running statistics. Call it to skip a batch instead of stepping on it.
    pub fn discard(&mut self, model: &impl Module) {
        self.driver.discard(model);
    }

    /// The model after one step.
    ///
    /// `grads` is the sum of the gradients of the batches given to [`forward`](Self::forward) since
    /// the last step: a `GradientsParams`, or a `MultiGradientsParams` from several devices. The
    /// step follows their mean.
    ///
    /// # Errors
    /// [`Error::NotFinite`] for a batch whose loss or gradient is not finite; others for
    /// a wrong setting, a foreign state, or a loss that cannot be differentiated twice. The model,
    /// its running statistics and the optimizer are then as they were before those batches, so a
    /// loop may go on with the next one.
    pub fn step<M: Module>(
        &mut self,
        lr: impl Into<ModuleLearningRate>,
        model: &M,
        grads: impl Into<GradAdaptor>,
    ) -> Result<M> {
        let rates = lr.into();
        let Stepped { model, others, report } =
            self.driver.step(&mut self.optimizer, &rates, model, grads.into())?;
        self.last = Some(report);
        Ok(if others.is_empty() { model } else { self.optimizer.step(rates, model, others) })
    }

    /// What the last successful step did. Waits for the device.
    ///
    /// # Errors
    /// Before the first step, or if the device fails.
    pub fn report(&self) -> Result<StepReport> {
        self.last.as_ref().ok_or(Error::NoStep)?.read()
    }

    /// The whole state, with that of the optimizers of other groups.
    pub fn to_record(&self) -> OptimizerRecord {
        self.optimizer.to_record()
    }

    /// Goes on from `record`. The next step checks that it belongs to the model.
    ///
    /// # Errors
    /// If the record is damaged, or from another kind of optimizer or another format version.
    pub fn load_record(mut self, record: OptimizerRecord) -> Result<Self> {
        self.optimizer = self.optimizer.load_record(record);
        self.driver.check_record()?;
        Ok(self)
    }

    /// Writes [`to_record`](Self::to_record) to a burnpack file, atomically.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.optimizer
            .save(&path)
            .map_err(|source| Error::File { path: path.as_ref().into(), source })
    }

    /// Goes on from a file that [`save`](Self::save) or a `Learner` wrote.
    ///
    /// # Errors
    /// If the file cannot be read, or as [`load_record`](Self::load_record).
    pub fn load(self, path: impl AsRef<Path>) -> Result<Self> {
        let record = OptimizerRecord::load(&path);
        self.load_record(
            record.map_err(|source| Error::File { path: path.as_ref().into(), source })?,
        )
    }
}
