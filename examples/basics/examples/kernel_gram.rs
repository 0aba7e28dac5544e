//! Classifies irises from a kernel summary with 12 landmarks.
//!
//! The measurements are Edgar Anderson's (1935), as published by R. A. Fisher (1936).

use anyhow::{Context, Result};
use burn::tensor::{Device, Tensor, TensorData};
use burn_nystrom_kernel::{LandmarksConfig, NmfConfig, SummaryConfig};
use clap::Parser;
use support::{Backend, median};

const SPECIES: usize = 3;
/// Accuracy depends on the landmarks, so its spread over this many seeds is shown too.
const SEEDS: u64 = 100;

/// Classifies irises from a kernel summary.
#[derive(Parser)]
struct Options {
    /// The back end.
    #[arg(long, default_value_t = Backend::Cpu)]
    backend: Backend,
    /// The number of landmarks.
    #[arg(long, default_value_t = 12)]
    landmarks: usize,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let device = options.backend.device()?;
    let (inputs, targets) = iris("train", &device)?;
    let (test_inputs, test_targets) = iris("test", &device)?;
    // Distances weigh all columns alike, so standardise them.
    let (variance, mean) = inputs.clone().var_mean(0);
    let [inputs, test_inputs] =
        [inputs, test_inputs].map(|rows| (rows - mean.clone()) / variance.clone().sqrt());

    let classify = |landmarks: LandmarksConfig| -> Result<_> {
        let landmarks = landmarks.init(&inputs)?;
        let summary = SummaryConfig::new().summarize(&landmarks, &inputs, &targets)?;
        let model = NmfConfig::new(SPECIES).fit(&summary)?;
        let score = model.score(&test_inputs, &test_targets)?;
        let accuracy = score.accuracy.context("the species are not one-hot")?;
        Ok((summary, model, accuracy, score.unsupported))
    };

    let config = LandmarksConfig::new(options.landmarks);
    let (summary, model, accuracy, unsupported) = classify(config.clone())?;
    println!("{summary}\n{}", model.report());
    let flowers = test_inputs.dims()[0];
    println!("Test accuracy {accuracy:.2} on {flowers} flowers, {unsupported} without support");

    let mut accuracies = (0..SEEDS)
        .map(|seed| Ok(classify(config.clone().with_seed(seed))?.2))
        .collect::<Result<Vec<_>>>()?;
    accuracies.sort_by(f64::total_cmp);
    let (lowest, highest) = (accuracies[0], accuracies[accuracies.len() - 1]);
    println!("Over {SEEDS} seeds: median {:.2}, {lowest:.2} to {highest:.2}", median(&accuracies));
    Ok(())
}

/// The measurements and one-hot species of the flowers in a split.
fn iris(split: &str, device: &Device) -> Result<(Tensor<2>, Tensor<2>)> {
    let lines =
        include_str!("../data/iris.txt").lines().filter_map(|line| line.strip_suffix(split));
    let numbers: Vec<f32> =
        lines.flat_map(str::split_whitespace).map(str::parse).collect::<Result<_, _>>()?;
    let rows = numbers.len() / 5;
    let table = Tensor::<2>::from_data(TensorData::new(numbers, [rows, 5]), device);
    let species = table.clone().narrow(1, 4, 1).reshape([rows]).int();
    Ok((table.narrow(1, 0, 4), species.one_hot(SPECIES).float()))
}
