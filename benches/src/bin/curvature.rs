//! Times a gradient, one Hessian-vector product and 64 sampled Hessian columns on four models.
//!
//! `benches/peers/curvature.py` times PyTorch on the same shapes.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use burn::module::Module;
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::loss::{BinaryCrossEntropyLossConfig, CrossEntropyLossConfig};
use burn::nn::pool::{AdaptiveAvgPool2dConfig, MaxPool2dConfig};
use burn::nn::transformer::{
    TransformerEncoder, TransformerEncoderConfig, TransformerEncoderInput,
};
use burn::nn::{Linear, LinearConfig, PaddingConfig2d};
use burn::optim::GradientsParams;
use burn::tensor::activation::relu;
use burn::tensor::{Device, Distribution, Int, Tensor};
use burn_curvature::{Objective, Operator};
use clap::Parser;
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde::Serialize;
use support::{Backend, Table, median, write_json};

const COLUMNS: usize = 64;

/// Times exact curvature on four models.
#[derive(Parser)]
struct Arguments {
    /// Where to compute.
    #[arg(long, default_value = "cpu")]
    backend: Backend,
    /// Also write the times to this file.
    #[arg(long)]
    json: Option<PathBuf>,
    /// The models to time.
    #[arg(long, value_delimiter = ',', value_parser = MODELS, default_values = MODELS)]
    model: Vec<String>,
    /// Timed runs after the one that warms up; the median is reported.
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    repeats: u32,
}

const MODELS: [&str; 4] = ["logistic", "mlp", "cnn", "transformer"];

#[derive(Serialize)]
struct Case {
    name: String,
    /// These three start from the model and the batch, so they include the recording.
    gradient_ms: f64,
    product_ms: f64,
    columns_ms: f64,
    /// One more product at a point that is linearised already.
    further_product_ms: f64,
    /// Burn's own forward and backward pass.
    burn_gradient_ms: f64,
}

type Labelled<const D: usize> = (Tensor<D>, Tensor<1, Int>);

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

struct Clock {
    device: Device,
    repeats: u32,
}

impl Clock {
    /// The median milliseconds of `work`, after one run to warm up.
    fn time<T>(&self, mut work: impl FnMut() -> burn_curvature::Result<T>) -> Result<f64> {
        let mut times = Vec::new();
        for _ in 0..=self.repeats {
            let start = Instant::now();
            let _result = work()?;
            self.device.sync()?;
            times.push(start.elapsed().as_secs_f64() * 1e3);
        }
        Ok(median(&times[1..]))
    }
}

fn time<M: Module, const D: usize>(
    name: &str,
    repeats: u32,
    model: M,
    batch: Labelled<D>,
    loss: fn(&M, Labelled<D>) -> Tensor<1>,
) -> Result<Case> {
    let clock = Clock { device: batch.0.device(), repeats };
    let record = || Objective::new(&model, &batch, loss);
    let objective = record()?;
    let (weights, dim) = (objective.weights(), objective.parameters().dim());
    let vector = Tensor::<2>::random([1, dim], Distribution::Normal(0.0, 1.0), &weights.device());
    let mut generator = StdRng::seed_from_u64(0);
    Ok(Case {
        name: name.to_owned(),
        gradient_ms: clock.time(|| record()?.evaluate(&weights))?,
        product_ms: clock.time(|| record()?.curvature(&weights)?.apply(vector.clone()))?,
        columns_ms: clock.time(|| {
            let columns = rand::seq::index::sample(&mut generator, dim, COLUMNS).into_vec();
            record()?.curvature(&weights)?.columns(&columns)
        })?,
        further_product_ms: {
            let hessian = objective.curvature(&weights)?;
            clock.time(|| hessian.apply(vector.clone()))?
        },
        burn_gradient_ms: clock.time(|| {
            Ok(GradientsParams::from_grads(loss(&model, batch.clone()).backward(), &model))
        })?,
    })
}

fn case(name: &str, repeats: u32, device: &Device) -> Result<Case> {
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

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let device = arguments.backend.device()?.autodiff();
    let cases = arguments.model.iter().map(|name| case(name, arguments.repeats, &device));
    let cases = cases.collect::<Result<Vec<_>>>()?;

    let mut table = Table::new([
        "ms",
        "Burn's gradient",
        "gradient",
        "product",
        "further product",
        "64 columns",
    ]);
    for case in &cases {
        let times = [
            case.burn_gradient_ms,
            case.gradient_ms,
            case.product_ms,
            case.further_product_ms,
            case.columns_ms,
        ];
        table.row([case.name.clone()].into_iter().chain(times.map(|time| format!("{time:.1}"))));
    }
    println!("{table}");
    arguments.json.map_or(Ok(()), |path| write_json(path, &serde_json::json!({ "cases": cases })))
}
