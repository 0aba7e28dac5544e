//! The four models, with their losses and random batches.

use anyhow::Result;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::{BinaryCrossEntropyLossConfig, CrossEntropyLossConfig};
use burn::nn::pool::{AdaptiveAvgPool2dConfig, MaxPool2dConfig};
use burn::nn::transformer::{
    TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput,
};
use burn::nn::{Linear, LinearConfig, PaddingConfig2d};
use burn::tensor::activation::relu;
use burn::tensor::{Device, Distribution, Int, Tensor};

use crate::{Case, time};

pub const MODELS: [&str; 4] = ["logistic", "mlp", "cnn", "transformer"];

pub type Labelled<const D: usize> = (Tensor<D>, Tensor<1, Int>);

fn labelled<const D: usize>(shape: [usize; D], classes: usize, device: &Device) -> Labelled<D> {
    let labels = Tensor::random([shape[0]], Distribution::Uniform(0.0, classes as f64), device);
    (Tensor::random(shape, Distribution::Normal(0.0, 1.0), device), labels)
}

fn cross_entropy(logits: Tensor<2>, labels: Tensor<1, Int>) -> Tensor<1> {
    CrossEntropyLossConfig::new().init(&logits.device()).forward(logits, labels)
}

fn logistic(model: &Linear, (inputs, labels): Labelled<2>) -> Tensor<1> {
    let criterion = BinaryCrossEntropyLossConfig::new().with_logits(true).init(&inputs.device());
    criterion.forward(model.forward(inputs).flatten(0, 1), labels)
}

fn mlp([first, second, head]: &[Linear; 3], (inputs, labels): Labelled<2>) -> Tensor<1> {
    cross_entropy(head.forward(second.forward(first.forward(inputs).tanh()).tanh()), labels)
}

fn cnn(
    ([first, second], head): &([Conv2d; 2], Linear),
    (images, labels): Labelled<4>,
) -> Tensor<1> {
    let pooled = MaxPool2dConfig::new([2, 2]).init().forward(relu(first.forward(images)));
    let features =
        AdaptiveAvgPool2dConfig::new([1, 1]).init().forward(relu(second.forward(pooled)));
    cross_entropy(head.forward(features.flatten(1, 3)), labels)
}

fn transformer(
    (encoder, head): &(TransformerEncoder, Linear),
    (sequences, labels): Labelled<3>,
) -> Tensor<1> {
    let encoded = encoder.forward(TransformerEncoderInput::new(sequences));
    cross_entropy(head.forward(encoded.mean_dim(1).flatten(1, 2)), labels)
}

/// Builds the model of this name, and times it.
pub fn case(name: &str, repeats: u32, device: &Device) -> Result<Case> {
    device.seed(0);
    let linear = |inputs, outputs| LinearConfig::new(inputs, outputs).init(device);
    let convolution = |channels| {
        Conv2dConfig::new(channels, [3, 3]).with_padding(PaddingConfig2d::Same).init(device)
    };
    match name {
        "logistic" => {
            time(name, repeats, linear(300, 1), labelled([49_749, 300], 2, device), logistic)
        }
        "mlp" => {
            let model = [linear(784, 256), linear(256, 256), linear(256, 10)];
            time(name, repeats, model, labelled([512, 784], 10, device), mlp)
        }
        "cnn" => {
            let model = ([convolution([3, 16]), convolution([16, 32])], linear(32, 10));
            time(name, repeats, model, labelled([32, 3, 32, 32], 10, device), cnn)
        }
        _ => {
            let encoder =
                TransformerEncoderConfig::new(64, 128, 4, 2).with_dropout(0.0).init(device);
            time(
                name,
                repeats,
                (encoder, linear(64, 10)),
                labelled([16, 32, 64], 10, device),
                transformer,
            )
        }
    }
}
