//! The three linear models, each by its loss: in Burn for the entrants, and in f64 for the judge.

use burn::tensor::Tensor;
use burn::tensor::activation::{log_sigmoid, log_softmax};
use faer::{RowMut, RowRef};
use serde::{Deserialize, Serialize};

/// How a row's outputs z = Wᵀx are compared with its label y.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Model {
    /// log(1 + exp(−y·z)), for y = ±1.
    Logistic,
    /// log Σⱼ exp(zⱼ − z_y), for a class y counted from 0.
    Softmax,
    /// (z − y)²/2.
    LeastSquares,
}

impl Model {
    /// `penalty` plus the mean loss of a batch. The `targets` of softmax are one-hot.
    pub(crate) fn penalized(
        self,
        penalty: Tensor<1>,
        outputs: Tensor<2>,
        targets: Tensor<2>,
    ) -> Tensor<1> {
        match self {
            Self::Logistic => penalty - log_sigmoid(outputs * targets).mean(),
            Self::Softmax => penalty - (log_softmax(outputs, 1) * targets).sum_dim(1).mean(),
            Self::LeastSquares => penalty + (outputs - targets).square().mean() / 2.0,
        }
    }

    /// The loss of one row.
    pub(crate) fn loss(self, outputs: RowRef<'_, f64>, label: f64) -> f64 {
        match self {
            Self::Logistic => {
                let margin = label * outputs[0];
                (-margin).max(0.0) + (-margin.abs()).exp().ln_1p()
            }
            Self::Softmax => log_sum_exp(outputs) - outputs[label as usize],
            Self::LeastSquares => (outputs[0] - label).powi(2) / 2.0,
        }
    }

    /// Replaces one row's `outputs` by the derivatives of its loss in them.
    pub(crate) fn differentiate(self, mut outputs: RowMut<'_, f64>, label: f64) {
        match self {
            Self::Logistic => outputs[0] = -label / (1.0 + (label * outputs[0]).exp()),
            Self::Softmax => {
                let total = log_sum_exp(outputs.as_ref());
                outputs.as_mut().iter_mut().for_each(|output| *output = (*output - total).exp());
                outputs[label as usize] -= 1.0;
            }
            Self::LeastSquares => outputs[0] -= label,
        }
    }

    /// The root mean square error of least squares; otherwise the share of `rows` that are classed
    /// wrongly, ties included.
    pub(crate) fn error<'a>(self, rows: impl Iterator<Item = (RowRef<'a, f64>, f64)>) -> f64 {
        let error = |(outputs, label): (RowRef<'_, f64>, f64)| match self {
            Self::Logistic => 1.0 - f64::from(label * outputs[0] > 0.0),
            Self::Softmax => {
                let beaten = outputs.iter().filter(|other| **other < outputs[label as usize]);
                f64::from(beaten.count() + 1 < outputs.ncols())
            }
            Self::LeastSquares => (outputs[0] - label).powi(2),
        };
        let (sum, count) = rows.map(error).fold((0.0, 0.0), |(sum, n), it| (sum + it, n + 1.0));
        if self == Self::LeastSquares { f64::sqrt(sum / count) } else { sum / count }
    }
}

fn log_sum_exp(values: RowRef<'_, f64>) -> f64 {
    let largest = values.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    largest + values.iter().map(|value| (value - largest).exp()).sum::<f64>().ln()
}
