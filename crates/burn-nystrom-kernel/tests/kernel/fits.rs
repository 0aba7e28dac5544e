//! What the reference values do not cover: other starts, ridge regression, support and selection.

use burn::tensor::{DType, Tensor};
use burn_nystrom_kernel::*;

use crate::common::*;

fn signed_problem() -> Problem {
    let problem = Problem::new(300, 25, 1);
    Problem { targets: problem.targets - 1.1, ..problem }
}

#[test]
fn ridge_zeroes_the_gradient_of_its_objective() {
    let problem = signed_problem();
    let model = RidgeConfig::new(0.3).fit(&problem.summary(GAUSSIAN)).unwrap();
    let (features, weights) = (problem.explicit(GAUSSIAN), tensor(model.coefficients()));
    let residual = features.clone().matmul(weights.clone().transpose()) - problem.targets.clone();
    let gradient = residual.clone().transpose().matmul(features) + weights * 0.3;
    assert_close(&gradient, &gradient.zeros_like(), 1e-10, "gradient");

    let score = model.score(&problem.inputs, &problem.targets).unwrap();
    let error = residual.square().sum().into_scalar();
    let got = [model.report().objective, score.mean_squared_error * 900.0];
    assert_values_close(&got, &[error, error], 1e-10, "squared error");
}

#[test]
fn ridge_refuses_a_penalty_that_f32_rounding_would_swamp() {
    let (problem, wide) = (Problem::new(3000, 60, 2), Kernel::Gaussian { beta: 0.02 });
    let single = Problem { inputs: problem.inputs.clone().cast(DType::F32), ..problem.clone() };
    let (single, double) = (single.summary(wide), problem.summary(wide));
    let Err(Error::IllConditioned { minimum }) = RidgeConfig::new(1e-6).fit(&single) else {
        panic!("the penalty was accepted");
    };
    assert!(RidgeConfig::new(1e-6).fit(&double).is_ok());

    let error = |summary| {
        let model = RidgeConfig::new(1.01 * minimum).fit(summary).unwrap();
        model.score(&problem.inputs, &problem.targets).unwrap().mean_squared_error
    };
    assert!((error(&single) / error(&double) - 1.0).abs() < 0.05);
    // A well-conditioned summary takes any penalty.
    let narrow = Problem { inputs: problem.inputs.cast(DType::F32), ..problem };
    assert!(RidgeConfig::new(1e-12).fit(&narrow.summary(Kernel::Gaussian { beta: 5.0 })).is_ok());
}

#[test]
fn the_signed_fit_descends_towards_least_squares_on_signed_targets() {
    let summary = signed_problem().summary(Kernel::Gaussian { beta: 2.0 });
    let least = RidgeConfig::new(1e-9).fit(&summary).unwrap().report().objective;
    for normalization in [
        Normalization::ColumnSums,
        Normalization::ColumnNorms,
        Normalization::TotalSum,
        Normalization::None,
    ] {
        let config = NmfConfig::new(3).with_signed(true).with_normalization(normalization);
        let model = config.fit(&summary).unwrap();
        let report = model.report();
        println!("{report}; least squares {least}; norm {}", summary.target_squared_norm());
        assert!(report.converged && (least..1.1 * least).contains(&report.objective));
        assert!(report.history.windows(2).all(|pair| pair[1] <= pair[0]));
        assert!(values(&tensor(model.basis())).iter().all(|&value| value >= 0.0));
    }
}

#[test]
fn the_signed_fit_of_non_negative_targets_improves_on_the_non_negative_one() {
    let problem = Problem::new(300, 25, 3);
    let summary = problem.summary(Kernel::Gaussian { beta: 1.0 });
    let least = RidgeConfig::new(1e-9).fit(&summary).unwrap().report().objective;
    let plain = NmfConfig::new(3).fit(&summary).unwrap();
    let signed = NmfConfig::new(3).with_signed(true).fit(&summary).unwrap();
    let report = signed.report();
    assert_eq!(report.method, FitMethod::Signed);
    assert!(report.history[0] <= plain.report().objective);
    assert!(report.objective < least.midpoint(plain.report().objective), "{report}");
    assert!(values(&tensor(signed.coefficients())).iter().any(|&value| value < 0.0));
}

#[test]
fn a_basis_of_free_size_fits_as_well_as_a_normalized_one() {
    for seed in 0..4 {
        let smooth = Problem::new(300, 25, seed);
        let classes = Problem { targets: one_hot(&in_disc(&smooth.inputs), 2), ..smooth.clone() };
        for summary in [smooth.summary(GAUSSIAN), classes.summary(GAUSSIAN)] {
            let config = NmfConfig::new(summary.outputs());
            let want = config.fit(&summary).unwrap().report().objective;
            for normalization in [Normalization::TotalSum, Normalization::None] {
                let config = config.clone().with_normalization(normalization);
                let report = config.fit(&summary).unwrap().report().clone();
                assert!(report.converged && report.objective < 1.05 * want, "{report}");
                assert!(report.history.windows(2).all(|pair| pair[1] <= pair[0]));
            }
        }
    }
}

