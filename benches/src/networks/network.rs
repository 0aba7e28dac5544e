//! The one network that learns all the problems.

use burn::module::{ModuleVisitor, Param, ParamId};
use burn::nn::loss::{CrossEntropyLossConfig, MseLoss, Reduction};
use burn::prelude::*;
use burn_curvature::{Batch, InputDerivatives};

use super::layer::{Layer, Shape};
use super::samples::Samples;

/// The rows that are judged at a time.
const CHUNK: usize = 500;

/// A stack of layers.
#[derive(Module, Debug)]
pub struct Network {
    layers: Vec<Layer>,
    /// Whether the layers are followed by [`Shape::Laplacian`].
    is_physical: bool,
}

/// How well a network does on some rows.
#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    /// The mean loss; infinite if it is not a number.
    pub loss: f64,
    /// The share of right labels, if there are labels.
    pub accuracy: Option<f64>,
}

impl Network {
    /// A network on the device of `samples`, whose weights `seed` decides.
    pub fn new(shapes: &[Shape], samples: &Samples, seed: u64) -> Self {
        let device = samples.inputs.device();
        device.seed(seed);
        let layers = shapes.iter().filter_map(|shape| shape.init(&device)).collect();
        let network = Self { layers, is_physical: matches!(shapes, [.., Shape::Laplacian]) };
        // Burn draws a layer's weights at its first use, which must come while the seed holds.
        network.visit(&mut Matrices::default());
        network
    }

    /// The logits or predicted values.
    pub fn forward(&self, inputs: Tensor<2>) -> Tensor<2> {
        if !self.is_physical {
            return self.stack(inputs);
        }
        let on_square = |network: &Self, points: Tensor<2>| {
            let bump = -points.clone().square() + 1.0;
            network.stack(points) * bump.clone().narrow(1, 0, 1) * bump.narrow(1, 1, 1)
        };
        let mut solution =
            InputDerivatives::new(self, inputs, on_square).expect("it is recordable");
        let mut second = |axis| solution.partial(&[axis, axis]).expect("its layers have rules");
        second(0) + second(1)
    }

    fn stack(&self, inputs: Tensor<2>) -> Tensor<2> {
        self.layers.iter().fold(inputs, |input, layer| layer.forward(input))
    }

    /// The mean cross-entropy or squared error.
    pub fn loss(&self, samples: Samples) -> Tensor<1> {
        criterion(self.forward(samples.inputs.clone()), samples)
    }

    /// Judges the network in evaluation mode on `count` evenly spaced rows of `samples`.
    ///
    /// # Errors
    /// If the device fails.
    pub fn judge(&self, samples: &Samples, count: usize) -> anyhow::Result<Verdict> {
        let indices: Vec<i64> =
            (0..count).map(|row| (row * samples.rows() / count) as i64).collect();
        let (network, mut loss, mut accuracy) = (self.valid(), 0.0, None);
        for indices in indices.chunks(CHUNK) {
            let (chunk, share) =
                (samples.select(indices).plain(), indices.len() as f64 / count as f64);
            let output = network.forward(chunk.inputs.clone());
            if let Some(labels) = &chunk.labels {
                let right = output.clone().argmax(1).reshape(labels.dims()).equal(labels.clone());
                *accuracy.get_or_insert(0.0) +=
                    share * right.float().mean().try_into_scalar::<f64>()?;
            }
            loss += share * criterion(output, chunk).try_into_scalar::<f64>()?;
        }
        Ok(Verdict { loss: if loss.is_nan() { f64::INFINITY } else { loss }, accuracy })
    }

    /// The weight matrices and kernels that are neither an embedding nor the last layer's.
    pub fn hidden_matrices(&self) -> Vec<ParamId> {
        let mut matrices = Matrices::default();
        for layer in &self.layers[..self.layers.len() - 1] {
            if !matches!(layer, Layer::Embedding(_) | Layer::Positions(_)) {
                layer.visit(&mut matrices);
            }
        }
        matrices.0
    }
}

fn criterion(output: Tensor<2>, Samples { inputs, labels, values }: Samples) -> Tensor<1> {
    match labels {
        Some(labels) => CrossEntropyLossConfig::new()
            .init(&output.device())
            .forward(output, labels.flatten(0, 1)),
        None => MseLoss.forward(output, values.unwrap_or(inputs), Reduction::Mean),
    }
}

/// Draws the weights that it visits, and lists those with two axes or more.
#[derive(Default)]
struct Matrices(Vec<ParamId>);

impl ModuleVisitor for Matrices {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if param.val().rank() > 1 {
            self.0.push(param.id);
        }
    }
}
