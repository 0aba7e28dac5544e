//! The settings that users of Adam and AdamW have.

use burn::config::Config;
use burn::grad_clipping::GradientClippingConfig;
use burn::optim::decay::WeightDecayConfig;
use burn::optim::{AdamConfig, AdamWConfig};

use super::*;

/// Ours, with the defaults of Burn's Adam.
fn as_adam() -> LayerNystromConfig {
    LayerNystromConfig::new().with_beta_1(0.9).with_beta_2(0.999).with_epsilon(1e-5)
}

fn vectors_take_the_steps_of_adam_and_adamw(device: &Device) {
    fn compare(ours: LayerNystromConfig, burns: impl Optimizer, device: &Device) {
        let start: Tensor<1> = weights([30, 1], device).squeeze_dim(1);
        // The gradients shrink, or AMSGrad would have nothing to remember.
        let gradient = |seed| like(&start, gradient([30, 1], seed) * 0.8f64.powi(seed as i32));
        let gradients = || (0..30).map(gradient);
        let ours = gradients().fold(Run::new(ours.build(), start.clone()), Run::step);
        let burns = gradients().fold(Run::new(burns, start.clone()), Run::step);
        assert_near(&ours.values(), &burns.values(), 1e-4);
    }
    let (adam, penalty) = (AdamConfig::new(), Some(WeightDecayConfig::new(0.3)));
    let (adamw, decayed) =
        (AdamWConfig::new().with_weight_decay(2.0), as_adam().with_decoupled_weight_decay(2.0));
    compare(as_adam(), adam.build(), device);
    let forgetful = adam.clone().with_beta_2(0.5).with_amsgrad(true);
    compare(as_adam().with_beta_2(0.5).with_amsgrad(true), forgetful.build(), device);
    compare(
        as_adam().with_weight_decay(penalty.clone()),
        adam.with_weight_decay(penalty).build(),
        device,
    );
    compare(decayed.clone(), adamw.build(), device);
    let cautious = adamw.with_cautious_weight_decay(true).build();
    compare(decayed.with_cautious_weight_decay(true), cautious, device);
}

fn matrices_decay_in_all_three_ways(device: &Device) {
    let (start, config) = (weights([7, 5], device), LayerNystromConfig::new());
    let before = Run::new(config.build(), start).steps(0..12);
    let (now, gradient) = (before.values(), like(&before.weights, gradient([7, 5], 12)));
    let after = |config: LayerNystromConfig, gradient: &Tensor<2>| {
        Run { optimizer: config.build(), ..before.clone() }.step(gradient.clone()).values()
    };
    let plain = after(config.clone(), &gradient);

    let penalised = config.clone().with_weight_decay(Some(WeightDecayConfig::new(0.5)));
    let by_hand = gradient.clone() + before.weights.clone() * 0.5;
    assert_near(&after(penalised, &gradient), &after(config.clone(), &by_hand), 1e-6);

    let decayed = config.with_decoupled_weight_decay(3.0);
    assert_near(&after(decayed.clone(), &gradient), &(&plain - &now * (3.0 * RATE)), 1e-6);

    let shrinks = |index: usize| (now[index] - plain[index]) * now[index] > 0.0;
    assert!((5..30).contains(&(0..35).filter(|&index| shrinks(index)).count()));
    let expected = Col::from_fn(35, |i| plain[i] - f64::from(shrinks(i)) * 3.0 * RATE * now[i]);
    assert_near(&after(decayed.with_cautious_weight_decay(true), &gradient), &expected, 1e-6);
}

fn clipping_is_burns_with_init_and_with_build(device: &Device) {
    let plain = LayerNystromConfig::new();
    let unclipped = train(&mut plain.init(), mlp(device), 0..12);
    for clipping in [GradientClippingConfig::Norm(0.2), GradientClippingConfig::Value(0.1)] {
        let mut by_hand = plain.init().with_grad_clipping(clipping.init());
        let expected = train(&mut by_hand, mlp(device), 0..12);
        assert!(relative_error(&values(&expected), &values(&unclipped)) > 1e-3);

        let config = plain.clone().with_grad_clipping(Some(clipping));
        for mut optimizer in [config.init(), config.build().into()] {
            assert_close(&train(&mut optimizer, mlp(device), 0..12), &expected, 1e-5);
        }
    }
}

