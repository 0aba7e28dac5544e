//! Dense two-class data on the host, in f64.

use anyhow::ensure;
use burn::tensor::{DType, Device, Tensor, TensorData};
use faer::{ColRef, MatRef};

/// The bytes that a race needs for each feature value: f64 here and in the reference, and f32 on
/// the device, with room for a shuffled copy.
const BYTES_PER_VALUE: u128 = 24;

/// Rows of features that end in a 1, each with a label of ±1.
#[derive(Clone, Debug, PartialEq)]
pub struct Dataset {
    values: Vec<f64>,
    labels: Vec<f64>,
}

/// A shift and a divisor for each feature.
#[derive(Clone, Debug)]
pub struct Scaling(Vec<(f64, f64)>);

impl Dataset {
    /// `rows` samples of `features` zeros, to be filled through [`rows_mut`](Self::rows_mut).
    ///
    /// # Errors
    /// Before allocating, if a race on them would not fit in the memory that is free (taken to be
    /// 8 GiB on systems other than Linux).
    pub fn zeros(rows: usize, features: usize) -> anyhow::Result<Self> {
        let free = burn_curvature::algebra::free_memory().unwrap_or(8 << 30);
        let needed = (rows as u128 * BYTES_PER_VALUE).saturating_mul(features as u128 + 1);
        ensure!(
            needed <= free.into(),
            "{rows} dense rows of {features} features need {needed} bytes of memory, and {free} are free"
        );
        ensure!(rows > 0, "a data set needs a row");
        let mut values = vec![0.0; rows * (features + 1)];
        values.iter_mut().skip(features).step_by(features + 1).for_each(|one| *one = 1.0);
        Ok(Self { values, labels: vec![0.0; rows] })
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

    /// Each feature's mean and standard deviation (divisor n). A constant feature keeps scale 1.
    pub fn scaling(&self) -> Scaling {
        let [rows, columns] = self.shape();
        // Measured from the first row, a constant feature has a variance of exactly 0.
        let first = &self.values[..columns - 1];
        let mean_of = |term: &dyn Fn(usize, f64) -> f64| {
            let mut sums = vec![0.0; first.len()];
            for row in self.values.chunks(columns) {
                (0..first.len()).for_each(|j| sums[j] += term(j, row[j] - first[j]));
            }
            sums.into_iter().map(|sum| sum / rows as f64).collect::<Vec<_>>()
        };
        let means = mean_of(&|_, value| value);
        let variances = mean_of(&|j, value| (value - means[j]).powi(2));
        let scale = |j: usize| if variances[j] > 0.0 { variances[j].sqrt() } else { 1.0 };
        Scaling((0..first.len()).map(|j| (first[j] + means[j], scale(j))).collect())
    }

    /// The features shifted and divided by `scaling`.
    ///
    /// # Errors
    /// If a feature's variance overflowed.
    pub fn scaled(mut self, scaling: &Scaling) -> anyhow::Result<Self> {
        let finite = scaling.0.iter().all(|(shift, scale)| shift.is_finite() && scale.is_finite());
        ensure!(finite, "a feature is too large to standardise; keep values under 1e150");
        for (row, _) in self.rows_mut() {
            for (value, (shift, scale)) in row.iter_mut().zip(&scaling.0) {
                *value = (*value - shift) / scale;
            }
        }
        Ok(self)
    }

    /// The rows `[n, d]` and labels `[n, 1]` on `device`.
    pub fn tensors(&self, device: &Device, dtype: DType) -> (Tensor<2>, Tensor<2>) {
        let [rows, columns] = self.shape();
        let tensor = |values: &[f64], columns| {
            Tensor::from_data(TensorData::new(values.to_vec(), [rows, columns]), (device, dtype))
        };
        (tensor(&self.values, columns), tensor(&self.labels, 1))
    }
}
