//! Large random tensors, made where they are used.
//!
//! Burn's own draws come from one generator for the whole process, so they would change the user's
//! dropout masks and could not be seeded apart. Here each element is a hash of two numbers from a
//! private generator, one for its row and one for its column. Only those are uploaded.

use burn::tensor::{DType, Device, Distribution, FloatDType, Int, Tensor, TensorData};
use rand::{Rng, RngExt};

use crate::Profile;

/// Up to this many elements, an upload takes less than the hash's launches.
const FEW: usize = 1 << 16;
/// The elements that share a row's number.
const ROW: usize = 1 << 12;
/// The shifts and multipliers of Wellons's `lowbias32`.
const ROUNDS: [(i32, u32); 2] = [(16, 0x7feb_352d), (15, 0x846c_a68b)];

impl Profile {
    /// `count` f32 values from `distribution`, which `generator` alone decides. `None` where drawing
    /// them on the host is quicker: on a CPU, and if they are few.
    pub fn draw(
        &self,
        count: usize,
        distribution: Distribution,
        generator: &mut impl Rng,
        device: &Device,
    ) -> Option<Tensor<1>> {
        if !self.is_gpu() || count <= FEW {
            return None;
        }
        let mut uniform = || uniform(count, generator, device);
        Some(match distribution {
            Distribution::Default => uniform(),
            Distribution::Uniform(low, high) => uniform() * (high - low) + low,
            Distribution::Bernoulli(share) => uniform().lower_scalar(share).cast(FloatDType::F32),
            // Box and Muller's transform.
            Distribution::Normal(mean, spread) => {
                let radius = ((uniform().neg() + 1.0).log() * -2.0).clamp_min(0.0).sqrt();
                radius * (uniform() * std::f64::consts::TAU).cos() * spread + mean
            }
        })
    }
}

/// Values from 0 to just below 1.
fn uniform(count: usize, generator: &mut impl Rng, device: &Device) -> Tensor<1> {
    let mut numbers = |shape: [usize; 2]| {
        let values = (0..shape[0] * shape[1]).map(|_| generator.random::<i32>()).collect();
        Tensor::<2, Int>::from_data(TensorData::new(values, shape), (device, DType::I32))
    };
    // Shifts are signed, so the mask takes off the copies of the sign.
    let top = |bits: Tensor<2, Int>, shift: i32| {
        bits.bitwise_right_shift_scalar(shift).bitwise_and_scalar((u32::MAX >> shift) as i32)
    };
    let start = numbers([count.div_ceil(ROW), 1]) + numbers([1, ROW]);
    let hash = ROUNDS.into_iter().fold(start, |bits, (shift, factor)| {
        top(bits.clone(), shift).bitwise_xor(bits) * factor as i32
    });
    let values = top(hash, 8).cast(FloatDType::F32);
    (values * 0.5f64.powi(24)).reshape([-1]).narrow(0, 0, count)
}
