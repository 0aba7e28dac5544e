//! Steps against dense f64 formulas.

use burn::optim::decay::WeightDecayConfig;
use burn_curvature::{Matrix, Method};
use burn_nystrom::{DampingConfig, LayerNystromConfig, Probes};
use faer::{Mat, prelude::Solve};

use super::*;
use crate::catalogue::{Logistic, Vector, vector, with_spectrum};

const DIM: usize = 5;

fn identity() -> Mat<f64> {
    Mat::identity(DIM, DIM)
}

fn logistic_step(optimizer: &mut NystromOptimizer, problem: &Logistic, weights: &Vector) -> Vector {
    try_step(optimizer, (weights, problem.data(DType::F64)), Logistic::loss, RATE).unwrap()
}

#[test]
fn nsgd_keeps_its_columns_and_damping_for_an_epoch() {
    let (problem, penalty) = (Logistic::new(40, DIM), 0.25);
    let config = with_size(NystromConfig::nsgd(), 2).with_refresh_interval(2);
    let decay = WeightDecayConfig::new(penalty as f32);
    let mut optimizer = config.with_weight_decay(Some(decay)).init();
    let mut weights = vector(&[0.3, -0.2, 0.1, 0.4, -0.5], DType::F64);
    let (mut candidates, mut last_norm) = (Vec::new(), None);

    for step in 0..4 {
        let before = values(&weights);
        let (_, gradient, hessian) = problem.derivatives(&before);
        let (gradient, hessian) = (gradient + &before * penalty, hessian + identity() * penalty);
        if step % 2 == 0 {
            let damping = f64::sqrt(last_norm.unwrap_or(gradient.norm_l2()));
            let pairs = (0..DIM).flat_map(|i| (0..i).map(move |j| [i, j]));
            let regularized = pairs.map(|pair| {
                let columns = Mat::from_fn(DIM, 2, |i, j| hessian[(i, pair[j])]);
                let core = Mat::from_fn(2, 2, |i, j| columns[(pair[i], j)]);
                &columns * core.partial_piv_lu().solve(columns.transpose()) + identity() * damping
            });
            candidates = regularized.collect();
        }
        last_norm = Some(gradient.norm_l2());

        weights = logistic_step(&mut optimizer, &problem, &weights);
        let found = &before - values(&weights);
        candidates.retain(|matrix| {
            relative_error(&found, &(matrix.partial_piv_lu().solve(&gradient) * RATE)) < 1e-9
        });
        assert_eq!(candidates.len(), 1, "step {step} must be that of exactly one pair of columns");
    }
}

#[test]
fn a_full_sketch_with_no_damping_takes_newtons_step() {
    let problem = Logistic::new(40, DIM);
    let damping = DampingConfig::new().with_coefficient(0.0).with_floor(1e-14);
    let mut optimizer = NystromConfig::nsgd().with_rule(UpdateRule::Nsgd(damping)).init();
    let stepped = logistic_step(&mut optimizer, &problem, &problem.start(DType::F64));

    let (_, gradient, hessian) = problem.derivatives(&Col::zeros(DIM));
    let newton = hessian.partial_piv_lu().solve(gradient) * -RATE;
    assert!(relative_error(&values(&stepped), &newton) < 1e-9);
}

#[test]
fn the_adaptive_step_and_its_report_equal_the_dense_formula() {
    let problem = Logistic::new(40, DIM);
    let config = every(2, with_size(adaptive(), DIM));
    let [beta_1, beta_2, epsilon] = [config.beta_1, config.beta_2, config.epsilon].map(f64::from);
    let mut optimizer = config.init();
    let mut weights = problem.start(DType::F64);
    let (mut first, mut second, mut product) = (Col::zeros(DIM), Col::zeros(DIM), identity());
    let (mut total, mut top) = (0.0, 0.0);

    for step in 1..=4 {
        let before = values(&weights);
        let (loss, gradient, hessian) = problem.derivatives(&before);
        let decay = 1.0 - (1.0 - beta_1) / f64::sqrt(RATE * top / 4.0).max(1.0);
        assert!(step != 2 || decay > beta_1, "the case must call for more momentum");
        first = first * decay + &gradient * (1.0 - decay);
        total = total * decay + (1.0 - decay);
        second = second * beta_2 + Col::from_fn(DIM, |i| gradient[i].powi(2) * (1.0 - beta_2));
        let root = |i: usize| f64::sqrt(second[i] / (1.0 - beta_2.powi(step)));
        let scaling = Col::from_fn(DIM, |i| (root(i) + epsilon).recip());
        if step % 2 == 1 {
            product = scaling.as_diagonal() * hessian;
        }
        let damping = 0.3 / RATE;
        let adams = scaling.as_diagonal() * &first * (RATE / total);
        let expected = (identity() + &product / damping).partial_piv_lu().solve(adams);

        weights = logistic_step(&mut optimizer, &problem, &weights);
        assert!(relative_error(&(before - values(&weights)), &expected) < 1e-6, "step {step}");

        let report = optimizer.report().unwrap();
        let counts = (report.step, report.rank, report.gradients, report.products);
        assert_eq!(counts, (step as usize, DIM, 1, DIM * (step as usize % 2)));
        top = product.eigenvalues().unwrap().iter().map(|it| it.re).fold(0.0, f64::max);
        for (found, expected) in [
            (report.loss, loss),
            (report.gradient_norm, gradient.norm_l2()),
            (report.rate, RATE),
            (report.damping, damping),
            (report.top_eigenvalue, top),
            (report.step_length, expected.norm_l2()),
        ] {
            assert!((found / expected - 1.0).abs() < 1e-6, "{report:?} lacks {expected}");
        }
    }
}

