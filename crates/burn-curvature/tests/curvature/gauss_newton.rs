//! Without a mark, or with one in a bad place, the Gauss-Newton matrix is right or refused.

use crate::models::Mlp;
use crate::oracle::{dense, device, host, indices, random, relative_error, seeded};
use burn::module::Param;
use burn::nn::loss::Reduction::Mean;
use burn::nn::loss::*;
use burn::nn::transformer::{TransformerEncoderConfig, TransformerEncoderInput};
use burn::nn::{BatchNormConfig, conv::Conv1dConfig};
use burn::tensor::activation::{gelu, log_softmax, relu, sigmoid, softmax, softplus};
use burn::tensor::module::adaptive_avg_pool1d;
use burn::tensor::{Int, Tensor};
use burn_curvature::{
    Error, InputDerivatives, Matrix, ObjectiveConfig, Result, SpectrumConfig, model_output,
};

type Criterion = fn(Tensor<2>) -> Tensor<1>;
type Function = fn(Tensor<2>) -> Tensor<2>;
type Loss = fn(&Mlp, Tensor<2>) -> Tensor<1>;
type Penalty = fn(&Mlp) -> Tensor<1>;

const UNMARKED: Function = |x| x;

fn matrix(matrix: Matrix, loss: impl Fn(&Mlp, Tensor<2>) -> Tensor<1>) -> Result<Tensor<2>> {
    let (model, inputs) = (Mlp::new(&device()), random([6, 4], 4, &device()));
    Ok(dense(&ObjectiveConfig::new().with_matrix(matrix).init(&model, &inputs, loss)?))
}

fn gauss_newton(loss: impl Fn(&Mlp, Tensor<2>) -> Tensor<1>) -> Result<Tensor<2>> {
    matrix(Matrix::GaussNewton, loss)
}

/// Checks that `loss` has one matrix whether it is handed the mark or not.
#[track_caller]
fn assert_needs_no_mark(name: &str, loss: impl Fn(&Mlp, Tensor<2>, Function) -> Tensor<1>) {
    let [unmarked, marked] = [UNMARKED, model_output].map(|mark| {
        let matrix = gauss_newton(|model, x| loss(model, x, mark));
        host(matrix.unwrap_or_else(|error| panic!("{name}: {error}")))
    });
    assert!(relative_error(&unmarked, &marked) < 1e-12, "{name}");
}

/// Checks that `loss` is refused without the mark, and has no negative eigenvalue with it.
#[track_caller]
fn assert_needs_a_mark(name: &str, loss: impl Fn(&Mlp, Tensor<2>, Function) -> Tensor<1>) {
    let unmarked = gauss_newton(|model, x| loss(model, x, UNMARKED));
    assert_eq!(unmarked.err(), Some(Error::UnmarkedNetwork), "{name}");
    let marked = gauss_newton(|model, x| loss(model, x, model_output)).unwrap();
    let values = SpectrumConfig::new().eigenpairs(&marked, 43).unwrap().values;
    assert!(values[0] > 0.01 && values.iter().all(|&it| it > -1e-10), "{name}: {values:?}");
}

fn targets(like: &Tensor<2>) -> Tensor<2> {
    random(like.dims(), 6, &like.device())
}

fn bits(like: &Tensor<2>) -> Tensor<2, Int> {
    indices(like.dims(), 2, &like.device())
}

fn mse(z: Tensor<2>) -> Tensor<1> {
    MseLoss::new().forward(z.clone(), targets(&z), Mean)
}

fn classes(config: CrossEntropyLossConfig, z: Tensor<2>) -> Tensor<1> {
    config.init(&z.device()).forward(z.clone(), indices([6], 3, &z.device()))
}

fn binary(config: BinaryCrossEntropyLossConfig, z: Tensor<2>) -> Tensor<1> {
    config.init(&z.device()).forward(z.clone(), bits(&z))
}

fn decay(model: &Mlp) -> Tensor<1> {
    (model.hidden.weight.val().square().sum() + model.output.weight.val().square().sum()) * 1e-4
}

