//! Saving and resuming.

use std::path::Path;
use std::sync::LazyLock;

use burn::config::Config;
use burn::module::ParamGroup;
use burn::optim::{AdamConfig, OptimizerRecord};
use burn::tensor::Bytes;
use burn_nystrom::Error;
use burn_pack::{Reader, Scalar, Writer};
use support::Backend;

use super::*;

/// The state after six steps of [`fixture_config`] on [`Mlp::new`].
static FIXTURE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/nystrom/minibatch/state-v2.bpk");
    std::fs::read(path).unwrap()
});

fn fixture_config() -> NystromConfig {
    let config = NystromConfig::new().with_matrix(burn_nystrom::Matrix::Hessian);
    every(4, with_size(config, 21)).with_automatic_rate(true)
}

pub(super) fn record(bytes: &[u8]) -> OptimizerRecord {
    OptimizerRecord::from_bytes(Bytes::from_bytes_vec(bytes.to_vec())).unwrap()
}

/// The message with which `config` and `model` refuse to go on from `record`.
pub(super) fn refusal<M: Module>(
    config: NystromConfig,
    record: OptimizerRecord,
    model: M,
    loss: fn(&M, Rows) -> Tensor<1>,
) -> String {
    let loaded = config.init().load_record(record);
    let error = loaded.and_then(|mut it| try_step(&mut it, (&model, rows(0)), loss, RATE));
    match error {
        Err(Error::InvalidState(reason)) => reason,
        other => panic!("expected a refusal, found {other:?}"),
    }
}

#[test]
fn a_new_process_without_a_gpu_resumes_between_two_sketches() {
    let build = |config: &NystromConfig| {
        config.init().with_group(
            ParamGroup::from_path("head.bias"),
            AdamConfig::new().build(),
            None,
        )
    };
    let resume = |directory: &Path| {
        let config = NystromConfig::load(directory.join("config.json")).unwrap();
        let mut optimizer = build(&config).load(directory.join("state")).unwrap();
        let model = Mlp::new().load_file(directory.join("model"));
        train(&mut optimizer, model, Mlp::loss, 6..12)
            .save_file(directory.join("resumed"))
            .unwrap();
    };
    if let Some(directory) = argument() {
        return resume(directory.as_ref());
    }
    for config in configs() {
        let directory = tempfile::tempdir().unwrap();
        let mut optimizer = build(&config);
        let model = train(&mut optimizer, Mlp::new(), Mlp::loss, 0..6);
        config.save(directory.path().join("config.json")).unwrap();
        optimizer.save(directory.path().join("state")).unwrap();
        model.clone().save_file(directory.path().join("model")).unwrap();
        spawn(directory.path().to_str().unwrap());

        let resumed = Mlp::new().load_file(directory.path().join("resumed"));
        assert_eq!(values(&resumed), values(&train(&mut optimizer, model, Mlp::loss, 6..12)));
    }
}

#[test]
fn the_fixtures_of_version_2_resume() {
    let saved = include_bytes!("config-v2.json");
    assert_eq!(
        NystromConfig::load_binary(saved).unwrap().to_string(),
        fixture_config().to_string()
    );
    let later = String::from_utf8_lossy(saved).replace("\"version\": 2", "\"version\": 3");
    let error = NystromConfig::load_binary(later.as_bytes()).unwrap_err();
    assert!(error.to_string().contains("format version 3"), "{error}");

    let mut unbroken = fixture_config().init();
    let model = train(&mut unbroken, Mlp::new(), Mlp::loss, 0..6);
    let mut resumed = fixture_config().init().load_record(record(&FIXTURE)).unwrap();
    for seed in 6..10 {
        let [found, expected] = [&mut resumed, &mut unbroken].map(|optimizer| {
            train(optimizer, model.clone(), Mlp::loss, seed..seed + 1);
            optimizer.report().unwrap()
        });
        assert_eq!((found.step, found.products), (expected.step, expected.products));
        assert!((found.step_length / expected.step_length - 1.0).abs() < 1e-2);
        assert!((found.top_eigenvalue / expected.top_eigenvalue - 1.0).abs() < 1e-2);
    }
}

#[test]
fn the_state_follows_the_model_to_another_device() {
    let other = Backend::Ndarray.device().unwrap().autodiff();
    let mut optimizer = configs()[0].init();
    let model = train(&mut optimizer, Mlp::new(), Mlp::loss, 0..2);
    let model = Mlp::on(&other, DType::F32).load_record(model.into_record());
    let batch = rows_on(2, &other, DType::F32);
    let found = try_step(&mut optimizer, (&model, batch), Mlp::loss, RATE).unwrap();
    assert_close(&found, &train(&mut configs()[0].init(), Mlp::new(), Mlp::loss, 0..3), 1e-4);
}

