//! From a model and its batches to a step, and back. Hand-written loops and the `Learner` share it.

use std::mem::take;
use std::sync::Arc;

use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::module::{Module, ParamGroup};
use burn::optim::{GradAdaptor, GradientsParams};
use burn::tensor::{Device, Tensor};
use burn_curvature::{Batch, LossCache};

use super::config::NystromConfig;
use super::inventory::{Inventory, Signature};
use super::measurement::Measurement;
use super::memory::Memory;
use super::part::Context;
use super::report::PendingReport;
use super::step::{Inputs, step};
use crate::statistics::Statistics;
use crate::{Error, LayerNystromConfig, Result, settings};

#[derive(Clone)]
pub(super) struct Driver {
    config: NystromConfig,
    layer: LayerNystromConfig,
    /// The groups that are left to other optimizers.
    others: Vec<ParamGroup>,
    inventory: Option<Arc<Inventory>>,
    cache: LossCache,
    pub memory: Memory,
    /// That of the last step.
    pub device: Option<Device>,
    round: Round,
    /// Why the curvature could not be measured, the first time that training went on without it.
    pub fallback: Option<Error>,
}

/// What the batches since the last step have left.
#[derive(Clone, Default)]
struct Round {
    batches: usize,
    losses: Vec<Tensor<1>>,
    /// The running statistics from before the first of them.
    statistics: Statistics,
    /// `Some` if a sketch is due, with `Ok(None)` if it is switched off or given up.
    measurement: Option<Result<Option<Measurement>>>,
}

/// The result of a step.
pub(super) struct Stepped<M> {
    pub model: M,
    /// The gradients that other optimizers have yet to apply.
    pub others: GradientsParams,
    pub report: PendingReport,
}

impl Driver {
    pub fn new(config: NystromConfig) -> Self {
        let (others, inventory, cache, memory, device, round, fallback) = Default::default();
        let layer = config.layer();
        Self { config, layer, others, inventory, cache, memory, device, round, fallback }
    }

    /// Leaves `group` to another optimizer.
    pub fn leave(&mut self, group: ParamGroup) {
        self.others.push(group);
        self.inventory = None;
    }

    /// Adds a batch to the next step, and measures its curvature if a sketch is due. Call it before
    /// the forward pass. What goes wrong here is an error of the step.
    pub fn watch<M: Module, B: Batch>(
        &mut self,
        model: &M,
        batch: &B,
        loss: &dyn Fn(&M, B) -> Tensor<1>,
    ) {
        if self.round.batches == 0 {
            self.round.statistics = Statistics::of(model);
            self.round.measurement = self.plan(model);
        }
        self.round.batches += 1;
        if let Some(Ok(Some(measurement))) = &mut self.round.measurement {
            match measurement.add(&self.cache, model, batch, loss) {
                // A loss that has no Gauss-Newton matrix is not asked for it at every sketch.
                Ok(()) => self.config.matrix = measurement.matrix(),
                Err(error) => self.round.measurement = Some(Err(error)),
            }
        }
        if let Some(Err(
            error @ (Error::Curvature(_)
            | Error::NoRoom { .. }
            | Error::NoBuffer { .. }
            | Error::PanicsAbort),
        )) = &self.round.measurement
            && self.config.goes_on_after(error)
        {
            if self.fallback.is_none() {
                let notice =
                    format!("burn-nystrom: training goes on without exact curvature: {error}");
                // A `Learner` draws over the terminal, but keeps a log.
                log::info!("{notice}");
                eprintln!("{notice}");
                self.fallback = Some(error.clone());
            }
            self.round.measurement = Some(Ok(None));
        }
    }

    /// Goes on from `memory`, unless a state could not be read: that spoils all that come with it.
    pub fn adopt(&mut self, memory: Memory) {
        if self.memory.check().is_ok() && !self.memory.is(&memory) {
            (self.memory, self.round.measurement) = (memory, None);
        }
    }

