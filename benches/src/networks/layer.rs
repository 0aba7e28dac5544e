//! The layers of the networks. Each takes and gives a matrix with a row for each sample or position.

use burn::nn::attention::generate_autoregressive_mask;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::transformer::{
    TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput,
};
use burn::nn::{BatchNorm, BatchNormConfig, Embedding, EmbeddingConfig, LayerNorm};
use burn::nn::{LayerNormConfig, Linear, LinearConfig, Lstm, LstmConfig, PaddingConfig2d};
use burn::nn::{Relu, Tanh};
use burn::prelude::*;
use burn::tensor::{activation::relu, module::max_pool2d, ops::MaxPoolOptions};

/// A layer before it has weights.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// From this many features to that many.
    Linear(usize, usize),
    /// The activation.
    Relu,
    /// The activation.
    Tanh,
    /// A 3×3 convolution between these channels of square images, ReLU, and 2×2 max pooling.
    Pooled(usize, usize),
    /// A 3×3 convolution between these channels and with this stride, BatchNorm, and ReLU.
    Normalised([usize; 2], usize),
    /// A table of this many tokens and this width.
    Embedding(usize, usize),
    /// Adds a learned vector to each of this many positions of this width.
    Positions(usize, usize),
    /// From this width at each position to that one.
    Lstm(usize, usize),
    /// This many causal transformer layers of this width, and a layer normalisation.
    Transformer(usize, usize),
    /// At the end of a network f on the square [−1, 1]²: the Laplacian of (1 − x²)(1 − y²)·f, which
    /// is zero on the square's edge.
    Laplacian,
}

#[derive(Module, Debug)]
#[allow(clippy::large_enum_variant, reason = "a network has a handful")]
pub(super) enum Layer {
    Linear(Linear),
    Relu(Relu),
    Tanh(Tanh),
    Pooled(Conv2d),
    Normalised((Conv2d, BatchNorm)),
    Embedding(Embedding),
    Positions(Embedding),
    Lstm(Lstm),
    Transformer((TransformerEncoder, LayerNorm)),
}

impl Shape {
    /// The layer, with Burn's default initialisation; `None` for the Laplacian, which is no layer.
    pub(super) fn init(self, device: &Device) -> Option<Layer> {
        let convolution = |channels| {
            Conv2dConfig::new(channels, [3, 3]).with_padding(PaddingConfig2d::Explicit(1, 1, 1, 1))
        };
        let table = |count, width| EmbeddingConfig::new(count, width).init(device);
        Some(match self {
            Self::Laplacian => return None,
            Self::Linear(from, to) => Layer::Linear(LinearConfig::new(from, to).init(device)),
            Self::Relu => Layer::Relu(Relu),
            Self::Tanh => Layer::Tanh(Tanh),
            Self::Pooled(from, to) => Layer::Pooled(convolution([from, to]).init(device)),
            Self::Normalised(channels, stride) => Layer::Normalised((
                convolution(channels).with_stride([stride; 2]).with_bias(false).init(device),
                BatchNormConfig::new(channels[1]).init(device),
            )),
            Self::Embedding(count, width) => Layer::Embedding(table(count, width)),
            Self::Positions(count, width) => Layer::Positions(table(count, width)),
            Self::Lstm(from, to) => Layer::Lstm(LstmConfig::new(from, to, true).init(device)),
            Self::Transformer(depth, width) => {
                let config = TransformerEncoderConfig::new(width, 4 * width, 4, depth);
                let encoder = config.with_dropout(0.0).with_norm_first(true).init(device);
                Layer::Transformer((encoder, LayerNormConfig::new(width).init(device)))
            }
        })
    }
}

impl Layer {
    pub fn forward(&self, input: Tensor<2>) -> Tensor<2> {
        let [rows, columns] = input.dims();
        let images = |input: Tensor<2>, convolution: &Conv2d| {
            let channels = convolution.weight.dims()[1];
            let side = (columns / channels).isqrt();
            convolution.forward(input.reshape([rows, channels, side, side]))
        };
        let sequences = |input: Tensor<2>, width| input.reshape([rows, columns / width, width]);
        match self {
            Self::Linear(linear) => match linear.weight.dims()[0] {
                width if width == columns => linear.forward(input),
                width => linear.forward(input.reshape([rows * columns / width, width])),
            },
            Self::Relu(layer) => layer.forward(input),
            Self::Tanh(layer) => layer.forward(input),
            Self::Pooled(convolution) => {
                max_pool2d(relu(images(input, convolution)), MaxPoolOptions::new([2, 2]))
                    .flatten(1, 3)
            }
            Self::Normalised((convolution, norm)) => {
                relu(norm.forward(images(input, convolution))).flatten(1, 3)
            }
            Self::Embedding(table) => table.forward(input.int()).flatten(1, 2),
            Self::Positions(table) => input + table.weight.val().reshape([1, columns]),
            Self::Lstm(lstm) => {
                let width = lstm.input_gate.input_transform.weight.dims()[0];
                lstm.forward(sequences(input, width), None).0.flatten(1, 2)
            }
            Self::Transformer((encoder, norm)) => {
                let width = encoder.d_model;
                let mask = generate_autoregressive_mask(rows, columns / width, &input.device());
                let input = TransformerEncoderInput::new(sequences(input, width)).mask_attn(mask);
                norm.forward(encoder.forward(input)).flatten(1, 2)
            }
        }
    }
}
