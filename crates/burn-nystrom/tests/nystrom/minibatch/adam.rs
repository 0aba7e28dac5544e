//! Settings and groups mean what they mean to Burn's optimizers.

use burn::grad_clipping::GradientClippingConfig;
use burn::lr_scheduler::linear::LinearLrSchedulerConfig;
use burn::module::ParamGroup;
use burn::optim::{AdamConfig, AdamWConfig, GradientsAccumulator};
use burn::optim::{MultiGradientsParams, SgdConfig, decay::WeightDecayConfig};

use burn::nn::{LayerNorm, LayerNormConfig, Lstm, LstmConfig};
use burn_nystrom::LayerNystromConfig;

use super::*;

fn sketch_off() -> NystromConfig {
    with_size(adaptive(), 0)
}

/// Trains with both under a decaying rate, with a constant one for the head.
#[track_caller]
fn assert_same_path(mut ours: NystromOptimizer, mut burns: ModuleOptimizer) {
    let schedule = LinearLrSchedulerConfig::new(RATE, 0.0, 12).init().unwrap();
    let mut schedule = schedule.with_group(ParamGroup::from_predicate("head"), 0.01);
    let (mut found, mut expected) = (Mlp::new(), Mlp::new());
    for seed in 0..14 {
        let rates = schedule.step();
        let loss = ours.forward(&found, rows(seed), Mlp::loss);
        let grads = GradientsParams::from_grads(loss.backward(), &found);
        found = ours.step(rates.clone(), &found, grads).unwrap();
        let grads = GradientsParams::from_grads(expected.loss(rows(seed)).backward(), &expected);
        expected = burns.step(rates, expected, grads);
    }
    assert_close(&found, &expected, 1e-5);
}

#[test]
fn without_a_sketch_the_adaptive_rule_is_adam_with_its_settings_schedules_and_group_rates() {
    assert_same_path(sketch_off().init(), AdamConfig::new().init());
    assert_same_path(
        sketch_off().with_beta_1(0.5).with_beta_2(0.9).with_epsilon(0.1).init(),
        AdamConfig::new().with_beta_1(0.5).with_beta_2(0.9).with_epsilon(0.1).init(),
    );
}

#[test]
fn clipping_comes_before_the_penalty_and_acts_on_each_tensor() {
    for clipping in [GradientClippingConfig::Norm(0.2), GradientClippingConfig::Value(0.1)] {
        let (clipping, decay) = (Some(clipping), Some(WeightDecayConfig::new(0.1)));
        assert_same_path(
            sketch_off()
                .with_grad_clipping(clipping.clone())
                .with_weight_decay(decay.clone())
                .init(),
            AdamConfig::new().with_grad_clipping(clipping).with_weight_decay(decay).init(),
        );
    }
}

#[test]
fn without_a_sketch_the_default_is_the_one_line_optimizer() {
    let off = with_size(NystromConfig::new(), 0);
    assert_same_path(off.init(), LayerNystromConfig::new().init());
    let (clipping, decay) =
        (Some(GradientClippingConfig::Norm(0.2)), Some(WeightDecayConfig::new(0.1)));
    for cautious in [false, true] {
        let ours = (off.clone().with_rule(UpdateRule::Layered { rank: 2 }))
            .with_grad_clipping(clipping.clone())
            .with_weight_decay(decay.clone())
            .with_decoupled_weight_decay(0.5)
            .with_cautious_weight_decay(cautious);
        let one_line = (LayerNystromConfig::new().with_rank(2))
            .with_grad_clipping(clipping.clone())
            .with_weight_decay(decay.clone())
            .with_decoupled_weight_decay(0.5)
            .with_cautious_weight_decay(cautious);
        assert_same_path(ours.init(), one_line.init());
    }
}

