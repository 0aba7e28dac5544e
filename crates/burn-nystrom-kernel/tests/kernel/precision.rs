//! f32, on each back end, agrees with f64.

use burn::tensor::{DType, Device, Tensor, TensorData};
use burn_nystrom_device::Profile;
use burn_nystrom_kernel::*;
use support::Backend;

use crate::common::*;

fn single(tensor: &Tensor<2>, device: &Device) -> Tensor<2> {
    Tensor::from_data(tensor.to_data(), (device, DType::F32))
}

/// Moves inputs and landmarks alike. The inputs stay exact in f32; the landmarks do not.
fn moved(problem: &Problem, shift: impl Fn(Tensor<2>) -> Tensor<2>) -> Problem {
    Problem {
        inputs: shift(problem.inputs.clone()).cast(DType::F32).cast(DType::F64),
        targets: problem.targets.clone(),
        landmarks: Landmarks::new(shift(tensor(problem.landmarks.points()))).unwrap(),
    }
}

fn assert_agrees(problem: &Problem, kernel: Kernel, device: &Device, tolerance: f64) {
    let (inputs, targets) = (single(&problem.inputs, device), single(&problem.targets, device));
    let config = config(kernel).with_block_rows(Some(32));
    let summary = config.summarize(&problem.landmarks, &inputs, &targets).unwrap();
    problem.assert_summarized_by(&summary, tolerance);

    let nmf = NmfConfig::new(3).with_tolerance(0.0).with_max_iterations(20);
    let got = nmf.fit(&summary).unwrap().predict(&inputs).unwrap();
    let want = nmf.fit(&problem.summary(kernel)).unwrap().predict(&problem.inputs).unwrap();
    assert_eq!((got.response.dtype(), &got.response.device()), (DType::F32, device));
    assert_close(&got.response, &want.response, 10.0 * tolerance, &kernel.to_string());
    assert_eq!(got.supported, want.supported);
}

fn agrees_with_f64(backend: Backend) {
    let device = &backend.device().unwrap();
    // Enough landmarks for a GPU to take S in two strips.
    let problem = Problem::new(64, 70, 6);
    for kernel in KERNELS {
        assert_agrees(&problem, kernel, device, 1e-5);
    }
    let offset = moved(&problem, |points| points + 1e5);
    // Two clusters so far apart that no common centre helps.
    let clusters = moved(&problem, |points| points.clone().narrow(1, 3, 1).sign() * 300.0 + points);
    for kernel in &KERNELS[..3] {
        assert_agrees(&offset, *kernel, device, 1e-5);
    }
    assert_agrees(&clusters, GAUSSIAN, device, 1e-4);

    let spoiled = single(&problem.inputs.slice_fill([5..6, 2..3], f64::NAN), device);
    assert_refused(Landmarks::new(spoiled), "row 5");
}

#[test]
fn flex_agrees_with_f64() {
    agrees_with_f64(Backend::Cpu);
}

#[test]
fn ndarray_agrees_with_f64() {
    agrees_with_f64(Backend::Ndarray);
}

#[test]
fn a_gpu_agrees_with_f64_even_if_it_multiplies_in_tf32() {
    for profile in [Profile::GPU, Profile::CUDA] {
        profile.simulate(|| agrees_with_f64(Backend::Cpu));
    }
}

#[test]
fn blocks_and_strips_keep_to_the_largest_buffer() {
    let problem = Problem::new(400, 150, 3);
    let [inputs, targets] =
        [&problem.inputs, &problem.targets].map(|it| single(it, &Device::flex()));
    let fit = || {
        let summary = config(GAUSSIAN).summarize(&problem.landmarks, &inputs, &targets).unwrap();
        problem.assert_summarized_by(&summary, 1e-5);
        let prediction = RidgeConfig::new(1.0).fit(&summary).unwrap().predict(&inputs).unwrap();
        (summary.block_rows(), prediction.response)
    };
    let (block_rows, response) = Profile::GPU.with_largest_buffer(16_000).simulate(fit);
    assert_eq!(block_rows, 25);
    assert_close(&response, &fit().1, 1e-4, "the response");
}

