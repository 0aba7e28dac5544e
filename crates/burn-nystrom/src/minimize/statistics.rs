//! Brings a model's running statistics in line with its final weights.

use std::collections::HashMap;

use burn::module::{Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::tensor::Tensor;

use crate::{Result, host};

/// Sets each tensor that a forward `pass` updates to the value that endless passes would give it.
///
/// A pass maps a running average r to a·r + b. Starting it from 0 and from a second value gives b
/// and a, and so the limit b/(1 − a), whatever the layer's momentum.
pub(super) fn settle<M: Module>(model: M, pass: &dyn Fn(&M)) -> Result<M> {
    let before = Tensors::of(&model);
    pass(&model);
    let mut running = Tensors::default();
    for (id, after) in Tensors::of(&model).0 {
        let moved = after.clone().not_equal(before.0[&id].clone()).any().float();
        if host::read(moved)?[0] > 0.0 {
            running.0.insert(id, after);
        }
    }

    let pass_from = |model: M, mut start: Tensors| {
        let model = model.map(&mut start);
        pass(&model);
        (Tensors::of(&model), model)
    };
    let (offsets, model) = pass_from(model, running.each(|_, value| value.zeros_like()));
    // Large beside b, so that a stands out from rounding and from dropout's noise.
    let probes = running
        .each(|id, value| value.ones_like() + offsets.0[id].clone().max_abs().mul_scalar(10.0));
    let (probed, model) = pass_from(model, probes.clone());

    Ok(model.map(&mut probes.each(|id, probe| {
        let offset = offsets.0[id].clone();
        let kept = ((probed.0[id].clone() - offset.clone()) / probe.clone()).mean();
        offset / (kept.neg() + 1.0).clamp_min(1e-6)
    })))
}

/// Flat float tensors by id. As a mapper, it writes them into a model.
#[derive(Clone, Default)]
struct Tensors(HashMap<ParamId, Tensor<1>>);

impl Tensors {
    fn of(model: &impl Module) -> Self {
        let mut tensors = Self::default();
        // `valid` applies the updates that a running state still holds back.
        model.valid().visit(&mut tensors);
        tensors
    }

    fn each(&self, value: impl Fn(&ParamId, &Tensor<1>) -> Tensor<1>) -> Self {
        Self(self.0.iter().map(|(id, tensor)| (*id, value(id, tensor))).collect())
    }
}

impl ModuleVisitor for Tensors {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let value = param.base();
        if value.dtype().is_float() {
            self.0.insert(param.id, value.reshape([-1]));
        }
    }
}

impl ModuleMapper for Tensors {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let Some(value) = self.0.get(&param.id) else { return param };
        param.map(|old| {
            let value = value.clone().reshape(old.shape());
            if old.device().is_autodiff() { value.autodiff() } else { value }
        })
    }
}
