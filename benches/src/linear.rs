//! A regularized linear model on a data set, as a contest with a known optimum.

use std::f64::consts::LN_2;

use anyhow::ensure;
use burn::module::Param;
use burn::nn::{Initializer, Linear, LinearConfig};
use burn::tensor::{DType, Device, Int, Tensor};
use burn_nystrom::MinimizerConfig;
use faer::{Mat, MatRef};

use crate::dataset::Dataset;
use crate::race::{Contest, Score, Task};

/// The relative gap to which the optimum must be proven.
const CERTAINTY: f64 = 1e-9;

type Rows = (Tensor<2>, Tensor<2>);

/// The mean loss of the data's [`Model`](crate::Model) plus (λ/2)‖W‖², from W = 0.
pub struct LinearProblem<'a> {
    train: &'a Dataset,
    test: Option<&'a Dataset>,
    penalty: f64,
    rows: Rows,
}

impl<'a> LinearProblem<'a> {
    /// The problem with λ = `penalty`, in f32 on `device`.
    pub fn new(
        train: &'a Dataset,
        test: Option<&'a Dataset>,
        penalty: f64,
        device: &Device,
    ) -> Self {
        Self { train, test, penalty, rows: train.tensors(&device.clone().autodiff(), DType::F32) }
    }

    /// The objective f(0) at the start.
    pub fn initial(&self) -> f64 {
        let [columns, outputs] = self.shape();
        self.objective(Mat::zeros(columns, outputs).as_ref())
    }

    /// The least value f* of the objective.
    ///
    /// The point comes from a run in f64. It is then proven, without Burn, by strong convexity:
    /// f(W) − f* ≤ ‖∇f(W)‖²/2λ.
    ///
    /// # Errors
    /// If that bound is not within 10⁻⁹ of f(0) − f*.
    pub fn optimum(&self) -> anyhow::Result<f64> {
        let (device, initial) = (Device::flex().autodiff(), self.initial());
        let zeros = Tensor::zeros(self.shape(), (&device, DType::F64));
        let model = Linear { weight: Param::from_tensor(zeros), bias: None };
        let tolerance = (2e-14 * self.penalty * initial / LN_2).sqrt();
        let config = MinimizerConfig::new().with_tolerance(tolerance);
        let rows = self.train.tensors(&device, DType::F64);
        let solution = config.init().minimize(model, &rows, self.loss())?;

        let weights = solution.model.weight.val().try_into_vec_as::<f64>()?;
        let weights = self.matrix(&weights);
        let bound = self.gradient(weights).squared_norm_l2() / (2.0 * self.penalty);
        let optimum = self.objective(weights);
        ensure!(
            optimum < initial * (1.0 - CERTAINTY),
            "w = 0 is already optimal, so there is nothing to race for"
        );
        ensure!(
            bound <= CERTAINTY * (initial - optimum),
            "the optimum could be proven only to within {bound:.1e}; standardise the features or raise the penalty"
        );
        Ok(optimum)
    }

    /// The shape of W.
    fn shape(&self) -> [usize; 2] {
        [self.train.shape()[1], self.train.outputs()]
    }

    fn matrix<'w>(&self, weights: &'w [f64]) -> MatRef<'w, f64> {
        let [columns, outputs] = self.shape();
        MatRef::from_row_major_slice(weights, columns, outputs)
    }

    fn objective(&self, weights: MatRef<'_, f64>) -> f64 {
        let (outputs, model) = (self.train.matrix() * weights, self.train.model());
        let rows = outputs.row_iter().zip(self.train.labels().iter());
        rows.map(|(row, label)| model.loss(row, *label)).sum::<f64>() / outputs.nrows() as f64
            + self.penalty / 2.0 * weights.squared_norm_l2()
    }

    fn gradient(&self, weights: MatRef<'_, f64>) -> Mat<f64> {
        let mut slopes = self.train.matrix() * weights;
        for (row, label) in slopes.row_iter_mut().zip(self.train.labels().iter()) {
            self.train.model().differentiate(row, *label);
        }
        self.train.matrix().transpose() * &slopes / slopes.nrows() as f64 + weights * self.penalty
    }
}

impl Task for LinearProblem<'_> {
    type Model = Linear;
    type Batch = Rows;

    fn data(&self) -> &Rows {
        &self.rows
    }

    fn select(&self, rows: &[i64]) -> Rows {
        let (features, targets) = self.rows.clone();
        let rows = Tensor::<1, Int>::from_data(rows, &features.device());
        (features.select(0, rows.clone()), targets.select(0, rows))
    }

    fn loss(&self) -> impl Fn(&Linear, Rows) -> Tensor<1> + Copy + Send + 'static {
        let (half_penalty, model) = (self.penalty / 2.0, self.train.model());
        move |layer, (features, targets)| {
            let penalty = layer.weight.val().square().sum() * half_penalty;
            model.penalized(penalty, layer.forward(features), targets)
        }
    }
}

impl Contest for LinearProblem<'_> {
    fn start(&self) -> Linear {
        let [columns, outputs] = self.shape();
        let config = LinearConfig::new(columns, outputs).with_bias(false);
        config.with_initializer(Initializer::Zeros).init(&self.rows.0.device())
    }

    fn score(&self, weights: &Tensor<1>) -> anyhow::Result<Score> {
        let weights = weights.try_to_vec_as::<f64>()?;
        let weights = self.matrix(&weights);
        let test_error = self.test.map(|test| {
            let outputs = test.matrix() * weights;
            test.unit() * test.model().error(outputs.row_iter().zip(test.labels().iter().copied()))
        });
        Ok(Score { loss: self.objective(weights), test_error })
    }
}
