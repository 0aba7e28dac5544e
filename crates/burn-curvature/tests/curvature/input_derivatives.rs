//! Derivatives by the input, and their own derivatives by the weights.

use crate::models::Mlp;
use crate::oracle::{Oracle, assert_agrees, assert_close, curved, device, random, seeded};
use burn::module::Module;
use burn::nn::attention::{MhaInput, MultiHeadAttentionConfig};
use burn::nn::conv::Conv1dConfig;
use burn::nn::{BatchNormConfig, LayerNormConfig, Linear, LinearConfig};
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

/// A GPU's way to multiply by one column must not enter a recording, which may run anywhere.
#[test]
fn a_recorded_network_of_one_output_costs_what_its_forward_pass_does() {
    let layer = seeded(LinearConfig::new(40, 1).init(&device()));
    let x = random([100, 40], 5, &device());
    let elements = |loss: fn(&Linear, Tensor<2>) -> Tensor<1>| {
        Objective::new(&layer, &x, loss).unwrap().cost().unwrap().elements
    };
    let found = elements(|layer, x| {
        let mut u = InputDerivatives::new(layer, x, Linear::forward).unwrap();
        u.partial(&[]).unwrap().square().mean()
    });
    let expected = elements(|layer, x| layer.forward(x).square().mean());
    assert!(found < 1.2 * expected, "{found} against {expected}");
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
        Conv1dConfig::new(1, 3, 2).init(&device),
        LayerNormConfig::new(3).init(&device),
        norm,
    ));
    assert_agrees(&model, &random([3, 1, 4], 5, &device), &|model, x| {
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

type Forward = fn(&Mlp, Tensor<2>) -> Tensor<2>;

fn refusal(forward: Forward) -> Error {
    InputDerivatives::new(&Mlp::new(&device()), random([6, 4], 5, &device()), forward).unwrap_err()
}

#[test]
fn a_network_that_mixes_rows_is_refused() {
    let cases: [(Forward, &str); 7] = [
        (|model, x| model.forward(x.clone() - x.mean_dim(0)), "a mean"),
        (
            |model, x| softmax(x.clone().matmul(x.clone().transpose()), 1).matmul(model.forward(x)),
            "attention",
        ),
        (|model, x| model.forward(x).cumsum(0), "cumsum"),
        (|model, x| model.forward(x).max_dim(0), "a maximum"),
        (|model, x| model.forward(x.clone() - x.narrow(0, 0, 1)), "different rows"),
        (|model, x| model.forward(x.clone().narrow(0, 1, 5) * x.narrow(0, 0, 5)), "different rows"),
        (|model, x| model.forward(x.reshape([4, 6]).transpose()), ""),
    ];
    for (forward, cause) in cases {
        let error = refusal(forward);
        assert!(matches!(error, Error::MixesRows { axis: 0, .. }), "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }

    let (norm, x) = (BatchNormConfig::new(4).init(&device()), random([6, 4], 5, &device()));
    let error = InputDerivatives::new(&norm, x, |norm, x| norm.forward(x)).unwrap_err();
    assert!(error.to_string().contains("batch normalisation in training"), "{error}");

    let attention = MultiHeadAttentionConfig::new(4, 2).with_dropout(0.0).init(&device());
    let error = InputDerivatives::new(&attention, random([2, 3, 4], 5, &device()), |layer, x| {
        layer.forward(MhaInput::self_attn(x)).context
    });
    assert!(matches!(error, Err(Error::MixesRows { axis: 1, .. })), "{error:?}");
}

#[test]
fn rows_may_be_rearranged() {
    let networks: [Forward; 6] = [
        |model, x| {
            model.output.forward(model.hidden.forward(x.reshape([2, 3, 4])).sin()).flatten(0, 1)
        },
        |model, x| {
            model.forward(x).transpose().flatten::<1>(0, 1).sin().reshape([3, 6]).transpose()
        },
        |model, x| {
            let both = model.forward(Tensor::cat(vec![x.clone(), -x], 0));
            both.clone().narrow(0, 0, 6) * both.narrow(0, 6, 6)
        },
        |model, x| Tensor::cat(x.iter_dim(0).map(|row| model.forward(row)).collect(), 0),
        |model, x| {
            let order = Tensor::from_ints([5, 0, 1, 4, 3, 2], &x.device());
            model.forward(x.select(0, order))
        },
        // Attention among the features of one row.
        |model, x| {
            let tokens = x.reshape([6, 2, 2]);
            let shares = softmax(tokens.clone().matmul(tokens.clone().transpose()), 2);
            model.forward(shares.matmul(tokens).flatten(1, 2))
        },
    ];
    let (model, x) = (Mlp::new(&device()), random([6, 4], 5, &device()));
    for forward in networks {
        let slope = InputDerivatives::new(&model, x.clone(), forward).unwrap().partial(&[1]);
        assert_close(slope.unwrap(), differenced(&x, 1, |x| forward(&model, x)), 1e-7);
    }
}

#[test]
fn weights_behind_a_detach_get_no_gradient() {
    let networks: [Forward; 2] = [
        |model, x| model.output.forward(model.hidden.forward(x).tanh().detach()),
        |model, x| model.output.forward(model.hidden.forward(x.clone()).detach()) * x.sum_dim(1),
    ];
    let (model, x) = (Mlp::new(&device()), random([6, 4], 5, &device()));
    for forward in networks {
        let slope = |model: &Mlp, x| {
            InputDerivatives::new(model, x, forward).unwrap().partial(&[0]).unwrap()
        };
        assert_close(slope(&model, x.clone()), differenced(&x, 0, |x| forward(&model, x)), 1e-7);

        let loss = |model: &Mlp, x| curved(slope(model, x));
        let gradients = loss(&model, x.clone()).backward();
        assert!(model.hidden.weight.grad(&gradients).is_none());
        assert!(model.output.weight.grad(&gradients).is_some());
        assert_agrees(&model, &x, &loss);
    }
}

#[test]
fn frozen_weights_and_a_model_in_validation_may_be_detached_at_will() {
    let (model, x) = (Mlp::new(&device()), random([6, 4], 5, &device()));
    let pair = [model.clone(), model.no_grad()];
    let forward = |[live, prior]: &[Mlp; 2], x: Tensor<2>| {
        live.forward(x.clone()) * prior.forward(x).detach()
    };
    let expected = differenced(&x, 0, |x| forward(&pair, x));
    for (pair, x) in [(pair.clone(), x.clone()), (pair.valid(), x.without_autodiff())] {
        let slope = InputDerivatives::new(&pair, x, forward).unwrap().partial(&[0]).unwrap();
        assert_close(slope, expected.clone(), 1e-7);
    }
}

#[test]
fn a_detach_of_some_uses_is_refused() {
    let cases: [(Forward, &str); 4] = [
        (|model, x| model.forward(x.clone()) * model.forward(x).detach(), "`hidden.weight`"),
        (
            |model, x| {
                let hidden = model.hidden.forward(x);
                model.output.forward(hidden.clone() + (hidden.clone().sin() - hidden).detach())
            },
            "`hidden.weight`",
        ),
        (
            |model, x| {
                let output = model.forward(x);
                output.clone() / output.detach().max_dim(1)
            },
            "`hidden.weight`",
        ),
        (|model, x| model.forward(x.clone() * x.detach()), "the input"),
    ];
    for (forward, tensor) in cases {
        assert_eq!(refusal(forward), Error::PartlyDetached { tensor: tensor.into() });
    }
}
