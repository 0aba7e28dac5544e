//! One pass over the data, block by block.

use burn::config::Config;
use burn::tensor::{DType, Device, Tensor};
use burn_nystrom_device::Profile;
use rayon::prelude::*;

use crate::error::{require, same_count};
use crate::products::Products;
use crate::targets::Targets;
use crate::{Bandwidth, Error, FeatureMap, Kernel, Landmarks, Result, Summary};
use crate::{matrix, samples};

/// Builds a [`Summary`] from inputs `[samples, dim]` and targets `[samples, outputs]`.
///
/// Each block is computed on the inputs' device, in f64 if they are f64 and otherwise in f32.
/// The totals are always f64.
#[derive(Config, Debug)]
pub struct SummaryConfig {
    /// The kernel. Without one it is Gaussian, with [`Bandwidth::nearest_landmark`]'s `beta`.
    pub kernel: Option<Kernel>,
    /// Rows per block. Without a value, blocks are sized to the device.
    pub block_rows: Option<usize>,
    /// The most bytes for the totals, 4 GiB by default. Each CPU thread has its own, so a tight
    /// budget means fewer threads.
    #[config(default = "u32::MAX as usize")]
    pub memory_budget: usize,
}

impl SummaryConfig {
    /// Summarises data that is all in memory.
    pub fn summarize(
        &self,
        landmarks: &Landmarks,
        inputs: &Tensor<2>,
        targets: &Tensor<2>,
    ) -> Result<Summary> {
        let data = [(inputs.clone(), targets.clone())];
        if self.kernel.is_some() {
            return self.stream(landmarks, data);
        }
        let bandwidth = Bandwidth::nearest_landmark(inputs, landmarks)?;
        let summary = self.clone().with_kernel(Some(bandwidth.kernel())).stream(landmarks, data)?;
        Ok(Summary { heuristic: Some(bandwidth), ..summary })
    }

    /// Summarises `(inputs, targets)` chunks of any sizes, holding one at a time. The kernel must
    /// be set. Chunks of many thousand rows keep all threads busy.
    pub fn stream(
        &self,
        landmarks: &Landmarks,
        chunks: impl IntoIterator<Item = (Tensor<2>, Tensor<2>)>,
    ) -> Result<Summary> {
        let kernel = self.kernel.ok_or_else(|| {
            Error::Setting("a stream needs a kernel: take `Bandwidth` of a sample first".into())
        })?;
        Ok(self.run(&[kernel], landmarks, &mut chunks.into_iter())?.remove(0))
    }

    /// Like [`Self::stream`], with a summary for each of `betas` in place of the kernel's own.
    /// The data is read once, and distances are computed once.
    pub fn sweep(
        &self,
        landmarks: &Landmarks,
        betas: &[f64],
        chunks: impl IntoIterator<Item = (Tensor<2>, Tensor<2>)>,
    ) -> Result<Vec<Summary>> {
        require!(!betas.is_empty(), "a sweep needs at least one beta");
        let kernel = |&beta| self.kernel.unwrap_or(Kernel::Gaussian { beta }).with_beta(beta);
        let kernels = betas.iter().map(kernel).collect::<Result<Vec<_>>>()?;
        self.run(&kernels, landmarks, &mut chunks.into_iter())
    }

    fn run(
        &self,
        kernels: &[Kernel],
        landmarks: &Landmarks,
        chunks: &mut dyn Iterator<Item = (Tensor<2>, Tensor<2>)>,
    ) -> Result<Vec<Summary>> {
        kernels.iter().try_for_each(|kernel| kernel.check())?;
        require!(self.block_rows != Some(0), "a block needs at least one row");
        let mut pass = None;
        for (inputs, targets) in chunks {
            same_count("target rows", inputs.dims()[0], targets.dims()[0])?;
            if inputs.dims()[0] > 0 {
                let pass = match &mut pass {
                    Some(pass) => pass,
                    None => pass.insert(Pass::new(self, kernels, landmarks, &inputs, &targets)?),
                };
                pass.inspect(&inputs, &targets)?;
                pass.multiply(&inputs, &targets)?;
            }
        }
        pass.ok_or(Error::Empty("inputs"))?.finish()
    }
}

/// A pass in progress, over kernels that differ at most in `beta`.
struct Pass<'a> {
    kernels: &'a [Kernel],
    landmarks: &'a Landmarks,
    map: FeatureMap,
    device: Device,
    dtype: DType,
    outputs: usize,
    block_rows: usize,
    max_workers: usize,
    /// For each worker so far, for each kernel.
    totals: Vec<Vec<Products>>,
    targets: Targets,
    blocks: usize,
}

