//! The result of a pass over the data.

use std::{fmt, path::Path};

use burn::tensor::{Tensor, TensorData};
use serde::{Deserialize, Serialize};

use crate::error::{require, same_count};
use crate::file::{self, Saved};
use crate::matrix::{self, Matrix};
use crate::targets::Targets;
use crate::{Bandwidth, Error, FeatureMap, Kernel, Landmarks, Result, samples};

/// All that a linear model on kernel features needs of the data, at a size independent of N.
///
/// With features `A` (M×N) and targets `Y` (P×N) that is `S = AAᵀ`, `G₀ = YAᵀ` and `‖Y‖²`. It also
/// keeps up to 1024 distinct target rows, from which the NMF starts.
/// [`SummaryConfig`](crate::SummaryConfig) makes one, and `Display` describes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub(crate) kernel: Kernel,
    pub(crate) heuristic: Option<Bandwidth>,
    pub(crate) landmarks: Landmarks,
    pub(crate) block_rows: usize,
    pub(crate) blocks: usize,
    /// Whether any block's products were taken in f32.
    pub(crate) single_precision: bool,
    #[serde(with = "matrix")]
    pub(crate) gram: Matrix,
    #[serde(with = "matrix")]
    pub(crate) cross: Matrix,
    pub(crate) targets: Targets,
}

impl Summary {
    /// The number of samples, N.
    pub fn samples(&self) -> usize {
        self.targets.rows
    }

    /// The number of targets of each sample, P.
    pub fn outputs(&self) -> usize {
        self.cross.nrows()
    }

    /// The kernel, with its bandwidth.
    pub fn kernel(&self) -> Kernel {
        self.kernel
    }

    /// The heuristic that set the bandwidth, if no kernel was given.
    pub fn heuristic(&self) -> Option<Bandwidth> {
        self.heuristic
    }

    /// The M landmarks, and how they were chosen.
    pub fn landmarks(&self) -> &Landmarks {
        &self.landmarks
    }

    /// The most rows in a block.
    pub fn block_rows(&self) -> usize {
        self.block_rows
    }

    /// The number of blocks added up. Each chunk of a stream, and each shard, starts a new one.
    pub fn blocks(&self) -> usize {
        self.blocks
    }

    /// `S`, `[landmarks, landmarks]`, in f64.
    pub fn gram(&self) -> TensorData {
        matrix::to_data(&self.gram)
    }

    /// `G₀`, `[outputs, landmarks]`, in f64.
    pub fn cross(&self) -> TensorData {
        matrix::to_data(&self.cross)
    }

    /// `‖Y‖²`, the sum of the squared targets.
    pub fn target_squared_norm(&self) -> f64 {
        self.targets.squared_norm
    }

    /// The features `[samples, landmarks]` of any inputs, such as one chunk of a stream.
    pub fn features(&self, inputs: &Tensor<2>) -> Result<Tensor<2>> {
        self.landmarks.check_inputs(inputs, 0)?;
        FeatureMap::suiting(self.kernel, &self.landmarks, inputs)?.try_forward(inputs.clone())
    }

    /// Rebuilds the features of [`Self::block_rows`] rows, from row `index · block_rows` of all N
    /// `inputs`. The last block may be shorter.
    pub fn block(&self, inputs: &Tensor<2>, index: usize) -> Result<Tensor<2>> {
        same_count("input rows", self.samples(), inputs.dims()[0])?;
        let count = self.samples().div_ceil(self.block_rows);
        require!(index < count, "there is no block {index} among {count}");
        self.features(&samples::block(inputs, self.block_rows, index))
    }

    /// Adds another shard, giving the summary of both. It must have the same landmarks and
    /// kernel, bit for bit, and as many outputs; if not, `self` is left as it was.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if self.landmarks.points != other.landmarks.points {
            return Err(Error::Incompatible("summaries whose landmarks differ"));
        }
        if self.kernel != other.kernel {
            return Err(Error::Incompatible("summaries whose kernels or bandwidths differ"));
        }
        same_count("target columns", self.outputs(), other.outputs())?;
        self.gram += &other.gram;
        self.cross += &other.cross;
        self.targets.merge(&other.targets);
        self.blocks += other.blocks;
        self.block_rows = self.block_rows.max(other.block_rows);
        self.single_precision |= other.single_precision;
        Ok(())
    }

    /// Writes the summary atomically, as JSON.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        file::save(self, path.as_ref())
    }

    /// Reads what [`Self::save`] wrote, bit for bit.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let summary: Self = file::load(path.as_ref())?;
        // An older file may record a distance of 0, which gives no `beta`.
        let heuristic = summary.heuristic.filter(|it| it.median_distance() > 0.0);
        Ok(Self { heuristic, ..summary })
    }
}

impl Saved for Summary {
    const KIND: &str = "summary";

    fn check(&self) -> Result<()> {
        let count = self.landmarks.count();
        same_count("rows in S", count, self.gram.nrows())?;
        same_count("columns in S", count, self.gram.ncols())?;
        same_count("columns in G₀", count, self.cross.ncols())?;
        require!(self.block_rows.min(self.blocks).min(self.samples()) > 0, "it counts no rows");
        self.targets.check(self.outputs())?;
        self.kernel.check()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "Kernel summary")?;
        writeln!(out, "  samples    {}", self.samples())?;
        writeln!(out, "  outputs    {}", self.outputs())?;
        writeln!(out, "  landmarks  {}", self.landmarks)?;
        write!(out, "  kernel     {}", self.kernel)?;
        if let Some(bandwidth) = self.heuristic {
            write!(out, ", from a median distance of {:.4e}", bandwidth.median_distance())?;
        }
        let dtype = if self.single_precision { "f32" } else { "f64" };
        write!(
            out,
            "\n  blocks     {} of at most {} rows, in {dtype}",
            self.blocks, self.block_rows
        )
    }
}
