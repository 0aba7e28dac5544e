//! Dense data on the host, in f64.

use std::fmt;

use anyhow::ensure;
use burn::tensor::{DType, Device, Tensor, TensorData};
use faer::{ColRef, MatRef};

use crate::Model;

/// The bytes that a race needs for each feature value: f64 here and in the reference, and f32 on
/// the device, with room for a shuffled copy.
const BYTES_PER_VALUE: u128 = 24;
/// The bytes for each output of each row, and for each weight with its secant pairs.
const BYTES_PER_OUTPUT: u128 = 64;
const BYTES_PER_WEIGHT: u128 = 1024;

/// Rows of features that end in a 1, each with a label in the form that their [`Model`] takes.
#[derive(Clone, Debug, PartialEq)]
pub struct Dataset {
    values: Vec<f64>,
    labels: Vec<f64>,
    model: Model,
    outputs: usize,
    unit: f64,
}

/// A shift and a divisor for each feature, and for the labels.
#[derive(Clone, Debug)]
pub struct Scaling {
    features: Vec<(f64, f64)>,
    labels: (f64, f64),
}

impl Dataset {
    /// `rows` samples of `features` zeros for logistic regression, to be filled through
    /// [`rows_mut`](Self::rows_mut).
    ///
    /// # Errors
    /// Before allocating, if a race on them would not fit in the memory that is free.
    pub fn zeros(rows: usize, features: usize) -> anyhow::Result<Self> {
        let needed = (rows as u128 * BYTES_PER_VALUE).saturating_mul(features as u128 + 1);
        require_memory(needed, format_args!("{rows} dense rows of {features} features"))?;
        ensure!(rows > 0, "a data set needs a row");
        let mut values = vec![0.0; rows * (features + 1)];
        values.iter_mut().skip(features).step_by(features + 1).for_each(|one| *one = 1.0);
        Ok(Self { values, labels: vec![0.0; rows], model: Model::Logistic, outputs: 1, unit: 1.0 })
    }

    /// The same rows for a `model` with this many `outputs`, if those fit in memory too.
    pub(crate) fn for_model(self, model: Model, outputs: usize) -> anyhow::Result<Self> {
        let [rows, columns] = self.shape();
        let each = rows as u128 * BYTES_PER_OUTPUT + columns as u128 * BYTES_PER_WEIGHT;
        let what = format_args!("{outputs} outputs for {rows} rows of {columns} columns");
        require_memory(each * outputs as u128, what)?;
        Ok(Self { model, outputs, ..self })
    }

    /// The model that the labels are for.
    pub fn model(&self) -> Model {
        self.model
    }

    /// The model's outputs for a row: one for each class of softmax, and otherwise one.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// What the labels were divided by.
    pub(crate) fn unit(&self) -> f64 {
        self.unit
    }

    /// The numbers of rows and of columns, the column of ones included.
    pub fn shape(&self) -> [usize; 2] {
        [self.labels.len(), self.values.len() / self.labels.len()]
    }

    /// The rows, each with its final 1.
    pub fn matrix(&self) -> MatRef<'_, f64> {
        let [rows, columns] = self.shape();
        MatRef::from_row_major_slice(&self.values, rows, columns)
    }

    /// The labels.
    pub fn labels(&self) -> ColRef<'_, f64> {
        ColRef::from_slice(&self.labels)
    }

    /// Each row's features and its label.
    pub fn rows_mut(&mut self) -> impl Iterator<Item = (&mut [f64], &mut f64)> {
        let columns = self.shape()[1];
        self.values
            .chunks_mut(columns)
            .map(move |row| &mut row[..columns - 1])
            .zip(&mut self.labels)
    }

    /// The mean and standard deviation of each feature, and of the labels of least squares.
    pub fn scaling(&self) -> Scaling {
        let mut features = moments(&self.values, self.shape()[1]);
        features.pop();
        let labels = match self.model {
            Model::LeastSquares => moments(&self.labels, 1)[0],
            Model::Logistic | Model::Softmax => (0.0, 1.0),
        };
        Scaling { features, labels }
    }

    /// The features and labels shifted and divided by `scaling`.
    ///
    /// # Errors
    /// If a variance overflowed.
    pub fn scaled(mut self, Scaling { features, labels }: &Scaling) -> anyhow::Result<Self> {
        let all = features.iter().chain([labels]);
        let finite = all.clone().all(|(shift, scale)| shift.is_finite() && scale.is_finite());
        ensure!(finite, "a column is too large to standardise; keep values under 1e150");
        for (row, label) in self.rows_mut() {
            for (value, (shift, scale)) in row.iter_mut().chain([label]).zip(all.clone()) {
                *value = (*value - shift) / scale;
            }
        }
        self.unit *= labels.1;
        Ok(self)
    }

    /// The rows `[n, d]` and targets `[n, outputs]` on `device`. Those of softmax are one-hot.
    pub fn tensors(&self, device: &Device, dtype: DType) -> (Tensor<2>, Tensor<2>) {
        let [rows, columns] = self.shape();
        let tensor = |values: Vec<f64>, columns| {
            Tensor::from_data(TensorData::new(values, [rows, columns]), (device, dtype))
        };
        let one_hot = |&label| (0..self.outputs).map(move |class| f64::from(class as f64 == label));
        let targets = match self.model {
            Model::Softmax => self.labels.iter().flat_map(one_hot).collect(),
            Model::Logistic | Model::LeastSquares => self.labels.clone(),
        };
        (tensor(self.values.clone(), columns), tensor(targets, self.outputs))
    }
}

/// Each column's mean and standard deviation (divisor n). A constant column keeps scale 1.
fn moments(values: &[f64], columns: usize) -> Vec<(f64, f64)> {
    // Measured from the first row, a constant column has a variance of exactly 0.
    let (first, rows) = (&values[..columns], values.len() / columns);
    let mean_of = |term: &dyn Fn(usize, f64) -> f64| {
        let mut sums = vec![0.0; columns];
        for row in values.chunks(columns) {
            (0..columns).for_each(|j| sums[j] += term(j, row[j] - first[j]));
        }
        sums.into_iter().map(|sum| sum / rows as f64).collect::<Vec<_>>()
    };
    let means = mean_of(&|_, value| value);
    let variances = mean_of(&|j, value| (value - means[j]).powi(2));
    let scale = |j: usize| if variances[j] > 0.0 { variances[j].sqrt() } else { 1.0 };
    (0..columns).map(|j| (first[j] + means[j], scale(j))).collect()
}

/// The bytes of memory that are free, taken to be 8 GiB on systems other than Linux.
pub(crate) fn free_memory() -> u64 {
    burn_curvature::device::free_memory().unwrap_or(8 << 30)
}

/// Refuses `what` unless the bytes that are `needed` for it are free.
pub(crate) fn require_memory(needed: u128, what: fmt::Arguments<'_>) -> anyhow::Result<()> {
    let free = free_memory();
    ensure!(needed <= free.into(), "{what} need {needed} bytes of memory, and {free} are free");
    Ok(())
}
