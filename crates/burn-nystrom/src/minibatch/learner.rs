//! Training under Burn's `Learner`.

use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex, mpsc};

use burn::lr_scheduler::module_lr_scheduler::{ModuleLearningRate, ModuleLrScheduler};
use burn::module::{Devices, Module, ModuleMapper, ModuleVisitor};
use burn::optim::{GradAdaptor, GradientsParams, ModuleOptimizer, MultiGradientsParams};
use burn::tensor::{Device, Tensor};
use burn::train::{InferenceStep, Learner, LearnerModel, TrainOutput, TrainStep};
use burn_curvature::Batch;

use super::driver::{Driver, Stepped};
use super::inventory::Signature;
use super::metric::{Diagnostic, Event, NystromMetric};
use super::optimizer::NystromOptimizer;
use super::output::HasLoss;
use super::report::StepReport;
use super::{checkpoint::Transfer, lock, memory::Memory};
use crate::Error;

/// So many skipped steps in a row stop the run: the fault is then not in a batch.
const MOST_SKIPPED: usize = 100;

type Loss<M> = dyn Fn(&M, <M as TrainStep>::Input) -> Tensor<1> + Send + Sync;

/// A model inside a [`Learner`] from [`NystromOptimizer::into_learner`]. It dereferences to the
/// model, and saves and prints as the model does.
#[derive(Clone)]
pub struct NystromModel<M: LearnerModel> {
    model: M,
    loss: Arc<Loss<M>>,
    /// These two are shared with the forks that train on other devices.
    driver: Arc<Mutex<Driver>>,
    run: Arc<Mutex<Run>>,
}

#[derive(Default)]
struct Run {
    metrics: Vec<mpsc::Sender<Event>>,
    batches: usize,
    skipped_in_a_row: usize,
    /// Whether the model was validated since the last batch, as it is after each epoch.
    validated: bool,
}

impl NystromOptimizer {
    /// Takes the place of [`Learner::new`]. `loss` gives the loss that the model's
    /// [`TrainStep::step`] differentiates, and is used for its curvature alone.
    ///
    /// A batch whose gradient (under NSGD, also curvature) is not finite is skipped, and counted in
    /// [`Diagnostic::SkippedSteps`]. The model's own [`TrainStep::optimize`] still runs after each
    /// step, with the gradients of the groups that were left to other optimizers. A validation ends an
    /// accumulation of gradients, as it does in Burn's own strategies.
    ///
    /// # Panics
    /// A `Learner`'s steps cannot return errors, so training panics with the message of any other
    /// error of [`step`](Self::step), and after 100 skipped steps in a row.
    pub fn into_learner<M, O: HasLoss>(
        self,
        model: M,
        loss: impl Fn(&M, <M as TrainStep>::Input) -> O + Send + Sync + 'static,
        lr_scheduler: impl Into<ModuleLrScheduler>,
    ) -> Learner<NystromModel<M>>
    where
        M: LearnerModel,
        <M as TrainStep>::Input: Batch,
    {
        let (driver, optimizer) = self.restored(self.to_record());
        let loss = Arc::new(move |model: &M, batch| loss(model, batch).loss());
        Learner::new(
            NystromModel { model, loss, driver, run: Arc::default() },
            optimizer,
            lr_scheduler,
        )
    }
}

impl<M: LearnerModel> NystromModel<M> {
    /// The model itself.
    pub fn into_inner(self) -> M {
        self.model
    }

    /// A metric to register with `SupervisedTraining::metric_train_numeric`.
    pub fn metric(&self, diagnostic: Diagnostic) -> NystromMetric {
        let (sender, receiver) = mpsc::channel();
        lock(&self.run).metrics.push(sender);
        NystromMetric::new(diagnostic, receiver)
    }

    /// As [`NystromOptimizer::fallback`].
    pub fn fallback(&self) -> Option<Error> {
        lock(&self.driver).fallback.clone()
    }

    fn map_model(self, map: impl FnOnce(M) -> M) -> Self {
        Self { model: map(self.model), ..self }
    }

