//! Generated images and weights, and command lines that reach no host.

use std::fmt::Debug;
use std::fs;
use std::path::{Path, PathBuf};

use burn::tensor::{Device, TensorData};
use clap::Parser;
use image::{GrayImage, ImageFormat};
use mri_finetune::{Args, ResNet, phantom};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use serde_json::json;
use tempfile::TempDir;

pub type Tensors = Vec<(String, TensorData)>;

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/mri/fixtures").join(name)
}

pub fn variable(name: &str) -> PathBuf {
    std::env::var_os(name).unwrap_or_else(|| panic!("set {name}")).into()
}

pub fn head(seed: u64) -> GrayImage {
    phantom(seed.is_multiple_of(2), &mut ChaCha8Rng::seed_from_u64(seed))
}

/// Writes a PNG, whatever the path's extension.
pub fn save(image: &GrayImage, path: impl AsRef<Path>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    image.save_with_format(path, ImageFormat::Png).unwrap();
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: anyhow::Result<T>, parts: &[&str]) {
    let message = format!("{:#}", result.unwrap_err());
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}

/// A ResNet-18 with two channels in its stem and random weights.
pub fn tiny_resnet() -> Tensors {
    let (mut tensors, mut rng) = (Vec::new(), ChaCha8Rng::seed_from_u64(1));
    ResNet::assemble(2, &Device::flex(), |name, shape| {
        let range = match shape {
            [_, inputs @ ..] if !inputs.is_empty() => {
                let bound = (6.0 / inputs.iter().product::<usize>() as f32).sqrt();
                -bound..bound
            }
            _ if name.ends_with("weight") || name.ends_with("var") => 0.5..1.0,
            _ => -0.1..0.1,
        };
        let values = (0..shape.iter().product()).map(|_| rng.random_range(range.clone()));
        let data = TensorData::new::<f32, _>(values.collect(), shape.to_vec());
        tensors.push((name.to_owned(), data.clone()));
        Ok(data)
    })
    .unwrap();
    tensors
}

pub fn write_safetensors(path: &Path, tensors: &Tensors) {
    let (mut header, mut body) = (serde_json::Map::new(), Vec::new());
    for (name, data) in tensors {
        let offsets = [body.len(), body.len() + data.as_bytes().len()];
        let entry =
            json!({"dtype": "F32", "shape": data.shape().to_vec(), "data_offsets": offsets});
        header.insert(name.clone(), entry);
        body.extend_from_slice(data.as_bytes());
    }
    let header = serde_json::to_vec(&header).unwrap();
    fs::write(path, [&(header.len() as u64).to_le_bytes()[..], &header, &body].concat()).unwrap();
}

/// A temporary folder with `weights.safetensors` and `data/`.
pub struct Workspace(TempDir);

impl Workspace {
    /// `each` distinct images in each class. Every other class has lesions.
    pub fn new(classes: &[&str], each: u64) -> Self {
        let workspace = Self(tempfile::tempdir().unwrap());
        write_safetensors(&workspace.path("weights.safetensors"), &tiny_resnet());
        for (label, class) in (1..).zip(classes) {
            for number in 0..each {
                let path = workspace.path(&format!("data/{class}/{number}.png"));
                save(&head(1001 * label + 2 * number), path);
            }
        }
        workspace
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// An offline run inside this folder, on the CPU unless `options` name a back end.
    pub fn args(&self, options: &str) -> Args {
        let backend = if options.contains("--backend") { "" } else { "--backend cpu" };
        let line = format!("mri_finetune --offline {backend} {options}");
        Args {
            data: Some(self.path("data")),
            weights: Some(self.path("weights.safetensors")),
            out: self.path("out"),
            cache: Some(self.path("cache")),
            ..Args::parse_from(line.split_whitespace())
        }
    }
}
