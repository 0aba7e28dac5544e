//! What a run reports is true, and its limits hold.

use std::cell::Cell;
use std::ops::ControlFlow;

use burn::config::Config;
use burn::tensor::{DType, Tensor};
use burn_curvature::Stream;
use burn_nystrom::{MinimizerConfig, Outcome};

use crate::catalogue::*;

#[test]
fn each_step_reports_the_truth() {
    let problem = Logistic::new(60, 10);
    let (start, data) = (problem.start(DType::F64), problem.data(DType::F64));
    let config = MinimizerConfig::ngd1()
        .with_sketch(columns(4))
        .with_refresh_interval(Some(2))
        .with_max_steps(5);
    let (solution, steps) = observed(&config, (start.clone(), &data), Logistic::loss, |step| {
        let (loss, gradient, _) = problem.derivatives(&column(step.load(start.clone()).val()));
        assert!((step.loss - loss).abs() < 1e-12);
        assert!((step.gradient_norm - gradient.norm_l2()).abs() < 1e-12);
        assert_eq!((step.rank, step.counts.products), (4, 4 * step.step.div_ceil(2)));
        (step.gradient_norm, step.damping, step.step_size)
    });
    assert!(steps.windows(2).all(|pair| pair[1].1 == 0.1 * pair[0].0));
    let trials: f64 = steps.iter().map(|step| 1.0 - step.2.log2()).sum();
    assert_eq!(solution.counts.gradients as f64, 1.0 + trials);
    assert_eq!(solution.counts.work, 1.0 + trials + 2.0 * 12.0);
    assert_eq!((solution.outcome, solution.steps), (Outcome::StepLimit, 5));
}

#[test]
fn each_counted_gradient_is_one_pass_over_the_data() {
    let (problem, passes) = (Logistic::new(60, 10), Cell::new(0));
    let stream = Stream(|| {
        passes.set(passes.get() + 1);
        std::iter::once(problem.data(DType::F32))
    });
    let config = MinimizerConfig::new().with_sketch(columns(0));
    let (solution, steps) =
        observed(&config, (problem.start(DType::F32), &stream), Logistic::loss, |step| {
            (passes.get() - step.counts.gradients, step.counts.products)
        });
    assert!(steps.len() > 5 && steps.iter().all(|setup| *setup == (steps[0].0, 0)));
    assert!(solution.counts.products > 0, "only the final look takes any");
}

#[test]
fn the_budget_is_never_passed() {
    let problem = Logistic::new(100, 40);
    let data = problem.data(DType::F32);
    for (method, budget) in
        methods().into_iter().flat_map(|it| [1.0, 7.5, 20.0].map(|b| (it.clone(), b)))
    {
        let mut minimizer = method.with_budget(Some(budget)).init();
        let solution =
            minimizer.minimize(problem.start(DType::F32), &data, Logistic::loss).unwrap();
        assert_eq!(solution.outcome, Outcome::BudgetSpent);
        assert!(solution.counts.work <= budget);
    }
}

#[test]
fn no_budget_is_passed_by_the_checks_of_a_stream_and_of_the_minimum() {
    let problem = Logistic::new(30, 3);
    let stream = Stream(|| [problem.data(DType::F32)]);
    let solve = |budget| {
        let mut minimizer = MinimizerConfig::new().with_budget(budget).init();
        minimizer.minimize(problem.start(DType::F32), &stream, Logistic::loss).unwrap()
    };
    let work = solve(None).counts.work as u32;
    for budget in (1..work).map(f64::from) {
        assert!(solve(Some(budget)).counts.work <= budget);
    }
    assert_eq!(solve(Some(f64::from(work + 1))).outcome, Outcome::Converged);
}

#[test]
fn a_gradient_whose_square_vanishes_is_reported_truly() {
    let loss = |weights: &Vector, ()| rosenbrock(weights, ()) * 1e-200;
    let (config, start) =
        (MinimizerConfig::new().with_max_steps(3), vector(&[-1.2, 1.0], DType::F64));
    let norms = observed(&config, (start, &()), loss, |step| step.gradient_norm * 1e200).1;
    assert!(norms.len() == 3 && norms.iter().all(|norm| (0.1..1e3).contains(norm)), "{norms:?}");
}

#[test]
fn a_small_budget_goes_mostly_to_gradients() {
    let problem = Logistic::new(100, 200);
    let (start, data) = (problem.start(DType::F32), problem.data(DType::F32));
    let mut minimizer = MinimizerConfig::new().with_budget(Some(45.0)).init();
    let counts = minimizer.minimize(start, &data, Logistic::loss).unwrap().counts;
    assert!(counts.gradients >= 22 && counts.products > 0, "{counts:?}");
}

#[test]
fn a_sketch_is_used_only_if_its_eigenvalues_differ() {
    let ranks = |largest: f64| {
        let spectrum: Vec<_> = (0..200).map(|i| 1.0 + largest / f64::from(1 + i * i)).collect();
        let matrix = tensor(&with_spectrum(&spectrum, 0), &device(), DType::F64);
        let loss = |weights: &Vector, matrix: Tensor<2>| {
            let row = weights.val().unsqueeze();
            (row.clone().matmul(matrix) * row).sum()
        };
        let (config, start) =
            (MinimizerConfig::new().with_max_steps(9), vector(&[1.0; 200], DType::F64));
        let (solution, ranks) = observed(&config, (start, &matrix), loss, |step| step.rank);
        assert_eq!(solution.counts.sketches, 1);
        ranks.into_iter().max().unwrap()
    };
    assert_eq!(ranks(5.0), 0);
    assert!(ranks(1e4) > 0);
}

#[test]
fn the_observer_or_the_tolerance_ends_a_run() {
    let start = || vector(&[-1.2, 1.0], DType::F32);
    let mut minimizer = MinimizerConfig::new().init().observe(|step| match step.step {
        3 => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    let solution = minimizer.minimize(start(), &(), rosenbrock).unwrap();
    assert_eq!((solution.outcome, solution.steps), (Outcome::Stopped, 3));

    let config = MinimizerConfig::new().with_tolerance(0.1);
    let (solution, norms) = observed(&config, (start(), &()), rosenbrock, |it| it.gradient_norm);
    assert_eq!(solution.outcome, Outcome::Converged);
    assert_eq!(norms.iter().position(|norm| *norm <= 0.1), Some(norms.len() - 1));
}

#[test]
fn a_config_survives_saving() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let config = MinimizerConfig::ngd2().with_budget(Some(30.0)).with_seed(7);
    config.save(file.path()).unwrap();
    assert_eq!(MinimizerConfig::load(file.path()).unwrap().to_string(), config.to_string());
}
