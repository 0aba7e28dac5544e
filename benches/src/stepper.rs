//! One mini-batch step, by one of Burn's optimizers or by ours.

use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::module::Module;
use burn::optim::momentum::MomentumConfig;
use burn::optim::{AdamConfig, GradientsParams, ModuleOptimizer, SgdConfig};
use burn::tensor::Tensor;
use burn_curvature::Batch;
use burn_nystrom::{NystromConfig, NystromOptimizer, Result};

/// A mini-batch optimizer with its state.
pub enum Stepper {
    /// One that needs gradients alone: Burn's own, or `LayerNystrom`.
    Burn(ModuleOptimizer),
    /// The one with exact curvature.
    Nystrom(Box<NystromOptimizer>),
}

impl Stepper {
    /// Burn's Adam.
    pub fn adam() -> Self {
        Self::Burn(AdamConfig::new().init())
    }

    /// Burn's SGD with a momentum of 0.9.
    pub fn sgd() -> Self {
        let momentum = MomentumConfig::new().with_dampening(0.0);
        Self::Burn(SgdConfig::new().with_momentum(Some(momentum)).init())
    }

    /// The optimizer with exact curvature.
    pub fn nystrom(config: &NystromConfig) -> Self {
        Self::Nystrom(Box::new(config.init()))
    }

    /// The model after a step on `batch`.
    ///
    /// # Errors
    /// As [`NystromOptimizer::step`].
    pub fn step<M: Module, B: Batch>(
        &mut self,
        rate: impl Into<ModuleLearningRate>,
        model: M,
        batch: B,
        loss: impl Fn(&M, B) -> Tensor<1>,
    ) -> Result<M> {
        let loss = match self {
            Self::Burn(_) => loss(&model, batch),
            Self::Nystrom(optimizer) => optimizer.forward(&model, batch, loss),
        };
        let gradients = GradientsParams::from_grads(loss.backward(), &model);
        match self {
            Self::Burn(optimizer) => Ok(optimizer.step(rate.into(), model, gradients)),
            Self::Nystrom(optimizer) => optimizer.step(rate, &model, gradients),
        }
    }

    /// The curvature products that the last step took.
    ///
    /// # Errors
    /// As [`NystromOptimizer::report`].
    pub fn products(&self) -> Result<usize> {
        match self {
            Self::Burn(_) => Ok(0),
            Self::Nystrom(optimizer) => Ok(optimizer.report()?.products),
        }
    }
}
