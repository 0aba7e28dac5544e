//! Saving and resuming.

use std::path::Path;

use burn::module::Module;
use burn::optim::{AdamConfig, StateSource};
use burn_nystrom::LayerNystrom;

use super::*;
use crate::minibatch::{argument, spawn};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/nystrom/layer");

fn config() -> LayerNystromConfig {
    LayerNystromConfig::new().with_rank(3).with_amsgrad(true)
}

/// Steps 27 to 45, from the model and the state in `folder`.
fn resume(folder: &Path, device: &Device) -> Mlp {
    let mut optimizer = config().init().load(folder.join("state-v1.bpk")).unwrap();
    train(&mut optimizer, mlp(device).load_file(folder.join("model-v1.bpk")), 26..45)
}

/// Saves a run after 26 steps, between two refreshes, and gives its model after 45.
fn interrupt(folder: &Path, device: &Device) -> Mlp {
    let mut optimizer = config().init();
    let model = train(&mut optimizer, mlp(device), 0..26);
    optimizer.save(folder.join("state-v1.bpk")).unwrap();
    model.clone().save_file(folder.join("model-v1.bpk")).unwrap();
    train(&mut optimizer, model, 26..45)
}

fn a_run_resumes_bit_for_bit_and_on_another_device(device: &Device) {
    let folder = tempfile::tempdir().unwrap();
    let unbroken = interrupt(folder.path(), device);
    assert_close(&resume(folder.path(), device), &unbroken, 0.0);
    assert_close(&resume(folder.path(), &Device::flex()), &unbroken, 1e-4);
}

fn the_first_format_still_resumes(device: &Device) {
    let unbroken = train(&mut config().init(), mlp(device), 0..45);
    assert_close(&resume(FOLDER.as_ref(), device), &unbroken, 1e-3);
}

fn a_state_follows_its_tensor_to_another_device(device: &Device) {
    let start = |device| Run::new(config().build(), weights([9, 5], device)).steps(0..13);
    let moved = |run: Run<LayerNystrom>, device: &Device| Run {
        weights: Tensor::from_data(run.weights.to_data(), device),
        ..run
    };
    let flex = Device::flex();
    let there = moved(start(&flex), device).steps(13..26);
    let back = moved(there, &flex).steps(26..45);
    assert_near(&back.values(), &start(&flex).steps(13..45).values(), 1e-4);
}

on_every_back_end!(
    a_run_resumes_bit_for_bit_and_on_another_device,
    the_first_format_still_resumes,
    a_state_follows_its_tensor_to_another_device,
);

#[test]
fn a_new_process_without_a_gpu_resumes() {
    if let Some(folder) = argument() {
        let folder = Path::new(&folder);
        return resume(folder, &Device::flex()).save_file(folder.join("resumed")).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let unbroken = interrupt(folder.path(), &Device::flex());
    spawn(folder.path().to_str().unwrap());
    assert_close(&Mlp::new().load_file(folder.path().join("resumed")), &unbroken, 0.0);
}

#[test]
fn a_state_goes_on_under_other_settings() {
    let before = Run::new(config().build(), weights([9, 5], &Device::flex())).steps(0..13);
    for (rank, sizes) in [(0, None), (2, Some([2, 9])), (32, Some([9, 9]))] {
        let optimizer = LayerNystromConfig::new().with_rank(rank).build();
        let after = Run { optimizer, ..before.clone() }.steps(13..45);
        let state = entries(&after.state);
        assert_eq!(state.get("rows_probes").map(|it| it.shape().dims()), sizes);
        assert!(!state.contains_key("peak") && after.values().is_all_finite());
    }
}

/// Loads what a run saved, after `edit` has had its way with it.
fn reload(edit: impl FnOnce(&mut StateSink)) -> Option<LayerNystromState> {
    let run = Run::new(config().build(), weights([9, 5], &Device::flex())).steps(0..13);
    let mut sink = StateSink::default();
    run.state.unwrap().state_flatten("7", &mut sink);
    edit(&mut sink);
    let mut source = StateSource::new(sink.scalars.into_iter().collect());
    sink.tensors.into_iter().for_each(|(name, data)| source.insert_tensor(name, data));
    LayerNystromState::state_unflatten("7", &mut source, &Device::flex())
}

#[test]
fn every_lost_or_damaged_entry_is_named() {
    let names: Vec<String> = entries(&reload(|_| ())).into_keys().collect();
    assert_eq!(names.len(), 14);
    for name in &names {
        let key = format!("7.{name}");
        assert_panics(|| reload(|sink| sink.tensors.retain(|entry| entry.0 != key)), name);
        let spoilers: [fn(&TensorData) -> TensorData; 2] = [
            |data| TensorData::full(data.shape().clone(), f32::NAN),
            |_| TensorData::zeros::<f32, _>([3]),
        ];
        for spoil in spoilers {
            let edit = |sink: &mut StateSink| {
                let entry = sink.tensors.iter_mut().find(|entry| entry.0 == key).unwrap();
                entry.1 = spoil(&entry.1);
            };
            assert_panics(|| reload(edit), name);
        }
    }
    for name in ["steps", "has_peak", "rows_size", "columns_size"] {
        assert_panics(|| reload(|sink| sink.scalars.retain(|it| !it.0.ends_with(name))), name);
    }
}

#[test]
fn a_state_of_another_version_optimizer_or_shape_is_refused() {
    let later = |sink: &mut StateSink| sink.push_scalar("7", "layer_nystrom_version", 2u64.into());
    assert_panics(|| reload(later), "format version 2");

    let mut adam = AdamConfig::new().init();
    train(&mut adam, mlp(&Device::flex()), 0..1);
    assert_panics(|| config().init().load_record(adam.to_record()), "another kind of optimizer");

    let other = weights([5, 9], &Device::flex());
    assert_panics(|| config().build().step(RATE, other.clone(), other, reload(|_| ())), "[9, 5]");
}
