//! The median heuristic for the Gaussian kernel's bandwidth.

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use crate::error::{require, same_count};
use crate::matrix::{self, Matrix};
use crate::nearest::{all, nearest};
use crate::{Kernel, Landmarks, LandmarksConfig, Result, samples};

/// A distance is as good as zero if a tenth of the distinct samples lie this many times as far.
const NEGLIGIBLE: f64 = 20.0;

/// A Gaussian bandwidth `beta = 1 / (2m²)`, where `m` is a median distance within a subsample.
///
/// Repeated rows cannot drag `m` to zero: it is at least the lower quartile of the distances of
/// the distinct rows, less those that are negligible beside the rest.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bandwidth {
    median_distance: f64,
}

impl Bandwidth {
    /// From the distance of each sample to its nearest landmark. The subsample is the one that
    /// chose the landmarks, or the default one if they were supplied.
    ///
    /// If the landmarks are the subsample itself, each sample skips itself. If they are most of its
    /// distinct rows, `m` is half the distance between neighbours among those.
    pub fn nearest_landmark(inputs: &Tensor<2>, landmarks: &Landmarks) -> Result<Self> {
        same_count("input columns", landmarks.dim(), inputs.dims()[1])?;
        let sample = subsample(inputs, landmarks.chosen_by())?;
        let distances = nearest_distances(&sample, &landmarks.points.transpose().to_owned(), false);
        // Landmarks that were rows in another precision lie a rounding error away from them.
        let rounding = f64::from(f32::EPSILON) * sample.norm_l2() / (sample.ncols() as f64).sqrt();
        let distinct = matrix::distinct_columns(&sample);
        let of_distinct = sorted(distinct.iter().map(|&row| distances[row]).collect());
        if median(&of_distinct) <= rounding {
            let (among_all, among_distinct) = neighbor_distances(&sample, &distinct)?;
            let spacing = median(&among_distinct);
            if NEGLIGIBLE * median(&of_distinct) < spacing {
                return Ok(if landmarks.count() == sample.ncols() {
                    Self::floored(&among_all, &among_distinct)
                } else {
                    Self { median_distance: spacing / 2.0 }
                });
            }
        }
        Ok(Self::floored(&sorted(distances), &of_distinct))
    }

    /// From the distance of each sample to its nearest other sample, in the default subsample.
    pub fn nearest_neighbor(inputs: &Tensor<2>) -> Result<Self> {
        let sample = subsample(inputs, None)?;
        let (among_all, among_distinct) =
            neighbor_distances(&sample, &matrix::distinct_columns(&sample))?;
        Ok(Self::floored(&among_all, &among_distinct))
    }

    /// From the sorted distances of all rows, and those of the distinct ones.
    fn floored(of_all: &[f64], of_distinct: &[f64]) -> Self {
        let far = of_distinct[of_distinct.len() * 9 / 10];
        let telling = &of_distinct[of_distinct.partition_point(|&it| NEGLIGIBLE * it < far)..];
        Self { median_distance: median(of_all).max(telling[(telling.len() - 1) / 4]) }
    }

    /// The distance `m`.
    pub fn median_distance(self) -> f64 {
        self.median_distance
    }

    /// The suggested `beta`.
    pub fn beta(self) -> f64 {
        0.5 / self.median_distance.powi(2)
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

/// The sorted distances to the nearest other point, among all points and among the `distinct` ones.
fn neighbor_distances(points: &Matrix, distinct: &[usize]) -> Result<(Vec<f64>, Vec<f64>)> {
    require!(distinct.len() >= 2, "the samples are all equal, and suggest no bandwidth: set one");
    let among = |points: &Matrix| sorted(nearest_distances(points, points, true));
    let among_all = among(points);
    if distinct.len() == points.ncols() {
        return Ok((among_all.clone(), among_all));
    }
    Ok((among_all, among(&matrix::select_columns(points, distinct))))
}

fn sorted(mut distances: Vec<f64>) -> Vec<f64> {
    distances.sort_unstable_by(f64::total_cmp);
    distances
}

fn median(sorted: &[f64]) -> f64 {
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}
