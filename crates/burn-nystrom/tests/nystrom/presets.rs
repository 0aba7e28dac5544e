//! The full-batch methods against dense formulas.

use burn::tensor::{DType, Tensor};
use burn_nystrom::{DampingConfig, MinimizerConfig, Outcome};
use faer::{Col, Mat, Side, prelude::Solve};
use support::Backend;

use crate::catalogue::*;

/// −(C·Mₖ⁺·Cᵀ + ρI)⁻¹g, for the Hessian's columns `chosen`.
fn dense_direction(
    (gradient, hessian): (&Col<f64>, &Mat<f64>),
    chosen: &[usize],
    rank: usize,
    damping: f64,
) -> Col<f64> {
    let (dim, size) = (hessian.nrows(), chosen.len());
    let columns = Mat::from_fn(dim, size, |i, j| hessian[(i, chosen[j])]);
    let core = Mat::from_fn(size, size, |i, j| hessian[(chosen[i], chosen[j])]);
    let eigen = core.self_adjoint_eigen(Side::Lower).unwrap();
    let inverse = Col::from_fn(size, |i| f64::from(i + rank >= size) / eigen.S()[i]);
    let factor = columns * eigen.U();
    let nystrom = &factor * inverse.as_diagonal() * factor.transpose();
    -(nystrom + Mat::<f64>::identity(dim, dim) * damping).llt(Side::Lower).unwrap().solve(gradient)
}

#[test]
fn one_step_of_each_preset_equals_the_dense_formula() {
    let problem = Logistic::new(50, 7);
    let (loss, gradient, hessian) = problem.derivatives(&Col::zeros(7));
    let norm = gradient.norm_l2();
    let presets = [
        (MinimizerConfig::ngd(), 0.01 * norm.sqrt()),
        (MinimizerConfig::ngd1(), 0.1 * norm),
        (MinimizerConfig::ngd2(), 0.1 * norm * norm),
    ];
    for (preset, damping) in presets {
        for (rank, dtype, tolerance) in [(3, DType::F64, 1e-9), (2, DType::F32, 1e-3)] {
            let sketch = columns(3).map(|sketch| sketch.with_rank(Some(rank)));
            let config = preset.clone().with_sketch(sketch).with_max_steps(1);
            let (start, data) = (problem.start(dtype), problem.data(dtype));
            let found = config.init().minimize(start, &data, Logistic::loss).unwrap().model;

            let step_for = |subset: u32| {
                let chosen: Vec<usize> = (0..7).filter(|i| subset >> i & 1 == 1).collect();
                let direction = dense_direction((&gradient, &hessian), &chosen, rank, damping);
                let mut steps = (0..).map(|halvings| &direction * 0.5f64.powi(halvings));
                let promised = |step: &Col<f64>| loss + 1e-4 * (gradient.transpose() * step);
                steps.find(|step| problem.derivatives(step).0 <= promised(step)).unwrap()
            };
            let subsets = (0..128u32).filter(|subset| subset.count_ones() == 3);
            let errors = subsets.map(|set| relative_error(&column(found.val()), &step_for(set)));
            assert!(errors.fold(f64::INFINITY, f64::min) < tolerance, "rank {rank}, ρ {damping}");
        }
    }
}

#[test]
fn all_columns_without_damping_give_newtons_step() {
    let problem = Logistic::new(80, 12);
    let (_, gradient, hessian) = problem.derivatives(&Col::zeros(12));
    let newton = -hessian.llt(Side::Lower).unwrap().solve(gradient);
    let damping = DampingConfig::new().with_coefficient(1e-14).with_floor(0.0);
    let config = MinimizerConfig::ngd1().with_damping(Some(damping)).with_max_steps(1);
    for (dtype, tolerance) in [(DType::F64, 1e-10), (DType::F32, 1e-4)] {
        let (start, data) = (problem.start(dtype), problem.data(dtype));
        let found = config.init().minimize(start, &data, Logistic::loss).unwrap().model;
        assert!(relative_error(&column(found.val()), &newton) < tolerance);
    }
}