fn the_scale_of_the_loss_does_not_matter(device: &Device) {
    let start = weights([12, 9], device);
    let run = |scale: f64| {
        let optimizer = LayerNystromConfig::new().with_rank(4).with_epsilon(1e-20).build();
        let gradients = (0..24).map(|seed| like(&start, gradient([12, 9], seed) * scale));
        gradients.fold(Run::new(optimizer, start.clone()), Run::step).values()
    };
    for scale in [1e-10, 1e15] {
        assert_near(&run(scale), &run(1.0), 1e-3);
    }
}

fn gradients_that_all_but_vanish_take_no_long_step(device: &Device) {
    let start = weights([12, 9], device);
    for exponent in 17..25 {
        let optimizer = LayerNystromConfig::new().with_epsilon(1e-15).build();
        let run = Run::new(optimizer, start.clone()).steps(0..10);
        // Fresh moments under the sketches of ordinary gradients, which shrink the step's direction.
        let run = Run {
            optimizer: LayerNystromConfig::new()
                .with_beta_1(0.0)
                .with_beta_2(0.0)
                .with_epsilon(1e-15)
                .build(),
            ..run
        };
        let before = run.values();
        let after = run.step(like(&start, gradient([12, 9], 10) * 0.1f64.powi(exponent)));
        assert!((after.values() - before).norm_max() < 0.1 * RATE, "at 1e-{exponent}");
    }
}

on_every_back_end!(
    gradients_that_all_but_vanish_take_no_long_step,
    vectors_take_the_steps_of_adam_and_adamw,
    matrices_decay_in_all_three_ways,
    clipping_is_burns_with_init_and_with_build,
    the_scale_of_the_loss_does_not_matter,
);

#[test]
fn a_wrong_setting_is_refused_by_name() {
    let config = LayerNystromConfig::new;
    for (config, name) in [
        (config().with_beta_1(1.0), "beta_1"),
        (config().with_beta_2(f32::NAN), "beta_2"),
        (config().with_epsilon(0.0), "epsilon"),
        (config().with_weight_decay(Some(WeightDecayConfig::new(-1.0))), "`weight_decay"),
        (config().with_decoupled_weight_decay(f32::INFINITY), "decoupled_weight_decay"),
        (config().with_grad_clipping(Some(GradientClippingConfig::Norm(0.0))), "grad_clipping"),
        (config().with_refresh_interval(0), "refresh_interval"),
    ] {
        assert!(config.validate().unwrap_err().to_string().contains(name));
        assert_panics(|| config.init(), name);
        assert_panics(|| config.build(), name);
    }
    let start = weights([2, 2], &Device::flex());
    for rate in [f64::NAN, -1.0] {
        let step = || config().build().step(rate, start.clone(), start.clone(), None);
        assert_panics(step, "learning rate");
    }
}

#[test]
fn a_warm_up_that_starts_a_rounding_error_below_zero_is_taken() {
    let start = weights([2, 2], &Device::flex());
    let (end, _) =
        LayerNystromConfig::new().build().step(-5e-20, start.clone(), start.clone(), None);
    assert!(column(end) == column(start));
}

#[derive(Config, Debug)]
struct TrainingConfig {
    optimizer: LayerNystromConfig,
    #[config(default = 10)]
    epochs: usize,
}

#[test]
fn saved_settings_load_whether_they_are_ours_or_adams() {
    let ours = LayerNystromConfig::new()
        .with_amsgrad(true)
        .with_decoupled_weight_decay(0.25)
        .with_grad_clipping(Some(GradientClippingConfig::Norm(2.0)))
        .with_rank(16);
    let fixture = include_str!("settings-v1.json");
    let loaded = TrainingConfig::load_binary(fixture.as_bytes()).unwrap();
    assert_eq!(loaded.to_string(), TrainingConfig::new(ours.clone()).to_string());
    let again = LayerNystromConfig::load_binary(ours.to_string().as_bytes()).unwrap();
    assert_eq!(again.to_string(), ours.to_string());

    let adams = AdamConfig::new().with_beta_1(0.5).to_string();
    let swapped = LayerNystromConfig::load_binary(adams.as_bytes()).unwrap();
    assert_eq!(swapped.to_string(), as_adam().with_beta_1(0.5).to_string());

    for (from, to, reason) in
        [("\"version\": 1", "\"version\": 2", "version 2"), ("rank", "rnak", "rnak")]
    {
        let refusal = TrainingConfig::load_binary(fixture.replace(from, to).as_bytes());
        assert!(refusal.unwrap_err().to_string().contains(reason));
    }
}
