//! Sorting a step's gradients into this optimizer's and the rest.

use std::collections::HashSet;

use burn::grad_clipping::GradientClipping;
use burn::module::{Module, ModuleVisitor, Param, ParamId};
use burn::optim::{GradAdaptor, GradientsParams};
use burn::tensor::Tensor;
use burn_curvature::Parameters;

/// Gradients summed over devices, each on the device of its parameter.
pub(super) struct Gradients {
    /// Those of this optimizer's parameters: the mean over the batches, then clipped.
    pub own: GradientsParams,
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
        let sorted = Self { own: GradientsParams::new(), others: GradientsParams::new(), unused };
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

        if let Some(clipping) = &self.clipping {
            gradient = clipping.clip_gradient(gradient);
        }
        self.sorted.own.register(param.id, gradient);
    }
}
