//! What a step did.

use burn::tensor::Tensor;
use burn_curvature::{Matrix, algebra};

use crate::{Error, Result};

/// What one step of a [`NystromOptimizer`](crate::NystromOptimizer) did.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepReport {
    /// The number of steps taken, this one included.
    pub step: usize,
    /// The mean loss of the step's batches, before the step.
    pub loss: f64,
    /// The Euclidean norm of the gradient, after clipping and with the L2 penalty.
    pub gradient_norm: f64,
    /// The largest learning rate of any parameter, times the automatic rate if that is on.
    pub rate: f64,
    /// The damping ρ. Curvature well above it shortens the step.
    pub damping: f64,
    /// The rank of the sketch in use; 0 while there is nothing to damp.
    pub rank: usize,
    /// The largest eigenvalue that the last sketch found; 0 if there was none.
    pub top_eigenvalue: f64,
    /// The Euclidean length of the step, without the decoupled weight decay.
    pub step_length: f64,
    /// The gradients that went into the step, one for each batch.
    pub gradients: usize,
    /// The curvature products that the step took, counting each vector on each batch. It is 0
    /// between sketches; a sketch also linearises the loss once on each batch.
    pub products: usize,
    /// The matrix of those products: the Hessian if the Gauss-Newton matrix could not be had.
    pub matrix: Option<Matrix>,
}

/// What tells whether a step may be taken, still on the device.
pub(super) struct Unread {
    /// The mean square of each tensor's gradient, and its number of elements.
    pub powers: Tensor<2>,
    pub counts: Vec<f64>,
    pub losses: Vec<Tensor<1>>,
}

/// The same on the host, and finite.
pub(super) struct Figures {
    pub gradient_norm: f64,
    /// The sum over the batches.
    pub loss: f64,
}

impl Unread {
    /// Reads it, together with some `others` of one element each.
    pub fn read<const N: usize>(self, others: [Tensor<1>; N]) -> Result<(Figures, [f64; N])> {
        let Self { powers, counts, losses } = self;
        let (device, dtype, batches) = (powers.device(), powers.dtype(), losses.len());
        let numbers = losses.into_iter().chain(others);
        let numbers = numbers.map(|number| number.to_device(&device).cast(dtype).unsqueeze());
        let values = algebra::read(Tensor::cat([powers].into_iter().chain(numbers).collect(), 1))?;
        let (values, others) = values.split_last_chunk().expect("the others were read too");
        let (powers, losses) = values.split_at(values.len() - batches);
        let (gradient_norm, loss) = (norm(powers, &counts), losses.iter().sum::<f64>());
        for (name, value) in [("the loss", loss), ("the gradient", gradient_norm)] {
            if !value.is_finite() {
                return Err(Error::NotFinite(name));
            }
        }
        Ok((Figures { gradient_norm, loss }, *others))
    }
}

/// A report whose step length is still on the device, where it costs nothing unless asked for.
#[derive(Clone)]
pub(super) struct PendingReport {
    pub report: StepReport,
    /// The mean square of each tensor's step, and its number of elements.
    pub powers: Tensor<2>,
    pub counts: Vec<f64>,
}

impl PendingReport {
    pub fn read(&self) -> Result<StepReport> {
        let step_length = norm(&algebra::read(self.powers.clone())?, &self.counts);
        Ok(StepReport { step_length, ..self.report })
    }
}

/// The Euclidean norm of tensors with these mean squares and numbers of elements.
fn norm(powers: &[f64], counts: &[f64]) -> f64 {
    powers.iter().zip(counts).map(|(power, count)| power * count).sum::<f64>().sqrt()
}
