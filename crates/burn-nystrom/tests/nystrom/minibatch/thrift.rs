//! The default sketch spends products and memory only where they pay.

use burn::nn::{Embedding, EmbeddingConfig};
use burn::optim::AdamConfig;
use burn::tensor::Int;
use burn_nystrom::{Error, LayerNystromConfig, StepReport};

use super::*;
use crate::catalogue::vector;

/// The steps that take products, with their number. At the minimum of w² the step's K is 1/ε, so the
/// rate alone sets the sharpness.
fn sketches(config: NystromConfig, sharpness: f64) -> Vec<(usize, usize)> {
    let (mut optimizer, weights) =
        (config.with_epsilon(1.0).init(), vector(&[1e-6; 40], DType::F32));
    let step = |_| {
        try_step(&mut optimizer, (&weights, ()), |it, ()| it.val().square().sum(), sharpness / 2.0)
            .unwrap();
        optimizer.report().unwrap()
    };
    let reports = (0..1000).map(step).filter(|report| report.products > 0);
    reports.map(|StepReport { step, products, .. }| (step, products)).collect()
}

#[test]
fn a_loss_without_a_gauss_newton_matrix_is_asked_for_it_only_once() {
    let (calls, weights) = (std::cell::Cell::new(0), vector(&[0.3, 0.6], DType::F32));
    let loss = |weights: &crate::catalogue::Vector, scales: Tensor<2>| {
        calls.set(calls.get() + 1);
        (scales * weights.val().unsqueeze()).sum_dim(1).sin().square().mean()
    };
    let scales = tensor(&gaussian(5, 2, 0), &device(), DType::F32);
    let mut optimizer = every(1, with_size(NystromConfig::new(), 2)).init();
    let counts = [(); 3].map(|()| {
        try_step(&mut optimizer, (&weights, scales.clone()), loss, RATE).unwrap();
        assert_eq!(optimizer.report().unwrap().matrix, Some(burn_nystrom::Matrix::Hessian));
        calls.take()
    });
    assert_eq!(counts, [3, 2, 2], "one call is the forward pass, and the others are recordings");
}

#[test]
fn the_sketches_grow_with_the_sharpness_and_back_off_without_it() {
    let default = NystromConfig::new;
    assert_eq!(sketches(default(), 1.0), [(32, 1), (128, 1), (512, 1), (912, 1)]);
    assert_eq!(sketches(default(), 10.0)[..4], [(32, 1), (40, 2), (56, 2), (88, 2)]);
    assert_eq!(sketches(default(), 1e3)[1..7], [40, 56, 88, 152, 252, 352].map(|step| (step, 16)));
    // A size that was asked for is taken from the first step on.
    assert_eq!(sketches(with_size(default(), 5), 1.0)[..4], [(1, 5), (9, 5), (36, 5), (144, 5)]);
}

#[test]
fn with_nothing_to_damp_it_takes_the_one_line_optimizers_steps_bit_for_bit() {
    let (mut ours, mut one_line) = (NystromConfig::new().init(), LayerNystromConfig::new().init());
    let (mut found, mut expected, mut products) = (Mlp::new(), Mlp::new(), 0);
    for seed in 0..150 {
        found = try_step(&mut ours, (&found, rows(seed)), Mlp::loss, 1e-3).unwrap();
        products += ours.report().unwrap().products;
        let loss = expected.loss(rows(seed));
        expected = plain_step(&mut one_line, expected, loss, 1e-3);
    }
    assert_eq!((values(&found), products), (values(&expected), 2));
}