impl<'a> Pass<'a> {
    fn new(
        config: &SummaryConfig,
        kernels: &'a [Kernel],
        landmarks: &'a Landmarks,
        inputs: &Tensor<2>,
        targets: &Tensor<2>,
    ) -> Result<Self> {
        let (count, outputs, budget) = (landmarks.count(), targets.dims()[1], config.memory_budget);
        // A total for each kernel, and one block's products on their way in.
        let needed =
            (count + outputs).saturating_mul(count).saturating_mul(8 * (kernels.len() + 1));
        if needed > budget {
            return Err(Error::TooLarge { needed, budget });
        }
        let device = inputs.device();
        let threads = Profile::of(&device).lanes();
        // Distances that are accurate enough for the narrowest kernel serve them all.
        let narrowest = matrix::first_max(kernels.iter().filter_map(|kernel| kernel.beta()));
        // A sweep holds a block's distances beside its features.
        let width = count * kernels.len().min(2);
        Ok(Self {
            kernels,
            landmarks,
            map: FeatureMap::suiting(kernels[narrowest], landmarks, inputs)?,
            device,
            dtype: samples::working_dtype(inputs),
            outputs,
            block_rows: config.block_rows.unwrap_or(samples::default_block_rows(inputs, width)),
            max_workers: threads.min(budget / needed),
            totals: Vec::new(),
            targets: Targets::default(),
            blocks: 0,
        })
    }

    /// Checks a chunk, and takes in its targets.
    fn inspect(&mut self, inputs: &Tensor<2>, targets: &Tensor<2>) -> Result<()> {
        if inputs.device() != self.device || samples::working_dtype(inputs) != self.dtype {
            return Err(Error::Incompatible("chunks on different devices or of different dtypes"));
        }
        same_count("target columns", self.outputs, targets.dims()[1])?;
        self.landmarks.check_inputs(inputs, self.targets.rows)?;
        samples::check("targets", targets, self.targets.rows)?;
        for block in samples::blocks(targets, self.block_rows) {
            self.targets.add(&matrix::values(block)?, self.outputs);
        }
        Ok(())
    }

    /// Deals a chunk's blocks to the workers in turn, so that a run repeats bit for bit.
    fn multiply(&mut self, inputs: &Tensor<2>, targets: &Tensor<2>) -> Result<()> {
        let blocks = inputs.dims()[0].div_ceil(self.block_rows);
        let workers = self.max_workers.min(blocks);
        while self.totals.len() < workers {
            let zeros = Products::zeros(self.landmarks.count(), self.outputs);
            self.totals.push(vec![zeros; self.kernels.len()]);
        }
        self.blocks += blocks;

        let (kernels, map, block_rows) = (self.kernels, &self.map, self.block_rows);
        let work = |(worker, totals): (usize, &mut Vec<Products>)| {
            for index in (worker..blocks).step_by(workers) {
                let pairwise = map.pairwise(samples::block(inputs, block_rows, index));
                kernels[0].check_domain(&pairwise)?;
                // The last kernel gets the original, and overwrites it in place.
                let copies = std::iter::repeat_n(pairwise, kernels.len());
                for ((kernel, totals), pairwise) in kernels.iter().zip(&mut *totals).zip(copies) {
                    totals
                        .add(kernel.apply(pairwise), samples::block(targets, block_rows, index))?;
                }
            }
            Ok(())
        };
        // A lone worker stays on the calling thread, which on a GPU is the tensors' own stream.
        match &mut self.totals[..workers] {
            [totals] => work((0, totals)),
            totals => totals.par_iter_mut().enumerate().try_for_each(work),
        }
    }

    fn finish(mut self) -> Result<Vec<Summary>> {
        if !self.targets.squared_norm.is_finite() {
            return Err(Error::Overflow("targets' squared norm"));
        }
        let first = self.totals.remove(0);
        let summary = |(index, (&kernel, mut products)): (usize, (&Kernel, Products))| {
            self.totals.iter().for_each(|totals| products.merge(&totals[index]));
            let (gram, cross) = products.finish()?;
            Ok(Summary {
                kernel,
                heuristic: None,
                landmarks: self.landmarks.clone(),
                block_rows: self.block_rows.min(self.targets.rows),
                blocks: self.blocks,
                single_precision: self.dtype != DType::F64,
                gram,
                cross,
                targets: self.targets.clone(),
            })
        };
        self.kernels.iter().zip(first).enumerate().map(summary).collect()
    }
}
