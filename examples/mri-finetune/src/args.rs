//! The command line.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum, value_parser};
use support::{Backend, Cache};

use crate::{Method, SplitKind, Stage, Trunk, sources};

/// Fine-tunes ResNet-18 on brain MRI images, or on your own, and compares optimizers.
#[derive(Clone, Debug, Parser)]
#[command(name = "mri_finetune", version)]
pub struct Args {
    /// A folder with one folder of images for each class. Without it, the MRI set is downloaded.
    #[arg(long, env = "MRI_DATA_DIR", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// The folders in --data that are classes, separated by commas. Without it, all of them.
    #[arg(long, value_delimiter = ',', value_name = "NAME")]
    pub classes: Vec<String>,
    /// A ResNet-18 safetensors file. Without it, timm's resnet18.a1_in1k is downloaded.
    #[arg(long, value_name = "FILE")]
    pub weights: Option<PathBuf>,
    /// Where the report, the figures and the model go.
    #[arg(long, default_value = "out/mri", value_name = "DIR")]
    pub out: PathBuf,
    /// Label these images or folders with the model in --out, and train nothing.
    #[arg(long, num_args = 1.., value_name = "PATH")]
    #[arg(conflicts_with_all = ["classes", "stage", "optimizer", "unfreeze", "work", "split", "splits"])]
    pub predict: Vec<PathBuf>,
    /// Where to compute.
    #[arg(long, value_enum, default_value_t = Backends::Auto)]
    pub backend: Backends,

    /// Run only this stage.
    #[arg(long, value_enum, help_heading = "Training")]
    pub stage: Option<Stage>,
    /// Run only these optimizers, separated by commas.
    #[arg(long, value_enum, value_delimiter = ',', help_heading = "Training")]
    pub optimizer: Vec<Method>,
    /// How many of the backbone's last 3×3 convolutions to fine-tune, from 1 to 12.
    #[arg(long, default_value_t = 1, value_name = "N", help_heading = "Training")]
    #[arg(value_parser = value_parser!(u8).range(1..=Trunk::LAYERS as i64))]
    pub unfreeze: u8,
    /// Each optimizer's work in fine-tuning: a pass over the training set is 1 for a gradient, 2
    /// for a curvature product.
    #[arg(long, default_value_t = 20, value_name = "N", help_heading = "Training")]
    #[arg(value_parser = value_parser!(u32).range(3..))]
    pub work: u32,
    /// How to split the images into 70% for training and 30% for testing.
    #[arg(long, value_enum, default_value_t = SplitKind::Grouped, help_heading = "Training")]
    pub split: SplitKind,
    /// Repeat on this many splits, and report the mean and spread.
    #[arg(long, default_value_t = 1, value_name = "N", help_heading = "Training")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    pub splits: u16,
    /// Fixes the splits, the batches and the sketches.
    #[arg(long, default_value_t = 0, help_heading = "Training")]
    pub seed: u64,

    /// Make no request; use only named or cached files.
    #[arg(long, help_heading = "Downloads")]
    pub offline: bool,
    /// Where downloads are kept. Without it, burn-nystrom in your cache folder.
    #[arg(long, env = "BURN_NYSTROM_CACHE", value_name = "DIR", help_heading = "Downloads")]
    pub cache: Option<PathBuf>,
    /// Hugging Face, or a mirror of it.
    #[arg(long, env = "HF_ENDPOINT", value_name = "URL", help_heading = "Downloads")]
    #[arg(default_value = sources::WEIGHTS_HOST)]
    pub weights_url: String,
    /// The address under which the MRI set's folders yes/ and no/ lie.
    #[arg(long, env = "MRI_IMAGES_URL", value_name = "URL", help_heading = "Downloads")]
    #[arg(default_value = sources::IMAGES_BASE)]
    pub images_url: String,
}

/// The back ends to run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Backends {
    /// The CPU, and then a hardware GPU if there is one.
    Auto,
    /// Flex, Burn's default CPU back end.
    Cpu,
    /// The older ndarray CPU back end.
    Ndarray,
    /// WGPU, even on a software adapter.
    Wgpu,
}

impl Backends {
    /// The back end that runs first, and the only one that predicts.
    pub(crate) fn first(self) -> Backend {
        match self {
            Self::Auto | Self::Cpu => Backend::Cpu,
            Self::Ndarray => Backend::Ndarray,
            Self::Wgpu => Backend::Wgpu,
        }
    }
}

impl Args {
    /// Where a run saves its model.
    pub fn model_path(&self) -> PathBuf {
        self.out.join("model.bpk")
    }

    pub(crate) fn downloads(&self) -> Cache {
        Cache::new(self.cache.as_deref(), &self.out, self.offline)
    }

    /// The chosen pairs of stage and optimizer, in the order in which they run.
    pub(crate) fn plan(&self) -> Result<Vec<(Stage, Method)>> {
        let stages = self.stage.as_ref().map_or(Stage::value_variants(), std::slice::from_ref);
        let plan: Vec<_> = (stages.iter())
            .flat_map(|&stage| stage.methods().iter().map(move |&method| (stage, method)))
            .filter(|(_, method)| self.optimizer.is_empty() || self.optimizer.contains(method))
            .collect();
        for method in &self.optimizer {
            let is_planned = plan.iter().any(|(_, planned)| planned == method);
            ensure!(is_planned, "{method} trains only the head; use it with --stage head");
        }
        Ok(plan)
    }
}
