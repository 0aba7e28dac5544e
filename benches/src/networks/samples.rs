//! The batch that every network takes.

use burn::prelude::*;

/// Rows of inputs, with labels for a classifier, values for a regression, or neither for a network
/// that is to give its inputs back.
#[derive(Clone, Debug)]
pub struct Samples {
    /// Tokens too are floats here.
    pub(super) inputs: Tensor<2>,
    /// A row of a sequence has one for each position.
    pub(super) labels: Option<Tensor<2, Int>>,
    pub(super) values: Option<Tensor<2>>,
}

burn_curvature::batch!(Samples { inputs, labels, values });

impl Samples {
    /// This many `rows`, from row-major numbers.
    pub fn labelled(rows: usize, inputs: Vec<f32>, labels: Vec<i32>, device: &Device) -> Self {
        let labels = Tensor::from_data(matrix(rows, labels), device);
        Self { labels: Some(labels), ..Self::unlabelled(rows, inputs, device) }
    }

    /// One row for each of `values`.
    pub(super) fn valued(inputs: Vec<f32>, values: Vec<f32>, device: &Device) -> Self {
        let rows = values.len();
        let values = Tensor::from_data(matrix(rows, values), device);
        Self { values: Some(values), ..Self::unlabelled(rows, inputs, device) }
    }

    fn unlabelled(rows: usize, inputs: Vec<f32>, device: &Device) -> Self {
        Self { inputs: Tensor::from_data(matrix(rows, inputs), device), labels: None, values: None }
    }

    /// The rows at `indices`.
    pub fn select(&self, indices: &[i64]) -> Self {
        let indices = Tensor::<1, Int>::from_data(indices, &self.inputs.device());
        Self {
            inputs: self.inputs.clone().select(0, indices.clone()),
            labels: self.labels.clone().map(|labels| labels.select(0, indices.clone())),
            values: self.values.clone().map(|values| values.select(0, indices)),
        }
    }

    /// The same rows without autodiff, for a model that is being validated.
    pub(super) fn plain(self) -> Self {
        Self {
            inputs: self.inputs.inner(),
            labels: self.labels.map(Tensor::inner),
            values: self.values.map(Tensor::inner),
        }
    }
}

fn matrix<E: burn::tensor::Element>(rows: usize, numbers: Vec<E>) -> TensorData {
    let columns = numbers.len() / rows;
    TensorData::new(numbers, [rows, columns])
}
