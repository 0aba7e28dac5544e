//! Reading and setting a model's running statistics.

use std::collections::HashMap;

use burn::backend::{Dispatch, DispatchTensor, TensorMetadata, ops::FloatTensorOps};
use burn::module::{Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::tensor::Tensor;

/// Handles to the float tensors that take no gradient, which include BatchNorm's statistics.
#[derive(Clone, Default)]
pub(crate) struct Statistics(HashMap<ParamId, DispatchTensor>);

impl Statistics {
    pub fn of(model: &impl Module) -> Self {
        let mut statistics = Self::default();
        model.visit(&mut statistics);
        if !statistics.0.is_empty() {
            flush(model);
            model.visit(&mut statistics);
        }
        statistics
    }

    /// One of them as a vector.
    pub fn flat(&self, id: ParamId) -> Tensor<1> {
        let tensor = self.0[&id].clone();
        let length = tensor.shape().num_elements();
        Tensor::from_dispatch(Dispatch::float_reshape(tensor, [length].into()))
    }

    /// Those for which `value`, given the id and the vector, has a new vector.
    pub fn filter_map(
        &self,
        mut value: impl FnMut(ParamId, Tensor<1>) -> Option<Tensor<1>>,
    ) -> Self {
        let replace = |(&id, old): (&ParamId, &DispatchTensor)| {
            let new = value(id, self.flat(id))?.into_dispatch();
            Some((id, Dispatch::float_reshape(new, old.shape())))
        };
        Self(self.0.iter().filter_map(replace).collect())
    }

    /// Gives the model these statistics. It shares them with its clones, so a reference is enough.
    pub fn restore(mut self, model: &impl Module) {
        flush(model);
        model.clone().map(&mut self);
    }
}

/// Burn holds the latest update of a statistic aside, unseen by visitors, until a call such as this.
fn flush(model: &impl Module) {
    model.valid();
}

impl ModuleVisitor for Statistics {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if param.is_initialized() && !param.is_require_grad() && param.dtype().is_float() {
            self.0.insert(param.id, param.base().into_dispatch());
        }
    }
}

impl ModuleMapper for Statistics {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        match self.0.get(&param.id) {
            Some(saved) => param.map(|_| Tensor::from_dispatch(saved.clone())),
            None => param,
        }
    }
}
