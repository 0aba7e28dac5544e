//! The learning rates of parameter groups, over the flat layout.

use std::collections::HashSet;

use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::module::ParamId;
use burn::tensor::Tensor;
use burn_curvature::Parameters;

use crate::error::{Result, require};

/// One rate for each weight, as the largest and each weight's share of it.
pub(super) struct Rates {
    pub largest: f64,
    /// The square roots of the shares, unless all are 1. Applied on both sides of the inverse, they
    /// keep it symmetric and so the step downhill.
    pub roots: Option<Tensor<1>>,
    /// For each parameter, whether the loss left it unused.
    pub resting: Vec<bool>,
}

impl Rates {
    /// Parameters that the loss left `unused` get the rate 0, for Burn's optimizers skip them.
    pub fn new(
        policy: &ModuleLearningRate,
        parameters: &Parameters,
        unused: &HashSet<ParamId>,
    ) -> Result<Self> {
        let mut rates = Vec::with_capacity(parameters.slots().len());
        for slot in parameters.slots() {
            let rate = policy.lr_from_param(slot.id, Some(&slot.path));
            require((0.0..f64::INFINITY).contains(&rate), "lr", "finite and not negative", rate)?;
            rates.push(if unused.contains(&slot.id) { 0.0 } else { rate });
        }
        let largest = rates.iter().copied().fold(0.0, f64::max);
        let roots = (rates.iter().any(|&rate| rate < largest))
            .then(|| per_weight(parameters, rates.iter().map(|rate| (rate / largest).sqrt())));
        let resting = parameters.slots().iter().map(|slot| unused.contains(&slot.id)).collect();
        Ok(Self { largest, roots, resting })
    }

    /// Multiplies `vector` by the roots.
    pub fn scale(&self, vector: Tensor<1>) -> Tensor<1> {
        match &self.roots {
            Some(roots) => vector * roots.clone(),
            None => vector,
        }
    }
}

/// A flat vector from one value for each parameter.
pub(super) fn per_weight(parameters: &Parameters, values: impl Iterator<Item = f64>) -> Tensor<1> {
    let options = (parameters.device(), parameters.dtype());
    let parts = parameters.slots().iter().zip(values);
    Tensor::cat(
        parts.map(|(slot, value)| Tensor::full([slot.range.len()], value, options)).collect(),
        0,
    )
}
