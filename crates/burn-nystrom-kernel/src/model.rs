//! A fitted model, and its answers for new samples.

use std::path::Path;

use burn::tensor::{Tensor, TensorData};
use burn_nystrom_device::Profile;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::error::same_count;
use crate::file::{self, Saved};
use crate::matrix::{self, Matrix};
use crate::nearest::squared_distance;
use crate::readout::Readout;
use crate::{Error, FeatureMap, FitReport, Kernel, Landmarks, Result, Summary, samples};

/// The model `response = X·C·features`, from [`NmfConfig`](crate::NmfConfig) or
/// [`RidgeConfig`](crate::RidgeConfig). It belongs to no device, and runs where its inputs are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelModel {
    kernel: Kernel,
    landmarks: Landmarks,
    #[serde(with = "matrix")]
    basis: Matrix,
    #[serde(with = "matrix")]
    coefficients: Matrix,
    #[serde(default)]
    readout: Readout,
    report: FitReport,
}

/// A model's answers, a row or an entry for each sample.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Prediction {
    /// The estimated targets, `[samples, outputs]`.
    pub response: Tensor<2>,
    /// The response's positive part as shares of its sum, `[samples, outputs]`. Far from every
    /// landmark they fade to zero. For one column of two labels it is the probability of the higher.
    pub probability: Tensor<2>,
    /// The first largest output. For one column of two labels it is 0 or 1, for the lower or the
    /// higher. It is `None` without support, where several outputs are all zero, and for a single
    /// column of any other values.
    pub classes: Vec<Option<usize>>,
    /// Whether the sample is within reach of a landmark: its features sum to more than 1e-10, or
    /// than 0 for the kernels on dot products.
    pub supported: Vec<bool>,
}

/// How well a model does on labelled samples.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Score {
    /// The mean over samples and outputs of the response's squared error.
    pub mean_squared_error: f64,
    /// The share of samples that get their true class; no class is a wrong one. It is `None`
    /// unless the targets are labels: rows of shares, such as one-hot rows, or of one 1 among −1s,
    /// or one column of the two values that the model was fitted to.
    pub accuracy: Option<f64>,
    /// The number of samples without support.
    pub unsupported: usize,
}

impl KernelModel {
    pub(crate) fn new(
        summary: &Summary,
        basis: Matrix,
        coefficients: Matrix,
        mut report: FitReport,
    ) -> Result<Self> {
        if !report.objective.is_finite() {
            return Err(Error::Overflow("fit"));
        }
        // Cancellation can leave a perfect fit's error just below zero.
        report.objective = report.objective.max(0.0);
        let (kernel, landmarks) = (summary.kernel, summary.landmarks.clone());
        Ok(Self { kernel, landmarks, basis, coefficients, readout: Readout::of(summary), report })
    }

    /// The kernel, with its bandwidth.
    pub fn kernel(&self) -> Kernel {
        self.kernel
    }

    /// The landmarks.
    pub fn landmarks(&self) -> &Landmarks {
        &self.landmarks
    }

    /// `X`, `[outputs, rank]`, in f64.
    pub fn basis(&self) -> TensorData {
        matrix::to_data(&self.basis)
    }

    /// `C`, `[rank, landmarks]`, in f64.
    pub fn coefficients(&self) -> TensorData {
        matrix::to_data(&self.coefficients)
    }

    /// How the fit went, and whether it converged.
    pub fn report(&self) -> &FitReport {
        &self.report
    }

