//! Differences of the gradient give the Hessian or an error, also where the loss is not smooth.

use crate::models::{Mlp, labelled};
use crate::oracle::{assert_close, cast, dense, device, random};
use burn::module::{Module, Param};
use burn::tensor::activation::{log_sigmoid, relu};
use burn::tensor::{DType, Tensor};
use burn_curvature::{Batch, Error, Method, Objective, ObjectiveConfig, Operator};
use burn_nystrom_device::Profile;
use std::cell::Cell;

type Weights = Param<Tensor<1>>;

fn differences() -> ObjectiveConfig {
    ObjectiveConfig::new().with_method(Method::Differences)
}

#[track_caller]
fn assert_exact<M: Module, B: Batch>(model: &M, batch: &B, loss: fn(&M, B) -> Tensor<1>) {
    let exact = dense(&Objective::new(model, batch, loss).unwrap());
    assert_close(dense(&differences().init(model, batch, loss).unwrap()), exact, 2e-2);
}

fn weights(values: [f64; 3], dtype: DType) -> Weights {
    Param::from_tensor(Tensor::from_data(values, (&device(), dtype)))
}

#[test]
fn a_kink_at_the_weights_or_near_them_adds_no_curvature() {
    for dtype in [DType::F64, DType::F32] {
        assert_exact(&weights([0.0, 1e-6, 1e-3], dtype), &(), |w, ()| {
            (w.val().abs() + relu(w.val()) + (w.val() - 0.5).square()).sum()
        });
    }
}

#[test]
fn a_network_of_relus_has_its_exact_hessian() {
    let (model, x) = (cast(Mlp::new(&device()), DType::F32), random([200, 4], 4, &device()));
    assert_exact(&model, &x.cast(DType::F32), |model, x| {
        model.output.forward(relu(model.hidden.forward(x))).square().mean()
    });
}

#[test]
fn a_steep_loss_gets_a_shorter_step() {
    assert_exact(&weights([0.0, 1e-3, -2e-3], DType::F32), &(), |w, ()| {
        -log_sigmoid(w.val() * 1e3).sum()
    });
}

#[test]
fn directions_without_curvature_are_no_kinks() {
    for dtype in [DType::F64, DType::F32] {
        assert_exact(&weights([0.0, 0.3, 0.7], dtype), &(), |w, ()| {
            let [a, b, c] = [0, 1, 2].map(|index| w.val().narrow(0, index, 1));
            a.powi_scalar(4) + b.square() + c.exp().log()
        });
    }
}

#[test]
fn kinks_at_every_step_are_refused() {
    let places = random([20_000, 1], 0, &device()).powi_scalar(3).cast(DType::F32);
    let loss = |w: &Weights, places: Tensor<2>| (places - w.val().unsqueeze()).abs().mean();
    let objective = differences().init(&weights([0.0; 3], DType::F32), &places, loss).unwrap();
    let product = objective.curvature(&objective.weights()).unwrap().columns(&[0]);
    assert_eq!(product.unwrap_err(), Error::NotSmooth);
}

#[test]
fn under_tf32_the_step_widens_until_rounding_is_small_beside_it() {
    let (model, x) = (cast(Mlp::new(&device()), DType::F32), random([200, 4], 4, &device()));
    let x = x.cast(DType::F32);
    let loss = |model: &Mlp, x: Tensor<2>| {
        let profile = Profile::of(&x.device());
        let hidden = profile.native_matmul(x, model.hidden.weight.val()).tanh();
        profile.native_matmul(hidden, model.output.weight.val()).square().mean()
    };
    let exact = dense(&Objective::new(&model, &x, loss).unwrap());
    let found = Profile::CUDA.simulate(|| dense(&differences().init(&model, &x, loss).unwrap()));
    assert_close(found, exact, 3e-2);
}

#[test]
fn on_a_gpu_a_loss_may_differ_by_the_order_of_its_sums_and_no_more() {
    let outcome = |profile: Profile, offset: f64, scale: f64, shift: f64| {
        let calls = Cell::new(0.0);
        let loss = |w: &Weights, ()| {
            calls.set(calls.get() + 1.0);
            w.val().square().sum() * (1.0 + scale * calls.get()) - offset + shift * calls.get()
        };
        let weights = weights([1.0, 0.0, 0.0], DType::F32);
        profile.simulate(|| differences().init(&weights, &(), loss).err())
    };
    assert_eq!(outcome(Profile::GPU, 0.0, 0.0, 1e-6), None);
    assert_eq!(outcome(Profile::GPU, 1.0, 0.0, 1e-6), None, "the terms cancel");
    assert_eq!(outcome(Profile::GPU, 0.0, 1e-4, 0.0), Some(Error::RandomLoss));
    assert_eq!(outcome(Profile::CPU, 0.0, 0.0, 1e-6), Some(Error::RandomLoss));
}

#[test]
fn the_length_of_a_vector_does_not_matter() {
    let (model, (x, y)) = (cast(Mlp::new(&device()), DType::F32), labelled([6, 4], &device()));
    let batch = (x.cast(DType::F32), y);
    let objective = differences().init(&model, &batch, Mlp::loss).unwrap();
    let hessian = objective.curvature(&objective.weights()).unwrap();
    let vector = random([1, 43], 3, &device());
    for length in [1e-24, 1e24] {
        let product = hessian.apply(vector.clone() * length).unwrap() / length;
        assert_close(product, hessian.apply(vector.clone()).unwrap(), 1e-3);
    }
}
