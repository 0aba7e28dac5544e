//! The mini-batch optimizer, and what its tests share.

mod adam;
mod faults;
mod format1;
mod formula;
#[cfg(feature = "train")]
pub mod learner;
mod loops;
mod models;
mod state;
mod thrift;

use std::process::Command;

use burn::module::{Module, ModuleVisitor, Param};
use burn::nn::Linear;
use burn::optim::{GradientsParams, ModuleOptimizer};
use burn::tensor::{DType, Device, Tensor};
use burn_curvature::Batch;
use burn_nystrom::{NystromConfig, NystromOptimizer, Result, SketchConfig, SketchSize, UpdateRule};
use faer::Col;

use crate::catalogue::{Rows, column, device, gaussian, relative_error, tensor};

const RATE: f64 = 0.05;

/// A 3-4-1 tanh network: 21 parameters.
#[derive(Module, Debug)]
pub struct Mlp {
    hidden: Linear,
    head: Linear,
}

impl Mlp {
    pub fn new() -> Self {
        Self::on(&device(), DType::F32)
    }

    pub fn on(device: &Device, dtype: DType) -> Self {
        Self { hidden: linear([3, 4], device, dtype), head: linear([4, 1], device, dtype) }
    }

    fn forward(&self, inputs: Tensor<2>) -> Tensor<2> {
        self.head.forward(self.hidden.forward(inputs).tanh())
    }

    pub fn loss(&self, (inputs, targets): Rows) -> Tensor<1> {
        squared_error(self.forward(inputs), targets)
    }
}

/// A layer whose weights depend on its shape alone, for tests run side by side on one generator.
pub fn linear([inputs, outputs]: [usize; 2], device: &Device, dtype: DType) -> Linear {
    let draw = |rows, seed| tensor(&(gaussian(rows, outputs, seed) * 0.5), device, dtype);
    Linear {
        weight: Param::from_tensor(draw(inputs, 1)),
        bias: Some(Param::from_tensor(draw(1, 2).squeeze_dim(0))),
    }
}

fn squared_error(outputs: Tensor<2>, targets: Tensor<2>) -> Tensor<1> {
    (outputs - targets).square().mean()
}

/// Sixteen rows of y = sin(x₁ + x₂ + x₃), which `seed` decides.
pub fn rows_on(seed: u64, device: &Device, dtype: DType) -> Rows {
    let inputs = tensor(&gaussian(16, 3, 100 + seed), device, dtype);
    (inputs.clone(), inputs.sum_dim(1).sin())
}

fn rows(seed: u64) -> Rows {
    rows_on(seed, &device(), DType::F32)
}

fn with_size(config: NystromConfig, size: usize) -> NystromConfig {
    let sketch = SketchConfig { size: SketchSize::Count(size), ..config.sketch };
    config.with_sketch(sketch)
}

fn every(steps: usize, config: NystromConfig) -> NystromConfig {
    config.with_refresh_interval(steps).with_calm_refresh_interval(steps)
}

/// Burn's Adam, as a rule of ours.
fn adaptive() -> NystromConfig {
    let config = NystromConfig::new().with_rule(UpdateRule::Adaptive);
    config.with_beta_1(0.9).with_beta_2(0.999).with_epsilon(1e-5)
}

/// The default rule, the same with an automatic rate, and NSGD, each with a sketch every few steps.
fn configs() -> [NystromConfig; 3] {
    [NystromConfig::new(), NystromConfig::new().with_automatic_rate(true), NystromConfig::nsgd()]
        .map(|config| every(4, with_size(config, 6)))
}

fn try_step<M: Module, B: Batch>(
    optimizer: &mut NystromOptimizer,
    (model, batch): (&M, B),
    loss: impl Fn(&M, B) -> Tensor<1>,
    rate: f64,
) -> Result<M> {
    let loss = optimizer.forward(model, batch, loss);
    optimizer.step(rate, model, GradientsParams::from_grads(loss.backward(), model))
}

/// One step on the `rows` of each of `seeds`.
fn train<M: Module>(
    optimizer: &mut NystromOptimizer,
    model: M,
    loss: fn(&M, Rows) -> Tensor<1>,
    seeds: std::ops::Range<u64>,
) -> M {
    seeds.fold(model, |model, seed| try_step(optimizer, (&model, rows(seed)), loss, RATE).unwrap())
}

/// A tanh network of these `widths`, with weights of the size that Burn gives them.
fn network(widths: &[usize], dtype: DType, seed: u64) -> Vec<Linear> {
    let layer = |(index, pair): (u64, &[usize])| {
        let draw =
            |rows| gaussian(rows, pair[1], 10 * seed + index) / (3.0 * pair[0] as f64).sqrt();
        let [weight, bias] = [pair[0], 1].map(|rows| tensor(&draw(rows), &device(), dtype));
        Linear {
            weight: Param::from_tensor(weight),
            bias: Some(Param::from_tensor(bias.squeeze_dim(0))),
        }
    };
    (0..).zip(widths.windows(2)).map(layer).collect()
}

#[allow(clippy::ptr_arg, reason = "the vector is the module")]
fn network_loss(layers: &Vec<Linear>, (inputs, targets): Rows) -> Tensor<1> {
    let (last, hidden) = layers.split_last().unwrap();
    let hidden = hidden.iter().fold(inputs, |inputs, layer| layer.forward(inputs).tanh());
    squared_error(last.forward(hidden), targets)
}

/// Rows of y = sin 3x₁·cos 2x₂ on a square, without noise.
fn ripples(seed: u64, count: usize, dtype: DType) -> Rows {
    let inputs = tensor(&gaussian(count, 2, seed), &device(), dtype).tanh();
    let [first, second] = [0, 1].map(|axis| inputs.clone().narrow(1, axis, 1));
    (inputs, (first * 3.0).sin() * (second * 2.0).cos())
}

/// One step of one of Burn's optimizers.
fn plain_step<M: Module>(
    optimizer: &mut ModuleOptimizer,
    model: M,
    loss: Tensor<1>,
    rate: f64,
) -> M {
    let gradients = GradientsParams::from_grads(loss.backward(), &model);
    optimizer.step(rate, model, gradients)
}

/// Every float of `model`, with frozen weights and running statistics.
pub fn values(model: &impl Module) -> Col<f64> {
    struct Collector(Vec<f64>);
    impl ModuleVisitor for Collector {
        fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
            self.0.extend(column(param.val()).iter());
        }
    }
    let mut collector = Collector(Vec::new());
    model.valid().visit(&mut collector);
    collector.0.into_iter().collect()
}

#[track_caller]
pub fn assert_close(found: &impl Module, expected: &impl Module, tolerance: f64) {
    let error = relative_error(&values(found), &values(expected));
    assert!(error <= tolerance, "the weights differ by {error:e}");
}

/// In a process that [`spawn`] started, the text that it was given.
pub fn argument() -> Option<String> {
    std::env::var("NYSTROM_TEST_ARGUMENT").ok()
}

/// Runs the current test again, alone in a new process that can find no Vulkan driver. Returns what
/// it wrote to its standard error.
pub fn spawn(argument: &str) -> String {
    let output = Command::new(std::env::current_exe().unwrap())
        .args([std::thread::current().name().unwrap(), "--exact", "--nocapture"])
        .env("NYSTROM_TEST_ARGUMENT", argument)
        // Or glibc would keep freed tensors, and a peak would count them.
        .env("MALLOC_MMAP_THRESHOLD_", "1000000")
        .env("VK_DRIVER_FILES", "none")
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&output.stdout);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && log.contains("1 passed"), "{log}{errors}");
    errors.into()
}