#[test]
fn every_method_finds_the_optimum_with_and_without_a_sketch() {
    let problem = Logistic::new(200, 16);
    let optimum = problem.optimum();
    for method in methods() {
        for sketch in [method.sketch, columns(8), columns(0)] {
            let (start, data) = (problem.start(DType::F32), problem.data(DType::F32));
            let mut minimizer = method.clone().with_sketch(sketch).init();
            let solution = minimizer.minimize(start, &data, Logistic::loss).unwrap();
            assert_eq!(solution.outcome, Outcome::Converged, "{method}");
            assert!(relative_error(&column(solution.model.val()), &optimum) < 2e-3, "{method}");
        }
    }
}

#[test]
fn every_direction_points_downhill_on_an_indefinite_loss() {
    let spectrum: Vec<f64> = (0..12).map(|i| f64::from(i) - 6.0).collect();
    let matrix = with_spectrum(&spectrum, 0);
    let loss = |weights: &Vector, matrix: Tensor<2>| {
        let row = weights.val().unsqueeze::<2>();
        (row.clone().matmul(matrix) * row.clone()).sum() / 2.0 + row.square().square().sum() / 4.0
    };
    let gradient = |at: &Col<f64>| &matrix * at + Col::from_fn(12, |i| at[i].powi(3));
    let data = tensor(&matrix, &device(), DType::F64);
    for (seed, method) in (0..20).zip(methods().into_iter().cycle()) {
        let mut at = gaussian(12, 1, seed).col(0) * 0.1;
        let start = vector(&at.iter().copied().collect::<Vec<_>>(), DType::F64);
        let config = method.with_sketch(columns(4 + seed as usize / 2)).with_max_steps(6);
        let (_, path) =
            observed(&config, (start, &data), loss, |step| column(step.weights.clone()));
        assert_eq!(path.len(), 6);
        for next in path {
            assert!(gradient(&at).transpose() * (&next - &at) < 0.0);
            at = next;
        }
    }
}

#[test]
fn the_default_follows_rosenbrocks_valley() {
    let solution =
        burn_nystrom::minimize(vector(&[-1.2, 1.0], DType::F32), &(), rosenbrock).unwrap();
    assert_eq!(solution.outcome, Outcome::Converged);
    assert!(relative_error(&column(solution.model.val()), &Col::ones(2)) < 1e-4);
}

#[test]
fn the_same_seed_gives_the_same_bits_and_another_seed_others() {
    let problem = Logistic::new(3000, 60);
    let data = problem.data(DType::F32);
    for method in methods() {
        // Left to itself, the default would do without a sketch here, and so without the seed.
        let method = method.with_refresh_interval(Some(5));
        let run = |seed| {
            let mut minimizer = method.clone().with_seed(seed).with_max_steps(12).init();
            let solution = minimizer.minimize(problem.start(DType::F32), &data, Logistic::loss);
            column(solution.unwrap().model.val())
        };
        assert_eq!(run(1), run(1));
        assert_ne!(run(1), run(2));
    }
}

fn agrees_with_the_optimum(backend: Backend) {
    let (problem, device) = (Logistic::new(24, 4), backend.device().unwrap().autodiff());
    let data = [&problem.features, &problem.labels].map(|it| tensor(it, &device, DType::F32));
    let start = Vector::from_tensor(Tensor::zeros([4], &device));
    let config = MinimizerConfig::new().with_sketch(columns(3)).with_tolerance(1e-4);
    let solution = config.init().minimize(start, &Rows::from(data), Logistic::loss).unwrap();
    assert!(relative_error(&column(solution.model.val()), &problem.optimum()) < 1e-2);
}

#[test]
fn ndarray_finds_the_optimum() {
    agrees_with_the_optimum(Backend::Ndarray);
}

#[test]
#[ignore = "needs a WGPU adapter"]
fn wgpu_finds_the_optimum() {
    agrees_with_the_optimum(Backend::Wgpu);
}
