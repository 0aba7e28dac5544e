//! What Burn cannot record, or records wrongly if unattended, ends right or in a typed error.

use crate::models::{Labelled, Mlp, ResNet, cross_entropy, labelled};
use crate::oracle::{Oracle, assert_agrees, assert_close, dense, device, host, random};
use burn::module::{Module, Quantizer};
use burn::nn::{BatchNorm, BatchNormConfig, Dropout, DropoutConfig};
use burn::tensor::Tensor;
use burn::tensor::activation::relu;
use burn::tensor::quantization::{Calibration, QuantScheme};
use burn_curvature::{Error, Fixed, Matrix, Method, Objective, ObjectiveConfig, Operator};

type Loss<'a> = &'a dyn Fn(&Mlp, Labelled<2>) -> Tensor<1>;

fn refusal(config: ObjectiveConfig, loss: Loss) -> Error {
    config.init(&Mlp::new(&device()), &labelled([6, 4], &device()), loss).unwrap_err()
}

fn differences() -> ObjectiveConfig {
    ObjectiveConfig::new().with_method(Method::Differences)
}

#[test]
fn unrecordable_losses_are_named_and_differences_take_them() {
    let outside = random([6, 4], 8, &device());
    let cases: [(Loss, Error); 4] = [
        (
            &|model, batch| {
                let loss = model.loss(batch);
                assert!(loss.clone().into_scalar::<f64>() > 0.0);
                loss
            },
            Error::ReadsValue,
        ),
        (&|model, (x, y)| model.loss((x * outside.clone(), y)), Error::ForeignTensor),
        (&|model, (x, y)| model.loss((x.to_device(&device()), y)), Error::MovesTensor),
        (&|model, (x, y)| model.loss((x.without_autodiff(), y)), Error::SwitchesAutodiff),
    ];
    let (model, batch) = (Mlp::new(&device()), labelled([6, 4], &device()));
    for (loss, expected) in cases {
        assert_eq!(refusal(ObjectiveConfig::new(), loss), expected);
        let objective = differences().init(&model, &batch, loss).unwrap();
        assert!(Oracle::new(&model, &batch, loss).error_of(&objective).unwrap() < 1e-6);
    }
}

#[test]
fn misuse_is_named() {
    let (exact, gauss_newton) = (ObjectiveConfig::new, Matrix::GaussNewton);
    let many: Loss = &|model, (x, _)| model.forward(x).flatten(0, 1);
    assert_eq!(refusal(exact(), many), Error::NotScalar { elements: 18 });
    assert_eq!(refusal(differences(), many), Error::NotScalar { elements: 18 });
    assert_eq!(
        refusal(differences().with_matrix(gauss_newton), &Mlp::loss),
        Error::GaussNewtonByDifferences
    );
    assert_eq!(
        refusal(exact(), &|_, _| panic!("a bug")),
        Error::Panicked { message: "a bug".into() }
    );

    let (model, batch) = (Mlp::new(&device()), labelled([6, 4], &device()));
    assert_eq!(
        Objective::new(&model.valid(), &batch, Mlp::loss).unwrap_err(),
        Error::NothingTrainable
    );
    let objective = Objective::new(&model, &batch, Mlp::loss).unwrap();
    let curvature = objective.curvature(&objective.weights()).unwrap();
    let wrong = Error::Length { expected: 43, actual: 5 };
    assert_eq!(objective.evaluate(&random([5], 0, &device())).unwrap_err(), wrong);
    assert_eq!(curvature.apply(random([1, 5], 0, &device())).unwrap_err(), wrong);
    assert!(matches!(curvature.columns(&[43]), Err(Error::OutOfRange { .. })));
    assert!(matches!(curvature.columns(&[]), Err(Error::OutOfRange { .. })));
}

#[test]
fn quantized_weights_are_refused() {
    let Mlp { hidden, output } = Mlp::new(&device());
    let mut quantizer = Quantizer::new(Calibration::MinMax, QuantScheme::default());
    let hidden = crate::oracle::cast(hidden, burn::tensor::DType::F32).valid();
    let model = Mlp { hidden: hidden.quantize_weights(&mut quantizer), output };
    let batch = labelled([6, 4], &device());
    assert_eq!(Objective::new(&model, &batch, Mlp::loss).unwrap_err(), Error::Quantized);
}

#[test]
fn the_live_model_keeps_its_weights_device_and_statistics() {
    let (model, batch) = (ResNet::new(&device()), labelled([4, 2, 6, 6], &device()));
    let state = || {
        let statistics =
            model.norms.iter().flat_map(|norm| [&norm.running_mean, &norm.running_var]);
        let statistics: Vec<_> = statistics.map(|state| host(state.value_sync())).collect();
        (statistics, host(model.head.weight.val()), model.devices())
    };
    let before = state();
    for config in [ObjectiveConfig::new(), differences()] {
        let objective = config.init(&model, &batch, ResNet::loss).unwrap();
        objective.curvature(&(objective.weights() + 1.0)).unwrap().columns(&[0, 100]).unwrap();
        assert!(objective.updates_statistics());
        assert_eq!(state(), before);

        let mut frozen = model.clone();
        frozen.norms = frozen.norms.freeze();
        assert!(!config.init(&frozen, &batch, ResNet::loss).unwrap().updates_statistics());
    }
}

#[derive(Module, Debug)]
struct Regularised {
    mlp: Mlp,
    dropout: Dropout,
    norm: BatchNorm,
}