#[test]
fn without_noise_the_products_take_the_loss_far_below_the_one_line_optimizers_and_adams() {
    const STEPS: u64 = 1500;
    let rate = |step| 0.02 * f64::min((step + 1) as f64 / 50.0, 1.0 - step as f64 / STEPS as f64);
    let (start, batch) =
        (|| network(&[2, 24, 24, 1], DType::F32, 0), |step| ripples(1 + step, 64, DType::F32));
    let error = |model| network_loss(&model, ripples(0, 1000, DType::F32)).into_scalar::<f64>();
    let rival = |mut optimizer| {
        error((0..STEPS).fold(start(), |model, step| {
            let loss = network_loss(&model, batch(step));
            plain_step(&mut optimizer, model, loss, rate(step))
        }))
    };
    let mut optimizer = NystromConfig::new().init();
    let ours = error((0..STEPS).fold(start(), |model, step| {
        // A run that is reloaded all the time also passes every stage of the schedule that way.
        optimizer = NystromConfig::new().init().load_record(optimizer.to_record()).unwrap();
        try_step(&mut optimizer, (&model, batch(step)), network_loss, rate(step)).unwrap()
    }));
    let one_line = rival(LayerNystromConfig::new().init());
    let adam = rival(AdamConfig::new().with_beta_2(0.99).init());
    assert!(ours < one_line / 4.0 && ours < adam / 30.0, "{ours} against {one_line} and {adam}");
}

#[test]
fn a_sketch_shrinks_to_its_budget_and_is_left_out_below_one_product() {
    let within = |vectors: usize| NystromConfig::new().with_spare_memory(vectors * 40 * 4);
    assert_eq!(sketches(within(44), 1e3)[1], (40, 5));
    assert_eq!(sketches(within(11), 1e3), []);

    // Curvature that is required is bounded by the sketch's own budget alone.
    let required = within(11).with_require_curvature(true);
    assert_eq!(sketches(required.clone(), 1e3)[1], (9, 16));
    let sketch = SketchConfig { memory_budget: 11 * 40 * 4, ..required.sketch };
    let (mut optimizer, weights) =
        (required.with_sketch(sketch).init(), vector(&[1.0; 40], DType::F32));
    let failed = try_step(&mut optimizer, (&weights, ()), |it, ()| it.val().square().sum(), RATE);
    assert!(matches!(failed, Err(Error::NoRoom { needed: 1920, room: 1760 })), "{failed:?}");
}

#[test]
fn a_sketch_that_damps_outlives_one_failure_to_replace_it() {
    let (mut optimizer, weights) =
        (NystromConfig::new().with_epsilon(1.0).init(), vector(&[1e-6; 40], DType::F32));
    let mut rank_after = |steps: usize, readable: bool| {
        let loss = |it: &crate::catalogue::Vector, ()| {
            assert!(readable || it.val().sum().into_scalar::<f32>() > 0.0);
            it.val().square().sum()
        };
        (0..steps)
            .for_each(|_| drop(try_step(&mut optimizer, (&weights, ()), loss, 500.0).unwrap()));
        optimizer.report().unwrap().rank
    };
    assert_eq!([rank_after(55, true), rank_after(8, false), rank_after(1, false)], [16, 16, 0]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_large_embedding_needs_no_more_than_adams_memory_and_what_is_spare() {
    let Some(case) = argument() else {
        let peak = |case: String| spawn(&case).lines().last().unwrap().parse::<f64>().unwrap();
        // The larger one has no room for a sketch.
        for (words, spare) in [(50_000, 0), (43_000, NystromConfig::new().spare_memory)] {
            let [ours, adam] = ["ours", "adam"].map(|name| peak(format!("{name} {words}")));
            assert!(ours <= 1.1 * adam + spare as f64, "{ours} bytes against Adam's {adam}");
        }
        return;
    };
    let (name, count) = case.split_once(' ').unwrap();
    let loss = |table: &Embedding, words: Tensor<2, Int>| table.forward(words).square().mean();
    let words = |step: i64| Tensor::arange(100 * step..100 * step + 64, &device()).unsqueeze();
    let (mut ours, mut adam) = (every(3, NystromConfig::new()).init(), AdamConfig::new().init());
    (0..6).fold(
        EmbeddingConfig::new(count.parse().unwrap(), 128).init(&device()),
        |table, step| match name {
            "ours" => try_step(&mut ours, (&table, words(step)), loss, RATE).unwrap(),
            _ => {
                let loss = loss(&table, words(step));
                plain_step(&mut adam, table, loss, RATE)
            }
        },
    );
    assert_eq!(ours.fallback().is_some(), case == "ours 50000");
    eprintln!("{}", support::peak_memory().unwrap());
}
