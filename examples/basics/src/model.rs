//! A classifier written as Burn's book writes one. Nothing here knows the optimizer.

use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::pool::{AdaptiveAvgPool2d, AdaptiveAvgPool2dConfig};
use burn::nn::{BatchNorm, BatchNormConfig, Dropout, DropoutConfig, Linear, LinearConfig, Relu};
use burn::prelude::*;
use burn::train::{ClassificationOutput, InferenceStep, TrainOutput, TrainStep};

use crate::data::{DIRECTIONS, Loader, StrokeBatch};

/// Two convolutions with BatchNorm and dropout, then a linear layer.
#[derive(Module, Debug)]
pub struct Model {
    conv1: Conv2d,
    norm: BatchNorm,
    conv2: Conv2d,
    pool: AdaptiveAvgPool2d,
    dropout: Dropout,
    linear: Linear,
    activation: Relu,
}

impl Model {
    /// A model with random weights.
    pub fn new(device: &Device) -> Self {
        Self {
            conv1: Conv2dConfig::new([1, 8], [3, 3]).init(device),
            norm: BatchNormConfig::new(8).init(device),
            conv2: Conv2dConfig::new([8, 16], [3, 3]).init(device),
            pool: AdaptiveAvgPool2dConfig::new([2, 2]).init(),
            dropout: DropoutConfig::new(0.2).init(),
            linear: LinearConfig::new(16 * 2 * 2, DIRECTIONS.len()).init(device),
            activation: Relu::new(),
        }
    }

    /// The logits of `[rows, height, width]` images.
    pub fn forward(&self, images: Tensor<3>) -> Tensor<2> {
        let x = self.norm.forward(self.conv1.forward(images.unsqueeze_dim(1)));
        let x = self.conv2.forward(self.activation.forward(x));
        let x = self.pool.forward(self.activation.forward(x));
        self.linear.forward(self.dropout.forward(x.flatten(1, 3)))
    }

    /// The logits and the loss of a batch.
    pub fn classify(&self, batch: StrokeBatch) -> ClassificationOutput {
        let device = self.linear.weight.device();
        let targets = batch.targets.to_device(&device);
        let output = self.forward(batch.images.to_device(&device));
        let criterion = CrossEntropyLossConfig::new().init(&device);
        ClassificationOutput::new(
            criterion.forward(output.clone(), targets.clone()),
            output,
            targets,
        )
    }

    /// The mean cross-entropy of a batch.
    pub fn loss(&self, batch: StrokeBatch) -> Tensor<1> {
        self.classify(batch).loss
    }

    /// The share of the loader's images that the model sorts right.
    ///
    /// # Errors
    /// If the loader fails.
    pub fn accuracy(&self, loader: &Loader) -> anyhow::Result<f64> {
        let (model, mut right) = (self.valid(), 0.0);
        for batch in loader.iter() {
            let ClassificationOutput { output, targets, .. } = model.classify(batch?);
            right +=
                output.argmax(1).squeeze_dim(1).equal(targets).float().sum().into_scalar::<f64>();
        }
        Ok(right / loader.num_items() as f64)
    }
}

impl TrainStep for Model {
    type Input = StrokeBatch;
    type Output = ClassificationOutput;

    fn step(&self, batch: StrokeBatch) -> TrainOutput<ClassificationOutput> {
        let item = self.classify(batch);
        TrainOutput::new(self, item.loss.backward(), item)
    }
}

impl InferenceStep for Model {
    type Input = StrokeBatch;
    type Output = ClassificationOutput;

    fn step(&self, batch: StrokeBatch) -> ClassificationOutput {
        self.classify(batch)
    }
}