#[test]
fn the_layered_step_is_the_one_line_optimizers_under_the_dense_curvature() {
    use burn::optim::{Optimizer, RecordState, StateSink};

    // Least squares for a 3×4 matrix W, whose Hessian is 2XᵀX/64 on each of its columns.
    let (inputs, targets, start) =
        (gaussian(16, 3, 1), gaussian(16, 4, 2), gaussian(3, 4, 3) * 0.1);
    let hessian = inputs.transpose() * &inputs / 32.0;
    let gradient = &hessian * &start - inputs.transpose() * &targets / 32.0;
    let plain = |matrix: &Mat<f64>| tensor(matrix, &Device::flex(), DType::F64);
    let matrix = |values: Col<f64>, columns: usize| {
        Mat::from_fn(values.nrows() / columns, columns, |i, j| values[i * columns + j])
    };

    let config = LayerNystromConfig::new();
    let (stepped, state) = config.build().step(0.5, plain(&start), plain(&gradient), None);
    let undamped = &start - matrix(column(stepped), 4);
    let mut entries = StateSink::default();
    state.unwrap().state_flatten("", &mut entries);
    let whitening = |side: &str, length| {
        let entry =
            |name: String| entries.tensors.iter().find(|it| it.0 == name).unwrap().1.iter::<f64>();
        let probes = matrix(entry(format!("{side}_probes")).collect(), length);
        let changes: Col<f64> = entry(format!("{side}_changes")).collect();
        Mat::<f64>::identity(length, length) + probes.transpose() * changes.as_diagonal() * &probes
    };
    let (rows, columns) = (whitening("rows", 3), whitening("columns", 4));
    // The first step looks ahead, which makes it 1 + β₁ times that of the gradient alone.
    let scale = undamped.norm_l2() / (&rows * &gradient * &columns).norm_l2();
    let scale = scale / (1.0 + f64::from(config.beta_1));

    let weights = Param::from_tensor(tensor(&start, &device(), DType::F64));
    let batch = (tensor(&inputs, &device(), DType::F64), tensor(&targets, &device(), DType::F64));
    let loss = |it: &Param<Tensor<2>>, (inputs, targets): Rows| {
        squared_error(inputs.matmul(it.val()), targets)
    };
    let mut optimizer = with_size(NystromConfig::new(), 12).init();
    let step = &start
        - matrix(values(&try_step(&mut optimizer, (&weights, batch), loss, 0.5).unwrap()), 4);
    let error = &step + &rows * &hessian * &step * &columns * (scale / 0.3) - &undamped;
    assert!(error.norm_l2() < 1e-9 * undamped.norm_l2(), "{error:?}");
    assert!(step.norm_l2() < 0.9 * undamped.norm_l2(), "the case must call for damping");
}

#[test]
fn every_step_is_finite_and_points_downhill() {
    fn quadratic(weights: &Vector, (hessian, slope): Rows) -> Tensor<1> {
        let row = weights.val().unsqueeze_dim(0);
        ((row.clone().matmul(hessian) * 0.5 + slope) * row).sum()
    }
    let spectra = [
        [0.0; DIM],
        [1.0, 0.0, 0.0, 0.0, 0.0],
        [1.0; DIM],
        [1.0, -1.0, 0.5, -0.5, 0.0],
        [-1.0, -0.1, -1e-2, -1e-4, -1e-6],
    ];
    let rules = [NystromConfig::new(), adaptive(), NystromConfig::nsgd()];
    let cases = spectra.iter().flat_map(|it| [1e-12, 1.0, 1e12].map(|scale| (it, scale)));
    for (seed, (spectrum, scale)) in (0..).zip(cases) {
        let (hessian, slope) =
            (with_spectrum(spectrum, seed) * scale, gaussian(1, DIM, seed) * scale);
        let batch =
            (tensor(&hessian, &device(), DType::F32), tensor(&slope, &device(), DType::F32));
        for (config, size) in rules.iter().flat_map(|it| [1, 3, 2 * DIM].map(|size| (it, size))) {
            let mut optimizer = with_size(config.clone(), size).with_seed(seed).init();
            let start = vector(&[0.0; DIM], DType::F32);
            let step = try_step(&mut optimizer, (&start, batch.clone()), quadratic, RATE).unwrap();
            let descent = slope.row(0) * values(&step);
            assert!(descent.is_finite() && descent < 0.0, "{spectrum:?} × {scale}, m = {size}");
        }
    }
}

#[test]
fn all_matrices_methods_and_probes_agree_on_least_squares() {
    fn loss(model: &Linear, (inputs, targets): Rows) -> Tensor<1> {
        squared_error(model.forward(inputs), targets)
    }
    let run = |config: NystromConfig| {
        train(&mut config.init(), linear([3, 1], &device(), DType::F32), loss, 0..6)
    };
    let default = with_size(NystromConfig::new(), 8);
    for config in [
        default.clone().with_matrix(Matrix::Hessian),
        default.clone().with_method(Method::Differences),
        default.clone().with_sketch(SketchConfig { probes: Probes::Columns, ..default.sketch }),
    ] {
        assert_close(&run(config), &run(default.clone()), 1e-3);
    }
}

#[test]
fn the_automatic_rate_finds_the_scale_of_the_solution() {
    for scale in [0.1, 100.0] {
        let loss = move |weights: &Vector, ()| (weights.val() - scale).square().sum();
        let mut optimizer = NystromConfig::new().with_automatic_rate(true).init();
        let weights = (0..400).fold(vector(&[0.0; 40], DType::F32), |weights, step| {
            try_step(&mut optimizer, (&weights, ()), loss, 1.0 - f64::from(step) / 400.0).unwrap()
        });
        assert_close(&weights, &vector(&[scale; 40], DType::F32), 1e-2);
    }
}