#[test]
#[ignore = "needs a WGPU adapter"]
fn wgpu_agrees_with_f64() {
    agrees_with_f64(Backend::Wgpu);
}

#[test]
fn a_sample_on_a_landmark_has_feature_one_however_narrow_the_kernel() {
    let points = (uniform([30, 4], 7) * 50.0).cast(DType::F32);
    let landmarks = Landmarks::new(points.clone()).unwrap();
    for kernel in [Kernel::Exponential { beta: 5.0 }, Kernel::Gaussian { beta: 1e15 }] {
        let map = FeatureMap::new(kernel, &landmarks, &points.device()).unwrap();
        let identity = one_hot(&(0..30).collect::<Vec<_>>(), 30);
        assert_close(&map.forward(points.clone()), &identity, 1e-4, &kernel.to_string());
    }
}

#[test]
fn the_normalized_kernel_ignores_scale() {
    let problem = Problem::new(20, 5, 9);
    let want = problem.explicit(Kernel::NormalizedLinear);
    for scale in [1e-30, 1e30] {
        let scaled = moved(&problem, |points| points * scale);
        let inputs = scaled.inputs.cast(DType::F32);
        let map = FeatureMap::new(Kernel::NormalizedLinear, &scaled.landmarks, &inputs.device());
        assert_close(&map.unwrap().forward(inputs), &want, 1e-6, "features");
    }
}

#[test]
fn the_f32_exponential_is_accurate_over_its_whole_range() {
    let device = Device::flex();
    // Multiples of 1/256 below 12, whose squares are exact.
    let mut points: Vec<f32> = (0..3072).map(|step| step as f32 / 256.0).collect();
    points.extend([1e18, f32::NAN]);
    let origin = Landmarks::new(tensor([[0.0]])).unwrap();
    let map = FeatureMap::new(Kernel::Gaussian { beta: 1.0 }, &origin, &device).unwrap();
    let inputs = Tensor::from_data(TensorData::new(points.clone(), [points.len(), 1]), &device);
    let mut features = values(&map.forward(inputs));
    assert!(features.pop().unwrap().is_nan());
    for (got, point) in features.into_iter().zip(points) {
        let want = (-f64::from(point).powi(2)).exp();
        assert!((got - want).abs() <= 2e-7 * want + 3e-19, "{got}, not {want}");
    }
}

#[test]
fn totals_keep_growing_where_f32_would_stall() {
    // One huge target, then ones that are each below its f32 rounding error.
    let device = Device::flex();
    let targets = Tensor::<2>::ones([1001, 1], &device).slice_fill([0..1, 0..1], 2f64.powi(30));
    let origin = Landmarks::new(tensor([[0.0]])).unwrap();
    let config = config(GAUSSIAN).with_block_rows(Some(1));
    let summary = config.summarize(&origin, &targets.zeros_like(), &targets).unwrap();
    assert_eq!(values(&tensor(summary.cross())), [2f64.powi(30) + 1000.0]);
}

#[test]
fn half_precision_and_autodiff_inputs_are_computed_in_plain_f32() {
    let problem = Problem::new(5000, 6, 8);
    let half = problem.inputs.clone().cast(DType::F16).autodiff().require_grad();
    let summary = config(GAUSSIAN).summarize(&problem.landmarks, &half, &problem.targets).unwrap();
    let rounded = Problem { inputs: half.clone().without_autodiff().cast(DType::F64), ..problem };
    rounded.assert_summarized_by(&summary, 1e-5);
    assert_eq!(summary.block_rows(), 4096, "the CPU is recognised as one");
    let response = RidgeConfig::new(1.0).fit(&summary).unwrap().predict(&half).unwrap().response;
    assert_eq!((response.dtype(), response.is_autodiff()), (DType::F32, false));
}
