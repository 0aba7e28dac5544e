//! The feature map as a Burn module.

use burn::module::Module;
use burn::tensor::{DType, Device, Tensor};
use burn_nystrom_kernel::*;

use crate::common::*;

fn map(kernel: Kernel, problem: &Problem) -> FeatureMap {
    FeatureMap::new(kernel, &problem.landmarks, (&Device::flex(), DType::F64)).unwrap()
}

#[test]
fn gradients_reach_the_inputs() {
    let (problem, direction) = (Problem::new(6, 5, 1), uniform([6, 4], 2));
    let total_at = |kernel, step: f64| -> f64 {
        let inputs = problem.inputs.clone() + direction.clone() * step;
        Problem { inputs, ..problem.clone() }.explicit(kernel).sum().into_scalar()
    };
    for kernel in KERNELS {
        let inputs = problem.inputs.clone().autodiff().require_grad();
        let gradients = map(kernel, &problem).train().forward(inputs.clone()).sum().backward();
        let slope = (inputs.grad(&gradients).unwrap() * direction.clone()).sum().into_scalar();
        let want = (total_at(kernel, 1e-6) - total_at(kernel, -1e-6)) / 2e-6;
        assert_values_close(&[slope], &[want], 1e-6, &kernel.to_string());
    }
}

#[test]
fn gradients_are_finite_on_a_landmark_and_at_zero() {
    let device = Device::flex().autodiff();
    let points = || Tensor::<2>::from_data([[0.0, 0.0], [1.0, 2.0]], &device);
    for kernel in KERNELS {
        let map = FeatureMap::new(kernel, &Landmarks::new(points()).unwrap(), &device).unwrap();
        let inputs = points().require_grad();
        let gradient = inputs.grad(&map.forward(inputs.clone()).sum().backward()).unwrap();
        assert!(values(&gradient).iter().all(|value| value.is_finite()), "{kernel}");
    }
}

#[test]
fn the_record_carries_the_landmarks() {
    let (saved, other) = (Problem::new(6, 5, 3), Problem::new(6, 5, 4));
    let loaded = map(GAUSSIAN, &other).load_record(map(GAUSSIAN, &saved).into_record());
    assert_close(&loaded.forward(saved.inputs.clone()), &saved.explicit(GAUSSIAN), 1e-12, "A");
}

#[test]
fn an_f32_map_keeps_the_digits_of_f64_samples_with_an_offset() {
    let near = Problem::new(20, 5, 6);
    let landmarks = Landmarks::new(tensor(near.landmarks.points()) + 2f64.powi(30)).unwrap();
    let map = FeatureMap::new(GAUSSIAN, &landmarks, &Device::flex()).unwrap();
    let features = map.forward(near.inputs.clone() + 2f64.powi(30));
    assert_close(&features, &near.explicit(GAUSSIAN), 1e-5, "A");
}

#[test]
fn a_sample_outside_the_kernels_domain_gets_nan_and_no_number() {
    let problem = Problem::new(1, 5, 7);
    let spoiled = problem.inputs.clone().slice_fill([0..1, 2..3], f64::NAN);
    let root = Kernel::Polynomial { offset: -9.0, degree: 0.5 };
    let cases = KERNELS.map(|kernel| (kernel, &spoiled));
    for (kernel, inputs) in cases.into_iter().chain([(root, &problem.inputs)]) {
        let features = values(&map(kernel, &problem).forward(inputs.clone()));
        assert!(features.iter().all(|value| value.is_nan()), "{kernel}");
    }
}

#[test]
#[should_panic(expected = "expected 4 input columns, found 1")]
fn inputs_of_the_wrong_width_are_not_broadcast() {
    map(GAUSSIAN, &Problem::new(6, 5, 5)).forward(uniform([6, 1], 0));
}
