//! The time of a sketch, without its products, and of a damped step, as d and m grow tenfold.

use std::hint::black_box;

use burn::tensor::{DType, Device, Distribution, Tensor};
use burn_curvature::Operator;
use burn_nystrom::{Probes, Sketch, SketchConfig, SketchSize};
use criterion::{BenchmarkId, Criterion, criterion_main};

/// A diagonal matrix, whose products cost next to nothing.
struct Diagonal(Tensor<1>);

impl Operator for Diagonal {
    fn dim(&self) -> usize {
        self.0.dims()[0]
    }

    fn device(&self) -> Device {
        self.0.device()
    }

    fn dtype(&self) -> DType {
        self.0.dtype()
    }

    fn apply(&self, vectors: Tensor<2>) -> burn_curvature::Result<Tensor<2>> {
        Ok(vectors * self.0.clone().unsqueeze())
    }
}

fn timings() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    for (dim, size) in [1_000, 10_000, 100_000].into_iter().flat_map(|dim| [(dim, 10), (dim, 100)])
    {
        let vector = Tensor::random([dim], Distribution::Uniform(0.1, 1.0), &Device::flex());
        let operator = Diagonal(vector.clone());
        let config = SketchConfig::new(SketchSize::Count(size), Probes::Gaussian);
        let take = |previous: &Sketch| config.sketch(&operator, previous, 1).expect("it is finite");
        let sketch = config.sketch(&operator, &Sketch::default(), 0).expect("it is finite");

        let id = |name| BenchmarkId::new(name, format!("d={dim},m={size}"));
        criterion
            .bench_with_input(id("sketch"), &sketch, |timer, sketch| timer.iter(|| take(sketch)));
        criterion.bench_with_input(id("update"), &sketch, |timer, sketch| {
            timer.iter(|| sketch.solve(black_box(vector.clone()), 1e-3));
        });
    }
}

criterion_main!(timings);