#[test]
fn ordinary_criteria_and_penalties_need_no_mark() {
    use {BinaryCrossEntropyLossConfig as Binary, CrossEntropyLossConfig as Classes};
    let criteria: [(&str, Criterion); 18] = [
        ("squared error", mse),
        ("after ReLU", |z| mse(relu(z))),
        ("weighted", |z| (targets(&z).abs() * z.clone() * z).mean()),
        ("its root", |z| mse(z).sqrt()),
        ("a 3-norm", |z| z.abs().powi_scalar(3).sum_dim(1).powf_scalar(1.0 / 3.0).mean()),
        ("Huber", |z| HuberLossConfig::new(0.5).init().forward(z.clone(), targets(&z), Mean)),
        ("smooth L1", |z| SmoothL1LossConfig::new().init().forward(z.clone(), targets(&z)).mean()),
        ("Lp", |z| LpLossConfig::new(2.5).init().forward(z.clone(), targets(&z), Mean)),
        ("log cosh", |z| (targets(&z) - z).cosh().log().mean()),
        ("Poisson", |z| (z.clone().exp() - bits(&z).float() * z).mean()),
        ("soft margin", |z| SoftMarginLoss::new().forward(z.clone(), targets(&z).sign(), Mean)),
        ("cross-entropy", |z| classes(Classes::new(), z)),
        ("with every option", |z| {
            let weighted = Classes::new().with_weights(Some(vec![1.0, 2.0, 0.5]));
            classes(weighted.with_smoothing(Some(0.1)).with_pad_tokens(Some(vec![1])), z)
        }),
        ("on probabilities", |z| classes(Classes::new().with_logits(false), softmax(z, 1))),
        ("binary", |z| binary(Binary::new().with_logits(true).with_smoothing(Some(0.1)), z)),
        ("binary on probabilities", |z| binary(Binary::new(), sigmoid(z))),
        ("binary by hand", |z| -((-z).exp() + 1.0).recip().log().mean()),
        ("KL", |z| {
            let targets = softmax(targets(&z), 1);
            KLDivLossConfig::new().init().forward(log_softmax(z, 1), targets, Mean)
        }),
    ];
    let penalties: [Penalty; 3] = [decay, |it| decay(it).log1p(), |it| decay(it).zeros_like()];
    for (name, criterion) in criteria {
        for penalty in penalties {
            assert_needs_no_mark(name, |model, x, mark| {
                criterion(mark(model.forward(x))) + penalty(model)
            });
        }
    }
}

#[test]
fn a_linear_differential_equation_needs_no_mark_and_another_does() {
    let derivatives = |model: &Mlp, x| {
        let forward = |model: &Mlp, x: Tensor<2>| {
            model.forward(x.clone()) * (-x.narrow(1, 0, 1).square() + 1.0)
        };
        let mut u = InputDerivatives::new(model, x, forward).unwrap();
        [&[][..], &[0, 0], &[1, 1]].map(|features| u.partial(features).unwrap())
    };
    assert_needs_no_mark("linear", |model, x, mark| {
        let [u, xx, yy] = derivatives(model, x);
        mse(mark(xx + yy - u * 2.0))
    });
    assert_needs_a_mark("with a product", |model, x, mark| {
        let [u, xx, yy] = derivatives(model, x);
        mse(mark(xx + u * yy))
    });
}

#[test]
fn what_follows_the_last_layer_is_not_taken_for_the_criterion() {
    let endings: [(&str, Function); 10] = [
        ("sigmoid", sigmoid),
        ("tanh", Tensor::tanh),
        ("GELU", gelu),
        ("exp", Tensor::exp),
        ("square", |z| z.square()),
        ("softplus", |z| softplus(z, 1.0)),
        ("softmax", |z| softmax(z, 1)),
        ("a length", |z| z.square().sum_dim(1).sqrt()),
        ("a unit vector", |z| z.clone() / z.square().sum_dim(1).sqrt()),
        ("a product", |z| z.clone().narrow(1, 0, 1) * z.narrow(1, 1, 1)),
    ];
    for (name, ending) in endings {
        assert_needs_a_mark(name, |model, x, mark| mse(mark(ending(model.forward(x)))));
    }
    assert_needs_a_mark("a mixture", |model, x, mark| {
        -mark(sigmoid(model.forward(x)).mean_dim(1)).log().mean()
    });
}