/// Trains on the batches of seeds from 1 on, and compares the losses on that of seed 0.
#[track_caller]
fn assert_beats_adam<M: Module, B: Batch>(
    clipping: GradientClippingConfig,
    start: impl Fn() -> M,
    batch: impl Fn(u64) -> B,
    loss: impl Fn(&M, B) -> Tensor<1>,
    steps: u64,
) {
    let clipping = Some(clipping);
    let mut adam = AdamConfig::new().with_grad_clipping(clipping.clone()).init();
    let expected = (1..=steps).fold(start(), |model, seed| {
        let loss = loss(&model, batch(seed));
        plain_step(&mut adam, model, loss, 0.01)
    });
    for config in [NystromConfig::new(), with_size(NystromConfig::new(), 8)] {
        let mut ours = config.with_grad_clipping(clipping.clone()).init();
        let found = (1..=steps).fold(start(), |model, seed| {
            try_step(&mut ours, (&model, batch(seed)), &loss, 0.01).unwrap()
        });
        assert!(ours.fallback().is_none());
        let [found, expected] =
            [&found, &expected].map(|it| loss(it, batch(0)).into_scalar::<f64>());
        assert!(found <= expected, "{found} against Adam's {expected}");
    }
}

#[test]
fn under_clipping_that_bites_hard_it_beats_adam() {
    let rows = |seed| {
        let count = if seed == 0 { 2000 } else { 64 };
        let inputs = tensor(&gaussian(count, 8, seed), &device(), DType::F32).tanh();
        (inputs.clone(), inputs.square().mean_dim(1) * 300.0)
    };
    for clipping in [GradientClippingConfig::Norm(1.0), GradientClippingConfig::Value(0.1)] {
        assert_beats_adam(
            clipping,
            || network(&[8, 64, 1], DType::F32, 0),
            rows,
            network_loss,
            1000,
        );
    }
}

#[test]
fn a_clipped_lstm_learns_large_targets() {
    type Model = (Lstm, LayerNorm, Linear);
    let start = {
        let lstm = LstmConfig::new(1, 12, true).with_initializer(burn::module::Initializer::Zeros);
        let model = (
            lstm.init(&device()),
            LayerNormConfig::new(12).init(&device()),
            linear([12, 1], &device(), DType::F32),
        );
        let parameters = burn_curvature::Parameters::of(&model, &ParamGroup::all()).unwrap();
        let noise =
            tensor(&(gaussian(1, parameters.dim(), 3) * 0.2), parameters.device(), DType::F32);
        parameters.write(model.clone(), parameters.read(&model) + noise.squeeze_dim(0))
    };
    // Each number is the sum of the two before it, and the target is ten times the next.
    let sequences = |seed| {
        let first =
            tensor(&gaussian(if seed == 0 { 500 } else { 32 }, 2, seed), &device(), DType::F32);
        let mut numbers = first.tanh().abs().chunk(2, 1);
        (0..4).for_each(|it| numbers.push(numbers[it].clone() + numbers[it + 1].clone()));
        let target = numbers.pop().unwrap() * 10.0;
        (Tensor::cat(numbers, 1), target)
    };
    let loss = |(lstm, norm, head): &Model, (inputs, targets): Rows| {
        let hidden = lstm.forward(inputs.unsqueeze_dim(2), None).1.hidden;
        squared_error(head.forward(norm.forward(hidden)), targets)
    };
    assert_beats_adam(
        GradientClippingConfig::Norm(1.0),
        || start.clone().fork(&device()),
        sequences,
        loss,
        400,
    );
}

#[test]
fn decoupled_weight_decay_is_adamws() {
    assert_same_path(
        sketch_off().with_decoupled_weight_decay(0.5).init(),
        AdamWConfig::new().with_weight_decay(0.5).init(),
    );
}

#[test]
fn a_group_can_be_left_to_another_optimizer() {
    // This group would also match the parameter under which the flat state is kept.
    let group = ParamGroup::all().exclude(ParamGroup::from_predicate("hidden"));
    assert_same_path(
        sketch_off().init().with_group(group.clone(), SgdConfig::new().build(), None),
        AdamConfig::new().init().with_group(group.clone(), SgdConfig::new().build(), None),
    );

    let mut optimizer = with_size(NystromConfig::nsgd(), 100).init().with_group(
        group,
        SgdConfig::new().build(),
        None,
    );
    train(&mut optimizer, Mlp::new(), Mlp::loss, 0..1);
    assert_eq!(optimizer.report().unwrap().products, 16, "the hidden layer alone is sketched");
}

