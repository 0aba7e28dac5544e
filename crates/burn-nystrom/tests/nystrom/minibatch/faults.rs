//! Degenerate losses, long runs and misuse.

use burn_nystrom::{DampingConfig, Error, Method};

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
        return drop(spawn("measure"));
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
fn a_loss_that_cannot_be_recorded_is_an_error_where_curvature_was_asked_for() {
    fn loss(weights: &Vector, (): ()) -> Tensor<1> {
        let loss = bowl(weights, ());
        assert!(loss.clone().into_scalar::<f32>() >= 0.0);
        loss
    }
    let start = vector(&[0.0; 3], DType::F32);
    let default = NystromConfig::new;
    for config in [
        default().with_method(Method::Exact),
        default().with_require_curvature(true),
        NystromConfig::nsgd(),
    ] {
        let failed = try_step(&mut config.init(), (&start, ()), loss, RATE);
        assert!(matches!(failed, Err(Error::Curvature(burn_curvature::Error::ReadsValue))));
    }

    let mut optimizer = NystromConfig::nsgd().with_method(Method::Differences).init();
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
        ("rank", default().with_sketch(SketchConfig { rank: Some(0), ..default().sketch }), RATE),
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
fn infinite_curvature_under_a_finite_gradient_takes_adams_step() {
    let (mut optimizer, weights) = (configs()[0].init(), vector(&[0.0, 0.0], DType::F32));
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
    let mut optimizer = NystromConfig::new().with_method(Method::Exact).init();
    let error = try_step(&mut optimizer, (&weights, ()), loss, RATE).unwrap_err();
    assert!(error.to_string().contains("`scatter with Mul`"), "{error}");
}

#[test]
fn a_loss_that_uses_no_parameter_moves_none() {
    for (config, dtype) in configs().iter().flat_map(|it| [(it, DType::F32), (it, DType::F64)]) {
        let (mut optimizer, model) = (config.init(), Mlp::on(&device(), dtype));
        optimizer.forward(&model, rows(0), |_, (inputs, _)| inputs.sum());
        let stepped = optimizer.step(RATE, &model, GradientsParams::new()).unwrap();
        assert_eq!(values(&stepped), values(&model));
        assert_eq!(optimizer.report().unwrap().step_length, 0.0);
    }
}

#[test]
fn half_precision_learns_under_the_automatic_rate() {
    for seed in 0..8 {
        let mut optimizer = NystromConfig::new().with_automatic_rate(true).init();
        let start = network(&[2, 8, 1], DType::BF16, seed);
        let end = (0..300).fold(start.clone(), |model, step| {
            let batch = ripples(1 + step, 32, DType::BF16);
            try_step(&mut optimizer, (&model, batch), network_loss, 1.0 - step as f64 / 300.0)
                .unwrap()
        });
        let [first, last] = [start, end]
            .map(|it| network_loss(&it, ripples(0, 256, DType::BF16)).into_scalar::<f64>());
        assert!(last < 0.25 * first, "seed {seed}: from {first} to {last}");
    }
}

#[test]
fn a_loss_that_is_scaled_afterwards_trains_as_if_it_were_scaled_inside() {
    for (config, factor) in configs().iter().flat_map(|it| [(it, 0.01), (it, 10.0)]) {
        let (mut inside, mut outside) = (config.init(), config.init());
        let (mut expected, mut found) = (Mlp::new(), Mlp::new());
        for seed in 0..6 {
            let scaled = |model: &Mlp, rows| model.loss(rows) * factor;
            expected = try_step(&mut inside, (&expected, rows(seed)), scaled, RATE).unwrap();
            let loss = outside.forward(&found, rows(seed), Mlp::loss) * factor;
            let gradients = GradientsParams::from_grads(loss.backward(), &found);
            found = outside.step(RATE, &found, gradients).unwrap();
        }
        assert_close(&found, &expected, 1e-3);
    }
}

#[test]
fn a_term_that_is_added_afterwards_does_not_pass_for_a_scale() {
    let (mut optimizer, weights) = (NystromConfig::nsgd().init(), vector(&[2.0, 1.0], DType::F32));
    let loss = optimizer.forward(&weights, (), bowl) + (weights.val() * 100.0).slice(1..2);
    optimizer.step(RATE, &weights, GradientsParams::from_grads(loss.backward(), &weights)).unwrap();
    assert!((optimizer.report().unwrap().top_eigenvalue - 2.0).abs() < 1e-4);
}

#[test]
fn a_rate_of_zero_or_a_rounding_error_below_moves_nothing() {
    for (config, rate) in configs().iter().flat_map(|it| [(it, 0.0), (it, -7e-18)]) {
        let stepped = try_step(&mut config.init(), (&Mlp::new(), rows(0)), Mlp::loss, rate);
        assert_eq!(values(&stepped.unwrap()), values(&Mlp::new()));
    }
}