#[test]
fn the_state_of_another_model_rule_or_optimizer_is_refused() {
    // As many parameters as the fixture's model has, in other shapes.
    let other = linear([20, 1], &device(), DType::F32);
    let reason = refusal(fixture_config(), record(&FIXTURE), other, |it, _| it.weight.val().sum());
    assert!(
        reason.contains("`hidden.weight [3, 4]` where this one has `weight [20, 1]`"),
        "{reason}"
    );

    let reason = refusal(NystromConfig::nsgd(), record(&FIXTURE), Mlp::new(), Mlp::loss);
    assert!(reason.contains("ask for NSGD"), "{reason}");

    let (mut adam, model) = (AdamConfig::new().init(), Mlp::new());
    let grads = GradientsParams::from_grads(model.loss(rows(0)).backward(), &model);
    let model = adam.step(RATE, model, grads);
    let reason = refusal(NystromConfig::new(), adam.to_record(), model, Mlp::loss);
    assert!(reason.contains("another kind of optimizer"), "{reason}");
}

/// The record in `bytes` with this `version`, and `without` the entries whose names end so.
pub(super) fn edited(bytes: &[u8], version: u64, without: &str) -> OptimizerRecord {
    let reader = Reader::from_bytes(Bytes::from_bytes_vec(bytes.to_vec())).unwrap();
    let (scalars, metadata) = (reader.scalars().clone(), reader.metadata().clone());
    let mut tensors = reader.into_tensors().unwrap();
    tensors.retain(|tensor| !tensor.name.ends_with(without));
    let writer = metadata
        .iter()
        .fold(Writer::new(tensors), |writer, (key, value)| writer.with_metadata(key, value));
    let kept = scalars.iter().filter(|(name, _)| !name.ends_with(without));
    let writer = kept.fold(writer, |writer, (name, &value)| {
        let is_version = name.ends_with(".nystrom_version");
        writer.with_scalar(name, if is_version { Scalar::from(version) } else { value })
    });
    record(&writer.into_bytes().unwrap())
}

#[test]
fn a_later_version_or_any_missing_entry_is_refused() {
    let reason = refusal(fixture_config(), edited(&FIXTURE, 3, "nothing"), Mlp::new(), Mlp::loss);
    assert!(reason.contains("format version 3"), "{reason}");

    let reader = Reader::from_bytes(Bytes::from_bytes_vec(FIXTURE.to_vec())).unwrap();
    let scalars: Vec<_> = reader.scalars().keys().cloned().collect();
    let tensors = reader.into_tensors().unwrap().into_iter().map(|tensor| tensor.name);
    for entry in tensors.chain(scalars).filter(|name| !name.ends_with("__rank")) {
        refusal(fixture_config(), edited(&FIXTURE, 2, &entry), Mlp::new(), Mlp::loss);
    }
}

#[test]
fn a_loaded_state_can_be_saved_again_before_its_first_step() {
    let loaded = || fixture_config().init().load_record(record(&FIXTURE)).unwrap();
    let mut twice = fixture_config().init().load_record(loaded().clone().to_record()).unwrap();
    let [found, expected] =
        [&mut twice, &mut loaded()].map(|it| train(it, Mlp::new(), Mlp::loss, 6..10));
    assert_eq!(values(&found), values(&expected));
    assert_eq!(twice.report().unwrap().step, 10);
}

#[test]
fn a_truncated_or_missing_file_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("state.bpk");
    assert!(matches!(fixture_config().init().load(&path), Err(Error::File { .. })));
    for length in [0, 20, FIXTURE.len() / 2, FIXTURE.len() - 1] {
        std::fs::write(&path, &FIXTURE[..length]).unwrap();
        assert!(matches!(fixture_config().init().load(&path), Err(Error::File { .. })), "{length}");
    }
}

#[test]
fn a_state_that_was_saved_with_other_layers_frozen_is_refused() {
    let model = Mlp::new().freeze_group(burn::module::ParamGroup::from_predicate("hidden"));
    assert!(refusal(fixture_config(), record(&FIXTURE), model, Mlp::loss).contains("frozen"));
}

#[test]
fn a_group_that_is_added_late_loses_no_state() {
    let mut stepped = fixture_config().init();
    train(&mut stepped, Mlp::new(), Mlp::loss, 0..6);
    for optimizer in [stepped, fixture_config().init().load_record(record(&FIXTURE)).unwrap()] {
        let group =
            ParamGroup::all().exclude(ParamGroup::from_any_predicates(vec!["hidden", "head"]));
        let saved = optimizer.with_group(group, AdamConfig::new().build(), None).to_record();
        let mut resumed = fixture_config().init().load_record(saved).unwrap();
        train(&mut resumed, Mlp::new(), Mlp::loss, 6..7);
        assert_eq!(resumed.report().unwrap().step, 7);
    }
}
