//! Regularized logistic regression: in Burn for the entrants, and in f64 for the judge.

use anyhow::ensure;
use burn::module::Param;
use burn::nn::{Initializer, Linear, LinearConfig};
use burn::tensor::{DType, Device, Int, Tensor, activation::log_sigmoid};
use burn_nystrom::MinimizerConfig;
use faer::{Col, ColRef};

use crate::dataset::Dataset;
use crate::race::{Contest, Score, Task};

/// The relative gap to which the optimum must be proven.
const CERTAINTY: f64 = 1e-9;

type Rows = (Tensor<2>, Tensor<2>);

/// The objective mean log(1 + exp(−y·xᵀw)) + (λ/2)‖w‖², from w = 0.
pub struct Logistic<'a> {
    train: &'a Dataset,
    test: Option<&'a Dataset>,
    penalty: f64,
    rows: Rows,
}

impl<'a> Logistic<'a> {
    /// The problem with λ = `penalty`, in f32 on `device`.
    pub fn new(
        train: &'a Dataset,
        test: Option<&'a Dataset>,
        penalty: f64,
        device: &Device,
    ) -> Self {
        Self { train, test, penalty, rows: train.tensors(&device.clone().autodiff(), DType::F32) }
    }

    /// The least value f* of the objective.
    ///
    /// The point comes from a run in f64. It is then proven, without Burn, by strong convexity:
    /// f(w) − f* ≤ ‖∇f(w)‖²/2λ.
    ///
    /// # Errors
    /// If that bound is not within 10⁻⁹ of log 2 − f*.
    pub fn optimum(&self) -> anyhow::Result<f64> {
        let device = Device::flex().autodiff();
        let zeros = Tensor::zeros([self.train.shape()[1], 1], (&device, DType::F64));
        let model = Linear { weight: Param::from_tensor(zeros), bias: None };
        let config = MinimizerConfig::new().with_tolerance((2e-14 * self.penalty).sqrt());
        let rows = self.train.tensors(&device, DType::F64);
        let solution = config.init().minimize(model, &rows, self.loss())?;

        let weights: Col<f64> =
            solution.model.weight.val().try_into_vec_as::<f64>()?.into_iter().collect();
        let (margins, labels) = (margins(self.train, weights.as_ref()), self.train.labels());
        let count = margins.nrows();
        let slopes = Col::from_fn(count, |i| -labels[i] / (1.0 + margins[i].exp()) / count as f64);
        let gradient = self.train.matrix().transpose() * slopes + &weights * self.penalty;
        let bound = gradient.squared_norm_l2() / (2.0 * self.penalty);
        let optimum = self.objective(weights.as_ref());
        ensure!(
            optimum < std::f64::consts::LN_2 * (1.0 - CERTAINTY),
            "w = 0 is already optimal, so there is nothing to race for"
        );
        ensure!(
            bound <= CERTAINTY * (std::f64::consts::LN_2 - optimum),
            "the optimum could be proven only to within {bound:.1e}; standardise the features or raise the penalty"
        );
        Ok(optimum)
    }

    fn objective(&self, weights: ColRef<'_, f64>) -> f64 {
        let margins = margins(self.train, weights);
        let losses =
            margins.iter().map(|margin| (-margin).max(0.0) + (-margin.abs()).exp().ln_1p());
        losses.sum::<f64>() / margins.nrows() as f64
            + self.penalty / 2.0 * weights.squared_norm_l2()
    }
}

/// y·xᵀw for each row.
fn margins(data: &Dataset, weights: ColRef<'_, f64>) -> Col<f64> {
    data.labels().as_diagonal() * (data.matrix() * weights)
}

impl Task for Logistic<'_> {
    type Model = Linear;
    type Batch = Rows;

    fn data(&self) -> &Rows {
        &self.rows
    }

    fn select(&self, rows: &[i64]) -> Rows {
        let (features, labels) = self.rows.clone();
        let rows = Tensor::<1, Int>::from_data(rows, &features.device());
        (features.select(0, rows.clone()), labels.select(0, rows))
    }

    fn loss(&self) -> impl Fn(&Linear, Rows) -> Tensor<1> + Copy + Send + 'static {
        let half_penalty = self.penalty / 2.0;
        move |model, (features, labels)| {
            let penalty = model.weight.val().square().sum() * half_penalty;
            penalty - log_sigmoid(model.forward(features) * labels).mean()
        }
    }
}

impl Contest for Logistic<'_> {
    fn start(&self) -> Linear {
        let config = LinearConfig::new(self.train.shape()[1], 1).with_bias(false);
        config.with_initializer(Initializer::Zeros).init(&self.rows.0.device())
    }

    fn score(&self, weights: &Tensor<1>) -> anyhow::Result<Score> {
        let weights = weights.try_to_vec_as::<f64>()?;
        let weights = ColRef::from_slice(&weights);
        let test_error = self.test.map(|test| {
            let margins = margins(test, weights);
            1.0 - margins.iter().filter(|margin| **margin > 0.0).count() as f64
                / margins.nrows() as f64
        });
        Ok(Score { loss: self.objective(weights), test_error })
    }
}
