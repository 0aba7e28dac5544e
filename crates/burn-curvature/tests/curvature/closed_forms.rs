//! Hessians that are known in closed form, computed here with plain loops.

use crate::models::{Mlp, cross_entropy, labelled};
use crate::oracle::{
    assert_close, cast, dense, device, host, indices, random, relative_error, seeded,
};
use burn::module::{Module, Param, ParamGroup};
use burn::nn::loss::{BinaryCrossEntropyLossConfig, MseLoss, Reduction};
use burn::nn::{Linear, LinearConfig, PaddingConfig2d, conv::Conv2d, conv::Conv2dConfig};
use burn::optim::GradientsParams;
use burn::tensor::activation::softmax;
use burn::tensor::{DType, Tensor};
use burn_curvature::{Matrix, Objective, ObjectiveConfig, Parameters, model_output};

const ROWS: usize = 9;
const FEATURES: usize = 4;

/// Checks that the Hessian of `loss` on x·W is the mean over rows of x·xᵀ ⊗ `inner`(logits).
fn check(
    outputs: usize,
    loss: impl Fn(Tensor<2>) -> Tensor<1>,
    inner: impl Fn(&[f64], usize, usize) -> f64,
) {
    let device = device();
    let model = seeded(LinearConfig::new(FEATURES, outputs).with_bias(false).init(&device));
    let inputs = random([ROWS, FEATURES], 5, &device);
    let (x, logits) = (host(inputs.clone()), host(model.forward(inputs.clone())));
    let dim = FEATURES * outputs;
    let entry = |index: usize| {
        let (a, b) = (index / dim, index % dim);
        let rows = x.chunks(FEATURES).zip(logits.chunks(outputs));
        let terms =
            rows.map(|(x, z)| x[a / outputs] * x[b / outputs] * inner(z, a % outputs, b % outputs));
        terms.sum::<f64>() / ROWS as f64
    };
    let expected: Vec<f64> = (0..dim * dim).map(entry).collect();

    for (dtype, tolerance) in [(DType::F64, 1e-12), (DType::F32, 1e-5)] {
        let (model, inputs) = (cast(model.clone(), dtype), inputs.clone().cast(dtype));
        let objective =
            Objective::new(&model, &inputs, |m: &Linear, x| loss(m.forward(x))).unwrap();
        let hessian = dense(&objective);
        assert_eq!(hessian.dtype(), dtype);
        assert!(relative_error(&host(hessian), &expected) < tolerance);
    }
}

#[test]
fn least_squares() {
    let loss = |z: Tensor<2>| {
        let targets = random(z.dims(), 6, &z.device()).cast(z.dtype());
        MseLoss::new().forward(z, targets, Reduction::Mean)
    };
    check(2, loss, |_, i, j| if i == j { 1.0 } else { 0.0 });
}

#[test]
fn logistic() {
    let loss = |z: Tensor<2>| {
        let device = z.device();
        let criterion = BinaryCrossEntropyLossConfig::new().with_logits(true).init(&device);
        // Burn turns the labels into the device's default type.
        criterion.forward(z.cast(DType::F64), indices([ROWS, 1], 2, &device))
    };
    check(1, loss, |z, _, _| 1.0 / (2.0 + 2.0 * z[0].cosh()));
}

#[test]
fn softmax_regression() {
    let loss = |z: Tensor<2>| cross_entropy(z.clone(), indices([ROWS], 3, &z.device()));
    check(3, loss, |z, i, j| {
        let p = |class: usize| z[class].exp() / z.iter().map(|z| z.exp()).sum::<f64>();
        p(i) * (f64::from(i == j) - p(j))
    });
}

#[test]
fn gauss_newton_is_the_jacobian_around_the_criterion_plus_the_penalty() {
    let device = device();
    let (model, batch) = (Mlp::new(&device), labelled([6, 4], &device));
    let penalty = |weight: &Param<Tensor<2>>| weight.val().powi_scalar(4).sum();
    let loss = |model: &Mlp, batch| model.loss(batch) + penalty(&model.hidden.weight);
    let config = ObjectiveConfig::new().with_matrix(Matrix::GaussNewton);
    let got = dense(&config.init(&model, &batch, loss).unwrap());

    let layout = Parameters::of(&model, &ParamGroup::all()).unwrap();
    let mut diagonal = vec![0.0; layout.dim()];
    let hidden = host(model.hidden.weight.val().square() * 12.0);
    diagonal[..hidden.len()].copy_from_slice(&hidden);
    let plain = layout.device();
    let mut expected = Tensor::<2>::eye(layout.dim(), plain)
        * Tensor::<1>::from_data(&diagonal[..], plain).unsqueeze();
    for row in batch.0.iter_dim(0) {
        let logit_gradient = |class| {
            let logit = model.forward(row.clone()).narrow(1, class, 1).sum();
            layout.gradient(&GradientsParams::from_grads(logit.backward(), &model))
        };
        let jacobian: Tensor<2> = Tensor::stack((0..3).map(logit_gradient).collect(), 0);
        let p = softmax(model.valid().forward(row.without_autodiff()), 1);
        let inner = Tensor::<2>::eye(3, plain) * p.clone() - p.clone().transpose().matmul(p);
        expected = expected + jacobian.clone().transpose().matmul(inner).matmul(jacobian) / 6.0;
    }
    assert_close(got, expected, 1e-12);
}

#[test]
fn an_unmarked_network_ends_with_its_last_layer() {
    let device = device();
    let conv = Conv2dConfig::new([2, 2], [3, 3]).with_padding(PaddingConfig2d::Same).init(&device);
    let model = seeded((conv, LinearConfig::new(3, 3).init(&device)));
    let images = random([4, 2, 3, 3], 1, &device);
    type Network = (Conv2d, Linear);
    let endings: [fn(&Network, Tensor<4>) -> Tensor<4>; 3] = [
        |(_, linear), x| linear.forward(x),
        |(_, linear), x| x.matmul(linear.weight.val().unsqueeze()),
        |(conv, _), x| conv.forward(x.clone()) + x,
    ];
    for (index, ending) in endings.into_iter().enumerate() {
        let matrix = |matrix, mark: fn(Tensor<4>) -> Tensor<4>| {
            let loss = |model: &Network, x| {
                let hidden = model.1.forward(model.0.forward(x).tanh());
                mark(ending(model, hidden)).exp().mean() + model.0.weight.val().powi_scalar(4).sum()
            };
            dense(&ObjectiveConfig::new().with_matrix(matrix).init(&model, &images, loss).unwrap())
        };
        let unmarked = matrix(Matrix::GaussNewton, |x| x);
        assert_close(unmarked.clone(), matrix(Matrix::GaussNewton, model_output), 1e-12);
        let from_hessian = relative_error(&host(unmarked), &host(matrix(Matrix::Hessian, |x| x)));
        assert!(from_hessian > 1e-3, "ending {index}");
    }
}
