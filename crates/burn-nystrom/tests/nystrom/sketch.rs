//! The sketch, on dense matrices.

use burn::tensor::{DType, Device, Tensor};
use burn_nystrom::{Error, Probes, Sketch, SketchConfig, SketchSize};
use faer::{Col, Mat, Side, prelude::Solve};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::catalogue::{column, gaussian, relative_error, tensor, with_spectrum};

fn config(size: usize, probes: Probes) -> SketchConfig {
    SketchConfig::new(SketchSize::Count(size), probes)
}

fn plain(matrix: &Mat<f64>) -> Tensor<2> {
    tensor(matrix, &Device::flex(), DType::F32)
}

fn solve(sketch: &Sketch, vector: &Mat<f64>, damping: f64) -> Col<f64> {
    column(sketch.solve(plain(vector).reshape([-1]), damping))
}

#[test]
fn a_matrix_of_low_rank_is_recovered() {
    let spectrum: Vec<f64> = [9.0, 4.0, 1.0].into_iter().chain([0.0; 27]).collect();
    let (matrix, vector) = (with_spectrum(&spectrum, 100), gaussian(30, 1, 1));
    let damped = &matrix + Mat::<f64>::identity(30, 30) * 0.5;
    let expected = damped.llt(Side::Lower).unwrap().solve(vector.col(0));
    for probes in [Probes::Columns, Probes::Gaussian] {
        let sketch = config(8, probes).sketch(&plain(&matrix), &Sketch::default(), 0).unwrap();
        for (found, expected) in sketch.eigenvalues().iter().zip(&spectrum) {
            assert!((found - expected).abs() < 1e-3, "{probes}: {:?}", sketch.eigenvalues());
        }
        assert!(relative_error(&solve(&sketch, &vector, 0.5), &expected) < 1e-4);
    }
}

#[test]
fn recycled_probes_converge_on_the_leading_eigenvalues() {
    let spectrum: Vec<f64> = (1..=60).map(|i| 1.0 / f64::from(i)).collect();
    let (matrix, config) = (plain(&with_spectrum(&spectrum, 100)), config(8, Probes::Gaussian));
    let first = config.sketch(&matrix, &Sketch::default(), 0).unwrap();
    let last =
        (1..8).fold(first.clone(), |last, seed| config.sketch(&matrix, &last, seed).unwrap());
    let error = |sketch: &Sketch| (sketch.eigenvalues()[2] / spectrum[2] - 1.0).abs();
    assert!(error(&last) < 1e-3 && error(&first) > 10.0 * error(&last));
}

#[test]
fn the_inverse_survives_a_condition_number_of_ten_million_in_f32() {
    let basis = gaussian(40, 1, 0);
    let basis = &basis / basis.norm_l2();
    let sketch = Sketch::from_parts(Some(plain(&basis).transpose()), vec![1e7]).unwrap();
    let solution = solve(&sketch, &basis, 1.0);
    let along = basis.col(0).transpose() * &solution;
    assert!((along * (1e7 + 1.0) - 1.0).abs() < 1e-2, "{along}");
}

#[test]
fn any_spectrum_gives_an_orthonormal_basis_and_a_finite_direction_downhill() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    for seed in 0..600 {
        let (dim, size) = (random.random_range(1..24), random.random_range(0..30));
        let scale = 10f64.powi(random.random_range(-12..=12));
        let spectrum: Vec<f64> = (0..dim)
            .map(|i| match seed % 6 {
                0 => 0.0,
                1 => f64::from(i < 2),
                2 => 1.0,
                3 => random.random_range(-1.0..1.0),
                4 => -1.0 + 2.0 * (i % 2) as f64,
                _ => 10f64.powf(random.random_range(-9.0..0.0)),
            })
            .map(|value| value * scale)
            .collect();
        let matrix = plain(&with_spectrum(&spectrum, 1000 + seed));
        let gradient = gaussian(dim, 1, 2000 + seed) * scale;
        let damping = scale * 10f64.powf(random.random_range(-7.0..1.0));

        let mut sketch = Sketch::default();
        for probes in [Probes::Columns, Probes::Gaussian, Probes::Gaussian] {
            let rank = random.random_bool(0.3).then(|| random.random_range(1..8));
            sketch = config(size, probes).with_rank(rank).sketch(&matrix, &sketch, seed).unwrap();
            assert!(sketch.rank() <= size.min(dim).min(rank.unwrap_or(dim)));
            let slope = gradient.col(0).transpose() * solve(&sketch, &gradient, damping);
            assert!(slope.is_finite() && slope > 0.0, "case {seed}: slope {slope}");
            if let Some(basis) = sketch.basis() {
                let identity = Tensor::eye(sketch.rank(), &Device::flex());
                let error = basis.clone().matmul(basis.clone().transpose()) - identity;
                assert!(column(error).norm_max() < 1e-4, "case {seed}");
            }
        }
    }
}

#[test]
fn a_fraction_rounds_up_and_a_count_stops_at_the_dimension() {
    let products = |size| SketchConfig::new(size, Probes::Columns).products(100, DType::F32);
    assert_eq!(products(SketchSize::Fraction(0.07)).unwrap(), 7);
    assert_eq!(products(SketchSize::Fraction(0.001)).unwrap(), 1);
    assert_eq!(products(SketchSize::Fraction(1.0)).unwrap(), 100);
    assert_eq!(products(SketchSize::Count(500)).unwrap(), 100);
    assert!(matches!(products(SketchSize::Fraction(5.0)), Err(Error::InvalidSetting { .. })));
}

#[test]
fn a_sketch_too_large_for_memory_is_refused_with_a_size_that_fits() {
    let products = |size| SketchConfig::new(size, Probes::Columns).products(11_000_000, DType::F32);
    let error = products(SketchSize::Fraction(0.2)).unwrap_err();
    let Error::SketchTooLarge { needed, fits, .. } = error else { panic!("{error}") };
    assert!(needed > 2_200_000 * 11_000_000 * 4);
    assert!(error.to_string().contains(&format!("{needed} bytes")));
    assert!(products(SketchSize::Count(fits)).is_ok());
    assert!(products(SketchSize::Count(fits + 1)).is_err());
}

#[test]
fn curvature_that_is_not_finite_is_an_error() {
    let matrix = plain(&Mat::full(3, 3, f64::NAN));
    let result = config(2, Probes::Columns).sketch(&matrix, &Sketch::default(), 0);
    assert!(matches!(result, Err(Error::NotFinite(_))));
}

#[test]
fn parts_that_do_not_belong_together_are_refused() {
    let basis = || Some(Tensor::eye(2, &Device::flex()));
    for eigenvalues in [vec![1.0], vec![1.0, 2.0], vec![1.0, -1.0], vec![f64::NAN, 1.0]] {
        assert!(Sketch::from_parts(basis(), eigenvalues).is_none());
    }
}