    /// Notes the loss of a watched batch.
    pub fn add_loss(&mut self, loss: Tensor<1>) {
        self.round.losses.push(loss.inner());
    }

    /// Drops the watched batches. Given the `model`, it also undoes what they did to its statistics.
    pub fn discard(&mut self, model: Option<&impl Module>) {
        let Round { batches, statistics, .. } = take(&mut self.round);
        model.filter(|_| batches > 0).into_iter().for_each(|it| statistics.clone().restore(it));
    }

    /// Steps this optimizer's parameters. The watched batches are used up even if it fails.
    pub fn step<M: Module>(
        &mut self,
        rates: &ModuleLearningRate,
        model: &M,
        gradients: GradAdaptor,
    ) -> Result<Stepped<M>> {
        let mut round = take(&mut self.round);
        let statistics = take(&mut round.statistics);
        self.try_step(round, rates, model, gradients).inspect_err(|_| statistics.restore(model))
    }

    fn try_step<M: Module>(
        &mut self,
        Round { batches, losses, mut measurement, .. }: Round,
        rates: &ModuleLearningRate,
        model: &M,
        gradients: GradAdaptor,
    ) -> Result<Stepped<M>> {
        let planned = self.inventory.clone();
        let inventory = self.inventory(model, |kept, found| kept == found)?;
        let context =
            Context { config: &self.config, layer: &self.layer, inventory: &inventory, step: 0 };
        let mut fresh = self.memory.fresh(context, model)?;
        if batches == 0 {
            return Err(Error::NoCurvature);
        }
        // Layers may have been frozen since the forward pass.
        measurement.take_if(|_| planned.is_none_or(|it| it.layout != inventory.layout));
        let measurement = measurement.transpose()?;
        let slots = inventory.parameters.slots().iter();
        let rates: Vec<_> = slots.map(|it| rates.lr_from_param(it.id, Some(&it.path))).collect();
        rates.iter().try_for_each(|rate| settings::check_rate("lr", *rate))?;
        let rates = rates.into_iter().map(|rate| rate.max(0.0)).collect();
        let (used, others) = inventory.sort(model, gradients, batches);
        let inputs = Inputs { used, rates, batches, losses, measurement };

        let state = self.memory.or(fresh.as_mut());
        let (weights, report) = step(Context { step: state.steps + 1, ..context }, state, inputs)?;
        if let Some(state) = fresh {
            self.memory = Memory::Running(state);
        }
        self.device = Some(inventory.parameters.device().clone());
        Ok(Stepped {
            model: inventory.parameters.write_parts(model.clone(), weights),
            others,
            report,
        })
    }

    /// The measurement for the next step, if a sketch is due. The step itself reports a model or a
    /// state that is of no use.
    fn plan(&mut self, model: &impl Module) -> Option<Result<Option<Measurement>>> {
        // Under several devices, `model` is a copy on any of them.
        let inventory =
            self.inventory(model, |kept, found| kept.trainable == found.trainable).ok()?;
        let context =
            Context { config: &self.config, layer: &self.layer, inventory: &inventory, step: 0 };
        let mut fresh = self.memory.fresh(context, model).ok()?;
        let state = self.memory.or(fresh.as_mut());
        let request = state.rule.request(&self.config, &inventory, state.steps + 1)?;
        Some(Measurement::new(&self.config, &inventory, request, state.steps))
    }

    /// The inventory of `model`. The last one serves again if its signature is the `same`.
    fn inventory(
        &mut self,
        model: &impl Module,
        same: impl Fn(&Signature, &Signature) -> bool,
    ) -> Result<Arc<Inventory>> {
        let signature = Signature::of(model)?;
        if let Some(kept) = self.inventory.as_ref().filter(|it| same(&it.signature, &signature)) {
            return Ok(kept.clone());
        }
        self.config.validate()?;
        let inventory = Inventory::new(model, signature, &self.others, self.config.rule)?;
        Ok(self.inventory.insert(inventory.into()).clone())
    }
}
