//! Whole networks, and the ways in which users freeze, tie and adapt them.

use crate::models::{Labelled, Mlp, ResNet, labelled};
use crate::oracle::{
    Oracle, assert_agrees, assert_close, cast, dense, device, host, random, seeded,
};
use burn::module::{Lora, Module, ParamGroup};
use burn::nn::{Linear, LinearConfig};
use burn::tensor::{DType, Tensor};
use burn_curvature::{Objective, ObjectiveConfig, Operator};

/// Checks the model in `f64`, and in `f32` against the same oracle.
fn check<M: Module, const D: usize>(
    model: M,
    batch: Labelled<D>,
    loss: fn(&M, Labelled<D>) -> Tensor<1>,
) {
    assert_agrees(&model, &batch, &loss);
    let single = (batch.0.clone().cast(DType::F32), batch.1.clone());
    let objective =
        Objective::new(&cast(model.valid().train(), DType::F32), &single, loss).unwrap();
    assert!(Oracle::new(&model, &batch, &loss).error_of(&objective).unwrap() < 1e-4);
}

#[test]
fn mlp() {
    check(Mlp::new(&device()), labelled([7, 4], &device()), Mlp::loss);
}

#[test]
fn residual_network_in_training() {
    check(ResNet::new(&device()), labelled([4, 2, 6, 6], &device()), ResNet::loss);
}

#[test]
fn residual_network_with_frozen_stem_and_norms() {
    let frozen = ParamGroup::from_any_predicates(vec!["convolutions.0", "norms"]);
    check(
        ResNet::new(&device()).freeze_group(frozen),
        labelled([4, 2, 6, 6], &device()),
        ResNet::loss,
    );
}

#[test]
fn lora_adapters() {
    let model = seeded(Mlp::new(&device()).apply_lora(Lora::new(2, 4.0)));
    assert_agrees(&model, &labelled([7, 4], &device()), &Mlp::loss);
}

#[test]
fn a_frozen_layer_costs_what_cached_features_do() {
    let device = device();
    let model = Mlp::new(&device).freeze_group(ParamGroup::from_predicate("hidden"));
    let batch = labelled([7, 4], &device);
    let whole = Objective::new(&model, &batch, Mlp::loss).unwrap();
    let cached = (model.hidden.forward(batch.0.clone()).tanh(), batch.1.clone());
    let head_loss =
        |head: &Linear, (x, y): Labelled<2>| crate::models::cross_entropy(head.forward(x), y);
    let head = Objective::new(&model.output, &cached, head_loss).unwrap();
    assert_eq!(whole.cost().unwrap(), head.cost().unwrap());
    assert_close(dense(&whole), dense(&head), 1e-14);
}

#[test]
fn a_group_gives_its_block_of_the_hessian() {
    let (model, batch) = (Mlp::new(&device()), labelled([7, 4], &device()));
    let whole = dense(&Objective::new(&model, &batch, Mlp::loss).unwrap());
    let config = ObjectiveConfig::new().with_group(ParamGroup::from_predicate("output"));
    let block = dense(&config.init(&model, &batch, Mlp::loss).unwrap());
    assert_close(block, whole.slice([25..43, 25..43]), 1e-14);
}

#[test]
fn a_tied_parameter_counts_once() {
    let layer = seeded(LinearConfig::new(3, 3).init(&device()));
    let (tied, x) = ([layer.clone(), layer.clone()], random([5, 3], 5, &device()));
    let twice =
        |first: &Linear, second: &Linear, x| second.forward(first.forward(x).tanh()).sin().sum();
    let objective =
        Objective::new(&tied, &x, |[first, second], x| twice(first, second, x)).unwrap();
    assert_eq!(objective.parameters().dim(), 12);
    let loss = |layer: &Linear, x| twice(layer, layer, x);
    assert!(Oracle::new(&layer, &x, &loss).error_of(&objective).unwrap() < 1e-6);

    let [first, second] = objective.parameters().write(tied, objective.weights() + 1.0);
    assert_eq!(host(first.weight.val()), host(layer.weight.val() + 1.0));
    assert_eq!(host(first.weight.val()), host(second.weight.val()));
}

#[test]
fn unused_linear_and_constant_parts_have_zero_curvature() {
    let (model, x) = (Mlp::new(&device()), random([5, 4], 5, &device()));
    let zeros = |loss: fn(&Mlp, Tensor<2>) -> Tensor<1>| {
        let hessian = host(dense(&Objective::new(&model, &x, loss).unwrap()));
        hessian.chunks(43).filter(|row| row.iter().all(|&entry| entry == 0.0)).count()
    };
    assert_eq!(zeros(|model, x| model.hidden.forward(x).sin().sum()), 18);
    assert_eq!(zeros(|model, x| model.hidden.forward(x).sum()), 43);
    assert_eq!(zeros(|_, x| x.sum()), 43);
}

#[test]
fn half_precision_models_get_single_precision_curvature() {
    let (model, batch) = (Mlp::new(&device()), labelled([7, 4], &device()));
    for dtype in [DType::F16, DType::BF16] {
        let half = cast(model.clone(), dtype);
        let rounded = |to| (batch.0.clone().cast(dtype).cast(to), batch.1.clone());
        let (half_batch, exact_batch) = (rounded(dtype), rounded(DType::F64));
        let objective = Objective::new(&half, &half_batch, Mlp::loss).unwrap();
        assert_eq!(objective.curvature(&objective.weights()).unwrap().dtype(), DType::F32);
        let exact = cast(half.clone(), DType::F64);
        assert!(Oracle::new(&exact, &exact_batch, &Mlp::loss).error_of(&objective).unwrap() < 1e-4);
        let written = objective.parameters().write(half, objective.weights());
        assert_eq!(written.output.weight.val().dtype(), dtype);
    }
}
