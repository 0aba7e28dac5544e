//! Reading ResNet-18 from a safetensors file with PyTorch's tensor names.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use burn::store::{ModuleStore, SafetensorsStore, bridge};
use burn::tensor::Device;

use super::ResNet;
use crate::guard::guarded;

/// Loads a timm or torchvision ResNet-18. A missing, misshapen or surplus tensor is an error.
pub fn load_checkpoint(path: &Path, device: &Device) -> Result<ResNet> {
    guarded(|| read(path, device))
        .with_context(|| format!("cannot load ResNet-18 from {}", path.display()))
}

fn read(path: &Path, device: &Device) -> Result<ResNet> {
    let mut store = SafetensorsStore::from_bytes(Some(fs::read(path)?));
    let mut tensors = store.get_all_tensors().context("it is not a safetensors file")?.clone();
    let stem = tensors.get("conv1.weight").and_then(|tensor| tensor.shape.first().copied());
    let width = stem.filter(|&width| width > 0).context("it lacks the tensor conv1.weight")?;

    let resnet = ResNet::assemble(width, device, |name, shape| {
        let tensor = tensors.remove(name).with_context(|| format!("it lacks the tensor {name}"))?;
        let found = tensor.shape.to_vec();
        ensure!(found == shape, "{name} has the shape {found:?}, not {shape:?}");
        let data = bridge::into_data(tensor)?.try_cast_as::<f32>()?;
        ensure!(data.iter::<f32>().all(f32::is_finite), "{name} holds a value that is not finite");
        ensure!(
            !name.ends_with("running_var") || data.iter::<f32>().all(|value| value >= 0.0),
            "{name} holds a negative variance"
        );
        Ok(data)
    })?;

    let is_harmless = |name: &str| name.starts_with("fc.") || name.ends_with("num_batches_tracked");
    if let Some(name) = tensors.keys().find(|name| !is_harmless(name)) {
        bail!("it has the tensor {name}, which is no part of ResNet-18");
    }
    Ok(resnet)
}
