//! Bad input is refused with its cause.

use burn::tensor::{DType, Tensor, TensorData};
use burn_nystrom_kernel::*;

use crate::common::*;

fn problem() -> Problem {
    Problem::new(20, 3, 1)
}

#[test]
fn kernels() {
    for (name, parameters, cause) in [
        ("laplace", &[][..], "no kernel \"laplace\""),
        ("periodic", &[1.0], "Periodic(beta, frequency)"),
        ("linear", &[1.0], "with parameters [1.0]"),
        ("gaussian", &[0.0], "beta must be positive"),
        ("exponential", &[f64::INFINITY], "beta must be positive and finite"),
        ("periodic", &[1.0, f64::NAN], "frequency"),
        ("polynomial", &[f64::NAN, 2.0], "offset"),
        ("polynomial", &[0.0, -1.0], "degree"),
    ] {
        assert_refused(Kernel::named(name, parameters), cause);
    }
    let (problem, negative) = (problem(), Kernel::Gaussian { beta: -1.0 });
    assert_refused(problem.summarize(&config(negative)), "beta");
    assert_refused(FeatureMap::new(negative, &problem.landmarks, &problem.inputs.device()), "beta");
}

#[test]
fn a_fractional_degree_needs_a_non_negative_base() {
    let problem = problem();
    let root = |offset| Kernel::Polynomial { offset, degree: 0.5 };
    assert_refused(problem.summarize(&config(root(0.0))), "degree is fractional");
    let summary = problem.summary(root(4.0));
    problem.assert_summarized_by(&summary, 1e-12);
    let model = RidgeConfig::new(1.0).fit(&summary).unwrap();
    assert_refused(model.predict(&(problem.inputs * 100.0)), "degree is fractional");
}

#[test]
fn landmarks_and_bandwidths() {
    let Problem { inputs, landmarks, .. } = problem();
    assert_refused(LandmarksConfig::new(0).init(&inputs), "at least one landmark");
    assert_refused(LandmarksConfig::new(21).init(&inputs), "subsample of 20");
    assert_refused(LandmarksConfig::new(6).with_subsample(5).init(&inputs), "subsample of 5");
    assert_refused(LandmarksConfig::new(1).init(&uniform([5, 0], 0)), "inputs are empty");
    assert_refused(Landmarks::new(uniform([0, 4], 0)), "landmarks are empty");
    assert_refused(Bandwidth::nearest_neighbor(&uniform([1, 4], 0)), "two samples");
    let equal = uniform([1, 4], 0).repeat_dim(0, 9);
    let on_them = LandmarksConfig::new(2).init(&equal).unwrap();
    assert_refused(Bandwidth::nearest_landmark(&equal, &on_them), "all equal");
    assert_refused(Bandwidth::nearest_neighbor(&equal), "all equal");
    assert_refused(Bandwidth::nearest_landmark(&uniform([1, 4], 0), &landmarks), "two samples");
    assert_refused(Bandwidth::nearest_landmark(&uniform([9, 5], 0), &landmarks), "4 input columns");
}

#[test]
fn values_that_are_not_finite_are_located() {
    let Problem { inputs, targets, landmarks } = problem();
    let model = NmfConfig::new(2).fit(&problem().summary(GAUSSIAN)).unwrap();
    for value in [f64::NAN, f64::INFINITY, f64::NEG_INFINITY] {
        let spoil = |data: &Tensor<2>| data.clone().slice_fill([7..8, 1..2], value);
        let after_a_good_chunk =
            |bad| config(GAUSSIAN).stream(&landmarks, [(inputs.clone(), targets.clone()), bad]);
        assert_refused(
            after_a_good_chunk((spoil(&inputs), targets.clone())),
            "row 27 of the inputs",
        );
        assert_refused(
            after_a_good_chunk((inputs.clone(), spoil(&targets))),
            "row 27 of the targets",
        );
        assert_refused(LandmarksConfig::new(2).init(&spoil(&inputs)), "row 7 of the inputs");
        assert_refused(Landmarks::new(spoil(&inputs)), "row 7 of the landmarks");
        assert_refused(model.predict(&spoil(&inputs)), "row 7 of the inputs");
        assert_refused(model.score(&inputs, &spoil(&targets)), "row 7 of the targets");
    }
    let huge = (inputs * 1e25).cast(DType::F32);
    assert_refused(config(Kernel::Linear).summarize(&landmarks, &huge, &targets), "overflowed");
}