#[test]
fn a_product_in_the_criterion_is_not_taken_for_a_layer() {
    let criteria: [(&str, Criterion); 4] = [
        ("rᵀr", |r| r.clone().matmul(r.transpose()).sum()),
        ("its square", |r| r.clone().matmul(r.transpose()).square().sum()),
        ("weighted squares", |r| r.clone().square().matmul(targets(&r).abs().transpose()).sum()),
        ("rᵀAr", |r| {
            let half = random([18, 18], 7, &r.device());
            r.clone().matmul(half.clone().transpose().matmul(half)).matmul(r.transpose()).sum()
        }),
    ];
    for (name, criterion) in criteria {
        assert_needs_a_mark(name, |model, x, mark| {
            criterion(mark(model.forward(x)).reshape([1, 18])) + decay(model)
        });
    }
    assert_needs_a_mark("a penalty on WᵀW", |model, x, mark| {
        let weight = model.output.weight.val();
        mse(mark(model.forward(x))) + weight.clone().transpose().matmul(weight).square().sum()
    });
}

#[test]
fn a_network_without_layers_is_judged_from_its_weights() {
    let (weights, x) =
        (Param::from_tensor(random([1, 4], 0, &device())), random([6, 4], 1, &device()));
    let matrix = |matrix, ending: Function| {
        let loss = |w: &Param<Tensor<2>>, x: Tensor<2>| mse(ending((x * w.val()).sum_dim(1)));
        let objective = ObjectiveConfig::new().with_matrix(matrix).init(&weights, &x, loss);
        objective.map(|objective| host(dense(&objective)))
    };
    assert_eq!(
        matrix(Matrix::GaussNewton, UNMARKED),
        Ok(matrix(Matrix::Hessian, UNMARKED).unwrap())
    );
    assert_eq!(matrix(Matrix::GaussNewton, Tensor::sin), Err(Error::UnmarkedNetwork));
}

#[test]
fn a_mark_in_a_bad_place_is_refused() {
    let losses: [(&str, Loss); 6] = [
        ("on the input", |model, x| mse(model.forward(model_output(x)))),
        ("on a hidden layer", |model, x| {
            mse(model.output.forward(model_output(model.hidden.forward(x).tanh())))
        }),
        ("on the rows' losses", |model, x| model_output(model.forward(x).square()).mean()),
        ("on the loss", |model, x| model_output(mse(model.forward(x)))),
        ("thrown away", |model, x| {
            let output = model.forward(x);
            model_output(output.clone());
            mse(output)
        }),
        ("on one output of two", |model, x| {
            mse(model_output(model.forward(x.clone()))) + mse(model.forward(x * 2.0))
        }),
    ];
    for (name, loss) in losses {
        let refusal = gauss_newton(|model, x| loss(model, x) + decay(model)).err();
        assert_eq!(refusal, Some(Error::UnmarkedNetwork), "{name}");
        assert!(matrix(Matrix::Hessian, loss).is_ok(), "{name}");
    }
}

#[test]
fn a_marked_target_that_is_detached_is_a_constant() {
    let bootstrapped = gauss_newton(|model, x| {
        let target = model_output(model.forward(-x.clone())).detach();
        (model_output(model.forward(x)) - target).square().mean()
    });
    let fixed = gauss_newton(|model, x| mse(model.forward(x)));
    assert!(relative_error(&host(bootstrapped.unwrap()), &host(fixed.unwrap())) < 1e-12);
}

#[test]
fn networks_that_end_in_a_pooling_or_follow_attention_need_no_mark() {
    let device = device();
    let encoder = TransformerEncoderConfig::new(4, 4, 2, 1).with_dropout(0.1).init(&device);
    let (conv, norm) =
        (Conv1dConfig::new(2, 3, 2).init(&device), BatchNormConfig::new(3).init(&device));
    let model = seeded((encoder, conv, norm));
    let inputs = random([6, 2, 4], 4, &device);
    let [unmarked, marked] = [UNMARKED, model_output].map(|mark| {
        let config = ObjectiveConfig::new().with_matrix(Matrix::GaussNewton);
        let objective = config.init(&model, &inputs, |(encoder, conv, norm), x| {
            let maps = norm.forward(conv.forward(encoder.forward(TransformerEncoderInput::new(x))));
            let pooled = adaptive_avg_pool1d(gelu(maps), 1).flatten(1, 2);
            classes(CrossEntropyLossConfig::new(), mark(pooled))
        });
        host(dense(&objective.unwrap()))
    });
    assert!(relative_error(&unmarked, &marked) < 1e-12);
}
