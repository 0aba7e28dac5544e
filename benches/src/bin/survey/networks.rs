//! Seven kinds of network that no other benchmark has, on random data.

use burn::nn::attention::generate_autoregressive_mask;
use burn::nn::conv::{Conv1d, Conv1dConfig, Conv2d, Conv2dConfig};
use burn::nn::conv::{ConvTranspose2d, ConvTranspose2dConfig};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::transformer::TransformerEncoderInput;
use burn::nn::transformer::{TransformerEncoder, TransformerEncoderConfig};
use burn::nn::{BatchNorm, BatchNormConfig, Embedding, EmbeddingConfig, LayerNorm};
use burn::nn::{LayerNormConfig, Linear, LinearConfig, Lstm, LstmConfig, PaddingConfig2d};
use burn::prelude::*;
use burn::tensor::Distribution;
use burn::tensor::activation::{gelu, relu};
use burn_curvature::model_output;
use clap::ValueEnum;

use crate::Size;

const CLASSES: usize = 10;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Kind {
    /// Linear layers with layer normalisation and GELU.
    Tabular,
    /// An LSTM.
    Recurrent,
    /// A causal transformer between an embedding and a vocabulary.
    Language,
    /// Depthwise and pointwise convolutions with batch normalisation.
    Mobile,
    /// Dilated convolutions in one dimension.
    Audio,
    /// Strided convolutions, then transposed ones.
    Autoencoder,
    /// The product of two embeddings.
    Factors,
}

#[derive(Module, Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Network {
    Tabular((Vec<(Linear, LayerNorm)>, Linear)),
    Recurrent((Lstm, Linear)),
    Language((Embedding, TransformerEncoder, Linear)),
    Mobile((Vec<(Conv2d, BatchNorm)>, Linear)),
    Audio((Vec<Conv1d>, Linear)),
    Autoencoder((Vec<Conv2d>, Vec<ConvTranspose2d>)),
    Factors([Embedding; 2]),
}

/// Values and whole numbers for each row. A network reads what it needs of them.
pub type Rows = (Tensor<4>, Tensor<2, Int>);

pub struct Workload {
    pub model: Network,
    pub batch: Rows,
}

impl Workload {
    pub fn new(kind: Kind, size: Size, device: &Device) -> Self {
        device.seed(0);
        let linear = |from, to| LinearConfig::new(from, to).init(device);
        let embedding = |count, width| EmbeddingConfig::new(count, width).init(device);
        let square = |channels, side: usize| {
            let half = side / 2;
            let padding = PaddingConfig2d::Explicit(half, half, half, half);
            Conv2dConfig::new(channels, [side; 2]).with_padding(padding)
        };
        // The values' shape, and how many whole numbers a row has and what they stay below.
        let (model, shape, (count, bound)) = match kind {
            Kind::Tabular => {
                let (rows, columns, width) = size.pick((64, 20, 32), (1000, 200, 600));
                let block = |from| (linear(from, width), LayerNormConfig::new(width).init(device));
                let layers = ([columns, width, width].map(block).into(), linear(width, CLASSES));
                (Network::Tabular(layers), [rows, 1, 1, columns], (1, CLASSES))
            }
            Kind::Recurrent => {
                let (rows, steps, width) = size.pick((16, 12, 16), (64, 100, 96));
                let layers = (LstmConfig::new(8, width, true).init(device), linear(width, CLASSES));
                (Network::Recurrent(layers), [rows, 1, steps, 8], (1, CLASSES))
            }
            Kind::Language => {
                let (rows, steps, width) = size.pick((4, 8, 16), (8, 64, 96));
                let (words, depth) = size.pick((100, 1), (4000, 3));
                let encoder = TransformerEncoderConfig::new(width, 4 * width, 4, depth);
                let encoder = encoder.with_dropout(0.0).init(device);
                let layers = (embedding(words, width), encoder, linear(width, words));
                (Network::Language(layers), [rows, 1, 1, 1], (steps + 1, words))
            }
            Kind::Mobile => {
                let (rows, side, width, depth) = size.pick((8, 16, 8, 1), (24, 48, 40, 3));
                let pair = [square([width; 2], 3).with_groups(width), square([width; 2], 1)];
                let stem = square([3, width], 3).with_stride([2, 2]);
                let layers = [stem].into_iter().chain(pair.into_iter().cycle().take(2 * depth));
                let layers =
                    layers.map(|it| (it.init(device), BatchNormConfig::new(width).init(device)));
                let layers = (layers.collect(), linear(width, CLASSES));
                (Network::Mobile(layers), [rows, 3, side, side], (1, CLASSES))
            }
            Kind::Audio => {
                let (rows, steps, width) = size.pick((8, 64, 8), (16, 1000, 48));
                let layer = |(from, dilation)| {
                    Conv1dConfig::new(from, width, 5).with_dilation(dilation).init(device)
                };
                let layers = [(2, 1), (width, 2), (width, 4)].map(layer).into();
                (
                    Network::Audio((layers, linear(width, CLASSES))),
                    [rows, 1, 2, steps],
                    (1, CLASSES),
                )
            }
            Kind::Autoencoder => {
                let (rows, side, width) = size.pick((8, 12, 4), (24, 56, 24));
                let down = |channels| square(channels, 3).with_stride([2, 2]).init(device);
                let up = |channels| {
                    let config = ConvTranspose2dConfig::new(channels, [4, 4]);
                    config.with_stride([2, 2]).with_padding([1, 1]).init(device)
                };
                let encoder = [[3, width], [width, 2 * width]].map(down).into();
                let decoder = [[2 * width, width], [width, 3]].map(up).into();
                (Network::Autoencoder((encoder, decoder)), [rows, 3, side, side], (1, 1))
            }
            Kind::Factors => {
                let (rows, count, width) = size.pick((256, 100, 8), (50_000, 20_000, 24));
                let tables = [(); 2].map(|()| embedding(count, width));
                (Network::Factors(tables), [rows, 1, 1, 1], (2, count))
            }
        };
        let values = Tensor::random(shape, Distribution::Normal(0.0, 1.0), device);
        let below = Distribution::Uniform(0.0, bound as f64);
        Self { model, batch: (values, Tensor::random([shape[0], count], below, device)) }
    }
}

