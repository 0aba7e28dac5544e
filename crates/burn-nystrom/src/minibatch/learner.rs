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
use super::metric::{Diagnostic, Event, NystromMetric};
use super::{NystromOptimizer, StepReport, layout::Signature, lock};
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
    /// Shared with the forks that train on other devices.
    run: Arc<Mutex<Run>>,
}

struct Run {
    driver: Driver,
    metrics: Vec<mpsc::Sender<Event>>,
    batches: usize,
    skipped_in_a_row: usize,
}

impl NystromOptimizer {
    /// Takes the place of [`Learner::new`]. `loss` must be the loss that the model's
    /// [`TrainStep::step`] differentiates.
    ///
    /// A batch whose gradient (under NSGD, also curvature) is not finite is skipped, and counted in
    /// [`Diagnostic::SkippedSteps`]. The model's own [`TrainStep::optimize`] still runs after each
    /// step, with the gradients of the groups that were left to other optimizers.
    ///
    /// # Panics
    /// A `Learner`'s steps cannot return errors, so training panics with the message of any other
    /// error of [`step`](Self::step), and after 100 skipped steps in a row.
    pub fn into_learner<M>(
        self,
        model: M,
        loss: impl Fn(&M, <M as TrainStep>::Input) -> Tensor<1> + Send + Sync + 'static,
        lr_scheduler: impl Into<ModuleLrScheduler>,
    ) -> Learner<NystromModel<M>>
    where
        M: LearnerModel,
        <M as TrainStep>::Input: Batch,
    {
        let run = Run { driver: self.driver, metrics: Vec::new(), batches: 0, skipped_in_a_row: 0 };
        let model = NystromModel { model, loss: Arc::new(loss), run: Arc::new(Mutex::new(run)) };
        Learner::new(model, self.optimizer, lr_scheduler)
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

    fn map_model(self, map: impl FnOnce(M) -> M) -> Self {
        Self { model: map(self.model), ..self }
    }

    fn apply(
        self,
        optimizer: &mut ModuleOptimizer,
        rates: ModuleLearningRate,
        gradients: GradAdaptor,
    ) -> Self {
        let mut run = lock(&self.run);
        match run.driver.step(optimizer, &rates, &self.model, gradients) {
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
        let loss = self.loss.clone();
        let mut run = lock(&self.run);
        run.batches += 1;
        run.driver.watch(&self.model, batch.clone(), move |model, batch| loss(model, batch));
        drop(run);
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
