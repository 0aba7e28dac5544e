//! A vectorised exponential for tensors in main memory, where Burn's is one libm call a value.

use std::f32::consts::LOG2_E;

use burn::tensor::{DType, Tensor};
use burn_nystrom_device::Profile;
use faer::traits::pulp::Arch;

/// `exp(−rate · max(values, 0))`, on any device.
pub(crate) fn decay(values: Tensor<2>, rate: f64) -> Tensor<2> {
    let device = values.device();
    if device.is_autodiff() || values.dtype() != DType::F32 || !Profile::of(&device).is_cpu() {
        return values.clamp_min(0.0).mul_scalar(-rate).exp();
    }
    let mut data = values.into_data();
    let values = data.as_mut_slice::<f32>().expect("the dtype is f32");
    let factor = -rate as f32;
    Arch::new().dispatch(
        #[inline(always)]
        || {
            for value in values {
                *value = exp_of_nonpositive(factor * if *value < 0.0 { 0.0 } else { *value });
            }
        },
    );
    Tensor::from_data(data, (&device, DType::F32))
}

/// `exp(x) = 2ᵏ · exp(x − k ln 2)` for the whole number k nearest `x / ln 2`, with a Taylor
/// series for the second factor. It has no branch or call, so loops over it vectorise.
///
/// NaN stays NaN. Results below about 2e-19 are 0: their products would be subnormal, which many
/// CPUs handle slowly.
#[inline(always)]
fn exp_of_nonpositive(x: f32) -> f32 {
    /// Adding this rounds to a whole number, and leaves that number in the low bits.
    const ROUND: f32 = (3 << 22) as f32;
    /// ln 2 in two parts. The first is short, so that its product with k is exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = (std::f64::consts::LN_2 - LN_2_HIGH as f64) as f32;

    let rounded = x.mul_add(LOG2_E, ROUND);
    let whole = rounded - ROUND;
    let rest = whole.mul_add(-LN_2_LOW, whole.mul_add(-LN_2_HIGH, x));
    let series = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]
        .into_iter()
        .fold(1.0 / 5040.0, |sum: f32, term| sum.mul_add(rest, term));
    let power = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    if x < -43.0 { 0.0 } else { series * power }
}
