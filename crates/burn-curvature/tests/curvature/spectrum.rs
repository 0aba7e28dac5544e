//! Eigenpairs, trace and diagonal against a dense eigendecomposition.

use crate::models::{Mlp, labelled};
use crate::oracle::{assert_close, cast, dense, device, host, random, relative_error};
use burn::tensor::{DType, Tensor};
use burn_curvature::{Error, Objective, Operator, SpectrumConfig};
use burn_nystrom_device::Profile;

fn check_eigenpairs(operator: &impl Operator, matrix: Tensor<2>, count: usize) {
    let (dim, entries) = (operator.dim(), host(matrix.clone()));
    let exact = faer::Mat::from_fn(dim, dim, |i, j| entries[i * dim + j]);
    let mut expected = exact.self_adjoint_eigenvalues(faer::Side::Lower).unwrap();
    expected.sort_by(|a, b| b.abs().total_cmp(&a.abs()));

    let found = SpectrumConfig::new().eigenpairs(operator, count).unwrap();
    assert!(found.converged);
    assert!(relative_error(&found.values, &expected[..count]) < 1e-5);
    let (vectors, device) = (found.vectors.cast(matrix.dtype()), matrix.device());
    assert_close(
        vectors.clone().matmul(vectors.clone().transpose()),
        Tensor::eye(count, &device),
        1e-5,
    );
    let values = Tensor::<1>::from_data(&found.values[..], &device).unsqueeze_dim(1);
    assert_close(vectors.clone().matmul(matrix), vectors * values, 1e-3);
}

#[test]
fn eigenpairs_of_an_indefinite_hessian() {
    let (model, batch) = (Mlp::new(&device()), labelled([9, 4], &device()));
    let matrix = dense(&Objective::new(&model, &batch, Mlp::loss).unwrap());
    for dtype in [DType::F64, DType::F32] {
        let batch = (batch.0.clone().cast(dtype), batch.1.clone());
        let objective = Objective::new(&cast(model.clone(), dtype), &batch, Mlp::loss).unwrap();
        for count in [1, 6, 20, 43] {
            check_eigenpairs(
                &objective.curvature(&objective.weights()).unwrap(),
                matrix.clone(),
                count,
            );
        }
    }
}

#[test]
fn a_gpu_with_small_buffers_and_tf32_finds_the_same() {
    let (model, batch) = (Mlp::new(&device()), labelled([9, 4], &device()));
    let matrix = dense(&Objective::new(&model, &batch, Mlp::loss).unwrap());
    let (model, batch) = (cast(model, DType::F32), (batch.0.cast(DType::F32), batch.1));
    let trace = || {
        let objective = Objective::new(&model, &batch, Mlp::loss).unwrap();
        let curvature = objective.curvature(&objective.weights()).unwrap();
        for count in [1, 6, 43] {
            check_eigenpairs(&curvature, matrix.clone(), count);
        }
        SpectrumConfig::new().trace(&curvature).unwrap().value
    };
    let found = Profile::CUDA.with_largest_buffer(1000).simulate(trace);
    assert!(relative_error(&[found], &[trace()]) < 1e-4);
}

#[test]
fn repeated_low_rank_and_slowly_decaying_spectra() {
    let plain = device().without_autodiff();
    let spectra: [fn(usize) -> f64; 3] = [
        |i| if i < 3 { -5.0 } else { 1.0 / (i as f64) },
        |i| f64::from(i < 2),
        |i| 0.98f64.powi(i as i32),
    ];
    for spectrum in spectra {
        let diagonal: Vec<f64> = (0..200).map(spectrum).collect();
        let matrix = Tensor::<2>::eye(200, &plain)
            * Tensor::<1>::from_data(&diagonal[..], &plain).unsqueeze();
        check_eigenpairs(&matrix, matrix.clone(), 4);
    }
}

#[test]
fn running_out_of_products_and_bad_input_are_reported() {
    let half = random([100, 100], 0, &device().without_autodiff());
    let matrix = half.clone() + half.transpose();
    let config = SpectrumConfig::new().with_products(3);
    assert!(!config.eigenpairs(&matrix, 2).unwrap().converged);
    assert!(matches!(config.eigenpairs(&matrix, 101), Err(Error::OutOfRange { .. })));
    assert_eq!(config.eigenpairs(&(matrix.clone() * f64::NAN), 1).unwrap_err(), Error::NotFinite);
    assert_eq!(config.trace(&(matrix * f64::NAN)).unwrap_err(), Error::NotFinite);
}

