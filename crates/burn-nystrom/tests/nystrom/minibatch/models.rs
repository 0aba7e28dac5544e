//! Models with frozen, tied, adapted, normalised and random layers, in every dtype and back end.

use burn::module::{Lora, ParamGroup};
use burn::nn::{BatchNorm, BatchNormConfig, Dropout, DropoutConfig};
use burn::optim::decay::WeightDecayConfig;
use burn_nystrom::Error;
use support::Backend;

use super::*;
use crate::catalogue::{Vector, vector};

/// A layer, BatchNorm and a head.
#[derive(Module, Debug)]
pub struct Normalized {
    layers: Mlp,
    pub norm: BatchNorm,
}

impl Normalized {
    pub fn new() -> Self {
        Self { layers: Mlp::new(), norm: BatchNormConfig::new(4).init(&device()) }
    }

    pub fn loss(&self, (inputs, targets): Rows) -> Tensor<1> {
        let hidden = self.norm.forward(self.layers.hidden.forward(inputs));
        squared_error(self.layers.head.forward(hidden.tanh()), targets)
    }
}

#[test]
fn an_unused_layer_stays_as_it_is_and_leaves_the_rest_alone() {
    for config in configs() {
        let config = with_size(config, 100).with_decoupled_weight_decay(0.1);
        let unused = linear([2, 2], &device(), DType::F32);
        let model = (Mlp::new(), unused.clone());
        let (used, found) = train(&mut config.init(), model, |it, rows| it.0.loss(rows), 0..6);
        assert_eq!(values(&found), values(&unused));
        assert_close(&used, &train(&mut config.init(), Mlp::new(), Mlp::loss, 0..6), 1e-4);
    }
}

#[test]
fn a_layer_rests_in_the_steps_that_do_not_use_it() {
    let config = NystromConfig::new().with_weight_decay(Some(WeightDecayConfig::new(0.1)));
    let mut optimizer = config.init();
    let both =
        |(first, second): &(Mlp, Mlp), rows: Rows| first.loss(rows.clone()) * second.loss(rows);
    let before = train(&mut optimizer, (Mlp::new(), Mlp::new()), both, 0..2);
    let after = train(&mut optimizer, before.clone(), |it, rows| it.0.loss(rows), 2..8);
    assert_eq!(values(&after.1), values(&before.1));
    assert_ne!(values(&after.0), values(&before.0));
}

#[test]
fn a_head_on_a_frozen_backbone_moves_as_on_cached_features_until_it_is_unfrozen() {
    fn on_features(head: &Linear, (inputs, targets): Rows) -> Tensor<1> {
        squared_error(head.forward(inputs), targets)
    }
    for config in configs() {
        let start = Mlp::new().freeze_group(ParamGroup::from_predicate("hidden"));
        let mut optimizer = config.init();
        let model = train(&mut optimizer, start.clone(), Mlp::loss, 0..6);
        assert_eq!(values(&model.hidden), values(&start.hidden));

        let (mut alone, mut head) = (config.init(), start.head.clone());
        for (inputs, targets) in (0..6).map(rows) {
            let batch = (start.hidden.forward(inputs).tanh(), targets);
            head = try_step(&mut alone, (&head, batch), on_features, RATE).unwrap();
        }
        assert_close(&model.head, &head, 1e-5);

        let model = train(&mut optimizer, model.unfreeze(), Mlp::loss, 6..8);
        assert_ne!(values(&model.hidden), values(&start.hidden));
    }
}

#[test]
fn a_tied_parameter_counts_once_and_its_copies_stay_equal() {
    fn loss(first: &Vector, second: &Vector, (inputs, targets): Rows) -> Tensor<1> {
        squared_error(
            ((inputs * first.val().unsqueeze()).tanh() * second.val().unsqueeze()).sum_dim(1),
            targets,
        )
    }
    for config in configs() {
        let start = vector(&[0.5, -0.3, 0.8], DType::F32);
        let tied = (start.clone(), start.clone());
        let (first, second) =
            train(&mut config.init(), tied, |it, rows| loss(&it.0, &it.1, rows), 0..6);
        assert_eq!(values(&first), values(&second));
        assert_close(
            &first,
            &train(&mut config.init(), start, |it, rows| loss(it, it, rows), 0..6),
            1e-5,
        );
    }
}

#[test]
fn lora_trains_the_adapters_and_not_the_base() {
    let start = Mlp::new().apply_lora(Lora::new(2, 2.0));
    let mut optimizer = with_size(NystromConfig::new(), 100).init();
    let model = train(&mut optimizer, start.clone(), Mlp::loss, 0..1);
    assert_eq!(optimizer.report().unwrap().products, 2 * (3 + 4) + 2 * (4 + 1));

    let model = train(&mut optimizer, model, Mlp::loss, 1..60);
    assert_eq!(model.hidden.weight.base().to_data(), start.hidden.weight.base().to_data());
    let loss = |model: &Mlp| model.loss(rows(99)).into_scalar::<f64>();
    assert!(loss(&model) < 0.8 * loss(&start), "{} from {}", loss(&model), loss(&start));
}