fn regularised(probability: f64) -> Regularised {
    let (dropout, norm) =
        (DropoutConfig::new(probability).init(), BatchNormConfig::new(3).init(&device()));
    Regularised { mlp: Mlp::new(&device()), dropout, norm }
}

#[test]
fn dropout_is_one_function_for_each_seed() {
    let (model, batch) = (regularised(0.4), labelled([6, 4], &device()));
    let loss =
        |model: &Regularised, (x, y): Labelled<2>| model.mlp.loss((model.dropout.forward(x), y));
    let objective =
        |seed| ObjectiveConfig::new().with_seed(seed).init(&model, &batch, loss).unwrap();
    let (first, hessian) = (objective(0), dense(&objective(0)));
    assert_close(hessian.clone().transpose(), hessian.clone(), 1e-13);
    assert_eq!(host(dense(&first)), host(hessian.clone()));
    assert_ne!(host(dense(&objective(1))), host(hessian.clone()));

    let vector = random([49], 9, first.parameters().device());
    let gradient =
        |step: f64| first.evaluate(&(first.weights() + vector.clone() * step)).unwrap().gradient;
    let slope = (gradient(1e-6) - gradient(-1e-6)) / 2e-6;
    assert_close(vector.clone().unsqueeze().matmul(hessian), slope.unsqueeze(), 1e-6);
    assert_eq!(differences().init(&model, &batch, loss).unwrap_err(), Error::RandomLoss);
}

fn moved<M: Module>(model: &M, (x, y): Labelled<2>) -> Labelled<2> {
    let device = &model.devices()[0];
    (x.to_device(device), y.to_device(device))
}

#[test]
fn moving_the_batch_to_the_models_device_is_recorded() {
    // The idle dropout is what a layer that met a moved input would look like.
    assert_agrees(&regularised(0.0), &labelled([6, 4], &device()), &|model, batch| {
        let (x, y) = moved(model, batch);
        cross_entropy(model.norm.forward(model.mlp.forward(model.dropout.forward(x))), y)
    });
}

#[test]
fn a_layer_in_training_on_a_moved_batch_is_refused_not_skipped() {
    let (model, batch) = (regularised(0.5), labelled([6, 4], &device()));
    let layers: [fn(&Regularised, Tensor<2>) -> Tensor<2>; 2] = [
        |model, x| model.mlp.forward(model.dropout.forward(x)),
        |model, x| model.norm.forward(x.narrow(1, 0, 3)),
    ];
    for forward in layers {
        let loss = |model: &Regularised, batch| {
            let (x, y) = moved(model, batch);
            cross_entropy(forward(model, x), y)
        };
        assert_eq!(Objective::new(&model, &batch, loss).unwrap_err(), Error::MovesTensor);
    }
}

#[test]
fn with_detach_the_product_is_the_derivative_of_burns_gradient() {
    assert_agrees(&Mlp::new(&device()), &random([6, 4], 5, &device()), &|model, x| {
        let logits = model.forward(x);
        (logits.clone() * logits.sin().detach()).sum()
    });
}

#[test]
fn a_masked_infinite_slope_stays_masked() {
    assert_agrees(&Mlp::new(&device()), &random([6, 4], 5, &device()), &|model, x| {
        let hidden = model.hidden.forward(x);
        let roots = relu(hidden.clone()).sqrt() + (-hidden).clamp_min(0.0).powf_scalar(0.7);
        model.output.forward(roots).sin().sum()
    });
}

#[test]
fn data_is_rounded_as_burn_rounds_it() {
    // 49 times its reciprocal is below 1.
    assert_agrees(
        &Mlp::new(&device()),
        &Tensor::<2>::full([49, 4], 49.0, &device()),
        &|model, x| {
            let ones = (x.clone() / 49.0).floor() + x.equal_elem(49.0).float().mean_dim(0).floor();
            model.forward(ones).sin().sum()
        },
    );
}

#[test]
fn more_recordings_than_burn_has_capture_devices() {
    let weight = burn::module::Param::from_tensor(random([1], 0, &device()));
    for _ in 0..=u16::MAX as usize + 1 {
        assert!(Objective::new(&weight, &(), |weight, ()| weight.val()).is_ok());
    }
}

#[test]
fn a_fixed_layer_in_training_on_a_moved_batch_is_refused_too() {
    let (model, dropout) = (Mlp::new(&device()), Fixed(DropoutConfig::new(0.5).init()));
    let loss = |model: &Mlp, (batch, dropout): (Labelled<2>, Fixed<Dropout>)| {
        let (x, y) = moved(model, batch);
        model.loss((dropout.forward(x), y))
    };
    let batch = (labelled([6, 4], &device()), dropout);
    assert_eq!(Objective::new(&model, &batch, loss).unwrap_err(), Error::MovesTensor);
}

#[test]
fn a_loss_that_changes_from_call_to_call_is_refused() {
    let calls = std::cell::Cell::new(1.0);
    let count = || calls.replace(calls.get() + 1.0);
    let losses: [Loss; 2] = [&|model, batch| model.loss(batch) * count(), &|model, (x, y)| {
        let noise = Tensor::<2>::from_data([[count()]], (&x.device(), x.dtype()));
        model.loss((x + noise, y))
    }];
    for loss in losses {
        assert_eq!(refusal(ObjectiveConfig::new(), loss), Error::LossChanges);
    }
}
