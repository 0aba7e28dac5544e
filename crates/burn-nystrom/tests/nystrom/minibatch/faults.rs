//! Degenerate losses, long runs and misuse.

use burn::optim::ModuleOptimizer;
use burn_nystrom::{DampingConfig, Error, SketchConfig, UpdateRule};

use super::*;
use crate::catalogue::{Vector, vector};

fn bowl(weights: &Vector, (): ()) -> Tensor<1> {
    (weights.val() - 1.0).square().sum()
}

#[test]
fn a_linear_or_constant_loss_has_no_curvature_and_a_finite_step() {
    for (config, slope) in configs().iter().flat_map(|it| [(it, 0.0), (it, 2.0)]) {
        let (mut optimizer, start) = (config.init(), vector(&[1.0; 8], DType::F32));
        let loss = move |weights: &Vector, ()| weights.val().sum() * slope;
        let moved = values(&try_step(&mut optimizer, (&start, ()), loss, RATE).unwrap());
        assert_eq!(optimizer.report().unwrap().rank, 0);
        assert!(moved.is_all_finite() && (moved[0] < 1.0) == (slope > 0.0) && moved[0] <= 1.0);
    }
}

#[test]
fn weights_at_the_minimum_stay_there() {
    let nsgd = [0.0, 0.5, 1.0, 2.0].map(|exponent| {
        let damping = DampingConfig::new().with_exponent(exponent).with_floor(0.0);
        NystromConfig::nsgd().with_rule(UpdateRule::Nsgd(damping))
    });
    for config in configs().iter().chain(&nsgd) {
        let (mut optimizer, start) = (config.init(), vector(&[1.0; 8], DType::F32));
        let end = (0..6)
            .fold(start.clone(), |it, _| try_step(&mut optimizer, (&it, ()), bowl, RATE).unwrap());
        assert_eq!(values(&end), values(&start));
    }
}

#[test]
fn a_thousand_steps_past_convergence_stay_there() {
    for config in configs() {
        let rate = if config.automatic_rate { 1.0 } else { RATE };
        let mut optimizer = with_size(config, 8).with_refresh_interval(50).init();
        let mut weights = vector(&[0.0, 0.1, 0.2, 0.3, 2.0, 1.9, 1.8, 1.7], DType::F32);
        for step in 0..1500 {
            weights = try_step(&mut optimizer, (&weights, ()), bowl, rate).unwrap();
            if step >= 500 {
                assert_close(&weights, &vector(&[1.0; 8], DType::F32), 1e-2);
            }
        }
    }
}

