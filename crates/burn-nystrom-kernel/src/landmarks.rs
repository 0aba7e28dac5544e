//! The points at which kernel features are taken.

use std::{fmt, path::Path};

use burn::config::Config;
use burn::tensor::{Tensor, TensorData};
use serde::{Deserialize, Serialize};

use crate::error::require;
use crate::file::{self, Saved};
use crate::matrix::{self, Matrix};
use crate::{Result, kmeans, nearest, samples};

/// How landmarks are chosen from the subsample.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum LandmarkMethod {
    /// k-means++ seeds, refined by at most 100 of Lloyd's iterations.
    KMeansPlusPlus,
    /// The best k-means result of five random starts, or random rows if too few are distinct.
    KMeans,
    /// Rows drawn without replacement, all different if there are enough of those.
    Random,
}

/// Chooses [`Landmarks`] from a subsample of the inputs, alike on every back end.
#[derive(Config, Debug, PartialEq)]
pub struct LandmarksConfig {
    /// The number of landmarks, M. At most the size of the subsample.
    pub count: usize,
    /// How to choose them.
    #[config(default = "LandmarkMethod::KMeansPlusPlus")]
    pub method: LandmarkMethod,
    /// The most rows to look at, here and in [`Bandwidth`](crate::Bandwidth).
    #[config(default = 10_000)]
    pub subsample: usize,
    /// Seeds the subsample and the method.
    #[config(default = 123)]
    pub seed: u64,
}

impl LandmarksConfig {
    /// Chooses landmarks for `inputs`, `[samples, dim]`.
    pub fn init(&self, inputs: &Tensor<2>) -> Result<Landmarks> {
        let count = self.count;
        let available = self.subsample.min(inputs.dims()[0]);
        require!(count >= 1, "at least one landmark is needed");
        require!(count <= available, "{count} landmarks exceed the subsample of {available} rows");

        let (sample, mut rng) = samples::subsample(inputs, self.subsample, self.seed)?;
        let weights = vec![1.0; available];
        let points = match self.method {
            LandmarkMethod::KMeansPlusPlus => {
                kmeans::Clusters::plus_plus(&sample, count, &mut rng).lloyd(&weights).0
            }
            LandmarkMethod::KMeans => kmeans::best_of(5, &sample, &weights, count, &mut rng)
                .unwrap_or_else(|| {
                    kmeans::random(&sample, &nearest::all(&sample), count, &mut rng)
                }),
            LandmarkMethod::Random => {
                let mut rows = matrix::distinct_columns(&sample);
                rows.sort_unstable();
                let rows = if rows.len() < count { nearest::all(&sample) } else { rows };
                kmeans::random(&sample, &rows, count, &mut rng)
            }
        };
        Ok(Landmarks { points: points.transpose().to_owned(), chosen_by: Some(self.clone()) })
    }
}

/// M points in the input space, held in f64 on no device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Landmarks {
    #[serde(with = "matrix")]
    pub(crate) points: Matrix,
    chosen_by: Option<LandmarksConfig>,
}

impl Landmarks {
    /// Your own landmarks, `[count, dim]`.
    pub fn new(points: Tensor<2>) -> Result<Self> {
        samples::check("landmarks", &points, 0)?;
        Ok(Self { points: matrix::from_tensor(points)?, chosen_by: None })
    }

    /// The number of landmarks, M.
    pub fn count(&self) -> usize {
        self.points.nrows()
    }

    /// The number of coordinates of each, which inputs must have as columns.
    pub fn dim(&self) -> usize {
        self.points.ncols()
    }

    /// The coordinates, `[count, dim]`.
    pub fn points(&self) -> TensorData {
        matrix::to_data(&self.points)
    }

    /// The settings that chose them, or `None` if they were supplied.
    pub fn chosen_by(&self) -> Option<&LandmarksConfig> {
        self.chosen_by.as_ref()
    }

    /// Writes them atomically as JSON, for the processes that summarise other shards.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        file::save(self, path.as_ref())
    }

    /// Reads what [`Self::save`] wrote, bit for bit.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        file::load(path.as_ref())
    }

    /// Refuses inputs that are not finite points of the landmarks' space.
    pub(crate) fn check_inputs(&self, inputs: &Tensor<2>, first_row: usize) -> Result<()> {
        crate::error::same_count("input columns", self.dim(), inputs.dims()[1])?;
        samples::check("inputs", inputs, first_row)
    }
}

impl Saved for Landmarks {
    const KIND: &str = "landmarks";

    /// The only rule, that the matrix is rectangular and not empty, is applied in parsing.
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

impl fmt::Display for Landmarks {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} of dimension {}, ", self.count(), self.dim())?;
        let Some(LandmarksConfig { method, subsample, seed, .. }) = &self.chosen_by else {
            return write!(out, "supplied");
        };
        let method = match method {
            LandmarkMethod::KMeansPlusPlus => "by k-means++",
            LandmarkMethod::KMeans => "by k-means",
            LandmarkMethod::Random => "at random",
        };
        write!(out, "{method} from at most {subsample} rows (seed {seed})")
    }
}
