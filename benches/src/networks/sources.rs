//! Where the problems' rows come from.

use std::f32::consts::PI;

use rand::{RngExt, rngs::ChaCha8Rng};
use rand_distr::{Gumbel, StandardNormal};

use super::CLASSES;

/// Draws one row: its inputs, and its label or value.
type Draw = Box<dyn Fn(&mut ChaCha8Rng) -> (Vec<f32>, f32)>;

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

/// Correlated features whose k-th principal variance falls as 1/k, and labels drawn from the
/// softmax of a random tanh network with these `widths`.
pub(super) fn teacher(widths: &[usize], random: &mut ChaCha8Rng) -> Draw {
    let features = widths[0];
    let mixing = normal(features * features, 0.5, random);
    let layer = |pair: &[usize]| normal(pair[0] * pair[1], (pair[0] as f32).sqrt().recip(), random);
    let layers: Vec<_> = widths.windows(2).map(layer).collect();
    let gumbel = Gumbel::new(0.0, 1.0).expect("the scale is positive");
    Box::new(move |random| {
        let sources = normal(features, 1.0, random).into_iter().zip(1..);
        let sources: Vec<f32> = sources.map(|(draw, k)| draw / (k as f32).sqrt()).collect();
        let inputs = multiply(&mixing, &sources);
        let logits = layers[1..].iter().fold(multiply(&layers[0], &inputs), |hidden, layer| {
            multiply(layer, &hidden.into_iter().map(f32::tanh).collect::<Vec<_>>())
        });
        let scores = logits.iter().map(|logit| 6.0 * logit + random.sample(gumbel)).enumerate();
        let (label, _) = scores.max_by(|a, b| a.1.total_cmp(&b.1)).expect("there are classes");
        (inputs, label as f32)
    })
}

/// Noise images with one 4×4 pattern, that of their class, added at a random place.
pub(super) fn patterns(side: usize, random: &mut ChaCha8Rng) -> Draw {
    const SIZE: usize = 4;
    let patterns = normal(CLASSES * SIZE * SIZE, 1.0, random);
    Box::new(move |random| {
        let label = random.random_range(0..CLASSES);
        let [top, left] = [(); 2].map(|()| random.random_range(0..=side - SIZE));
        let mut image = normal(side * side, 0.5, random);
        for (index, value) in patterns[label * SIZE * SIZE..][..SIZE * SIZE].iter().enumerate() {
            image[(top + index / SIZE) * side + left + index % SIZE] += value;
        }
        (image, label as f32)
    })
}

/// The sum of four random plane waves on the cube [−1, 1]^`inputs`, without noise.
pub(super) fn waves(inputs: usize, random: &mut ChaCha8Rng) -> Draw {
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
