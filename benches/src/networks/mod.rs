//! Small generated learning problems: three classifiers and a regression network.

mod network;
mod sources;

use burn::nn::conv::Conv2dConfig;
use burn::nn::{LinearConfig, PaddingConfig2d};
use burn::prelude::*;
use clap::ValueEnum;
use rand::{SeedableRng, rngs::ChaCha8Rng};

pub use network::{Network, Samples};
use sources::{patterns, teacher, waves};

const CLASSES: usize = 10;

/// A kind of problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Task {
    /// Multinomial logistic regression on correlated features.
    Logistic,
    /// A ReLU network on classes that a random network draws.
    Mlp,
    /// A convolutional network on shifted, noisy patterns.
    Cnn,
    /// A tanh network that fits a smooth function.
    Regression,
}

/// Each task comes in two versions, with different data, sizes and depths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Suite {
    /// The problems on which constants are chosen.
    Tuning,
    /// The problems on which figures are reported.
    Report,
}

/// A data set and the shape of the network that learns it.
#[derive(Clone, Debug)]
pub struct Problem {
    /// The kind of problem.
    pub task: Task,
    /// The training rows.
    pub train: Samples,
    /// As many other rows from the same source.
    pub test: Samples,
    channels: Vec<usize>,
    widths: Vec<usize>,
}

impl Problem {
    /// Generates `rows` training rows on `device`, the same at every call.
    pub fn new(task: Task, suite: Suite, rows: usize, device: &Device) -> Self {
        let (channels, widths): (&[usize], &[usize]) = match (task, suite) {
            (Task::Logistic, Suite::Tuning) => (&[], &[80, CLASSES]),
            (Task::Logistic, Suite::Report) => (&[], &[128, CLASSES]),
            (Task::Mlp, Suite::Tuning) => (&[], &[24, 64, 64, 64, CLASSES]),
            (Task::Mlp, Suite::Report) => (&[], &[32, 96, 96, CLASSES]),
            (Task::Cnn, Suite::Tuning) => (&[1, 8, 8], &[8 * 2 * 2, 32, CLASSES]),
            (Task::Cnn, Suite::Report) => (&[1, 6, 12], &[12 * 3 * 3, CLASSES]),
            (Task::Regression, Suite::Tuning) => (&[], &[2, 32, 32, 32, 1]),
            (Task::Regression, Suite::Report) => (&[], &[3, 48, 48, 1]),
        };
        let mut random = ChaCha8Rng::seed_from_u64(task as u64 * 2 + suite as u64);
        let draw = match task {
            Task::Logistic => teacher(&[widths[0], CLASSES], &mut random),
            Task::Mlp => teacher(&[widths[0], 16, CLASSES], &mut random),
            Task::Cnn => patterns(4 * (widths[0] / channels[2]).isqrt(), &mut random),
            Task::Regression => waves(widths[0], &mut random),
        };
        let [train, test] = [(); 2].map(|()| {
            let (inputs, targets): (Vec<_>, Vec<_>) = (0..rows).map(|_| draw(&mut random)).unzip();
            let inputs = Tensor::<1>::from_data(inputs.concat().as_slice(), device);
            let targets = Tensor::<1>::from_data(targets.as_slice(), device);
            Samples {
                inputs: inputs.reshape([rows as i64, -1]),
                labels: (task != Task::Regression).then(|| targets.clone().int()),
                values: (task == Task::Regression).then(|| targets.unsqueeze_dim(1)),
            }
        });
        Self { task, train, test, channels: channels.into(), widths: widths.into() }
    }

    /// The same data for a network whose hidden linear layers have these widths.
    pub fn with_hidden(mut self, widths: &[usize]) -> Self {
        self.widths.splice(1..self.widths.len() - 1, widths.iter().copied());
        self
    }

    /// A network on the data's device, with Burn's default initialisation under `seed`.
    pub fn network(&self, seed: u64) -> Network {
        let device = self.train.inputs.device();
        device.seed(seed);
        let convolutions = self.channels.windows(2).map(|pair| {
            let config = Conv2dConfig::new([pair[0], pair[1]], [3, 3]);
            config.with_padding(PaddingConfig2d::Same).init(&device)
        });
        let layers =
            self.widths.windows(2).map(|pair| LinearConfig::new(pair[0], pair[1]).init(&device));
        let smooth = self.task == Task::Regression;
        let network =
            Network { convolutions: convolutions.collect(), layers: layers.collect(), smooth };
        // Burn draws a layer's weights at its first use, which must come while the seed holds.
        network.forward(self.train.inputs.clone().narrow(0, 0, 1));
        network
    }
}