#[test]
fn a_sketch_leaves_running_statistics_as_one_forward_pass_does() {
    let plain = Normalized::new();
    plain.loss(rows(0));
    let mut optimizer = configs()[0].init();
    let model = train(&mut optimizer, Normalized::new(), Normalized::loss, 0..1);
    assert!(optimizer.report().unwrap().rank > 0);
    assert_ne!(values(&model.norm.running_mean), Col::<f64>::zeros(4));
    assert_eq!(values(&model.norm.running_mean), values(&plain.norm.running_mean));
    assert_eq!(values(&model.norm.running_var), values(&plain.norm.running_var));
}

#[test]
fn a_batch_with_nan_changes_no_weight_statistic_or_state() {
    // Steps 3 and 4 fall between two sketches and on one.
    for (config, at) in configs().iter().flat_map(|it| [0, 3, 4].map(|at| (it, at))) {
        let mut optimizer = config.init();
        let model = train(&mut optimizer, Normalized::new(), Normalized::loss, 0..at);
        let bad = (rows(0).0 * f32::NAN, rows(0).1);
        let failed = try_step(&mut optimizer, (&model, bad), Normalized::loss, RATE);
        assert!(matches!(failed, Err(Error::NotFinite(_))));
        let found = train(&mut optimizer, model, Normalized::loss, at..8);
        let expected = train(&mut config.init(), Normalized::new(), Normalized::loss, 0..8);
        assert_eq!(values(&found), values(&expected));
    }
}

#[test]
fn a_sketch_under_dropout_sees_one_mask() {
    // A mask that keeps k inputs, each doubled, gives the Hessian 8·I on k coordinates.
    fn loss((weights, dropout): &(Vector, Dropout), (): ()) -> Tensor<1> {
        dropout.forward(weights.val()).square().sum()
    }
    let model = (vector(&[1.0; 40], DType::F32), DropoutConfig::new(0.5).init());
    let mut optimizer = with_size(NystromConfig::nsgd(), 40).init();
    try_step(&mut optimizer, (&model, ()), loss, RATE).unwrap();
    let report = optimizer.report().unwrap();
    assert!(
        (report.top_eigenvalue - 8.0).abs() < 1e-4 && (1..40).contains(&report.rank),
        "{report:?}"
    );
}

#[test]
fn dtypes_are_kept_and_the_state_loses_nothing_in_a_reload() {
    let reference = train(&mut configs()[0].init(), Mlp::new(), Mlp::loss, 0..6);
    for (dtype, tolerance) in [(DType::F16, 0.02), (DType::BF16, 0.1), (DType::F64, 1e-4)] {
        let run = |reload: bool| {
            let (mut optimizer, mut model) = (configs()[0].init(), Mlp::on(&device(), dtype));
            for seed in 0..6 {
                let batch = rows_on(seed, &device(), dtype);
                model = try_step(&mut optimizer, (&model, batch), Mlp::loss, RATE).unwrap();
                if reload {
                    optimizer = configs()[0].init().load_record(optimizer.to_record()).unwrap();
                }
            }
            (model, optimizer)
        };
        let (model, optimizer) = run(true);
        assert_eq!(model.head.weight.dtype(), dtype);
        assert_eq!(values(&model), values(&run(false).0));
        assert_close(&model, &reference, tolerance);

        let saved = burn_pack::Reader::from_bytes(optimizer.to_record().into_bytes().unwrap());
        let tensors = saved.unwrap().into_tensors().unwrap();
        let moment = tensors.iter().find(|it| it.name.ends_with("moment_2")).unwrap();
        assert_eq!(moment.dtype, if dtype == DType::F64 { dtype } else { DType::F32 });
    }
}

fn assert_agrees_with_the_cpu(other: &Device, configs: &[NystromConfig]) {
    for config in configs {
        let (mut optimizer, mut model) = (config.init(), Mlp::on(other, DType::F32));
        for seed in 0..5 {
            let batch = rows_on(seed, other, DType::F32);
            model = try_step(&mut optimizer, (&model, batch), Mlp::loss, RATE).unwrap();
        }
        let strategy = model.head.weight.gradient_checkpointing_strategy();
        assert_eq!(strategy, other.gradient_checkpointing_strategy());
        assert_close(&model, &train(&mut config.init(), Mlp::new(), Mlp::loss, 0..5), 1e-3);
    }
}

#[test]
fn ndarray_and_gradient_checkpointing_take_the_same_steps() {
    assert_agrees_with_the_cpu(&Backend::Ndarray.device().unwrap().autodiff(), &configs());
    assert_agrees_with_the_cpu(&device().gradient_checkpointing(), &configs());
}

#[test]
#[ignore = "needs a WGPU adapter"]
fn wgpu_takes_the_same_steps() {
    assert_agrees_with_the_cpu(&Backend::Wgpu.device().unwrap().autodiff(), &configs()[..1]);
}

#[test]
fn a_discarded_batch_or_a_validation_leaves_no_trace() {
    let mut optimizer = NystromConfig::new().init();
    let model = train(&mut optimizer, Normalized::new(), Normalized::loss, 0..4);
    optimizer.forward(&model, rows(50), Normalized::loss);
    optimizer.discard(&model);
    let (inputs, targets) = rows(51);
    optimizer.forward(&model.valid(), (inputs.inner(), targets.inner()), Normalized::loss);
    let found = train(&mut optimizer, model, Normalized::loss, 4..8);
    let expected =
        train(&mut NystromConfig::new().init(), Normalized::new(), Normalized::loss, 0..8);
    assert_eq!(values(&found), values(&expected));
}