#[test]
fn the_seed_decides_every_bit() {
    for config in configs() {
        let run = |seed| {
            values(&train(&mut config.clone().with_seed(seed).init(), Mlp::new(), Mlp::loss, 0..9))
        };
        assert_eq!(run(1), run(1));
        assert_ne!(run(1), run(2));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn memory_is_flat_from_step_50_to_500() {
    if argument().is_none() {
        // Other tests in this process would move the peak.
        return spawn("measure");
    }
    // One vector of the weights takes 80 kB, so keeping one a step would add 36 MB.
    let layer = |shape| linear(shape, &device(), DType::F32);
    let model = Mlp { hidden: layer([3, 4000]), head: layer([4000, 1]) };
    let mut optimizer = every(10, NystromConfig::new().with_automatic_rate(true)).init();
    let model = train(&mut optimizer, model, Mlp::loss, 0..50);
    let early = support::peak_memory().unwrap();
    train(&mut optimizer, model, Mlp::loss, 50..500);
    let growth = support::peak_memory().unwrap() - early;
    assert!(growth < 8 << 20, "the peak grew by {growth} bytes");
}

#[test]
fn a_sketch_too_large_for_memory_is_refused_with_a_size_that_fits() {
    let weights = Param::from_tensor(Tensor::<1>::zeros([11_000_000], &device()));
    let config = NystromConfig::nsgd();
    let mut optimizer = config
        .clone()
        .with_sketch(SketchConfig { size: SketchSize::Fraction(0.2), ..config.sketch })
        .init();
    let error = try_step(&mut optimizer, (&weights, ()), bowl, RATE).unwrap_err();
    assert!(matches!(error, Error::SketchTooLarge { size: 2_200_000, fits: 1.., .. }), "{error}");
}

#[test]
fn a_loss_that_cannot_be_recorded_is_an_error_and_differences_can_take_it() {
    fn loss(weights: &Vector, (): ()) -> Tensor<1> {
        let loss = bowl(weights, ());
        assert!(loss.clone().into_scalar::<f32>() >= 0.0);
        loss
    }
    let start = vector(&[0.0; 3], DType::F32);
    let failed = try_step(&mut NystromConfig::new().init(), (&start, ()), loss, RATE);
    assert!(matches!(failed, Err(Error::Curvature(_))));

    let mut optimizer =
        NystromConfig::nsgd().with_method(burn_curvature::Method::Differences).init();
    try_step(&mut optimizer, (&start, ()), loss, RATE).unwrap();
    assert!((optimizer.report().unwrap().top_eigenvalue - 2.0).abs() < 1e-2);
}

#[test]
fn a_setting_out_of_range_is_named() {
    let default = NystromConfig::new;
    for (name, config, rate) in [
        ("lr", default(), f64::NAN),
        ("lr", default(), -1.0),
        ("refresh_interval", default().with_refresh_interval(0), RATE),
        ("beta_2", default().with_beta_2(1.0), RATE),
        ("epsilon", default().with_epsilon(0.0), RATE),
        ("decoupled_weight_decay", default().with_decoupled_weight_decay(-1.0), RATE),
        ("automatic_rate", NystromConfig::nsgd().with_automatic_rate(true), RATE),
    ] {
        let error =
            try_step(&mut config.init(), (&Mlp::new(), rows(0)), Mlp::loss, rate).unwrap_err();
        assert!(
            matches!(error, Error::InvalidSetting { name: found, .. } if found == name),
            "{error}"
        );
    }
}

fn plain_gradients(model: &Mlp) -> GradientsParams {
    GradientsParams::from_grads(model.loss(rows(0)).backward(), model)
}

#[test]
fn a_step_whose_loss_the_optimizer_never_saw_is_an_error() {
    let mut optimizer = NystromConfig::new().init();
    assert!(matches!(optimizer.report(), Err(Error::NoStep)));
    let model = train(&mut optimizer, Mlp::new(), Mlp::loss, 0..1);
    let failed = optimizer.step(RATE, &model, plain_gradients(&model));
    assert!(matches!(failed, Err(Error::NoCurvature)));
}

#[test]
#[should_panic(expected = "no source of curvature")]
fn the_bare_optimizer_refuses_to_run_first_order() {
    let model = Mlp::new();
    let grads = plain_gradients(&model);
    ModuleOptimizer::from(NystromConfig::new().build()).step(RATE, model, grads);
}

#[test]
fn infinite_curvature_under_a_finite_gradient_takes_adams_step() {
    let (mut optimizer, weights) = (NystromConfig::new().init(), vector(&[0.0, 0.0], DType::F32));
    let loss = |it: &Vector, ()| (it.val().powf_scalar(1.5) - it.val()).sum();
    let found = try_step(&mut optimizer, (&weights, ()), loss, RATE).unwrap();
    assert_close(&found, &vector(&[RATE, RATE], DType::F32), 1e-4);
    assert_eq!(optimizer.report().unwrap().rank, 0);
}

#[test]
fn an_operation_without_a_rule_is_named() {
    let loss = |it: &Vector, ()| {
        let indices = Tensor::from_ints([1, 0], &it.device());
        it.val().scatter(0, indices, it.val(), burn::tensor::IndexingUpdateOp::Mul).sum()
    };
    let weights = vector(&[1.0, 2.0], DType::F32);
    let error = try_step(&mut NystromConfig::new().init(), (&weights, ()), loss, RATE).unwrap_err();
    assert!(error.to_string().contains("`scatter with Mul`"), "{error}");
}
