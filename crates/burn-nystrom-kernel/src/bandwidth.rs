//! The median heuristic for the Gaussian kernel's bandwidth.

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use crate::error::{require, same_count};
use crate::matrix::Matrix;
use crate::nearest::{all, nearest};
use crate::{Kernel, Landmarks, LandmarksConfig, Result, samples};

/// A Gaussian bandwidth `beta = 1 / (2m²)`, where `m` is a median distance within a subsample.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bandwidth {
    median_distance: f64,
}

impl Bandwidth {
    /// From the distance of each sample to its nearest landmark. The subsample is the one that
    /// chose the landmarks, or the default one if they were supplied. If they are the subsample
    /// itself, each sample skips itself.
    pub fn nearest_landmark(inputs: &Tensor<2>, landmarks: &Landmarks) -> Result<Self> {
        same_count("input columns", landmarks.dim(), inputs.dims()[1])?;
        let sample = subsample(inputs, landmarks.chosen_by())?;
        let distances = nearest_distances(&sample, &landmarks.points.transpose().to_owned(), false);
        let size: f64 = sample.col_iter().map(|point| point.norm_l2()).sum();
        let same_points = landmarks.count() == sample.ncols()
            && distances.iter().sum::<f64>() <= f64::EPSILON.sqrt() * size;
        let distances =
            if same_points { nearest_distances(&sample, &sample, true) } else { distances };
        Ok(Self::from_distances(distances))
    }

    /// From the distance of each sample to its nearest other sample, in the default subsample.
    pub fn nearest_neighbor(inputs: &Tensor<2>) -> Result<Self> {
        let sample = subsample(inputs, None)?;
        Ok(Self::from_distances(nearest_distances(&sample, &sample, true)))
    }

    fn from_distances(mut distances: Vec<f64>) -> Self {
        distances.sort_by(f64::total_cmp);
        let count = distances.len();
        Self { median_distance: distances[(count - 1) / 2].midpoint(distances[count / 2]) }
    }

    /// The median distance, `m`.
    pub fn median_distance(self) -> f64 {
        self.median_distance
    }

    /// Whether the median is 0, because most samples lie on a landmark. `m` is then taken as
    /// 2⁻²⁶, and the kernel recognises exact copies only: use fewer landmarks or set `beta`.
    pub fn is_degenerate(self) -> bool {
        self.median_distance == 0.0
    }

    /// The suggested `beta`.
    pub fn beta(self) -> f64 {
        0.5 / if self.is_degenerate() { f64::EPSILON } else { self.median_distance.powi(2) }
    }

    /// The Gaussian kernel with that `beta`.
    pub fn kernel(self) -> Kernel {
        Kernel::Gaussian { beta: self.beta() }
    }

    /// Seven values of `beta`, in equal ratios from 100 times the suggestion to a hundredth of it.
    pub fn candidates(self) -> [f64; 7] {
        [3.0, 2.0, 1.0, 0.0, -1.0, -2.0, -3.0].map(|step| self.beta() * 100f64.powf(step / 3.0))
    }

    /// A cheaper grid: 10, 1, 0.1 and 0.01 times the suggestion.
    pub fn four_candidates(self) -> [f64; 4] {
        [10.0, 1.0, 0.1, 0.01].map(|factor| self.beta() * factor)
    }
}

fn subsample(inputs: &Tensor<2>, chosen_by: Option<&LandmarksConfig>) -> Result<Matrix> {
    let config = chosen_by.cloned().unwrap_or(LandmarksConfig::new(1));
    let rows = inputs.dims()[0].min(config.subsample);
    require!(rows >= 2, "the bandwidth heuristic needs at least two samples, not {rows}");
    Ok(samples::subsample(inputs, config.subsample, config.seed)?.0)
}

fn nearest_distances(points: &Matrix, centers: &Matrix, skip_own: bool) -> Vec<f64> {
    let found = nearest((points, &all(points)), (centers, &all(centers)), skip_own);
    found.iter().map(|nearest| nearest.square.sqrt()).collect()
}