    /// Predicts for `inputs`, `[samples, dim]`, block by block. The tensors are on the inputs'
    /// device, off the autodiff graph, and f64 if the inputs are and otherwise f32.
    pub fn predict(&self, inputs: &Tensor<2>) -> Result<Prediction> {
        self.landmarks.check_inputs(inputs, 0)?;
        let (mut response, mut probability) = (Vec::new(), Vec::new());
        let (mut classes, mut supported) = (Vec::new(), Vec::new());
        for block in self.loadings(inputs)? {
            let (loadings, feature_sums) = block.split_at_col(self.basis.ncols());
            let outputs = &self.basis * loadings.transpose();
            for sample in 0..block.nrows() {
                let outputs = outputs.col_as_slice(sample);
                let has_support = self.kernel.supports(feature_sums[(sample, 0)]);
                let loading = loadings.row(sample).sum();
                response.extend_from_slice(outputs);
                probability.extend(self.readout.probabilities(
                    outputs,
                    self.report.method,
                    loading,
                ));
                classes.push(self.readout.class(outputs).filter(|_| has_support));
                supported.push(has_support);
            }
        }
        let options = (&inputs.device().without_autodiff(), samples::working_dtype(inputs));
        let shape = [classes.len(), self.basis.nrows()];
        let [response, probability] = [response, probability]
            .map(|values| Tensor::from_data(TensorData::new(values, shape), options));
        Ok(Prediction { response, probability, classes, supported })
    }

    /// For each block, a row a sample: `C·features`, then the sum of the features.
    fn loadings(&self, inputs: &Tensor<2>) -> Result<Vec<Matrix>> {
        let (device, count) = (inputs.device().without_autodiff(), self.landmarks.count());
        let options = (&device, samples::working_dtype(inputs));
        let map = FeatureMap::new(self.kernel, &self.landmarks, options)?;
        let weights = [
            Tensor::<2>::from_data(self.coefficients(), options),
            Tensor::ones([1, count], options),
        ];
        let weights = Tensor::cat(weights.into(), 0).transpose();

        let profile = Profile::of(&device);
        let block_rows = samples::default_block_rows(inputs, count);
        let compute = |index| {
            let features = map.try_forward(samples::block(inputs, block_rows, index))?;
            let loadings = matrix::from_tensor(profile.matmul(features, weights.clone()))?;
            if loadings.is_all_finite() { Ok(loadings) } else { Err(Error::Overflow("response")) }
        };
        let blocks = 0..inputs.dims()[0].div_ceil(block_rows);
        if profile.runs_on_caller() {
            blocks.into_par_iter().map(compute).collect()
        } else {
            blocks.map(compute).collect()
        }
    }

    /// Scores the predictions for `inputs` against `targets`, `[samples, outputs]`.
    pub fn score(&self, inputs: &Tensor<2>, targets: &Tensor<2>) -> Result<Score> {
        let [rows, outputs] = targets.dims();
        same_count("target rows", inputs.dims()[0], rows)?;
        same_count("target columns", self.basis.nrows(), outputs)?;
        samples::check("targets", targets, 0)?;
        let Prediction { response, classes, supported, .. } = self.predict(inputs)?;
        let (response, targets) = (matrix::values(response)?, matrix::values(targets.clone())?);
        let correct: Option<usize> = (targets.chunks(outputs).zip(classes))
            .map(|(row, class)| Some(usize::from(class == Some(self.readout.truth(row)?))))
            .sum();
        Ok(Score {
            mean_squared_error: squared_distance(&response, &targets) / (rows * outputs) as f64,
            accuracy: correct.map(|correct| correct as f64 / rows as f64),
            unsupported: supported.iter().filter(|&&supported| !supported).count(),
        })
    }

    /// Writes the model atomically, as JSON.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        file::save(self, path.as_ref())
    }

    /// Reads what [`Self::save`] wrote, bit for bit.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        file::load(path.as_ref())
    }
}

impl Saved for KernelModel {
    const KIND: &str = "model";
    const VERSION: u32 = 2;

    fn check(&self) -> Result<()> {
        same_count("rows of coefficients", self.basis.ncols(), self.coefficients.nrows())?;
        same_count("columns of coefficients", self.landmarks.count(), self.coefficients.ncols())?;
        self.readout.check(self.basis.nrows())?;
        self.kernel.check()
    }
}
