//! Files that commit c577b6c saved after 30 steps, and the weights that it had after 40.

use std::path::PathBuf;

use burn::config::Config;
use burn::module::ParamGroup;
use burn::optim::AdamConfig;

use super::state::{edited, record};
use super::*;

type Model = (Mlp, Mlp);

/// The second network rests on two steps of three.
fn loss((always, sometimes): &Model, (rows, both): (Rows, bool)) -> Tensor<1> {
    if both { always.loss(rows.clone()) + sometimes.loss(rows) } else { always.loss(rows) }
}

fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/nystrom/minibatch/format1", name].iter().collect()
}

fn model(name: &str, steps: usize) -> Model {
    (Mlp::new(), Mlp::new()).load_file(path(&format!("{name}-model-{steps}.bpk")))
}

fn saved_config(name: &str) -> NystromConfig {
    NystromConfig::load(path(&format!("{name}.json"))).unwrap()
}

fn optimizer(config: &NystromConfig) -> NystromOptimizer {
    config.init().with_group(ParamGroup::from_path("0.head.bias"), AdamConfig::new().build(), None)
}

fn loaded(config: &NystromConfig, name: &str) -> NystromOptimizer {
    optimizer(config).load(path(&format!("{name}-state.bpk"))).unwrap()
}

fn resume(optimizer: &mut NystromOptimizer, name: &str, steps: u64) -> Result<Model> {
    let rate = if name == "automatic" { 1.0 } else { RATE };
    (30..30 + steps).try_fold(model(name, 30), |model, seed| {
        try_step(optimizer, (&model, (rows(seed), seed % 3 == 0)), loss, rate)
    })
}

#[test]
fn nsgd_and_adams_moments_go_on_as_they_did() {
    for name in ["nsgd", "no-sketch"] {
        let mut optimizer = loaded(&saved_config(name), name);
        assert_close(&resume(&mut optimizer, name, 10).unwrap(), &model(name, 40), 1e-4);
        assert_eq!(optimizer.report().unwrap().step, 40);
    }
}

#[test]
fn the_old_default_goes_on_under_its_saved_settings_and_under_todays() {
    let error = |model: &Model| loss(model, (rows(99), false)).into_scalar::<f64>();
    for (name, todays) in [
        ("default", NystromConfig::new()),
        ("automatic", NystromConfig::new().with_automatic_rate(true)),
    ] {
        let saved = saved_config(name);
        assert_eq!(
            (saved.rule, saved.beta_2, saved.sketch.size),
            (UpdateRule::Adaptive, 0.999, SketchSize::Count(8))
        );
        for config in [saved, todays] {
            let mut optimizer = loaded(&config, name);
            let end = resume(&mut optimizer, name, 10).unwrap();
            assert_eq!(optimizer.report().unwrap().step, 40);
            assert!(error(&end) < 1.5 * error(&model(name, 40)), "{name}: {}", error(&end));

            // A new optimizer would take a step of the full rate on every weight.
            let [resumed, fresh] = [loaded(&config, name), self::optimizer(&config)]
                .map(|mut it| resume(&mut it, name, 1).map(|_| it.report().unwrap()).unwrap());
            assert!((resumed.step_length / fresh.step_length - 1.0).abs() > 0.2);
        }
    }
}

#[test]
fn it_can_be_saved_again_before_and_after_its_first_step() {
    for (name, steps) in
        ["default", "automatic", "nsgd"].into_iter().flat_map(|it| [(it, 0), (it, 1)])
    {
        let config = saved_config(name);
        let mut first = loaded(&config, name);
        resume(&mut first, name, steps).unwrap();
        let mut second = optimizer(&config).load_record(first.to_record()).unwrap();
        let [found, expected] = [&mut second, &mut first].map(|it| resume(it, name, 6).unwrap());
        assert_eq!(values(&found), values(&expected));
    }
}

#[test]
fn a_missing_entry_or_another_rule_is_refused() {
    let bytes = std::fs::read(path("automatic-state.bpk")).unwrap();
    let refuses = |config: &NystromConfig, record| {
        let resumed = optimizer(config)
            .load_record(record)
            .and_then(|mut it| resume(&mut it, "automatic", 1));
        matches!(resumed, Err(burn_nystrom::Error::InvalidState(_)))
    };
    let config = saved_config("automatic");
    assert!(!refuses(&config, edited(&bytes, 1, "nothing")));
    for entry in [".steps", ".trained", ".eigenvalues", ".basis", "m.moment_1", ".drift", ".origin"]
    {
        let entry = entry.replace("m.", &format!("{}.", u64::from_be_bytes(*b"\0nystrom")));
        assert!(refuses(&config, edited(&bytes, 1, &entry)), "{entry}");
    }
    assert!(refuses(&NystromConfig::nsgd(), record(&bytes)));
    assert!(refuses(&NystromConfig::new(), record(&bytes)));
}
