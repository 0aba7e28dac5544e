//! Losses and settings that trouble full-batch optimizers.

use burn::tensor::{DType, Tensor};
use burn_nystrom::{
    DampingConfig, Error, MinimizerConfig, Outcome, SketchConfig, SketchSize, minimize,
};
use faer::Col;

use crate::catalogue::*;

fn start(values: &[f64]) -> Vector {
    vector(values, DType::F32)
}

#[test]
fn a_linear_loss_gives_finite_steps() {
    for method in methods() {
        let mut minimizer = method.with_sketch(columns(2)).with_max_steps(3).init();
        let solution = minimizer.minimize(start(&[1.0, 2.0]), &(), |w, ()| w.val().sum()).unwrap();
        assert!(solution.loss < 3.0 && column(solution.model.val()).is_all_finite());
    }
}

#[test]
fn a_constant_loss_or_a_start_at_the_minimum_changes_nothing() {
    let losses: [fn(&Vector, ()) -> Tensor<1>; 2] = [|w, ()| w.val().sum() * 0.0 + 7.0, rosenbrock];
    for (method, loss) in methods().into_iter().flat_map(|it| losses.map(|loss| (it.clone(), loss)))
    {
        let damping = method.damping.map(|damping| damping.with_floor(0.0));
        let mut minimizer = method.with_damping(damping).init();
        let solution = minimizer.minimize(start(&[1.0, 1.0]), &(), loss).unwrap();
        assert_eq!((solution.outcome, solution.steps), (Outcome::Converged, 0));
        assert_eq!(column(solution.model.val()), Col::<f64>::ones(2));
    }
}

#[test]
fn a_thousand_steps_past_convergence_stay_at_the_optimum() {
    let problem = Logistic::new(60, 6);
    let data = problem.data(DType::F32);
    for method in methods() {
        let (mut model, mut attempts) = (problem.start(DType::F32), 0);
        while attempts < 1000 {
            let solution = method.init().minimize(model, &data, Logistic::loss).unwrap();
            assert_eq!(solution.outcome, Outcome::Converged, "{method}");
            (model, attempts) = (solution.model, attempts + solution.steps.max(10));
        }
        assert!(relative_error(&column(model.val()), &problem.optimum()) < 1e-3);
    }
}

#[test]
fn data_with_a_nan_is_reported() {
    let mut problem = Logistic::new(20, 3);
    problem.features[(4, 1)] = f64::NAN;
    let result = minimize(problem.start(DType::F32), &problem.data(DType::F32), Logistic::loss);
    assert!(matches!(result, Err(Error::NotFinite(_))));
}

#[test]
fn the_search_backs_off_from_a_loss_that_is_not_finite() {
    // A full step crosses 0, where the logarithm ends.
    let barrier = |w: &Vector, ()| (w.val() * 100.0 - w.val().log()).sum();
    for method in methods() {
        let (solution, lengths) =
            observed(&method, (start(&[0.5]), &()), barrier, |it| it.step_size);
        assert!(lengths.iter().any(|length| *length < 1.0));
        assert!((column(solution.model.val())[0] - 0.01).abs() < 1e-5, "{method}");
    }
}

#[test]
fn a_loss_that_cannot_decrease_stalls_soon() {
    // Its value is 1 everywhere, and its gradient says otherwise.
    let stuck = |w: &Vector, ()| (w.val() - w.val().detach()).sum() + 1.0;
    for method in methods() {
        let solution = method.init().minimize(start(&[1.0, 2.0]), &(), stuck).unwrap();
        assert_eq!(solution.outcome, Outcome::Stalled, "{method}");
        assert!(solution.counts.gradients <= 150);
        assert!(column(solution.model.val()).is_all_finite());
    }
}

#[test]
fn curvature_that_is_not_finite_leaves_a_gradient_method() {
    let cusp = |w: &Vector, ()| (w.val().abs().powf_scalar(1.5) - w.val() * 1.5).sum();
    for method in methods() {
        let mut minimizer = method.with_sketch(columns(2)).init();
        let solution = minimizer.minimize(start(&[0.0, 0.0]), &(), cusp).unwrap();
        assert!(relative_error(&column(solution.model.val()), &Col::ones(2)) < 1e-3);
    }
}

#[test]
fn the_default_is_indifferent_to_the_scale_and_sign_of_the_loss() {
    let problem = Logistic::new(200, 30);
    let (data, optimum) = (problem.data(DType::F32), problem.optimum());
    let gradients_to_optimum = |scale: f64, shift: f64| {
        let loss = |w: &Vector, batch| (Logistic::loss(w, batch) - shift) * scale;
        let (solution, path) =
            observed(&MinimizerConfig::new(), (problem.start(DType::F32), &data), loss, |step| {
                (relative_error(&column(step.weights.clone()), &optimum), step.counts.gradients)
            });
        assert_eq!(solution.outcome, Outcome::Converged);
        path.into_iter().find(|(error, _)| *error < 1e-3).unwrap().1
    };
    let plain = gradients_to_optimum(1.0, 0.0);
    for (scale, shift) in [(1e6, 0.0), (1e-6, 0.0), (1.0, 2f64.ln()), (1.0, 5.0)] {
        assert!(gradients_to_optimum(scale, shift).abs_diff(plain) <= 2, "{scale}, {shift}");
    }
}

#[test]
fn settings_out_of_range_are_refused_by_name() {
    let sketch = columns(2).unwrap();
    let base = MinimizerConfig::new;
    let cases = [
        ("refresh_interval", base().with_refresh_interval(Some(0))),
        ("pairs", base().with_pairs(Some(0))),
        ("budget", base().with_budget(Some(f64::NAN))),
        ("tolerance", base().with_tolerance(-1.0)),
        ("exponent", base().with_damping(Some(DampingConfig::new().with_exponent(-1.0)))),
        ("rank", base().with_sketch(Some(sketch.with_rank(Some(0))))),
        (
            "size",
            base().with_sketch(Some(SketchConfig { size: SketchSize::Fraction(2.0), ..sketch })),
        ),
        ("memory_budget", base().with_sketch(Some(sketch.with_memory_budget(10)))),
    ];
    for (name, config) in cases {
        let error = config.init().minimize(start(&[0.0, 0.0]), &(), rosenbrock).unwrap_err();
        assert!(error.to_string().contains(&format!("`{name}`")), "{error}");
    }
}
