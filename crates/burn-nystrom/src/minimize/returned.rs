//! The model that a run stands for, and its loss.
//!
//! A run works on flat weights and a recording of the loss. The model that users get may round those
//! weights, and has running statistics that the recording never updates.

use burn::backend::TensorMetadata;
use burn::module::Module;
use burn::tensor::Tensor;
use burn_curvature::algebra::{self, widened};
use burn_curvature::fields::{self, Fields, with_flags};
use burn_curvature::{Data, Objective};

use super::settle::{self, layers_with_statistics};
use crate::Result;

/// `model` with dropout and its like switched off. Layers with running statistics stay as they are.
pub(super) fn without_noise<M: Module>(model: &M) -> M {
    let mut flags = vec![false; Fields::of(model).flags.len()];
    layers_with_statistics(model).iter().for_each(|layer| flags[layer.flag] = true);
    with_flags(model.clone(), &flags)
}

/// Frees what forward passes without a backward pass have left. Burn does that only in the next one.
pub(super) fn collect_graphs(objective: &Objective) {
    let device = objective.parameters().device().clone().autodiff();
    Tensor::<1>::empty([1], &device).require_grad().backward();
}

pub(super) struct Returned<'a, 'data, M, D: Data> {
    /// From [`without_noise`].
    pub model: &'a M,
    pub data: &'a D,
    pub loss: &'a dyn Fn(&M, D::Batch) -> Tensor<1>,
    pub objective: &'a Objective<'data>,
}

impl<M: Module, D: Data> Returned<'_, '_, M, D> {
    /// The model with these `weights` and the data's running statistics. It takes no gradients, so
    /// that a forward pass leaves nothing behind.
    pub fn at(&self, weights: &Tensor<1>) -> Result<M> {
        let model = fields::copy(self.model, |_| None);
        let model = self.objective.parameters().write(model, weights.clone()).no_grad();
        let pass = |model: &M, visit: &mut settle::Visit| {
            self.pass(|rows, batch| {
                visit(rows, &|| drop((self.loss)(model, batch.clone())));
                Ok(())
            })
        };
        if self.objective.updates_statistics() {
            settle::settle(&model, &pass)?;
        }
        Ok(model)
    }

    /// Whether the model has tensors of half precision, which the run has widened.
    pub fn is_coarse(&self) -> bool {
        let mut dtypes = Fields::of(self.model).tensors.into_iter().map(|it| it.tensor.dtype());
        dtypes.any(|dtype| widened(dtype) != dtype)
    }

    /// The loss of a `model` from [`at`](Self::at) in evaluation mode, and its gradient's norm.
    pub fn figures(&self, model: &M) -> Result<(f64, f64)> {
        let gradient = self.objective.evaluate(&self.objective.parameters().read(model))?.gradient;
        let model = with_flags(model.clone(), &vec![false; Fields::of(model).flags.len()]);
        let (mut sum, mut total) = (0.0, 0.0);
        self.pass(|rows, batch| {
            sum += rows as f64 * algebra::read((self.loss)(&model, batch).inner())?[0];
            total += rows as f64;
            Ok(())
        })?;
        Ok((sum / total, algebra::norm(&gradient)?))
    }

    fn pass(&self, mut visit: impl FnMut(usize, D::Batch) -> Result<()>) -> Result<()> {
        for batch in self.data.batches() {
            let batch = batch?;
            if let rows @ 1.. = self.objective.rows_of(&batch) {
                visit(rows, batch)?;
            }
        }
        Ok(())
    }
}
