//! Reading and setting a model's running statistics.

use std::collections::HashMap;

use burn::backend::{Dispatch, DispatchTensor, TensorMetadata, ops::FloatTensorOps};
use burn::module::{Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::tensor::{DType, Tensor};

/// A tensor's place in the visiting order, and its id. A frozen copy of a layer has the same ids.
pub(crate) type Key = (usize, ParamId);

/// Handles to the float tensors that take no gradient, which include BatchNorm's statistics.
#[derive(Clone, Default)]
pub(crate) struct Statistics(HashMap<Key, DispatchTensor>);

impl Statistics {
    pub fn of(model: &impl Module) -> Self {
        let mut statistics = Self::default();
        model.visit(&mut Walk(&mut statistics, 0));
        if !statistics.0.is_empty() {
            flush(model);
            model.visit(&mut Walk(&mut statistics, 0));
        }
        statistics
    }

    /// One of them as a vector, in f32 if it is coarser.
    pub fn flat(&self, key: Key) -> Tensor<1> {
        let tensor = self.0[&key].clone();
        let length = tensor.shape().num_elements();
        let flat = Tensor::from_dispatch(Dispatch::float_reshape(tensor, [length].into()));
        if flat.dtype() == DType::F64 { flat } else { flat.cast(DType::F32) }
    }

    /// Those for which `value`, given the key and the vector, has a new vector. It is kept within
    /// the range of the tensor's own type.
    pub fn filter_map(&self, mut value: impl FnMut(Key, Tensor<1>) -> Option<Tensor<1>>) -> Self {
        let replace = |(&key, old): (&Key, &DispatchTensor)| {
            let new = value(key, self.flat(key))?.clamp_max(old.dtype().finfo()?.max);
            let new = Dispatch::float_reshape(new.cast(old.dtype()).into_dispatch(), old.shape());
            Some((key, new))
        };
        Self(self.0.iter().filter_map(replace).collect())
    }

    /// Gives the model these statistics. It shares them with its clones, so a reference is enough.
    pub fn restore(mut self, model: &impl Module) {
        flush(model);
        model.clone().map(&mut Walk(&mut self, 0));
    }
}

/// Burn holds the latest update of a statistic aside, unseen by visitors, until a call such as this.
fn flush(model: &impl Module) {
    model.valid();
}

/// Counts the float tensors that it has passed.
struct Walk<'a>(&'a mut Statistics, usize);

impl ModuleVisitor for Walk<'_> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.1 += 1;
        if param.is_initialized() && !param.is_require_grad() && param.dtype().is_float() {
            self.0.0.insert((self.1, param.id), param.base().into_dispatch());
        }
    }
}

impl ModuleMapper for Walk<'_> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        self.1 += 1;
        match self.0.0.remove(&(self.1, param.id)) {
            Some(saved) => param.map(|_| Tensor::from_dispatch(saved)),
            None => param,
        }
    }
}
