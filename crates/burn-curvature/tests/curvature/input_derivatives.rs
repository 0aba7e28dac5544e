//! Derivatives by the input, and their own derivatives by the weights.

use crate::models::Mlp;
use crate::oracle::{Oracle, assert_agrees, assert_close, curved, device, random, seeded};
use burn::module::Module;
use burn::nn::conv::Conv1dConfig;
use burn::nn::{BatchNormConfig, LayerNormConfig};
use burn::tensor::Tensor;
use burn::tensor::activation::{gelu, softmax};
use burn_curvature::{Error, InputDerivatives, Objective};

/// `derivative` differenced along one feature.
fn differenced(
    x: &Tensor<2>,
    feature: usize,
    derivative: impl Fn(Tensor<2>) -> Tensor<2>,
) -> Tensor<2> {
    let step = Tensor::<2>::eye(4, &x.device()).narrow(0, feature, 1) * 1e-5;
    (derivative(x.clone() + step.clone()) - derivative(x.clone() - step)) / 2e-5
}

#[test]
fn each_order_is_the_slope_of_the_one_before() {
    let (model, x) = (Mlp::new(&device()), random([6, 4], 5, &device()));
    let partial = |x, features: &[usize]| {
        InputDerivatives::new(&model, x, Mlp::forward).unwrap().partial(features).unwrap()
    };
    assert_close(partial(x.clone(), &[]), model.forward(x.clone()), 1e-14);
    for features in [&[2][..], &[0, 0], &[1, 3], &[0, 1, 0]] {
        let (last, earlier) = features.split_last().unwrap();
        assert_close(
            partial(x.clone(), features),
            differenced(&x, *last, |x| partial(x, earlier)),
            1e-7,
        );
    }
    let beyond = InputDerivatives::new(&model, x, Mlp::forward).unwrap().partial(&[4]);
    assert!(matches!(beyond, Err(Error::OutOfRange { .. })));
}

#[test]
fn gradient_and_hessian_equal_those_of_a_laplacian_written_by_hand() {
    let (model, x) = (Mlp::new(&device()), random([6, 4], 5, &device()));
    let recorded = |model: &Mlp, x| {
        let mut u = InputDerivatives::new(model, x, Mlp::forward).unwrap();
        curved(u.partial(&[0, 0]).unwrap() + u.partial(&[1, 1]).unwrap())
    };
    let by_hand = |model: &Mlp, x| {
        let hidden = model.hidden.forward(x).tanh();
        let bend = hidden.clone() * (hidden.square() - 1.0) * 2.0;
        let reach = model.hidden.weight.val().narrow(0, 0, 2).square().sum_dim(0);
        curved((bend * reach).matmul(model.output.weight.val()))
    };
    let objective = Objective::new(&model, &x, recorded).unwrap();
    assert!(Oracle::new(&model, &x, &by_hand).error_of(&objective).unwrap() < 1e-6);
    assert_agrees(&model, &x, &recorded);
}

#[test]
fn convolutions_and_norms_stay_differentiable() {
    let device = device();
    let norm = BatchNormConfig::new(3).init(&device).freeze();
    let model = seeded((
        Conv1dConfig::new(2, 3, 2).init(&device),
        LayerNormConfig::new(3).init(&device),
        norm,
    ));
    assert_agrees(&model, &random([3, 2, 4], 5, &device), &|model, x| {
        let mut u = InputDerivatives::new(model, x, |(convolution, layer, batch), x| {
            softmax(layer.forward(batch.forward(convolution.forward(x))), 2)
        })
        .unwrap();
        curved(model.2.forward(u.partial(&[1]).unwrap()) + u.partial(&[1, 2]).unwrap())
    });
    let model = Mlp::new(&device);
    assert_agrees(&model, &random([3, 4], 5, &device), &|model, x| {
        let forward = |model: &Mlp, x| model.output.forward(gelu(model.hidden.forward(x)));
        curved(InputDerivatives::new(model, x, forward).unwrap().partial(&[0, 0]).unwrap())
    });
}
