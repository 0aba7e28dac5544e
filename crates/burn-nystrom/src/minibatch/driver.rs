//! From a model and its gradients to the flat update, and back.

use std::mem::take;
use std::sync::Arc;

use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::module::{Module, Param, ParamGroup, ParamId};
use burn::optim::{GradAdaptor, GradientsParams, ModuleOptimizer};
use burn::tensor::Tensor;
use burn_curvature::Batch;

use super::layout::{Signature, Survey};
use super::update::{Nystrom, Request};
use super::{batches::Batches, gradients::Gradients, lock};
use super::{rates::Rates, report::PendingReport};
use crate::{Error, Result, statistics::Statistics};

/// The id under which Burn keeps and saves the state of the flat parameter.
pub(super) const FLAT_ID: u64 = u64::from_be_bytes(*b"\0nystrom");

/// What hand-written loops and the `Learner` share: all but the `ModuleOptimizer`, which a
/// `Learner` owns.
pub(super) struct Driver {
    pub update: Nystrom,
    /// The groups that are left to other optimizers.
    others: Vec<ParamGroup>,
    survey: Option<Arc<Survey>>,
    batches: Batches,
    losses: Vec<Tensor<1>>,
    /// The running statistics from before the first of `batches`.
    statistics: Statistics,
}

/// The result of a step.
pub(super) struct Stepped<M> {
    pub model: M,
    /// The gradients that other optimizers have yet to apply.
    pub others: GradientsParams,
    pub report: PendingReport,
}

impl Driver {
    pub fn new(update: Nystrom) -> Self {
        let (others, survey, batches, losses, statistics) = Default::default();
        Self { update, others, survey, batches, losses, statistics }
    }

    /// Adds a batch to the next step. Call it before the forward pass.
    pub fn watch<M, B>(
        &mut self,
        model: &M,
        batch: B,
        loss: impl Fn(&M, B) -> Tensor<1> + Send + 'static,
    ) where
        M: Module + 'static,
        B: Batch + Send + 'static,
    {
        if self.batches.len() == 0 {
            self.statistics = Statistics::of(model);
        }
        self.batches.push(model.clone(), batch, loss);
    }

    /// Notes the loss of a watched batch.
    pub fn add_loss(&mut self, loss: Tensor<1>) {
        self.losses.push(loss.inner());
    }

    /// Leaves `group` to another optimizer.
    pub fn leave(&mut self, group: ParamGroup) {
        self.others.push(group);
        self.survey = None;
    }

    /// Steps this optimizer's parameters. The watched batches are used up even if it fails.
    pub fn step<M: Module>(
        &mut self,
        optimizer: &mut ModuleOptimizer,
        rates: &ModuleLearningRate,
        model: &M,
        gradients: GradAdaptor,
    ) -> Result<Stepped<M>> {
        let statistics = take(&mut self.statistics);
        self.try_step(optimizer, rates, model, gradients).inspect_err(|_| statistics.restore(model))
    }

    /// Drops the watched batches, as a failed step does.
    pub fn discard(&mut self, model: &impl Module) {
        if take(&mut self.batches).len() > 0 {
            take(&mut self.statistics).restore(model);
        }
        self.losses.clear();
    }

    /// Fails if the last record that was loaded could not be read.
    pub fn check_record(&self) -> Result<()> {
        lock(&self.update.exchange).refusal.clone().map_or(Ok(()), Err)
    }

    fn try_step<M: Module>(
        &mut self,
        optimizer: &mut ModuleOptimizer,
        rates: &ModuleLearningRate,
        model: &M,
        gradients: GradAdaptor,
    ) -> Result<Stepped<M>> {
        let (batches, losses) = (take(&mut self.batches), take(&mut self.losses));
        let config = &self.update.config;
        config.validate()?;
        self.check_record()?;
        if batches.len() == 0 {
            return Err(Error::NoCurvature);
        }

        let signature = Signature::of(model)?;
        let survey = match self.survey.take().filter(|survey| survey.signature == signature) {
            Some(survey) => survey,
            None => Arc::new(Survey::new(model, signature, &self.others)?),
        };
        self.survey = Some(survey.clone());
        let parameters = &survey.parameters;
        let clipping = config.grad_clipping.as_ref().map(|clipping| clipping.init());
        let gradients = Gradients::sort(model, gradients, parameters, batches.len(), clipping);
        let rates = Rates::new(rates, parameters, &gradients.unused)?;

        let id = ParamId::from(FLAT_ID);
        let flat = Param::initialized(id, parameters.read(model).autodiff());
        let mut gradient = GradientsParams::new();
        gradient.register(id, parameters.gradient(&gradients.own));
        drop(gradients.own);

        let rate = rates.largest;
        let request = Request {
            survey: survey.clone(),
            rates,
            batches,
            losses,
            unclipped: gradients.unclipped,
        };
        lock(&self.update.exchange).request = Some(request);
        let weights = optimizer.step(rate, flat, gradient).into_value();
        let outcome = lock(&self.update.exchange).outcome.take();
        let report = outcome.expect("the flat parameter's group holds the update")?;
        let model = parameters.write(model.clone(), weights);
        Ok(Stepped { model, others: gradients.others, report })
    }
}