#[test]
fn the_penalty_is_in_the_curvature_as_if_it_were_in_the_loss() {
    fn penalized(model: &Mlp, rows: Rows) -> Tensor<1> {
        let squares = |layer: &Linear| {
            layer.weight.val().square().sum() + layer.bias.as_ref().unwrap().val().square().sum()
        };
        model.loss(rows) + (squares(&model.hidden) + squares(&model.head)) * 0.25
    }
    for config in configs() {
        let expected = train(&mut config.init(), Mlp::new(), penalized, 0..6);
        let config = config.with_weight_decay(Some(WeightDecayConfig::new(0.5)));
        assert_close(&train(&mut config.init(), Mlp::new(), Mlp::loss, 0..6), &expected, 1e-4);
    }
}

#[test]
fn four_micro_batches_step_as_one_large_batch_does() {
    for config in configs() {
        let config = config.with_grad_clipping(Some(GradientClippingConfig::Norm(0.5)));
        let mut whole = config.init();
        let expected = train(&mut whole, Mlp::new(), Mlp::loss, 0..5);
        for several_devices in [false, true] {
            let (mut optimizer, mut model) = (config.init(), Mlp::new());
            for (inputs, targets) in (0..5).map(rows) {
                let mut sum = GradientsAccumulator::new();
                let mut parts = MultiGradientsParams::default();
                for batch in inputs.chunk(4, 0).into_iter().zip(targets.chunk(4, 0)) {
                    let loss = optimizer.forward(&model, batch, Mlp::loss);
                    let grads = GradientsParams::from_grads(loss.backward(), &model);
                    if several_devices {
                        parts.grads.push((grads, device()));
                    } else {
                        sum.accumulate(&model, grads);
                    }
                }
                model = match several_devices {
                    true => optimizer.step(RATE, &model, parts).unwrap(),
                    false => optimizer.step(RATE, &model, sum.grads()).unwrap(),
                };
            }
            assert_close(&model, &expected, 1e-4);
            let (report, large) = (optimizer.report().unwrap(), whole.report().unwrap());
            assert_eq!((report.gradients, report.products), (4, 4 * large.products));
            assert!((report.loss / large.loss - 1.0).abs() < 1e-4);
        }
    }
}

#[test]
fn a_layer_that_is_used_now_and_then_takes_adams_steps_across_a_reload() {
    fn loss((always, sometimes): &(Mlp, Mlp), (rows, both): (Rows, bool)) -> Tensor<1> {
        if both { always.loss(rows.clone()) + sometimes.loss(rows) } else { always.loss(rows) }
    }
    let (mut ours, mut burns) = (sketch_off().init(), AdamConfig::new().init());
    let [mut found, mut expected] = [(); 2].map(|()| (Mlp::new(), Mlp::new()));
    for seed in 0..30 {
        let batch = (rows(seed), seed > 10 && seed % 3 == 0);
        found = try_step(&mut ours, (&found, batch.clone()), loss, RATE).unwrap();
        ours = sketch_off().init().load_record(ours.to_record()).unwrap();
        let grads = GradientsParams::from_grads(loss(&expected, batch).backward(), &expected);
        expected = burns.step(RATE, expected, grads);
    }
    assert_close(&found, &expected, 1e-4);
}

#[test]
fn another_optimizers_group_gets_the_mean_of_accumulated_batches_too() {
    let step = |batches: usize| {
        let (head, model) = (ParamGroup::from_predicate("head"), Mlp::new());
        let mut optimizer = sketch_off().init().with_group(head, SgdConfig::new().build(), None);
        let losses = (0..batches).map(|_| optimizer.forward(&model, rows(0), Mlp::loss));
        let grads = losses.reduce(|a, b| a + b).unwrap().backward();
        optimizer.step(RATE, &model, GradientsParams::from_grads(grads, &model)).unwrap()
    };
    assert_close(&step(4), &step(1), 1e-6);
}
