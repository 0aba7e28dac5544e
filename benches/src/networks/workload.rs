//! The networks of the mini-batch race. None of them was used to choose a constant of ours.

use std::fmt;

use anyhow::Result;
use burn::tensor::Device;
use clap::ValueEnum;

use super::Shape::{Embedding, Linear, Lstm, Normalised, Positions, Relu, Tanh, Transformer};
use super::{CLASSES, Problem, Samples, Shape, dense};
use crate::real::{self, CHARACTERS, Files, WORDS};

/// The characters in a row of text.
const LINE: usize = 32;

/// A network, its data and its batch size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Workload {
    /// Fashion-MNIST, 784-300-100-10.
    Mlp,
    /// Fashion-MNIST, 784-128-32-128-784.
    Autoencoder,
    /// Fashion-MNIST, three convolutions with BatchNorm.
    Cnn,
    /// Covertype in its raw units, 54-128-128-128-7.
    Tabular,
    /// Shakespeare's next character, by an LSTM.
    Lstm,
    /// The same by a transformer of two layers.
    Transformer,
    /// Shakespeare's next word from three, with an embedding of 3,000 words.
    Words,
    /// A generated smooth function without noise, 3-48-48-1. Raced when named, or with `--quick`.
    Waves,
    /// A physics-informed network for a Poisson equation, 2-32-32-32-1. Raced only when named.
    Poisson,
    /// For a GPU: Fashion-MNIST, 784-1024-1024-10.
    BigMlp,
    /// For a GPU: Fashion-MNIST, convolutions of 32, 64 and 128 channels with BatchNorm.
    BigCnn,
    /// For a GPU: Shakespeare's next character, by two transformer layers of width 256.
    BigTransformer,
}

impl Workload {
    /// The seven on real data that suit a CPU.
    pub fn real() -> impl Iterator<Item = Self> {
        use Workload::{Autoencoder, Cnn, Lstm, Mlp, Tabular, Transformer, Words};
        [Mlp, Autoencoder, Cnn, Tabular, Lstm, Transformer, Words].into_iter()
    }

    /// Whether a network could fit it exactly, so that the loss has no floor.
    pub fn is_noiseless(self) -> bool {
        matches!(self, Self::Waves | Self::Poisson)
    }

    /// The rows in a batch, and the steps of the Adam run that sets the target.
    pub fn batch_and_steps(self) -> (usize, usize) {
        match self {
            Self::Mlp => (128, 3000),
            Self::Autoencoder => (128, 2000),
            Self::Cnn => (64, 1000),
            Self::Tabular => (256, 6000),
            Self::Lstm => (24, 700),
            Self::Transformer => (16, 700),
            Self::Words => (256, 800),
            Self::Waves | Self::Poisson => (128, 2000),
            Self::BigMlp => (2000, 512),
            Self::BigCnn => (250, 2048),
            Self::BigTransformer => (64, 2048),
        }
    }

    /// The data on `device`, and the layers.
    ///
    /// # Errors
    /// If a file cannot be had, or is not the expected one.
    pub fn load(self, files: &Files, device: &Device) -> Result<Problem> {
        let ([train, test], shapes) = match self {
            Self::Mlp => (real::fashion(files, device)?, dense(&[784, 300, 100, CLASSES], Relu)),
            Self::Autoencoder => (
                real::fashion(files, device)?.map(|rows| Samples { labels: None, ..rows }),
                dense(&[784, 128, 32, 128, 784], Tanh),
            ),
            Self::Cnn => (real::fashion(files, device)?, convolutions([16, 32, 48], 2)),
            Self::Tabular => {
                (real::covertype(files, device)?, dense(&[54, 128, 128, 128, 7], Relu))
            }
            Self::Lstm => (
                real::characters(files, LINE, device)?,
                vec![Embedding(CHARACTERS, 32), Lstm(32, 96), Linear(96, CHARACTERS)],
            ),
            Self::Transformer => (real::characters(files, LINE, device)?, transformer(64)),
            Self::Words => (
                real::words(files, 3, device)?,
                [vec![Embedding(WORDS, 40)], dense(&[3 * 40, 128, WORDS], Tanh)].concat(),
            ),
            Self::BigMlp => {
                (real::fashion(files, device)?, dense(&[784, 1024, 1024, CLASSES], Relu))
            }
            Self::BigCnn => (real::fashion(files, device)?, convolutions([32, 64, 128], 1)),
            Self::BigTransformer => (real::characters(files, LINE, device)?, transformer(256)),
            Self::Waves => return Ok(Problem::waves(8192, device)),
            Self::Poisson => return Ok(Problem::poisson(8192, device)),
        };
        Ok(Problem { train, test, shapes })
    }
}

/// Three convolutions on 28×28 images, the first at this `stride` and the others at 2.
fn convolutions([first, second, third]: [usize; 3], stride: usize) -> Vec<Shape> {
    vec![
        Normalised([1, first], stride),
        Normalised([first, second], 2),
        Normalised([second, third], 2),
        Linear(third * 28usize.div_ceil(4 * stride).pow(2), CLASSES),
    ]
}

/// Two layers of this `width` on a line of characters.
fn transformer(width: usize) -> Vec<Shape> {
    vec![
        Embedding(CHARACTERS, width),
        Positions(LINE, width),
        Transformer(2, width),
        Linear(width, CHARACTERS),
    ]
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}
