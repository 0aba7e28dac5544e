//! Frozen, unused, tied, normalised and half-precision models, and data in pieces.

use burn::module::{Module, Param, ParamGroup};
use burn::nn::{BatchNorm, BatchNormConfig, Linear};
use burn::tensor::DType;
use burn_curvature::{Matrix, Method, Stream, model_output};
use burn_nystrom::{MinimizerConfig, Outcome, minimize};

use crate::catalogue::*;

fn linear(inputs: usize, outputs: usize, seed: u64) -> Linear {
    let weight = tensor(&(gaussian(inputs, outputs, seed) * 0.5), &device(), DType::F32);
    Linear { weight: Param::from_tensor(weight), bias: None }
}

#[test]
fn frozen_unused_and_ungrouped_weights_keep_their_bits() {
    let problem = Logistic::new(60, 5);
    let other = || vector(&[0.1, 0.2, 0.3, 0.4, 0.5], DType::F32);
    let model = vec![problem.start(DType::F32), other().no_grad(), other(), other()];
    let loss = |model: &Vec<Vector>, batch| {
        Logistic::loss(&model[0], batch) + (model[1].val() * model[2].val()).sum()
    };
    let group = ParamGroup::from_ids(vec![model[0].id, model[3].id]);
    for method in methods() {
        let config = method.with_group(group.clone());
        let data = problem.data(DType::F32);
        let found = config.init().minimize(model.clone(), &data, loss).unwrap().model;
        assert!(relative_error(&column(found[0].val()), &problem.optimum()) < 2e-3);
        assert!(found[1..].iter().all(|it| column(it.val()) == column(other().val())));
        assert!(found[0].val().is_require_grad() && !found[1].val().is_require_grad());
    }
}

#[test]
fn a_tied_parameter_is_one_parameter() {
    let problem = Logistic::new(60, 6);
    let loss = |[a, b]: &[Vector; 2], batch: Rows| {
        (Logistic::loss(a, batch.clone()) + Logistic::loss(b, batch)) / 2.0
    };
    let (tied, data) = (problem.start(DType::F32), problem.data(DType::F32));
    let model = [tied.clone(), tied];
    let (solution, dims) =
        observed(&MinimizerConfig::new(), (model, &data), loss, |step| step.weights.dims());
    let [first, second] = solution.model.map(|it| column(it.val()));
    assert_eq!((dims[0], &first), ([6], &second));
    assert!(relative_error(&first, &problem.optimum()) < 2e-3);
}

#[test]
fn a_head_on_a_frozen_backbone_takes_the_path_of_the_head_alone() {
    let problem = Logistic::new(60, 6);
    let (backbone, data) = (linear(6, 6, 4).no_grad(), problem.data(DType::F32));
    let features = |backbone: &Linear, (x, y): Rows| (backbone.forward(x).tanh(), y);
    let cached = features(&backbone, data.clone());
    let weights = |step: &burn_nystrom::Step<'_>| column(step.weights.clone());
    for method in methods() {
        let config = method.with_sketch(columns(4)).with_max_steps(5);
        let head = problem.start(DType::F32);
        let (_, alone) = observed(&config, (head.clone(), &cached), Logistic::loss, weights);
        let (_, stacked) = observed(
            &config,
            ((backbone.clone(), head), &data),
            |(backbone, head), batch| Logistic::loss(head, features(backbone, batch)),
            weights,
        );
        assert_eq!((alone.len(), stacked.len()), (5, 5));
        assert!(alone.iter().zip(&stacked).all(|(a, b)| relative_error(a, b) < 1e-3));
    }
}

#[test]
fn dtypes_are_kept() {
    let problem = Logistic::new(60, 6);
    let cases = [(DType::F16, 0.1), (DType::BF16, 0.3), (DType::F64, 1e-7)];
    for (dtype, tolerance) in cases {
        let (start, data) = (problem.start(dtype), problem.data(dtype));
        let (solution, states) =
            observed(&MinimizerConfig::new(), (start, &data), Logistic::loss, |it| {
                it.weights.dtype()
            });
        assert_eq!(solution.model.val().dtype(), dtype);
        assert_eq!(states[0], if dtype == DType::F64 { dtype } else { DType::F32 });
        let error = relative_error(&column(solution.model.val()), &problem.optimum());
        assert!(error < tolerance && solution.steps < 200, "{dtype:?}: {error}");
    }
}

#[test]
fn running_statistics_end_as_those_of_the_data() {
    type Network = (Linear, BatchNorm, Linear);
    let forward = |(first, norm, last): &Network, x| last.forward(norm.forward(first.forward(x)));
    let loss = |model: &Network, (x, y): Rows| (forward(model, x) - y).square().mean();
    let (features, labels) = Logistic::new(40, 4).data(DType::F32);
    let data = (features * 3.0 + 2.0, labels);
    for momentum in [0.1, 0.01] {
        let norm = BatchNormConfig::new(3).with_momentum(momentum).init(&device());
        let model = (linear(4, 3, 1), norm, linear(3, 1, 2));
        let mut minimizer = MinimizerConfig::new().with_max_steps(12).init();
        let solution = minimizer.minimize(model, &data, loss).unwrap();

        let plain = (data.0.clone().without_autodiff(), data.1.clone().without_autodiff());
        let inference: f64 = loss(&solution.model.valid(), plain).into_scalar();
        assert!((inference / solution.loss - 1.0).abs() < 1e-3, "{inference} {}", solution.loss);
        loss(&solution.model, data.clone()).backward();
    }
}

