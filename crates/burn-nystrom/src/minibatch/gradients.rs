//! Sorting a step's gradients into this optimizer's and the rest.

use std::collections::HashSet;

use burn::grad_clipping::GradientClipping;
use burn::module::{Module, ModuleVisitor, Param, ParamId};
use burn::optim::{GradAdaptor, GradientsParams};
use burn::tensor::Tensor;
use burn_curvature::{Parameters, algebra};

use super::rates::per_weight;
use crate::Result;

/// Gradients summed over devices, each on the device of its parameter.
pub(super) struct Gradients {
    /// Those of this optimizer's parameters: the mean over the batches, then clipped.
    pub own: GradientsParams,
    /// The same before clipping, if there is any.
    pub unclipped: Option<GradientsParams>,
    /// Those of other optimizers' parameters, also as the mean.
    pub others: GradientsParams,
    /// This optimizer's parameters that the loss did not use.
    pub unused: HashSet<ParamId>,
}

impl Gradients {
    /// Sorts `source`, a sum over this many `batches`, by whether a parameter is among `own`.
    pub fn sort(
        model: &impl Module,
        source: GradAdaptor,
        own: &Parameters,
        batches: usize,
        clipping: Option<GradientClipping>,
    ) -> Self {
        let unused = own.slots().iter().map(|slot| slot.id).collect();
        let (own, others) = Default::default();
        let unclipped = clipping.as_ref().map(|_| GradientsParams::new());
        let sorted = Self { own, unclipped, others, unused };
        let mut sorter = Sorter { source, batches, clipping, sorted };
        model.visit(&mut sorter);
        sorter.sorted
    }
}

struct Sorter {
    source: GradAdaptor,
    batches: usize,
    clipping: Option<GradientClipping>,
    sorted: Gradients,
}

impl ModuleVisitor for Sorter {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if !param.is_require_grad() {
            return;
        }
        let Some((mut gradient, device)) = self.source.remove::<D>(param.id) else { return };
        if device != param.device() {
            gradient = gradient.to_device(&param.device().inner());
        }
        if self.batches > 1 {
            gradient = gradient / self.batches as f64;
        }
        if !self.sorted.unused.remove(&param.id) {
            return self.sorted.others.register(param.id, gradient);
        }

        if let Some((clipping, unclipped)) =
            self.clipping.as_ref().zip(self.sorted.unclipped.as_mut())
        {
            unclipped.register(param.id, gradient.clone());
            gradient = clipping.clip_gradient(gradient);
        }
        self.sorted.own.register(param.id, gradient);
    }
}

/// For each weight, the square root of the share of its tensor's gradient that clipping has left.
///
/// Clipping acts as a smaller loss would. The curvature must shrink with it, or the sketch would
/// damp the step by as much again.
pub(super) fn clipping_roots(
    parameters: &Parameters,
    clipped: &Tensor<1>,
    unclipped: &GradientsParams,
) -> Result<Tensor<1>> {
    let norms = |gradient: &Tensor<1>| {
        let slots = parameters.slots().iter();
        let sums = slots.map(|slot| gradient.clone().slice(slot.range.clone()).square().sum());
        algebra::read(Tensor::cat(sums.collect(), 0).sqrt())
    };
    let pairs = norms(clipped)?.into_iter().zip(norms(&parameters.gradient(unclipped))?);
    let root =
        |(after, before): (f64, f64)| if before > 0.0 { (after / before).sqrt() } else { 1.0 };
    Ok(per_weight(parameters, pairs.map(root)))
}