#[test]
fn shapes_and_settings_of_a_pass() {
    let problem = problem();
    let Problem { inputs, targets, landmarks } = &problem;
    let good = || (inputs.clone(), targets.clone());
    for (second, cause) in [
        ((uniform([20, 5], 0), targets.clone()), "expected 4 input columns, found 5"),
        ((inputs.clone(), uniform([19, 3], 0)), "expected 20 target rows, found 19"),
        ((inputs.clone(), uniform([20, 2], 0)), "expected 3 target columns, found 2"),
        ((inputs.clone().cast(DType::F32), targets.clone()), "different dtypes"),
    ] {
        assert_refused(config(GAUSSIAN).stream(landmarks, [good(), second]), cause);
    }
    assert_refused(config(GAUSSIAN).stream(landmarks, []), "inputs are empty");
    let no_outputs = uniform([20, 0], 0);
    assert_refused(config(GAUSSIAN).summarize(landmarks, inputs, &no_outputs), "targets are empty");
    assert_refused(SummaryConfig::new().stream(landmarks, [good()]), "needs a kernel");
    assert_refused(SummaryConfig::new().sweep(landmarks, &[], [good()]), "at least one beta");
    assert_refused(SummaryConfig::new().sweep(landmarks, &[1.0, 0.0], [good()]), "beta must be");
    assert_refused(config(Kernel::Linear).sweep(landmarks, &[1.0], [good()]), "no bandwidth");
    assert_refused(problem.summarize(&config(GAUSSIAN).with_block_rows(Some(0))), "one row");
    assert_refused(Problem::new(5, 100_000, 0).summarize(&config(GAUSSIAN)), "over the budget");

    let summary = problem.summary(GAUSSIAN);
    assert_refused(summary.block(inputs, 1), "no block 1 among 1");
    assert_refused(summary.block(&uniform([19, 4], 0), 0), "20 input rows");
    let model = NmfConfig::new(2).fit(&summary).unwrap();
    assert_refused(model.predict(&uniform([2, 5], 0)), "4 input columns");
    assert_refused(model.score(inputs, &uniform([20, 2], 0)), "3 target columns");
    assert_refused(model.score(inputs, &uniform([2, 3], 0)), "20 target rows");
}

#[test]
fn unlike_shards_do_not_merge() {
    let problem = problem();
    let mut summary = problem.summary(GAUSSIAN);
    let two_outputs = Problem { targets: uniform([20, 2], 0), ..problem.clone() };
    for (other, cause) in [
        (Problem::new(20, 3, 2).summary(GAUSSIAN), "landmarks differ"),
        (Problem::new(20, 4, 1).summary(GAUSSIAN), "landmarks differ"),
        (problem.summary(Kernel::Gaussian { beta: 0.71 }), "bandwidths differ"),
        (problem.summary(Kernel::Exponential { beta: 0.7 }), "kernels"),
        (two_outputs.summary(GAUSSIAN), "target columns"),
    ] {
        assert_refused(summary.merge(&other), cause);
        assert_eq!(summary, problem.summary(GAUSSIAN));
    }
}

#[test]
fn fits() {
    let summary = problem().summary(GAUSSIAN);
    let basis = |data: TensorData| NmfConfig::new(2).with_initial_basis(Some(data));
    let coefficients = |data: TensorData| NmfConfig::new(1).with_initial_coefficients(Some(data));
    for (config, cause) in [
        (NmfConfig::new(0), "rank"),
        (NmfConfig::new(usize::MAX), "rank must be from 1 to 3"),
        (NmfConfig::new(2).with_tolerance(-1.0), "tolerance"),
        (NmfConfig::new(2).with_tolerance(f64::NAN), "tolerance"),
        (NmfConfig::new(2).with_max_iterations(0), "one iteration"),
        (basis([[1.0, 0.0]; 3].into()), "column 1 of the initial basis is zero"),
        (basis([[1.0, -1.0]; 3].into()), "basis must not be negative"),
        (basis([[1.0, f64::NAN]; 3].into()), "basis must be finite"),
        (basis([[1.0, 1.0]; 2].into()), "shape (3, 2), not (2, 2)"),
        (basis([1.0; 6].into()), "2 dimensions"),
        (coefficients([[1.0, -1.0, 1.0]].into()), "coefficients must not be negative"),
        (coefficients([[0.0; 3]].into()), "row 0 of the initial coefficients is zero"),
        (coefficients([[1.0, 1.0]].into()), "shape (1, 3)"),
        (
            coefficients([[100.0; 3]].into()).with_normalization(Normalization::None),
            "worse than a response of zero",
        ),
        (coefficients([[1e200; 3]].into()), "overflowed"),
    ] {
        assert_refused(config.fit(&summary), cause);
    }
    assert_refused(RidgeConfig::new(0.0).fit(&summary), "penalty must be positive");

    let with_targets = |targets| Problem { targets, ..problem() }.summary(GAUSSIAN);
    assert_refused(NmfConfig::new(2).fit(&with_targets(uniform([20, 3], 0))), "negative");
    assert_refused(NmfConfig::new(2).fit(&with_targets(uniform([20, 1], 0).abs())), "rank 1");
}
