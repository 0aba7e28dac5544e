//! Networks and the data that they learn.

mod layer;
mod network;
mod samples;
mod sources;
mod workload;

use burn::tensor::Device;
use rand::{SeedableRng, rngs::ChaCha8Rng};

pub use layer::Shape;
pub use network::{Network, Verdict};
pub use samples::Samples;
pub use workload::Workload;

const CLASSES: usize = 10;

/// A data set and the layers of the network that learns it.
#[derive(Clone, Debug)]
pub struct Problem {
    /// The training rows.
    pub train: Samples,
    /// Other rows from the same source.
    pub test: Samples,
    /// The network.
    pub shapes: Vec<Shape>,
}

impl Problem {
    /// A small convolutional classifier of shifted, noisy patterns, on this many generated `rows`.
    pub fn patterns(rows: usize, device: &Device) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(5);
        let draw = sources::patterns(12, &mut random);
        let [train, test] = [(); 2].map(|()| {
            let (inputs, labels): (Vec<_>, _) = (0..rows).map(|_| draw(&mut random)).unzip();
            Samples::labelled(rows, inputs.concat(), labels, device)
        });
        let shapes = vec![Shape::Pooled(1, 6), Shape::Pooled(6, 12), Shape::Linear(108, CLASSES)];
        Self { train, test, shapes }
    }

    /// A tanh network that fits a smooth function without noise, on this many generated `rows`.
    pub fn waves(rows: usize, device: &Device) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(7);
        let draw = sources::waves(3, &mut random);
        Self::valued(draw, rows, dense(&[3, 48, 48, 1], Shape::Tanh), device, random)
    }

    /// A physics-informed tanh network for Δu = f on a square, with u = 0 on its edge, on this many
    /// generated points.
    pub fn poisson(rows: usize, device: &Device) -> Self {
        let shapes = [dense(&[2, 32, 32, 32, 1], Shape::Tanh), vec![Shape::Laplacian]].concat();
        Self::valued(sources::poisson(), rows, shapes, device, ChaCha8Rng::seed_from_u64(7))
    }

    fn valued(
        draw: sources::Draw<f32>,
        rows: usize,
        shapes: Vec<Shape>,
        device: &Device,
        mut random: ChaCha8Rng,
    ) -> Self {
        let [train, test] = [(); 2].map(|()| {
            let (inputs, values): (Vec<_>, _) = (0..rows).map(|_| draw(&mut random)).unzip();
            Samples::valued(inputs.concat(), values, device)
        });
        Self { train, test, shapes }
    }

    /// The network on the data's device, with Burn's default initialisation under `seed`.
    pub fn network(&self, seed: u64) -> Network {
        Network::new(&self.shapes, &self.train, seed)
    }
}

/// Linear layers between these `widths`, with an `activation` after all but the last.
pub fn dense(widths: &[usize], activation: Shape) -> Vec<Shape> {
    let layers = widths.windows(2).flat_map(|pair| [activation, Shape::Linear(pair[0], pair[1])]);
    layers.skip(1).collect()
}
