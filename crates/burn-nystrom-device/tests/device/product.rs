//! Products keep f32's precision where the device's own do not.

use burn::tensor::{DType, Device, Distribution, Tensor};
use burn_nystrom_device::Profile;
use support::Backend;

/// The largest errors of the native and the full product, relative to the largest element.
fn errors(device: &Device, scale: f64) -> [f64; 2] {
    let draw = |shape| Tensor::<2>::random(shape, Distribution::Normal(0.0, 1.0), &Device::flex());
    let (left, right) = (draw([40, 30]) * scale, draw([30, 50]) / scale.sqrt());
    let exact = left.clone().cast(DType::F64).matmul(right.clone().cast(DType::F64));
    let [left, right] = [left, right].map(|it| Tensor::<2>::from_data(it.into_data(), device));
    let profile = Profile::of(device);
    [profile.native_matmul(left.clone(), right.clone()), profile.matmul(left, right)].map(|found| {
        let found = Tensor::<2>::from_data(found.into_data(), (&Device::flex(), DType::F64));
        ((found - exact.clone()).max_abs() / exact.clone().max_abs()).into_scalar()
    })
}

fn check_splitting(device: &Device) {
    for scale in [1.0, 1e-20, 1e30] {
        let [native, full] = Profile::CUDA.simulate(|| errors(device, scale));
        assert!((5e-5..2e-3).contains(&native) && full < 1e-6, "{scale}: {native:e}, {full:e}");
    }
}

#[test]
fn splitting_restores_what_tf32_loses() {
    check_splitting(&Device::flex());
}

#[test]
#[ignore = "needs a WGPU adapter"]
fn wgpu_splitting_restores_what_tf32_loses() {
    check_splitting(&Backend::Wgpu.device().unwrap());
}

#[test]
fn the_largest_numbers_are_split_without_overflow() {
    let [_, full] = Profile::CUDA.simulate(|| errors(&Device::flex(), 1e37));
    assert!(full < 2e-3, "{full:e}");
}

#[test]
fn the_probe_counts_the_bits_that_survive() {
    let device = Device::flex();
    for bits in [8, 11, 24] {
        let mut profile = Profile::GPU;
        profile.product_bits = bits;
        assert_eq!(profile.simulate(|| Profile::of(&device).measure_product_bits(&device)), bits);
    }
    assert_eq!(Profile::CUDA.measure_product_bits(&device), 24, "Flex itself rounds nothing");
}

#[test]
fn only_f32_is_rounded() {
    assert_eq!(Profile::CUDA.product_epsilon(DType::F32), 0.5f64.powi(10));
    assert_eq!(Profile::CUDA.product_epsilon(DType::F64), f64::EPSILON);
    assert_eq!(Profile::GPU.product_epsilon(DType::F32), f64::from(f32::EPSILON));
}

#[test]
#[should_panic(expected = "passes the buffer limit of 7000 bytes")]
fn a_simulated_limit_refuses_a_larger_result() {
    Profile::GPU.with_largest_buffer(7000).simulate(|| errors(&Device::flex(), 1.0));
}
