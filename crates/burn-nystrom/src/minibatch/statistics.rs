//! Undoing what a failed step's forward passes did to running statistics.

use burn::module::{Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::tensor::{Tensor, container::TensorContainer};

/// Handles to the float tensors that take no gradient, which include BatchNorm's statistics.
#[derive(Default)]
pub(super) struct Statistics(TensorContainer<ParamId>);

impl Statistics {
    pub fn of(model: &impl Module) -> Self {
        let mut statistics = Self::default();
        model.visit(&mut statistics);
        if !statistics.0.is_empty() {
            settle(model);
            model.visit(&mut statistics);
        }
        statistics
    }

    /// Puts the statistics back. A model shares them with its clones, so a reference is enough.
    pub fn restore(mut self, model: &impl Module) {
        settle(model);
        model.clone().map(&mut self);
    }
}

/// Burn holds the latest update of a statistic aside, unseen by visitors, until a call such as this.
fn settle(model: &impl Module) {
    model.valid();
}

impl ModuleVisitor for Statistics {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if param.is_initialized() && !param.is_require_grad() {
            self.0.register(param.id, param.val());
        }
    }
}

impl ModuleMapper for Statistics {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        match self.0.get(&param.id) {
            Some(saved) => param.map(|_| saved),
            None => param,
        }
    }
}
