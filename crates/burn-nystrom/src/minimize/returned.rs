//! The model that a run stands for, and its loss.
//!
//! A run works on flat weights and a recording of the loss. The model that users get may round those
//! weights, and has running statistics that the recording never updates.

use burn::module::Module;
use burn::tensor::Tensor;
use burn_curvature::algebra::{self, widened};
use burn_curvature::fields::{Fields, independent_copy, with_flags};
use burn_curvature::{Data, Objective};

use super::meter::{Point, norm};
use super::settle::{self, layers_with_statistics};
use crate::Result;
use crate::statistics::Statistics;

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
    /// The running statistics of the data under these `weights`, if the model keeps any.
    pub fn statistics(&self, weights: &Tensor<1>) -> Result<Option<Statistics>> {
        let pass = |model: &M, visit: &mut settle::Visit| {
            self.pass(|rows, batch| {
                visit(rows, &|| drop((self.loss)(model, batch.clone())));
                Ok(())
            })
        };
        let settle = || settle::statistics(self.copy(weights), &pass);
        self.objective.updates_statistics().then(settle).transpose()
    }

    /// The loss and the gradient's norm of the model at `point`. Given its `statistics`, the loss is
    /// the one in evaluation mode, which a stream's batches with their own statistics do not give.
    pub fn figures(&self, point: &Point, statistics: Option<&Statistics>) -> Result<(f64, f64)> {
        let parameters = self.objective.parameters();
        let is_coarse = parameters.slots().iter().any(|slot| widened(slot.dtype) != slot.dtype);
        let statistics = statistics.filter(|_| is_coarse || !D::RESIDENT);
        if !is_coarse && statistics.is_none() {
            return Ok((point.loss, point.gradient_norm));
        }
        let mut model = self.copy(&point.weights);
        let gradient = self.objective.evaluate(&parameters.read(&model))?.gradient;
        if let Some(statistics) = statistics {
            statistics.clone().restore(&model);
            model = with_flags(model.clone(), &vec![false; Fields::of(&model).flags.len()]);
        }
        let (mut sum, mut total) = (0.0, 0.0);
        self.pass(|rows, batch| {
            sum += rows as f64 * algebra::read((self.loss)(&model, batch).inner())?[0];
            total += rows as f64;
            Ok(())
        })?;
        Ok((sum / total, norm(gradient)?))
    }

    /// The model with these `weights`, and statistics that no other shares.
    fn copy(&self, weights: &Tensor<1>) -> M {
        let mut model = self.model.clone();
        if self.objective.updates_statistics() {
            model = independent_copy(&model, &Fields::of(&model).flags);
        }
        self.objective.parameters().write(model, weights.clone())
    }

    fn pass(&self, mut visit: impl FnMut(usize, D::Batch) -> Result<()>) -> Result<()> {
        for batch in self.data.batches() {
            let batch = batch?;
            if let rows @ 1.. = self.objective.rows_of(&batch) {
                visit(rows, batch)?;
                collect_graphs(self.objective);
            }
        }
        Ok(())
    }
}