#[test]
fn a_frozen_copy_keeps_its_statistics_and_an_empty_batch_adds_none() {
    let student = BatchNormConfig::new(4).init(&device());
    let teacher = student.valid();
    let (x, _) = Logistic::new(40, 4).data(DType::F32);
    let stream = Stream(|| [x.clone() + 5.0, burn::Tensor::empty([0, 4], &device())]);
    let loss = |[student, _]: &[BatchNorm; 2], x| (student.forward::<2>(x) - 1.0).square().mean();
    let solution = minimize([student, teacher], &stream, loss).unwrap();

    let means =
        solution.model.map(|norm| norm.running_mean.value_sync().mean().into_scalar::<f64>());
    let expected = x.mean().into_scalar::<f64>() + 5.0;
    assert!((means[0] - expected).abs() < 1e-3 && means[1] == 0.0, "{means:?}");
}

#[test]
fn a_stream_or_a_sample_for_the_curvature_leads_to_the_same_optimum() {
    let problem = Logistic::new(150, 8);
    let (start, (x, y)) = (problem.start(DType::F32), problem.data(DType::F32));
    let rows = |(at, len)| (x.clone().narrow(0, at, len), y.clone().narrow(0, at, len));
    let stream = Stream(|| [(0, 70), (70, 70), (140, 10)].into_iter().map(rows));
    let streamed = minimize(start.clone(), &stream, Logistic::loss).unwrap();

    let mut minimizer = MinimizerConfig::new().with_sketch(columns(8)).init();
    let sampled = minimizer.minimize_with_sample(start, &stream, &rows((0, 30)), Logistic::loss);
    let sampled = sampled.unwrap();
    // Only the final look takes its products on all rows.
    let share = (sampled.counts.work - sampled.counts.gradients as f64)
        / 2.0
        / sampled.counts.products as f64;
    assert!(0.2 < share && share < 0.8, "{share}");
    for solution in [streamed, sampled] {
        assert_eq!(solution.outcome, Outcome::Converged);
        assert!(relative_error(&column(solution.model.val()), &problem.optimum()) < 2e-3);
    }
}

#[test]
fn a_network_is_fitted_with_each_kind_of_curvature() {
    let forward = |[first, last]: &[Linear; 2], x| last.forward(first.forward(x).tanh());
    let loss =
        |model: &[Linear; 2], (x, y): Rows| (model_output(forward(model, x)) - y).square().mean();
    let inputs = tensor(&gaussian(100, 3, 0), &device(), DType::F32);
    let targets = forward(&[linear(3, 2, 1), linear(2, 1, 2)].no_grad(), inputs.clone());
    let data = (inputs, targets);
    let exact = MinimizerConfig::new;
    for objective in [
        exact(),
        exact().with_matrix(Matrix::GaussNewton),
        exact().with_method(Method::Differences),
    ] {
        let config = objective.with_max_steps(400);
        let model = [linear(3, 6, 3), linear(6, 1, 4)];
        let (solution, losses) = observed(&config, (model, &data), loss, |step| step.loss);
        assert!(solution.counts.products > 0);
        assert!(solution.loss < 1e-6 * losses[0], "{config}: {}", solution.loss);
    }
}

#[test]
fn a_long_run_on_few_weights_keeps_all_it_learns_and_beats_a_short_memory() {
    let layers = [[2, 8], [8, 8], [8, 1]];
    let model = layers.map(|shape| crate::minibatch::linear(shape, &device(), DType::F64));
    let inputs = tensor(&gaussian(200, 2, 0), &device(), DType::F64).tanh();
    let data = (inputs.clone(), (inputs.prod_dim(1) * 4.0).sin());
    let loss = |[first, second, last]: &[Linear; 3], (x, y): Rows| {
        (last.forward(second.forward(first.forward(x).tanh()).tanh()) - y).square().mean()
    };
    let config = MinimizerConfig::new().with_matrix(Matrix::GaussNewton).with_max_steps(1500);
    let (dense, products) =
        observed(&config, (model.clone(), &data), loss, |it| it.counts.products);
    let sketched: Vec<_> =
        (1..products.len()).filter(|&it| products[it] > products[it - 1]).collect();
    assert!(
        sketched.iter().all(|step| *step < 300),
        "the dense matrix needs no sketches: {sketched:?} {dense:?}"
    );
    let mut minimizer = config.with_pairs(Some(20)).with_sketch(columns(0)).init();
    let short = minimizer.minimize(model, &data, loss).unwrap();
    assert!(dense.loss < short.loss / 100.0, "{} against {}", dense.loss, short.loss);
}
