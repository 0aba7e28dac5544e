//! Data, comparisons and an oracle that shares no code with the crate.

use std::path::{Path, PathBuf};

use burn::tensor::{DType, Device, Tensor, TensorData};
use burn_nystrom_kernel::{Kernel, Landmarks, Result, Summary, SummaryConfig};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

pub const GAUSSIAN: Kernel = Kernel::Gaussian { beta: 0.7 };
pub const KERNELS: [Kernel; 6] = [
    GAUSSIAN,
    Kernel::Exponential { beta: 1.3 },
    Kernel::Periodic { beta: 0.8, frequency: 2.5 },
    Kernel::Linear,
    Kernel::NormalizedLinear,
    Kernel::Polynomial { offset: 0.5, degree: 3.0 },
];

pub fn data_file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kernel/data").join(name)
}

/// An f64 tensor on the CPU.
pub fn tensor(data: impl Into<TensorData>) -> Tensor<2> {
    Tensor::from_data(data, (&Device::flex(), DType::F64))
}

pub fn values(tensor: &Tensor<2>) -> Vec<f64> {
    tensor.try_to_vec_as().unwrap()
}

pub fn rows(tensor: &Tensor<2>) -> Vec<Vec<f64>> {
    values(tensor).chunks(tensor.dims()[1]).map(<[f64]>::to_vec).collect()
}

pub fn uniform(shape: [usize; 2], seed: u64) -> Tensor<2> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let values = (0..shape[0] * shape[1]).map(|_| rng.random_range(-1.0..1.0));
    tensor(TensorData::new(values.collect::<Vec<f64>>(), shape))
}

pub fn one_hot(classes: &[usize], count: usize) -> Tensor<2> {
    let values = classes.iter().flat_map(|&class| (0..count).map(move |at| f64::from(at == class)));
    tensor(TensorData::new(values.collect(), [classes.len(), count]))
}

/// 1 for each point of the plane that lies in a disc, and 0 for the rest.
pub fn in_disc(points: &Tensor<2>) -> Vec<usize> {
    rows(points).iter().map(|row| usize::from(row[0].hypot(row[1]) < 0.8)).collect()
}

#[track_caller]
pub fn assert_close(got: &Tensor<2>, want: &Tensor<2>, tolerance: f64, what: &str) {
    assert_eq!(got.dims(), want.dims(), "{what}");
    assert_values_close(&values(got), &values(want), tolerance, what);
}

/// Asserts `max|got − want| ≤ tolerance · max(1, max|want|)`.
#[track_caller]
pub fn assert_values_close(got: &[f64], want: &[f64], tolerance: f64, what: &str) {
    assert_eq!(got.len(), want.len(), "{what}");
    let scale = want.iter().fold(1.0, |scale: f64, value| scale.max(value.abs()));
    for (at, (got, want)) in got.iter().zip(want).enumerate() {
        assert!((got - want).abs() <= tolerance * scale, "{what}[{at}]: {got}, not {want}");
    }
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T>, cause: &str) {
    let message = result.expect_err(cause).to_string();
    assert!(message.contains(cause), "{message:?} does not say {cause:?}");
}

/// Samples with targets, and landmarks for them, all in f64.
#[derive(Clone)]
pub struct Problem {
    pub inputs: Tensor<2>,
    pub targets: Tensor<2>,
    pub landmarks: Landmarks,
}

impl Problem {
    /// Four inputs and three smooth, positive targets.
    pub fn new(samples: usize, landmarks: usize, seed: u64) -> Self {
        let inputs = uniform([samples, 4], seed);
        let targets = inputs.clone().narrow(1, 0, 3).mul_scalar(2.0).sin().add_scalar(1.1);
        Self { inputs, targets, landmarks: Landmarks::new(uniform([landmarks, 4], !seed)).unwrap() }
    }

    pub fn summarize(&self, config: &SummaryConfig) -> Result<Summary> {
        config.summarize(&self.landmarks, &self.inputs, &self.targets)
    }

    pub fn summary(&self, kernel: Kernel) -> Summary {
        self.summarize(&config(kernel)).unwrap()
    }

    /// The whole feature matrix, one value at a time from the kernels' definitions.
    pub fn explicit(&self, kernel: Kernel) -> Tensor<2> {
        let (samples, landmarks) = (rows(&self.inputs), rows(&tensor(self.landmarks.points())));
        let values = samples.iter().flat_map(|u| landmarks.iter().map(|v| by_hand(kernel, u, v)));
        tensor(TensorData::new(values.collect(), [samples.len(), landmarks.len()]))
    }

    #[track_caller]
    pub fn assert_summarized_by(&self, summary: &Summary, tolerance: f64) {
        let what = summary.to_string();
        let features = self.explicit(summary.kernel());
        let gram = features.clone().transpose().matmul(features.clone());
        let cross = self.targets.clone().transpose().matmul(features);
        assert_close(&tensor(summary.gram()), &gram, tolerance, &what);
        assert_close(&tensor(summary.cross()), &cross, tolerance, &what);
        let norm = self.targets.clone().square().sum().into_scalar();
        assert_values_close(&[summary.target_squared_norm()], &[norm], tolerance, &what);
        assert_eq!(summary.samples(), self.inputs.dims()[0]);
    }
}

pub fn config(kernel: Kernel) -> SummaryConfig {
    SummaryConfig::new().with_kernel(Some(kernel))
}

fn by_hand(kernel: Kernel, u: &[f64], v: &[f64]) -> f64 {
    let dot = |u: &[f64], v: &[f64]| u.iter().zip(v).map(|(u, v)| u * v).sum::<f64>();
    let distance = u.iter().zip(v).map(|(u, v)| (u - v).powi(2)).sum::<f64>().sqrt();
    let value = match kernel {
        Kernel::Gaussian { beta } => (-beta * distance * distance).exp(),
        Kernel::Exponential { beta } => (-beta * distance).exp(),
        Kernel::Periodic { beta, frequency } => {
            (-beta * (frequency * distance).sin().powi(2)).exp()
        }
        Kernel::Linear => dot(u, v),
        Kernel::NormalizedLinear => dot(u, v) / (dot(u, u) * dot(v, v)).sqrt(),
        Kernel::Polynomial { offset, degree } => (dot(u, v) + offset).powf(degree),
        other => panic!("the oracle lacks {other}"),
    };
    value.max(0.0)
}
