//! Where the generated problems' rows come from.

use std::f32::consts::PI;

use rand::{RngExt, rngs::ChaCha8Rng};
use rand_distr::StandardNormal;

use super::CLASSES;

/// Draws one row: its inputs, and its label or value.
pub(super) type Draw<T> = Box<dyn Fn(&mut ChaCha8Rng) -> (Vec<f32>, T)>;

fn normal(count: usize, spread: f32, random: &mut ChaCha8Rng) -> Vec<f32> {
    random.sample_iter(StandardNormal).take(count).map(|draw: f32| draw * spread).collect()
}

/// The product of a row-major matrix and a vector.
fn multiply(matrix: &[f32], vector: &[f32]) -> Vec<f32> {
    matrix
        .chunks(vector.len())
        .map(|row| row.iter().zip(vector).map(|(a, b)| a * b).sum())
        .collect()
}

/// Noise images with one 4×4 pattern, that of their class, added at a random place.
pub(super) fn patterns(side: usize, random: &mut ChaCha8Rng) -> Draw<i32> {
    const SIZE: usize = 4;
    let patterns = normal(CLASSES * SIZE * SIZE, 1.0, random);
    Box::new(move |random| {
        let label = random.random_range(0..CLASSES);
        let [top, left] = [(); 2].map(|()| random.random_range(0..=side - SIZE));
        let mut image = normal(side * side, 0.5, random);
        for (index, value) in patterns[label * SIZE * SIZE..][..SIZE * SIZE].iter().enumerate() {
            image[(top + index / SIZE) * side + left + index % SIZE] += value;
        }
        (image, label as i32)
    })
}

/// The sum of four random plane waves on the cube [−1, 1]^`inputs`, without noise.
pub(super) fn waves(inputs: usize, random: &mut ChaCha8Rng) -> Draw<f32> {
    const WAVES: usize = 4;
    let frequencies = normal(WAVES * inputs, PI / (inputs as f32).sqrt(), random);
    let phases = normal(WAVES, PI, random);
    Box::new(move |random| {
        let point: Vec<f32> = (0..inputs).map(|_| random.random_range(-1.0..1.0)).collect();
        let angles = multiply(&frequencies, &point).into_iter().zip(&phases);
        let value = angles.map(|(angle, phase)| (angle + phase).sin() / 2.0).sum();
        (point, value)
    })
}

/// Points of the square [−1, 1]², with the Laplacian of sin πx·sin πy + ½·cos(πx/2)·sin 2πy over π².
pub(super) fn poisson() -> Draw<f32> {
    Box::new(|random| {
        let point = [(); 2].map(|()| random.random_range(-1.0..1.0));
        let [x, y] = point.map(|coordinate: f32| PI * coordinate);
        (point.into(), -2.0 * x.sin() * y.sin() - 2.125 * (x / 2.0).cos() * (2.0 * y).sin())
    })
}