#[test]
fn a_single_output_keeps_the_basis_at_one() {
    let problem = Problem::new(100, 8, 4);
    let summary = Problem { targets: problem.targets.narrow(1, 0, 1), ..problem }.summary(GAUSSIAN);
    for signed in [false, true] {
        let config = NmfConfig::new(1).with_signed(signed).with_normalization(Normalization::None);
        let model = config.fit(&summary).unwrap();
        assert_eq!(values(&tensor(model.basis())), [1.0]);
        assert!(model.report().objective < 0.3 * summary.target_squared_norm());
    }
}

#[test]
fn the_start_copes_with_few_distinct_targets_and_with_zero_rows() {
    let problem = Problem::new(90, 8, 5);
    let first_two = one_hot(&[0, 1].repeat(45), 3);
    let zero_rows = one_hot(&[0, 1, 3].repeat(30), 3);
    for targets in [first_two, zero_rows] {
        let summary = Problem { targets, ..problem.clone() }.summary(GAUSSIAN);
        let model = NmfConfig::new(3).fit(&summary).unwrap();
        assert_close(&tensor(model.basis()).sum_dim(0), &tensor([[1.0; 3]]), 1e-12, "column sums");
        assert!(model.report().objective < summary.target_squared_norm());
    }
}

#[test]
fn an_output_that_is_almost_always_zero_is_still_fitted() {
    let problem = Problem::new(50_000, 4, 6);
    let rare = problem.targets.slice_fill([1..50_000, 2..3], 0.0);
    let summary = Problem { targets: rare, ..problem }.summary(GAUSSIAN);
    let basis = tensor(NmfConfig::new(2).fit(&summary).unwrap().basis());
    assert!(rows(&basis)[2].iter().any(|&value| value > 0.0));
}

#[test]
fn a_fit_that_runs_out_of_iterations_says_so() {
    let summary = signed_problem().summary(GAUSSIAN);
    let model = NmfConfig::new(3).with_signed(true).with_max_iterations(2).fit(&summary).unwrap();
    assert!(!model.report().converged);
    assert!(model.report().to_string().contains("did NOT converge in 2 iterations"));
}

#[test]
fn a_far_sample_has_no_support_and_no_class() {
    let problem = Problem::new(100, 8, 7);
    let summary = problem.summary(GAUSSIAN);
    // At 6 the features are tiny but not zero, in f32 as in f64.
    let inputs = tensor([[0.0; 4], [6.0; 4], [1e3; 4]]);
    let targets = one_hot(&[0, 0, 0], 3);
    let signed = NmfConfig::new(3).with_signed(true);
    for model in
        [NmfConfig::new(3).fit(&summary), signed.fit(&summary), RidgeConfig::new(1.0).fit(&summary)]
    {
        for inputs in [inputs.clone(), inputs.clone().cast(DType::F32)] {
            let model = model.as_ref().unwrap();
            let prediction = model.predict(&inputs).unwrap();
            assert_eq!(prediction.supported, [true, false, false]);
            assert!(matches!(prediction.classes[..], [Some(_), None, None]));
            let totals = prediction.probability.sum_dim(1);
            assert_close(&totals, &tensor([[1.0], [0.0], [0.0]]), 1e-6, "probabilities");
            let score = model.score(&inputs, &targets).unwrap();
            assert!(score.unsupported == 2 && score.accuracy.unwrap() < 0.34);
        }
    }
}

#[test]
fn selection_follows_its_criterion_and_passes_over_failures() {
    let label = |inputs: Tensor<2>| {
        let targets = one_hot(&in_disc(&inputs), 2);
        (inputs, targets)
    };
    let (training, (inputs, targets)) = (label(uniform([400, 2], 8)), label(uniform([200, 2], 9)));
    let landmarks = LandmarksConfig::new(30).init(&training.0).unwrap();
    let betas = Bandwidth::nearest_landmark(&training.0, &landmarks).unwrap().candidates();
    let summaries = SummaryConfig::new().sweep(&landmarks, &betas, [training]).unwrap();
    let fit = |summary: &Summary| {
        let rank = if summary.kernel().beta() == Some(betas[0]) { 0 } else { 2 };
        NmfConfig::new(rank).fit(summary)
    };

    let by_error = Criterion::SquaredError.select(&summaries, fit, &inputs, &targets).unwrap();
    let by_accuracy = Criterion::Accuracy.select(&summaries, fit, &inputs, &targets).unwrap();
    assert!(by_error.trials[0].score.is_err());
    for trial in &by_error.trials[1..] {
        let score = trial.score.as_ref().unwrap();
        assert!(by_error.score.mean_squared_error <= score.mean_squared_error);
        assert!(by_accuracy.score.accuracy >= score.accuracy);
    }
    assert!(by_accuracy.score.accuracy.unwrap() > 0.9);
    assert_eq!(by_accuracy.model.score(&inputs, &targets).unwrap(), by_accuracy.score);

    assert_refused(Criterion::Accuracy.select(&summaries[..1], fit, &inputs, &targets), "rank");
    assert_refused(Criterion::Accuracy.select(&[], fit, &inputs, &targets), "no summaries");
}

#[test]
fn small_targets_are_fitted_as_long_as_large_ones() {
    let problem = Problem::new(300, 25, 1);
    let relative_error = |scale: f64| {
        let scaled = Problem { targets: problem.targets.clone() * scale, ..problem.clone() };
        let model = NmfConfig::new(3).fit(&scaled.summary(GAUSSIAN)).unwrap();
        model.report().objective / scale.powi(2)
    };
    assert!((relative_error(1e-4) / relative_error(1.0) - 1.0).abs() < 0.02);
}
