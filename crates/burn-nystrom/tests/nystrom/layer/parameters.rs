//! Any parameter, and any gradient.

use burn_nystrom::LayerNystrom;

use super::*;

fn run<const D: usize>(weights: Tensor<D>) -> Run<LayerNystrom, D> {
    Run::new(LayerNystromConfig::new().build(), weights)
}

/// Minimizes the squared distance to a target, and checks that it comes close.
fn check_descent<const D: usize>(dims: [usize; D], dtype: DType, device: &Device) {
    let target = weights([dims.iter().product(), 1], device).reshape(dims).cast(dtype);
    let mut run = run(target.zeros_like());
    for _ in 0..120 {
        let gradient = run.weights.clone() - target.clone();
        run = run.step(gradient);
    }
    assert_eq!((run.weights.dims(), run.weights.dtype()), (dims, dtype));
    assert_near(&run.values(), &column(target), 0.05);
}

fn every_shape_descends(device: &Device) {
    check_descent([1], DType::F32, device);
    check_descent([1, 7], DType::F32, device);
    check_descent([7, 1], DType::F32, device);
    check_descent([2, 2], DType::F32, device);
    check_descent([1, 5, 40], DType::F32, device);
    check_descent([6, 1, 3, 3], DType::F32, device);
    check_descent([3, 2, 2, 3, 3], DType::F32, device);
}

fn a_kernel_steps_as_the_matrix_of_its_first_axis_by_the_rest(device: &Device) {
    let matrix = weights([6, 18], device);
    let kernel = run(matrix.clone().reshape([6, 2, 3, 3])).steps(0..12);
    assert_near(&kernel.values(), &run(matrix).steps(0..12).values(), 1e-6);
}

fn zero_gradients_move_nothing_and_do_no_harm(device: &Device) {
    let start = weights([40, 6], device);
    let rested = (0..22).fold(run(start.clone()), |run, _| run.step(start.zeros_like()));
    assert!(rested.values() == column(start.clone()));
    let moved = rested.steps(0..22).values() - column(start);
    assert!(moved.is_all_finite() && moved.norm_max() > RATE);
}

fn weights_do_not_drift_where_no_gradient_points(device: &Device) {
    // The gradients' ranks are below the sketch's, and equal to it.
    for (rank, sketched) in [(1, 32), (6, 32), (6, 6)] {
        let span = gaussian(40, rank, 3).qr().compute_thin_Q();
        let target = tensor(&(&span * gaussian(rank, 6, 4) * 0.3), device, DType::F32);
        let optimizer = LayerNystromConfig::new().with_rank(sketched).build();
        let end = (0..20).fold(Run::new(optimizer, target.zeros_like()), |run, _| {
            let gradient = run.weights.clone() - target.clone();
            run.step(gradient)
        });
        let moved = end.values();
        let moved = Mat::from_fn(40, 6, |i, j| moved[6 * i + j]);
        let astray = &moved - &span * (span.transpose() * &moved);
        assert!(astray.norm_l2() < 1e-3 * moved.norm_l2(), "{}", astray.norm_l2());
    }
}

fn a_sparse_embedding_moves_its_used_rows_alone_and_none_far(device: &Device) {
    const SHAPE: [usize; 2] = [5000, 8];
    let start = weights(SHAPE, device);
    let mut run = run(start.clone());
    for seed in 0..24 {
        let (before, dense) = (run.values(), gaussian(SHAPE[0], SHAPE[1], seed));
        let is_used =
            |row: usize| row.is_multiple_of(50) && (row / 50 + seed as usize).is_multiple_of(7);
        let sparse = Mat::from_fn(SHAPE[0], SHAPE[1], |i, j| f64::from(is_used(i)) * dense[(i, j)]);
        run = run.step(like(&start, sparse));
        assert!((run.values() - before).norm_max() <= 4.001 * RATE);
    }
    let moved = run.values() - column(start);
    for (row, moves) in moved.iter().collect::<Vec<_>>().chunks(SHAPE[1]).enumerate() {
        assert_eq!(moves.iter().any(|it| **it != 0.0), row % 50 == 0, "row {row}");
    }
}

fn a_gradient_that_is_not_finite_changes_nothing(device: &Device) {
    let config = LayerNystromConfig::new()
        .with_amsgrad(true)
        .with_decoupled_weight_decay(0.1)
        .with_weight_decay(Some(burn::optim::decay::WeightDecayConfig::new(0.1)));
    // Before an early refresh, a measurement, an ordinary step and a late refresh.
    for shape in [[9, 5], [9, 1]] {
        let mut run = Run::new(config.build(), weights(shape, device));
        for seeds in [0..3, 3..11, 11..12, 12..19] {
            run = run.steps(seeds);
            for bad in [f64::NAN, f64::NEG_INFINITY, 1e30] {
                let mut gradient = gradient(shape, 99);
                gradient[(4, 0)] = bad;
                let after = run.clone().step(like(&run.weights, gradient));
                assert!(after.values() == run.values());
                assert_eq!(entries(&after.state), entries(&run.state));
            }
        }

        let start = weights(shape, device);
        let spoiled = Run::new(config.build(), start.clone()).step(start.clone() * f32::NAN);
        let clean = Run::new(config.build(), start);
        assert_near(&spoiled.steps(0..12).values(), &clean.steps(0..12).values(), 1e-6);
    }
}

