//! Where the pretrained weights and the MRI images come from.

use std::path::PathBuf;

use anyhow::{Context, Result};
use rayon::prelude::*;
use support::{Cache, progress};

/// The default of `--weights-url`.
pub const WEIGHTS_HOST: &str = "https://huggingface.co";
const WEIGHTS: &str =
    "timm/resnet18.a1_in1k/resolve/491b427b45c94c7fb0e78b5474cc919aff584bbf/model.safetensors";
const WEIGHTS_SHA256: &str = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612";

/// The default of `--images-url`: a pinned public copy of the Kaggle data set.
pub const IMAGES_BASE: &str = "https://raw.githubusercontent.com/MohamedAliHabib/\
    Brain-Tumor-Detection/30470ae8eb2e4a523df7dc45dd5323903cb98365";
const IMAGES_SHA256: &str = include_str!("../../../assets/brain-mri.sha256");

/// What to do when the images cannot be had.
pub const IMAGES_ADVICE: &str = "To use the real ones, download \"Brain MRI Images for Brain Tumor \
    Detection\" (Navoneel Chakrabarty) from Kaggle, unpack it, and pass --data DIR.";

/// The cached ResNet-18 checkpoint, downloaded from `host` if need be.
pub fn weights(cache: &Cache, host: &str) -> Result<PathBuf> {
    let url = format!("{}/{WEIGHTS}", host.trim_end_matches('/'));
    let _spinner = progress::spinner("Getting ResNet-18 (47 MB)");
    cache.get("resnet18.a1_in1k.safetensors", &url, WEIGHTS_SHA256).with_context(|| {
        format!(
            "cannot get the pretrained weights; download {WEIGHTS_HOST}/{WEIGHTS} \
             and pass --weights FILE"
        )
    })
}

/// The cached folder of MRI images, downloaded from `base` if need be.
pub fn images(cache: &Cache, base: &str) -> Result<PathBuf> {
    let files: Vec<_> = IMAGES_SHA256.lines().filter_map(|line| line.split_once("  ")).collect();
    let bar = progress::bar("Getting the images", files.len());
    files.par_iter().try_for_each(|(sha256, name)| {
        let url = format!("{}/{}", base.trim_end_matches('/'), name.replace(' ', "%20"));
        cache.get(&format!("brain-mri/{name}"), &url, sha256).map(|_| bar.inc(1))
    })?;
    Ok(cache.folder().join("brain-mri"))
}
