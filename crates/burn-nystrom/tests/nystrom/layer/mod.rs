//! The per-layer optimizer, and what its tests share.

/// Makes a test of each function of a device: on Flex, on ndarray and on WGPU.
macro_rules! on_every_back_end {
    ($($check:ident),* $(,)?) => {$(
        mod $check {
            use support::Backend;

            #[test]
            fn flex() {
                super::$check(&Backend::Cpu.device().unwrap());
            }

            #[test]
            fn ndarray() {
                super::$check(&Backend::Ndarray.device().unwrap());
            }

            #[test]
            #[ignore = "needs a WGPU adapter"]
            fn wgpu() {
                super::$check(&Backend::Wgpu.device().unwrap());
            }
        }
    )*};
}

mod formula;
mod loops;
mod parameters;
mod settings;
mod state;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use burn::optim::{GradientsParams, ModuleOptimizer, Optimizer, RecordState, StateSink};
use burn::tensor::{DType, Device, Tensor, TensorData};
use burn_nystrom::{LayerNystromConfig, LayerNystromState};
use faer::{Col, Mat};

use crate::catalogue::{column, gaussian, relative_error, tensor};
use crate::minibatch::{Mlp, assert_close, rows_on, values};

const RATE: f64 = 0.01;

/// One tensor under the bare optimizer `O`.
#[derive(Clone)]
struct Run<O: Optimizer, const D: usize = 2> {
    optimizer: O,
    weights: Tensor<D>,
    state: Option<O::State<D>>,
}

impl<O: Optimizer, const D: usize> Run<O, D> {
    fn new(optimizer: O, weights: Tensor<D>) -> Self {
        Self { optimizer, weights, state: None }
    }

    fn step(self, gradient: Tensor<D>) -> Self {
        let state = self.state.map(|state| O::to_device::<D>(state, &gradient.device()));
        let (weights, state) = self.optimizer.step(RATE, self.weights, gradient, state);
        Self { weights, state, ..self }
    }

    /// A step on the [`gradient`] of each of `seeds`.
    fn steps(self, seeds: std::ops::Range<u64>) -> Self {
        seeds.fold(self, |run, seed| {
            let gradient = like(&run.weights, gradient(shape(&run.weights), seed));
            run.step(gradient)
        })
    }

    fn values(&self) -> Col<f64> {
        column(self.weights.clone())
    }
}

fn shape<const D: usize>(tensor: &Tensor<D>) -> [usize; 2] {
    [tensor.dims()[0], tensor.dims()[1..].iter().product()]
}

/// `matrix` with the shape, device and dtype of `other`.
fn like<const D: usize>(other: &Tensor<D>, matrix: Mat<f64>) -> Tensor<D> {
    tensor(&matrix, &other.device(), other.dtype()).reshape(other.dims())
}

/// A gradient with a steady part, and noise that is strongest in its first rows and columns.
fn gradient([rows, columns]: [usize; 2], seed: u64) -> Mat<f64> {
    let (noise, steady) = (gaussian(rows, columns, 10 + seed), gaussian(rows, columns, 1));
    Mat::from_fn(rows, columns, |i, j| {
        (noise[(i, j)] + 0.3 * steady[(i, j)]) / ((1 + i) * (1 + j)).min(25) as f64
    })
}

/// Small f32 weights of this shape.
fn weights([rows, columns]: [usize; 2], device: &Device) -> Tensor<2> {
    tensor(&(gaussian(rows, columns, 0) * 0.1), device, DType::F32)
}

/// The tensors of a state, by their saved names.
fn entries(state: &Option<LayerNystromState>) -> BTreeMap<String, TensorData> {
    let mut sink = StateSink::default();
    state.as_ref().unwrap().state_flatten("", &mut sink);
    sink.tensors.into_iter().collect()
}

/// One step of a small network on the rows of each of `seeds`.
fn train(optimizer: &mut ModuleOptimizer, model: Mlp, seeds: std::ops::Range<u64>) -> Mlp {
    let device = burn::module::Module::devices(&model).remove(0);
    seeds.fold(model, |model, seed| {
        let loss = model.loss(rows_on(seed, &device, DType::F32));
        let gradients = GradientsParams::from_grads(loss.backward(), &model);
        optimizer.step(RATE, model, gradients)
    })
}

fn mlp(device: &Device) -> Mlp {
    Mlp::on(&device.clone().autodiff(), DType::F32)
}

#[track_caller]
fn assert_near(found: &Col<f64>, expected: &Col<f64>, tolerance: f64) {
    let error = relative_error(found, expected);
    assert!(error <= tolerance, "the relative error is {error:e}");
}

#[track_caller]
fn assert_panics<T>(work: impl FnOnce() -> T, expected: &str) {
    let Err(panic) = catch_unwind(AssertUnwindSafe(work)) else { panic!("no word of {expected}") };
    let message = panic.downcast_ref::<String>().unwrap();
    assert!(message.contains(expected), "{message}");
}