fn an_input_in_far_larger_units_takes_shorter_steps(device: &Device) {
    let start = weights([20, 8], device);
    let raw = |seed| {
        let noise = gaussian(20, 8, seed);
        like(&start, Mat::from_fn(20, 8, |i, j| noise[(i, j)] * if i == 0 { 300.0 } else { 1.0 }))
    };
    let before = (0..40).map(raw).fold(run(start.clone()), Run::step);
    let moved = (40..80).map(raw).fold(before.clone(), Run::step).values() - before.values();
    let (large, others) =
        (moved.subrows(0, 8).norm_l2(), moved.subrows(8, 152).norm_l2() / 19f64.sqrt());
    assert!(large < 0.5 * others, "{large} against {others}");
}

fn clipping_does_not_hide_an_infinity(device: &Device) {
    use burn::grad_clipping::GradientClippingConfig::{Norm, Value};

    let (start, mut gradient) = (weights([9, 5], device), gradient([9, 5], 0));
    gradient[(4, 0)] = f64::INFINITY;
    for clipping in [Value(1.0), Norm(1.0)] {
        let optimizer = LayerNystromConfig::new().with_grad_clipping(Some(clipping)).build();
        let after = Run::new(optimizer, start.clone()).step(like(&start, gradient.clone()));
        assert!(after.values() == column(start.clone()));
    }
}

fn a_long_embedding_steps_as_in_f64(device: &Device) {
    // A GPU draws so many random numbers in its own way.
    let profile = burn_nystrom::curvature::device::Profile::of(device);
    let [found, expected] =
        [(device, DType::F32), (&Device::flex(), DType::F64)].map(|(device, dtype)| {
            let start = weights([70_000, 12], device).cast(dtype);
            profile.simulate(|| run(start.clone()).steps(0..2).values()) - column(start)
        });
    assert_near(&found, &expected, 1e-2);
}

on_every_back_end!(
    an_input_in_far_larger_units_takes_shorter_steps,
    clipping_does_not_hide_an_infinity,
    a_long_embedding_steps_as_in_f64,
    every_shape_descends,
    a_kernel_steps_as_the_matrix_of_its_first_axis_by_the_rest,
    zero_gradients_move_nothing_and_do_no_harm,
    weights_do_not_drift_where_no_gradient_points,
    a_sparse_embedding_moves_its_used_rows_alone_and_none_far,
    a_gradient_that_is_not_finite_changes_nothing,
);

#[test]
fn on_a_cpu_a_bad_gradient_does_not_even_count_as_a_step() {
    for dtype in [DType::F32, DType::F64] {
        let before = run(weights([9, 5], &Device::flex()).cast(dtype)).steps(0..13);
        let spoiled = before.clone().step(before.weights.clone() * f32::NAN);
        assert!(spoiled.steps(13..30).values() == before.steps(13..30).values());
    }
}

#[test]
fn every_float_type_descends() {
    for dtype in [DType::F16, DType::BF16, DType::F64] {
        check_descent([9], dtype, &Device::flex());
        check_descent([40, 6], dtype, &Device::flex());
    }
    check_descent([40, 6], DType::F64, &support::Backend::Ndarray.device().unwrap());
}

#[test]
#[ignore = "needs a WGPU adapter"]
fn f16_descends_on_wgpu() {
    check_descent([40, 6], DType::F16, &support::Backend::Wgpu.device().unwrap());
}

#[test]
fn half_precision_gradients_whose_squares_it_cannot_hold_are_followed() {
    for scale in [1e-5, 1e4] {
        let start = weights([9, 5], &Device::flex());
        let gradient = like(&start, gaussian(9, 5, 2) * scale).cast(DType::F16);
        let half = run(start.clone().cast(DType::F16)).step(gradient.clone());
        let single = run(start).step(gradient.cast(DType::F32));
        assert_near(&half.values(), &single.values(), 1e-3);
    }
}

#[test]
fn the_momentum_of_a_dead_unit_ends_at_zero_and_not_at_a_subnormal() {
    let start = weights([9, 5], &Device::flex());
    let end = (0..500).fold(run(start.clone()).steps(0..1), |run, _| run.step(start.zeros_like()));
    assert!(entries(&end.state)["moment_1"].iter::<f32>().all(|moment| moment == 0.0));
}

#[test]
fn a_tensor_without_elements_is_left_alone() {
    let empty = Tensor::<2>::zeros([0, 3], &Device::flex());
    assert_eq!(run(empty.clone()).step(empty).weights.dims(), [0, 3]);
}

#[test]
fn the_state_of_a_long_narrow_embedding_is_smaller_than_adams() {
    for shape in [[100_000, 16], [300_000, 2]] {
        let state = entries(&run(weights(shape, &Device::flex())).steps(0..1).state);
        let numbers: usize = state.values().map(TensorData::num_elements).sum();
        assert!(numbers <= shape[0] * shape[1] * 5 / 4, "{numbers}");
    }
}

#[test]
fn nothing_is_read_from_a_device_between_refreshes() {
    let config = LayerNystromConfig::new().with_amsgrad(true).with_decoupled_weight_decay(0.1);
    // A capture device computes nothing, so reading any result from it panics.
    let on_capture = |shape, last| {
        let before = Run::new(config.build(), weights(shape, &Device::flex())).steps(0..10);
        let device = Device::capture();
        let steps = || {
            device.capture_scope(|scope| {
                Run { weights: weights(shape, &device), ..before.clone() }.steps(10..last);
                scope.complete([], [])
            })
        };
        catch_unwind(AssertUnwindSafe(steps)).map(|graph| graph.unwrap().graph.operations.len())
    };
    assert!(on_capture([40, 6], 19).unwrap() > 0);
    assert!(on_capture([40, 1], 50).unwrap() > 0);
    assert!(on_capture([40, 6], 20).is_err());
}