    fn apply(
        self,
        optimizer: &mut ModuleOptimizer,
        rates: ModuleLearningRate,
        gradients: GradAdaptor,
    ) -> Self {
        let (mut run, devices) = (lock(&self.run), self.model.devices());
        let mut transfer =
            |way: Transfer| devices.first().iter().for_each(|it| way.run(optimizer, it));
        transfer(Transfer::Take);
        let stepped = lock(&self.driver).step(&rates, &self.model, gradients);
        if !lock(&self.driver).memory.is(&Memory::Empty) {
            transfer(Transfer::Put);
        }
        match stepped {
            Ok(Stepped { model, others, report }) => {
                run.skipped_in_a_row = 0;
                run.publish(|| Some(report.read().unwrap_or_else(|error| panic!("{error}"))));
                drop(run);
                Self { model: model.optimize(optimizer, rates, others), ..self }
            }
            Err(error @ Error::NotFinite(_)) => {
                run.skipped_in_a_row += 1;
                assert!(
                    run.skipped_in_a_row < MOST_SKIPPED,
                    "{MOST_SKIPPED} steps in a row failed: {error}"
                );
                run.publish(|| None);
                drop(run);
                self
            }
            Err(error) => panic!("{error}"),
        }
    }
}

impl Run {
    fn publish(&mut self, report: impl FnOnce() -> Option<StepReport>) {
        let batches = std::mem::take(&mut self.batches);
        if !self.metrics.is_empty() {
            let event = Event { batches, report: report() };
            self.metrics.retain(|metric| metric.send(event).is_ok());
        }
    }
}

impl<M: LearnerModel> TrainStep for NystromModel<M>
where
    <M as TrainStep>::Input: Batch,
{
    type Input = <M as TrainStep>::Input;
    type Output = <M as TrainStep>::Output;

    fn step(&self, batch: Self::Input) -> TrainOutput<Self::Output> {
        // Under DDP the backward pass would already wait for the other devices.
        if let Err(error) = Signature::of(&self.model) {
            panic!("{error}");
        }
        let (mut run, mut driver) = (lock(&self.run), lock(&self.driver));
        if std::mem::take(&mut run.validated) {
            // Burn throws away the gradients that are still accumulating when an epoch ends.
            driver.discard(None::<&M>);
        }
        run.batches += 1;
        driver.watch(&self.model, &batch, &*self.loss);
        drop((run, driver));
        TrainStep::step(&self.model, batch)
    }

    fn optimize(
        self,
        optimizer: &mut ModuleOptimizer,
        rates: ModuleLearningRate,
        gradients: GradientsParams,
    ) -> Self {
        self.apply(optimizer, rates, gradients.into())
    }

    fn optimize_multi(
        self,
        optimizer: &mut ModuleOptimizer,
        rates: ModuleLearningRate,
        gradients: MultiGradientsParams,
    ) -> Self {
        self.apply(optimizer, rates, gradients.into())
    }
}

impl<M: LearnerModel> InferenceStep for NystromModel<M> {
    type Input = <M as InferenceStep>::Input;
    type Output = <M as InferenceStep>::Output;

    fn step(&self, batch: Self::Input) -> Self::Output {
        InferenceStep::step(&self.model, batch)
    }
}

/// Written by hand so that paths, and with them checkpoints and groups, stay those of the model.
impl<M: LearnerModel> Module for NystromModel<M> {
    fn collect_devices(&self, devices: Devices) -> Devices {
        self.model.collect_devices(devices)
    }

    fn fork(self, device: &Device) -> Self {
        self.map_model(|model| model.fork(device))
    }

    fn to_device(self, device: &Device) -> Self {
        self.map_model(|model| model.to_device(device))
    }

    fn train(self) -> Self {
        self.map_model(M::train)
    }

    fn valid(&self) -> Self {
        lock(&self.run).validated = true;
        self.clone().map_model(|model| model.valid())
    }

    fn materialize(self) -> Self {
        self.map_model(M::materialize)
    }

    fn visit<V: ModuleVisitor>(&self, visitor: &mut V) {
        self.model.visit(visitor);
    }

    fn map<T: ModuleMapper>(self, mapper: &mut T) -> Self {
        self.map_model(|model| model.map(mapper))
    }
}

impl<M: LearnerModel> Deref for NystromModel<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.model
    }
}

impl<M: LearnerModel> fmt::Debug for NystromModel<M> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.model, formatter)
    }
}

impl<M: LearnerModel> fmt::Display for NystromModel<M> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.model, formatter)
    }
}
