//! Seeded random programs with broadcasting: agreement, symmetry and linearity.

use crate::oracle::{Oracle, assert_close, cast, curved, device, error, indices, random};
use burn::module::Param;
use burn::tensor::activation::{gelu, log_softmax, relu, sigmoid};
use burn::tensor::{DType, Device, Tensor, s};
use burn_curvature::{Objective, Operator};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use support::Backend;

/// Every value broadcasts to this shape.
const FULL: [usize; 3] = [3, 4, 4];

/// Each step combines two earlier values into a new one.
fn program(seed: u64, weights: &[Param<Tensor<3>>], data: Tensor<3>) -> Tensor<1> {
    let mut generator = StdRng::seed_from_u64(seed);
    let mut values: Vec<Tensor<3>> = weights.iter().map(Param::val).chain([data]).collect();
    for _ in 0..10 {
        let a = values[generator.random_range(0..values.len())].clone();
        let b = values[generator.random_range(0..values.len())].clone();
        let axis = generator.random_range(0..3usize);
        let whole = |x: Tensor<3>| x.expand(FULL);
        let square = |x: Tensor<3>| x.clone().expand([x.dims()[0], 4, 4]);
        values.push(match generator.random_range(0..20) {
            0 => a + b,
            1 => a - b,
            2 | 3 => a * b,
            4 => a / (b.square() + 1.0),
            5 => square(a).matmul(square(b)) * 0.5,
            6 => a.tanh() * -1.5,
            7 => sigmoid(a) - b,
            8 => relu(a + 0.1) * b,
            9 => gelu(a) + b.sin(),
            10 => log_softmax(a, axis),
            11 => a.sum_dim(axis) * 0.5,
            12 => a.mean_dim(axis) - b,
            13 => a.swap_dims(1, 2),
            14 => whole(a).reshape([4, 3, 4]).swap_dims(0, 1),
            15 => a.max_dim(axis),
            16 => Tensor::cat(
                vec![whole(a).narrow(axis, 0, 1), whole(b).narrow(axis, 1, FULL[axis] - 1)],
                axis,
            ),
            17 => whole(a.clone())
                .mask_where(random(FULL, seed, &a.device()).greater_elem(0.0), whole(b)),
            18 => whole(a.clone()).select(axis, indices([FULL[axis]], FULL[axis], &a.device())),
            _ => whole(a).slice(s![.., ..;-1, ..]).cumsum(axis) * 0.5,
        });
    }
    values.into_iter().skip(weights.len()).map(curved).reduce(|a, b| a + b).unwrap()
}

/// A program's weights and data.
fn inputs(seed: u64, device: &Device) -> (Vec<Param<Tensor<3>>>, Tensor<3>) {
    let shapes = [FULL, [1, 4, 4], [3, 1, 4], [1, 4, 1], [1, 1, 1]];
    let weight =
        |(index, shape)| Param::from_tensor(random(shape, seed * 8 + index as u64, device));
    (shapes.into_iter().enumerate().map(weight).collect(), random([3, 4, 1], seed + 5_000, device))
}

/// Only Flex has fused loops. On ndarray the inputs pass through `f32`, hence the tolerance.
#[test]
fn random_programs_unfused() {
    let ndarray = Backend::Ndarray.device().unwrap().autodiff();
    for seed in 0..200 {
        let loss = |weights: &Vec<_>, data| program(seed, weights, data);
        let (weights, data) = inputs(seed, &ndarray);
        let (weights, data) = (cast(weights, DType::F64), data.cast(DType::F64));
        let objective = Objective::new(&weights, &data, loss).unwrap();
        let (weights, data) = inputs(seed, &device());
        let error = Oracle::new(&weights, &data, &loss).error_of(&objective).unwrap();
        assert!(error < 1e-4, "program {seed}: relative error {error:e}");
    }
}

#[test]
fn random_programs() {
    for seed in 0..200 {
        let (weights, data) = inputs(seed, &device());
        let loss = |weights: &Vec<_>, data| program(seed, weights, data);
        let error = error(&weights, &data, &loss).unwrap();
        assert!(error < 1e-6, "program {seed}: relative error {error:e}");

        let objective = Objective::new(&weights, &data, loss).unwrap();
        let curvature = objective.curvature(&objective.weights()).unwrap();
        let vectors = random([4, curvature.dim()], seed, &curvature.device());
        let products = curvature.apply(vectors.clone()).unwrap();
        let inner = vectors.clone().matmul(products.clone().transpose());
        assert_close(inner.clone().transpose(), inner, 1e-10);
        let mix = random([1, 4], seed, &curvature.device());
        assert_close(
            curvature.apply(mix.clone().matmul(vectors)).unwrap(),
            mix.matmul(products),
            1e-10,
        );
    }
}
