//! The optimizer of a hand-written training loop.

use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use burn::grad_clipping::GradientClipping;
use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::module::{Module, ParamGroup};
use burn::optim::{DynOptimizer, GradAdaptor, ModuleOptimizer, OptimizerRecord};
use burn_curvature::Batch;

use super::checkpoint::{self, Groups, Transfer};
use super::config::NystromConfig;
use super::driver::{Driver, Stepped};
use super::inventory::Signature;
use super::lock;
use super::output::HasLoss;
use super::report::{PendingReport, StepReport};
use crate::{Error, Result};

impl NystromConfig {
    /// The optimizer for a whole module. Its first step checks the settings.
    pub fn init(&self) -> NystromOptimizer {
        let (driver, groups) = (Driver::new(self.clone()), Groups::default());
        let others = groups.optimizer(Weak::new());
        NystromOptimizer { driver, groups, others, is_loaded: false, last: None }
    }
}

/// Trains a module on mini-batches, with exact curvature. [`NystromConfig`] makes one.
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
#[derive(Clone)]
pub struct NystromOptimizer {
    driver: Driver,
    groups: Groups,
    /// The optimizers of those groups, with their states.
    others: ModuleOptimizer,
    /// Whether `others` also holds a loaded state's entry, as it does until the first step.
    is_loaded: bool,
    last: Option<PendingReport>,
}

impl NystromOptimizer {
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
        self.others = self.groups.add(self.others, (group.clone(), optimizer), grad_clipping);
        self.driver.leave(group);
        self
    }

    /// Returns `loss(model, batch)`: the loss, or [anything that has one](HasLoss).
    ///
    /// The batch counts towards the next step, unless `model` comes from `valid()`. When a
    /// sketch is due, `loss` first runs on placeholders without values, to measure its curvature.
    /// Terms that are added to the loss afterwards are trained on, but their curvature is not seen.
    pub fn forward<M: Module, B: Batch, O: HasLoss>(
        &mut self,
        model: &M,
        batch: B,
        loss: impl Fn(&M, B) -> O,
    ) -> O {
        if Signature::of(model).is_ok_and(|signature| signature.trainable.is_empty()) {
            // A model that is being validated has no part in the next step.
            return loss(model, batch);
        }
        self.driver.watch(model, &batch, &|model, batch| loss(model, batch).loss());
        let output = loss(model, batch);
        self.driver.add_loss(output.loss());
        output
    }

    /// Forgets the batches given to [`forward`](Self::forward) since the last step, and undoes what
    /// they did to running statistics. Call it to skip a batch instead of stepping on it.
    pub fn discard(&mut self, model: &impl Module) {
        self.driver.discard(Some(model));
    }

    /// The model after one step.
    ///
    /// `grads` is the sum of the gradients of the batches given to [`forward`](Self::forward) since
    /// the last step: a `GradientsParams`, or a `MultiGradientsParams` from several devices. The
    /// step follows their mean.
    ///
    /// # Errors
    /// [`Error::NotFinite`] for a batch whose loss or gradient is not finite; others for
    /// a wrong setting, a foreign state, or curvature that is required and cannot be had. The model,
    /// its running statistics and the optimizer are then as they were before those batches, so a
    /// loop may go on with the next one.
    pub fn step<M: Module>(
        &mut self,
        lr: impl Into<ModuleLearningRate>,
        model: &M,
        grads: impl Into<GradAdaptor>,
    ) -> Result<M> {
        let rates = lr.into();
        let Stepped { model, others, report } = self.driver.step(&rates, model, grads.into())?;
        self.last = Some(report);
        if std::mem::take(&mut self.is_loaded) {
            self.others = checkpoint::carrying(self.others.clone(), Weak::new());
        }
        Ok(if others.is_empty() { model } else { self.others.step(rates, model, others) })
    }

    /// Why training went on without exact curvature, if it ever did.
    pub fn fallback(&self) -> Option<&Error> {
        self.driver.fallback.as_ref()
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
        let Some(device) = &self.driver.device else { return self.others.to_record() };
        let driver = Arc::new(Mutex::new(self.driver.clone()));
        let mut optimizer = checkpoint::carrying(self.others.clone(), Arc::downgrade(&driver));
        Transfer::Put.run(&mut optimizer, device);
        optimizer.to_record()
    }

    /// Goes on from `record`. The next step checks that it belongs to the model.
    ///
    /// # Errors
    /// If the record is damaged, or from another kind of optimizer or a later format version.
    pub fn load_record(self, record: OptimizerRecord) -> Result<Self> {
        let (driver, others) = self.restored(record);
        let driver = lock(&driver).clone();
        driver.memory.check()?;
        Ok(Self { driver, others, is_loaded: true, ..self })
    }

    /// A driver with the state in `record`, and an optimizer with all of its entries.
    pub(super) fn restored(
        &self,
        record: OptimizerRecord,
    ) -> (Arc<Mutex<Driver>>, ModuleOptimizer) {
        let mut driver = self.driver.clone();
        (driver.memory, driver.device) = Default::default();
        let driver = Arc::new(Mutex::new(driver));
        let optimizer = self.groups.optimizer(Arc::downgrade(&driver)).load_record(record);
        (driver, optimizer)
    }

    /// Writes [`to_record`](Self::to_record) to a burnpack file, atomically.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.to_record()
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
