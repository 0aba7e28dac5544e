//! The networks that several tests use.

use crate::oracle::{indices, random, seeded};
use burn::module::Module;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::pool::{AdaptiveAvgPool2dConfig, MaxPool2dConfig};
use burn::nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig, PaddingConfig2d};
use burn::tensor::activation::relu;
use burn::tensor::{Device, Int, Tensor};
use burn_curvature::model_output;

pub type Labelled<const D: usize> = (Tensor<D>, Tensor<1, Int>);

pub fn labelled<const D: usize>(shape: [usize; D], device: &Device) -> Labelled<D> {
    (random(shape, 4, device), indices([shape[0]], 3, device))
}

pub fn cross_entropy(logits: Tensor<2>, labels: Tensor<1, Int>) -> Tensor<1> {
    CrossEntropyLossConfig::new().init(&logits.device()).forward(model_output(logits), labels)
}

/// Four inputs to three classes.
#[derive(Module, Debug)]
pub struct Mlp {
    pub hidden: Linear,
    pub output: Linear,
}

impl Mlp {
    pub fn new(device: &Device) -> Self {
        let layer = |inputs, outputs| LinearConfig::new(inputs, outputs).init(device);
        seeded(Self { hidden: layer(4, 5), output: layer(5, 3) })
    }

    pub fn forward(&self, inputs: Tensor<2>) -> Tensor<2> {
        self.output.forward(self.hidden.forward(inputs).tanh())
    }

    pub fn loss(&self, (inputs, labels): Labelled<2>) -> Tensor<1> {
        cross_entropy(self.forward(inputs), labels)
    }
}

/// A stem, one residual block and a head, from two channels to three classes.
#[derive(Module, Debug)]
pub struct ResNet {
    pub convolutions: [Conv2d; 3],
    pub norms: [BatchNorm; 2],
    pub head: Linear,
}

impl ResNet {
    pub fn new(device: &Device) -> Self {
        let convolution = |inputs| {
            Conv2dConfig::new([inputs, 3], [3, 3]).with_padding(PaddingConfig2d::Same).init(device)
        };
        seeded(Self {
            convolutions: [2, 3, 3].map(convolution),
            norms: [3, 3].map(|channels| BatchNormConfig::new(channels).init(device)),
            head: LinearConfig::new(3, 3).init(device),
        })
    }

    pub fn loss(&self, (images, labels): Labelled<4>) -> Tensor<1> {
        let pool = MaxPool2dConfig::new([2, 2]).init();
        let stem = pool.forward(relu(self.convolutions[0].forward(images)));
        let inner = relu(self.norms[0].forward(self.convolutions[1].forward(stem.clone())));
        let block = relu(self.norms[1].forward(self.convolutions[2].forward(inner)) + stem);
        let features = AdaptiveAvgPool2dConfig::new([1, 1]).init().forward(block);
        cross_entropy(self.head.forward(features.flatten(1, 3)), labels)
    }
}
