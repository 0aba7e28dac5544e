//! The one network that learns all the problems, and its batch.

use burn::nn::loss::{CrossEntropyLossConfig, MseLoss, Reduction};
use burn::nn::{Linear, conv::Conv2d};
use burn::prelude::*;
use burn::tensor::{activation::relu, module::max_pool2d, ops::MaxPoolOptions};

/// Rows of inputs, with labels for a classifier or values for a regression.
#[derive(Clone, Debug)]
pub struct Samples {
    pub(super) inputs: Tensor<2>,
    pub(super) labels: Option<Tensor<1, Int>>,
    pub(super) values: Option<Tensor<2>>,
}

burn_curvature::batch!(Samples { inputs, labels, values });

impl Samples {
    /// The rows at `indices`.
    pub fn select(&self, indices: &[i64]) -> Self {
        let indices = Tensor::<1, Int>::from_data(indices, &self.inputs.device());
        Self {
            inputs: self.inputs.clone().select(0, indices.clone()),
            labels: self.labels.clone().map(|labels| labels.select(0, indices.clone())),
            values: self.values.clone().map(|values| values.select(0, indices)),
        }
    }
}

/// Convolutions with ReLU and pooling, if any, then linear layers.
#[derive(Module, Debug)]
pub struct Network {
    pub(super) convolutions: Vec<Conv2d>,
    pub(super) layers: Vec<Linear>,
    pub(super) smooth: bool,
}

impl Network {
    /// The logits or predicted values.
    pub fn forward(&self, mut rows: Tensor<2>) -> Tensor<2> {
        if !self.convolutions.is_empty() {
            let [count, pixels] = rows.dims();
            let mut images = rows.reshape([count, 1, pixels.isqrt(), pixels.isqrt()]);
            for convolution in &self.convolutions {
                let features = relu(convolution.forward(images));
                images = max_pool2d(features, MaxPoolOptions::new([2, 2]));
            }
            rows = images.flatten(1, 3);
        }
        let (last, hidden) = self.layers.split_last().expect("every network has a layer");
        for layer in hidden {
            rows = layer.forward(rows);
            rows = if self.smooth { rows.tanh() } else { relu(rows) };
        }
        last.forward(rows)
    }

    /// The mean cross-entropy or squared error.
    pub fn loss(&self, samples: Samples) -> Tensor<1> {
        let output = self.forward(samples.inputs);
        match (samples.labels, samples.values) {
            (Some(labels), _) => {
                CrossEntropyLossConfig::new().init(&output.device()).forward(output, labels)
            }
            (_, values) => {
                MseLoss.forward(output, values.expect("rows have targets"), Reduction::Mean)
            }
        }
    }

    /// The share of right labels; `None` for a regression.
    pub fn accuracy(&self, samples: Samples) -> Option<f64> {
        let labels = samples.labels?;
        let guesses = self.forward(samples.inputs).argmax(1).squeeze_dim(1);
        Some(guesses.equal(labels).float().mean().into_scalar())
    }
}
