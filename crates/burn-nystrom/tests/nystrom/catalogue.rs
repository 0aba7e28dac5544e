//! Small problems with closed forms, and a dense f64 oracle for them.

use std::ops::ControlFlow;

use burn::module::{Module, Param};
use burn::tensor::activation::log_sigmoid;
use burn::tensor::{DType, Device, Tensor, TensorData};
use burn_curvature::Data;
use burn_nystrom::{MinimizerConfig, Probes, SketchConfig, SketchSize, Solution, Step};
use faer::{Col, Mat, Side, prelude::Solve};
use rand::{SeedableRng, rngs::ChaCha8Rng};
use rand_distr::{Distribution, StandardNormal};

/// A model that is one vector.
pub type Vector = Param<Tensor<1>>;
pub type Rows = (Tensor<2>, Tensor<2>);

pub fn device() -> Device {
    Device::flex().autodiff()
}

pub fn gaussian(rows: usize, columns: usize, seed: u64) -> Mat<f64> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    Mat::from_fn(rows, columns, |_, _| StandardNormal.sample(&mut random))
}

/// A symmetric matrix with these eigenvalues and random eigenvectors.
pub fn with_spectrum(spectrum: &[f64], seed: u64) -> Mat<f64> {
    let basis = gaussian(spectrum.len(), spectrum.len(), seed).qr().compute_Q();
    &basis * Col::from_fn(spectrum.len(), |i| spectrum[i]).as_diagonal() * basis.transpose()
}

pub fn tensor(matrix: &Mat<f64>, device: &Device, dtype: DType) -> Tensor<2> {
    let values: Vec<f64> = matrix.row_iter().flat_map(|row| row.iter().copied()).collect();
    Tensor::from_data(TensorData::new(values, [matrix.nrows(), matrix.ncols()]), (device, dtype))
}

pub fn column<const D: usize>(tensor: Tensor<D>) -> Col<f64> {
    tensor.try_into_vec_as::<f64>().unwrap().into_iter().collect()
}

pub fn vector(values: &[f64], dtype: DType) -> Vector {
    let data = TensorData::new(values.to_vec(), [values.len()]);
    Param::from_tensor(Tensor::from_data(data, (&device(), dtype)))
}

pub fn relative_error(found: &Col<f64>, expected: &Col<f64>) -> f64 {
    (found - expected).norm_l2() / expected.norm_l2()
}

pub fn columns(count: usize) -> Option<SketchConfig> {
    Some(SketchConfig::new(SketchSize::Count(count), Probes::Columns))
}

/// The three presets and the default.
pub fn methods() -> [MinimizerConfig; 4] {
    [
        MinimizerConfig::ngd(),
        MinimizerConfig::ngd1(),
        MinimizerConfig::ngd2(),
        MinimizerConfig::new(),
    ]
}

/// Runs `config` and keeps what `note` makes of each step.
pub fn observed<M: Module, D: Data, T>(
    config: &MinimizerConfig,
    (model, data): (M, &D),
    loss: impl Fn(&M, D::Batch) -> Tensor<1>,
    note: impl Fn(&Step<'_>) -> T,
) -> (Solution<M>, Vec<T>) {
    let mut notes = Vec::new();
    let observer = |step: &Step<'_>| {
        notes.push(note(step));
        ControlFlow::Continue(())
    };
    let solution = config.init().observe(observer).minimize(model, data, loss).unwrap();
    (solution, notes)
}

/// Mean logistic loss + (λ/2)‖w‖², on features whose scales fall tenfold.
pub struct Logistic {
    pub features: Mat<f64>,
    pub labels: Mat<f64>,
}

impl Logistic {
    const PENALTY: f64 = 1e-2;

    pub fn new(rows: usize, dim: usize) -> Self {
        let scales = Col::from_fn(dim, |j| 2.0 * 0.1f64.powf(j as f64 / dim as f64));
        let features = gaussian(rows, dim, 1) * scales.as_diagonal();
        let scores = &features * gaussian(dim, 1, 2) + gaussian(rows, 1, 3);
        Self { labels: Mat::from_fn(rows, 1, |i, _| scores[(i, 0)].signum()), features }
    }

    pub fn start(&self, dtype: DType) -> Vector {
        vector(&vec![0.0; self.features.ncols()], dtype)
    }

    pub fn data(&self, dtype: DType) -> Rows {
        (tensor(&self.features, &device(), dtype), tensor(&self.labels, &device(), dtype))
    }

    pub fn loss(weights: &Vector, (features, labels): Rows) -> Tensor<1> {
        let margins = features.matmul(weights.val().unsqueeze_dim(1)) * labels;
        weights.val().square().sum() * (Self::PENALTY / 2.0) - log_sigmoid(margins).mean()
    }

    /// The loss, gradient and Hessian in closed form.
    pub fn derivatives(&self, weights: &Col<f64>) -> (f64, Col<f64>, Mat<f64>) {
        let (rows, dim) = self.features.shape();
        let scores = &self.features * weights;
        let wrong = Col::from_fn(rows, |i| 1.0 / (1.0 + (self.labels[(i, 0)] * scores[i]).exp()));
        let mean = |term: &dyn Fn(usize) -> f64| Col::from_fn(rows, |i| term(i) / rows as f64);
        let loss = mean(&|i| -(1.0 - wrong[i]).ln()).sum();
        let slopes = mean(&|i| -self.labels[(i, 0)] * wrong[i]);
        let bends = mean(&|i| wrong[i] * (1.0 - wrong[i]));
        (
            loss + Self::PENALTY / 2.0 * weights.squared_norm_l2(),
            self.features.transpose() * slopes + weights * Self::PENALTY,
            self.features.transpose() * bends.as_diagonal() * &self.features
                + Mat::<f64>::identity(dim, dim) * Self::PENALTY,
        )
    }

    /// The minimum, by Newton's method.
    pub fn optimum(&self) -> Col<f64> {
        (0..30).fold(Col::zeros(self.features.ncols()), |weights, _| {
            let (_, gradient, hessian) = self.derivatives(&weights);
            weights - hessian.llt(Side::Lower).unwrap().solve(gradient)
        })
    }
}

/// Rosenbrock's valley in two dimensions, whose minimum is at (1, 1).
pub fn rosenbrock(weights: &Vector, (): ()) -> Tensor<1> {
    let (x, y) = (weights.val().narrow(0, 0, 1), weights.val().narrow(0, 1, 1));
    (y - x.clone().square()).square() * 100.0 + (x - 1.0).square()
}