impl Network {
    pub fn loss(&self, (values, numbers): Rows) -> Tensor<1> {
        let classify = |head: &Linear, features: Tensor<2>, labels: Tensor<2, Int>| {
            let criterion = CrossEntropyLossConfig::new().init(&features.device());
            criterion.forward(head.forward(features), labels.flatten(0, 1))
        };
        match self {
            Self::Tabular((blocks, head)) => {
                let block =
                    |x, (layer, norm): &(Linear, LayerNorm)| gelu(norm.forward(layer.forward(x)));
                classify(head, blocks.iter().fold(values.flatten(1, 3), block), numbers)
            }
            Self::Recurrent((lstm, head)) => {
                classify(head, lstm.forward(values.flatten(1, 2), None).1.hidden, numbers)
            }
            Self::Language((embedding, encoder, head)) => {
                let (rows, steps) = (numbers.dims()[0], numbers.dims()[1] - 1);
                let mask = generate_autoregressive_mask(rows, steps, &numbers.device());
                let words = embedding.forward(numbers.clone().narrow(1, 0, steps));
                let encoded = encoder.forward(TransformerEncoderInput::new(words).mask_attn(mask));
                classify(head, encoded.flatten(0, 1), numbers.narrow(1, 1, steps))
            }
            Self::Mobile((blocks, head)) => {
                let block =
                    |x, (layer, norm): &(Conv2d, BatchNorm)| relu(norm.forward(layer.forward(x)));
                let maps: Tensor<3> = blocks.iter().fold(values, block).flatten(2, 3);
                classify(head, maps.mean_dim(2).flatten(1, 2), numbers)
            }
            Self::Audio((layers, head)) => {
                let maps = layers.iter().fold(values.flatten(1, 2), |x, it| relu(it.forward(x)));
                classify(head, maps.mean_dim(2).flatten(1, 2), numbers)
            }
            Self::Autoencoder((encoder, decoder)) => {
                let code = encoder.iter().fold(values.clone(), |x, it| relu(it.forward(x)));
                let output = decoder.iter().fold(code, |x, it| it.forward(relu(x)));
                (output - values).square().mean()
            }
            Self::Factors([left, right]) => {
                let [first, second] = [0, 1].map(|column| numbers.clone().narrow(1, column, 1));
                let scores = (left.forward(first) * right.forward(second)).sum_dim(2);
                (model_output(scores) - values.flatten(2, 3)).square().mean()
            }
        }
    }
}
