//! Small generated learning problems: three classifiers and a regression network.

use std::f32::consts::PI;

use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::{CrossEntropyLossConfig, MseLoss, Reduction};
use burn::nn::{Linear, LinearConfig, PaddingConfig2d};
use burn::prelude::*;
use burn::tensor::{activation::relu, module::max_pool2d, ops::MaxPoolOptions};
use clap::ValueEnum;
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use rand_distr::{Gumbel, StandardNormal};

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

/// Rows of inputs, with labels for a classifier or values for a regression.
#[derive(Clone, Debug)]
pub struct Samples {
    inputs: Tensor<2>,
    labels: Option<Tensor<1, Int>>,
    values: Option<Tensor<2>>,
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
    convolutions: Vec<Conv2d>,
    layers: Vec<Linear>,
    smooth: bool,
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
        burn_curvature::model_output(last.forward(rows))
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

/// Draws one row: its inputs, and its label or value.
type Draw = Box<dyn Fn(&mut ChaCha8Rng) -> (Vec<f32>, f32)>;

fn normal(count: usize, spread: f32, random: &mut ChaCha8Rng) -> Vec<f32> {
    random.sample_iter(StandardNormal).take(count).map(|draw: f32| draw * spread).collect()
}

/// The product of a row-major matrix and a vector.
fn multiply(matrix: &[f32], vector: &[f32]) -> Vec<f32> {
    matrix
        .chunks(vector.len())
        .map(|row| row.iter().zip(vector).map(|(a, b)| a * b).sum())
        .collect()
}

/// Correlated features whose k-th principal variance falls as 1/k, and labels drawn from the
/// softmax of a random tanh network with these `widths`.
fn teacher(widths: &[usize], random: &mut ChaCha8Rng) -> Draw {
    let features = widths[0];
    let mixing = normal(features * features, 0.5, random);
    let layer = |pair: &[usize]| normal(pair[0] * pair[1], (pair[0] as f32).sqrt().recip(), random);
    let layers: Vec<_> = widths.windows(2).map(layer).collect();
    let gumbel = Gumbel::new(0.0, 1.0).expect("the scale is positive");
    Box::new(move |random| {
        let sources = normal(features, 1.0, random).into_iter().zip(1..);
        let sources: Vec<f32> = sources.map(|(draw, k)| draw / (k as f32).sqrt()).collect();
        let inputs = multiply(&mixing, &sources);
        let logits = layers[1..].iter().fold(multiply(&layers[0], &inputs), |hidden, layer| {
            multiply(layer, &hidden.into_iter().map(f32::tanh).collect::<Vec<_>>())
        });
        let scores = logits.iter().map(|logit| 6.0 * logit + random.sample(gumbel)).enumerate();
        let (label, _) = scores.max_by(|a, b| a.1.total_cmp(&b.1)).expect("there are classes");
        (inputs, label as f32)
    })
}

/// Noise images with one 4×4 pattern, that of their class, added at a random place.
fn patterns(side: usize, random: &mut ChaCha8Rng) -> Draw {
    const SIZE: usize = 4;
    let patterns = normal(CLASSES * SIZE * SIZE, 1.0, random);
    Box::new(move |random| {
        let label = random.random_range(0..CLASSES);
        let [top, left] = [(); 2].map(|()| random.random_range(0..=side - SIZE));
        let mut image = normal(side * side, 0.5, random);
        for (index, value) in patterns[label * SIZE * SIZE..][..SIZE * SIZE].iter().enumerate() {
            image[(top + index / SIZE) * side + left + index % SIZE] += value;
        }
        (image, label as f32)
    })
}

/// The sum of four random plane waves on the cube [−1, 1]^`inputs`, without noise.
fn waves(inputs: usize, random: &mut ChaCha8Rng) -> Draw {
    const WAVES: usize = 4;
    let frequencies = normal(WAVES * inputs, PI / (inputs as f32).sqrt(), random);
    let phases = normal(WAVES, PI, random);
    Box::new(move |random| {
        let point: Vec<f32> = (0..inputs).map(|_| random.random_range(-1.0..1.0)).collect();
        let angles = multiply(&frequencies, &point).into_iter().zip(&phases);
        let value = angles.map(|(angle, phase)| (angle + phase).sin() / 2.0).sum();
        (point, value)
    })
}
