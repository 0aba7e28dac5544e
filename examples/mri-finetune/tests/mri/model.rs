//! The network, its checkpoint and its saved form.

use std::fs;

use burn::prelude::*;
use burn::store::{ModuleStore, SafetensorsStore, bridge};
use image::GrayImage;
use mri_finetune::{Depth, Preprocessing, SavedModel, load_checkpoint};
use serde::Deserialize;

use crate::common::{Tensors, assert_fails, fixture, tiny_resnet, variable, write_safetensors};

#[test]
#[ignore = "needs RESNET18_WEIGHTS"]
fn the_network_matches_timm() {
    #[derive(Deserialize)]
    struct Reference {
        pooled: Vec<f32>,
        logits: Vec<f32>,
    }
    let reference = fs::read(fixture("resnet18.json")).unwrap();
    let reference: Reference = serde_json::from_slice(&reference).unwrap();
    let (path, device) = (variable("RESNET18_WEIGHTS"), Device::flex());

    let pixel = |index: usize| {
        let [c, y, x] = [index / 224 / 224, index / 224 % 224, index % 224].map(|it| it as f64);
        ((0.11 * x + 0.07 * y + c).sin() * (0.013 * x - 0.031 * y * (c + 1.0)).cos()) as f32
    };
    let input = TensorData::new((0..3 * 224 * 224).map(pixel).collect(), [1, 3, 224, 224]);
    let maps = load_checkpoint(&path, &device).unwrap().forward(Tensor::from_data(input, &device));
    let pooled = maps.main.reshape([512, 49]).mean_dim(1);

    let mut store = SafetensorsStore::from_file(path);
    let mut tensor = |name| bridge::to_data(store.get_tensor(name).unwrap().unwrap()).unwrap();
    let logits = Tensor::<2>::from_data(tensor("fc.weight"), &device).matmul(pooled.clone())
        + Tensor::<1>::from_data(tensor("fc.bias"), &device).reshape([1000, 1]);

    for (ours, timms) in [(pooled, reference.pooled), (logits, reference.logits)] {
        let timms = Tensor::<1>::from_data(&timms[..], &device).reshape(ours.shape());
        let error = (ours - timms).abs().max().into_scalar::<f32>();
        assert!(error < 1e-4, "off by {error}");
    }
}

#[test]
fn a_wrong_checkpoint_is_refused_by_the_tensors_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("wrong.safetensors");
    let load = |tensors: Tensors| {
        write_safetensors(&path, &tensors);
        load_checkpoint(&path, &Device::flex()).map(drop)
    };
    let name = "layer2.0.downsample.1.running_var";
    let with = |name: &str, values: Option<Vec<f32>>| {
        let others = tiny_resnet().into_iter().filter(|(other, _)| other != name);
        others.chain(values.map(|it| (name.to_owned(), TensorData::from(&it[..])))).collect()
    };
    load(with(name, Some(vec![1.0; 4]))).unwrap();
    assert_fails(load(with(name, None)), &["wrong.safetensors", "lacks", name]);
    assert_fails(load(with(name, Some(vec![1.0; 5]))), &["shape", name]);
    assert_fails(load(with(name, Some(vec![f32::NAN; 4]))), &["not finite", name]);
    assert_fails(load(with(name, Some(vec![-1.0; 4]))), &["negative variance", name]);
    assert_fails(load(with("layer1.2.bn1.bias", Some(vec![0.0]))), &["layer1.2.bn1.bias"]);
    fs::write(&path, "<html>").unwrap();
    assert_fails(load_checkpoint(&path, &Device::flex()), &["not a safetensors file"]);
}

/// The fixtures are one two-channel network that was fine-tuned on generated heads.
#[test]
fn a_model_in_each_format_loads_and_predicts_as_it_did() {
    for (name, depth) in [("model-v1.bpk", Depth::OfEachFile), ("model-v2.bpk", Depth::Bits(12))] {
        let model = SavedModel::load(&fixture(name), &Device::flex()).unwrap();
        assert_eq!(model.card.classes, ["no", "yes"]);
        let expected = Preprocessing { depth, colour: false, ..Default::default() };
        assert_eq!(model.card.preprocessing, expected);
        let image = GrayImage::from_fn(128, 128, |x, y| [(40 + x / 2 + y / 3) as u8].into());
        let probability = model.probabilities(&[&image.into()]).unwrap()[0][1];
        assert!((probability - 0.45627).abs() < 1e-4, "{probability}");
    }
}

#[test]
fn a_model_gives_an_error_where_it_has_no_probability() {
    let mut model = SavedModel::load(&fixture("model-v1.bpk"), &Device::flex()).unwrap();
    assert_fails(model.probabilities(&[&GrayImage::new(256, 64).into()]), &["128×128", "crop"]);
    model.card.preprocessing.deviation = [0.0; 3];
    assert_fails(model.probabilities(&[&GrayImage::new(128, 128).into()]), &["damaged"]);
}

#[test]
fn a_damaged_foreign_or_newer_model_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let load = |bytes: &[u8]| {
        let path = folder.path().join("model.bpk");
        fs::write(&path, bytes).unwrap();
        SavedModel::load(&path, &Device::flex())
    };
    let mut bytes = fs::read(fixture("model-v1.bpk")).unwrap();
    for length in [0, 7, 500, bytes.len() / 2, bytes.len() - 1] {
        assert_fails(load(&bytes[..length]), &["model.bpk", "damaged"]);
    }
    // In CBOR, the key is followed by one byte for the value's length and then by the value.
    let key = b"mri-finetune.version";
    let at = bytes.windows(key.len()).position(|window| window == key).unwrap();
    bytes[at + key.len() + 1] = b'3';
    assert_fails(load(&bytes), &["format 3"]);
}