#[test]
fn trace_and_diagonal_lie_within_their_standard_errors() {
    let (model, batch) = (Mlp::new(&device()), labelled([9, 4], &device()));
    let objective = Objective::new(&model, &batch, Mlp::loss).unwrap();
    let exact: Vec<f64> = host(dense(&objective)).into_iter().step_by(44).collect();
    let curvature = objective.curvature(&objective.weights()).unwrap();
    let config = SpectrumConfig::new().with_products(4_000);

    let (trace, total) = (config.trace(&curvature).unwrap(), exact.iter().sum::<f64>());
    assert!((trace.value - total).abs() < 4.0 * trace.standard_error);
    assert!(trace.standard_error < 0.05 * total.abs());

    let diagonal = config.diagonal(&curvature).unwrap();
    let errors = host(diagonal.value).into_iter().zip(&exact).zip(host(diagonal.standard_error));
    let mean_square =
        errors.map(|((got, want), error)| ((got - want) / error).powi(2)).sum::<f64>() / 43.0;
    assert!((0.4..2.0).contains(&mean_square), "{mean_square}");
}

#[test]
fn the_scale_of_a_loss_does_not_matter() {
    let (model, (x, y)) = (cast(Mlp::new(&device()), DType::F32), labelled([9, 4], &device()));
    let (batch, config) = ((x.cast(DType::F32), y), SpectrumConfig::new());
    let results = |scale: f64| {
        let objective = Objective::new(&model, &batch, |model, it| model.loss(it) * scale).unwrap();
        let hessian = objective.curvature(&objective.weights()).unwrap();
        let top = config.eigenpairs(&hessian, 3).unwrap();
        assert!(top.converged);
        let (trace, diagonal) =
            (config.trace(&hessian).unwrap(), config.diagonal(&hessian).unwrap());
        let trace = vec![trace.value, trace.standard_error];
        [top.values, trace, host(diagonal.value), host(diagonal.standard_error)]
            .map(|values| values.into_iter().map(|value| value / scale).collect::<Vec<_>>())
    };
    for scale in [1e-24, 1e24] {
        for (got, want) in results(scale).iter().zip(results(1.0)) {
            assert!(relative_error(got, &want) < 1e-4, "{scale:e}: {got:?} against {want:?}");
        }
    }
}

#[test]
fn an_unsymmetric_matrix_has_products_and_no_eigenpairs() {
    let (matrix, config) =
        (random([30, 30], 0, &device().without_autodiff()), SpectrumConfig::new());
    assert_close(matrix.columns(&[2]).unwrap(), matrix.clone().narrow(1, 2, 1).transpose(), 0.0);
    for count in [1, 4, 30] {
        assert_eq!(config.eigenpairs(&matrix, count).unwrap_err(), Error::NotSymmetric);
    }

    let (model, inputs) = (Mlp::new(&device()), random([6, 4], 5, &device()));
    let loss = |model: &Mlp, x: Tensor<2>| {
        (model.forward(x.clone()) - model.forward(-x).detach()).square().mean()
    };
    let objective = Objective::new(&model, &inputs, loss).unwrap();
    let hessian = objective.curvature(&objective.weights()).unwrap();
    assert_eq!(config.eigenpairs(&hessian, 2).unwrap_err(), Error::NotSymmetric);
}

#[test]
fn a_matrix_that_is_not_square_is_refused() {
    for actual in [[5, 1], [5, 8]] {
        let (matrix, config) =
            (random(actual, 0, &device().without_autodiff()), SpectrumConfig::new());
        let expected = Error::NotSquare { expected: [5, 5], actual };
        assert_eq!(config.eigenpairs(&matrix, 1).unwrap_err(), expected);
        assert_eq!(config.trace(&matrix).unwrap_err(), expected);
        assert_eq!(matrix.columns(&[0]).unwrap_err(), expected);
    }
}
