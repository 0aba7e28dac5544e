//! Draws on the device have their distribution, and owe nothing to Burn's generator.

use burn::tensor::{Device, Distribution, Tensor};
use burn_nystrom_device::Profile;
use rand::{SeedableRng, rngs::ChaCha8Rng};
use support::Backend;

const COUNT: usize = 400_003;

fn draw(distribution: Distribution, seed: u64, device: &Device) -> Vec<f64> {
    let values =
        Profile::GPU.draw(COUNT, distribution, &mut ChaCha8Rng::seed_from_u64(seed), device);
    values.unwrap().try_into_vec_as().unwrap()
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    values.sum::<f64>() / COUNT as f64
}

#[test]
fn each_distribution_has_its_mean_and_variance() {
    let moments = [
        (Distribution::Default, 0.5, 1.0 / 12.0),
        (Distribution::Uniform(-1.0, 5.0), 2.0, 3.0),
        (Distribution::Bernoulli(0.9), 0.9, 0.09),
        (Distribution::Normal(1.0, 2.0), 1.0, 4.0),
    ];
    for (distribution, centre, variance) in moments {
        let values = draw(distribution, 0, &Device::flex());
        assert_eq!(values.len(), COUNT);
        let scores = || values.iter().map(|value| (value - centre) / f64::sqrt(variance));
        assert!(mean(scores()).abs() < 0.007, "{distribution:?}");
        assert!((mean(scores().map(|it| it * it)) - 1.0).abs() < 0.02, "{distribution:?}");
    }
}

/// A sum of a row's and a column's number alone would give a matrix of low rank.
#[test]
fn normal_draws_have_the_spectrum_of_independent_ones() {
    let values = draw(Distribution::Normal(0.0, 1.0), 1, &Device::flex());
    let rows = Tensor::<1>::from_floats(&values[..64 * 4096], &Device::flex()).reshape([64, 4096]);
    let gram = rows.clone().matmul(rows.transpose()) / 4096.0;
    let worst: f64 = (gram - Tensor::eye(64, &Device::flex())).max_abs().into_scalar();
    assert!(worst < 0.08, "{worst}");
}

#[test]
fn the_generator_alone_decides() {
    let uniform = |seed| draw(Distribution::Default, seed, &Device::flex());
    assert!(uniform(0) == uniform(0) && uniform(0) != uniform(1));
}

#[test]
fn a_cpu_and_a_few_values_are_left_to_the_host() {
    let generator = &mut ChaCha8Rng::seed_from_u64(0);
    for (profile, count) in [(Profile::CPU, COUNT), (Profile::GPU, 1000)] {
        assert!(profile.draw(count, Distribution::Default, generator, &Device::flex()).is_none());
    }
}

#[test]
#[ignore = "needs a WGPU adapter"]
fn wgpu_draws_what_flex_does_and_leaves_burns_generator_alone() {
    let device = Backend::Wgpu.device().unwrap();
    let next = |before: &dyn Fn()| {
        device.seed(5);
        before();
        Tensor::<1>::random([8], Distribution::Default, &device).into_data()
    };
    let ours = || {
        let [here, there] = [&Device::flex(), &device].map(|it| draw(Distribution::Default, 0, it));
        assert!(here == there);
    };
    assert_eq!(next(&ours), next(&|| ()));
}
