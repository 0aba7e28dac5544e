//! `minimize` reaches the optimum whatever the units and offsets of the columns.

use burn::module::Param;
use burn::nn::Linear;
use burn::tensor::activation::log_sigmoid;
use burn::tensor::{DType, Tensor};
use burn_nystrom::{Outcome, minimize};
use faer::{Col, Mat, Side, prelude::Solve};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::catalogue::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    LeastSquares,
    Logistic,
}

/// Columns as f32 holds them, and targets.
struct Table {
    kind: Kind,
    columns: Mat<f64>,
    targets: Col<f64>,
}

impl Table {
    /// Correlated columns with scales from 1e-4 to 1e6, half of them with an offset of up to
    /// `largest_offset` times their spread.
    fn random(kind: Kind, [rows, dim]: [usize; 2], largest_offset: f64, seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let plain = gaussian(rows, dim, seed)
            + gaussian(rows, 1, seed + 1) * gaussian(1, dim, seed + 2) * 0.5;
        let scores =
            &plain * gaussian(dim, 1, seed + 3) / (dim as f64).sqrt() + gaussian(rows, 1, seed + 4);
        let mut units = |_| {
            let offset = if random.random() { largest_offset.powf(random.random()) } else { 0.0 };
            (10f64.powf(random.random_range(-4.0..6.0)), offset)
        };
        let units: Vec<_> = (0..=dim).map(&mut units).collect();
        let held =
            |value: f64, (scale, offset): (f64, f64)| f64::from(((value + offset) * scale) as f32);
        let targets = Col::from_fn(rows, |i| match kind {
            Kind::LeastSquares => held(scores[(i, 0)], (units[dim].0, units[dim].1.sqrt())),
            Kind::Logistic => scores[(i, 0)].signum(),
        });
        Self {
            kind,
            columns: Mat::from_fn(rows, dim, |i, j| held(plain[(i, j)], units[j])),
            targets,
        }
    }

    /// The mean loss of these `scores`, and each row's slope and curvature.
    fn criterion(&self, scores: &Col<f64>) -> (f64, Col<f64>, Col<f64>) {
        let rows = scores.iter().zip(self.targets.iter()).map(|(score, target)| match self.kind {
            Kind::LeastSquares => [(score - target).powi(2), 2.0 * (score - target), 2.0],
            Kind::Logistic => {
                let wrong = 1.0 / (1.0 + (score * target).exp());
                [-(1.0 - wrong).ln(), -target * wrong, wrong * (1.0 - wrong)]
            }
        });
        let rows: Vec<_> = rows.collect();
        let part = |index: usize| Col::from_fn(rows.len(), |row| rows[row][index]);
        (part(0).sum() / rows.len() as f64, part(1), part(2))
    }

    /// The least loss with a bias and the first `dim` columns, by Newton's method in f64 on those
    /// standardised.
    fn optimum(&self, dim: usize) -> f64 {
        let rows = self.columns.nrows();
        let mut standard = Mat::ones(rows, dim + 1);
        for (j, column) in self.columns.col_iter().take(dim).enumerate() {
            let centred = column - Col::full(rows, column.sum() / rows as f64);
            standard.col_mut(j).copy_from(&centred * ((rows as f64).sqrt() / centred.norm_l2()));
        }
        let weights = (0..12).fold(Col::zeros(dim + 1), |weights, _| {
            let (_, slopes, bends) = self.criterion(&(&standard * &weights));
            let hessian = standard.transpose() * bends.as_diagonal() * &standard;
            weights - hessian.llt(Side::Lower).unwrap().solve(standard.transpose() * slopes)
        });
        self.criterion(&(standard * weights)).0
    }

    /// Minimizes from weights of this `size`. Returns the outcome, and the share of the way from the
    /// best constant to the optimum of the first `independent` columns that is left.
    fn solve(&self, size: f64, independent: usize) -> (Outcome, f64) {
        let (dim, kind) = (self.columns.ncols(), self.kind);
        let upload = |matrix: &Mat<f64>| tensor(matrix, &device(), DType::F32);
        let weight = Param::from_tensor(upload(&(gaussian(dim, 1, 9) * size)));
        let model = Linear { weight, bias: Some(vector(&[0.0], DType::F32)) };
        let data = (upload(&self.columns), upload(&self.targets.as_mat().to_owned()));
        let loss = |model: &Linear, (x, y): Rows| -> Tensor<1> {
            match kind {
                Kind::LeastSquares => (model.forward(x) - y).square().mean(),
                Kind::Logistic => -log_sigmoid(model.forward(x) * y).mean(),
            }
        };
        let solution = minimize(model, &data, loss).unwrap();
        let Linear { weight, bias } = solution.model;
        let bias = Col::full(self.columns.nrows(), column(bias.unwrap().val())[0]);
        let found = self.criterion(&(&self.columns * column(weight.val()) + bias)).0;
        let optimum = self.optimum(independent);
        let gap = (found - optimum) / (self.optimum(0) - optimum);
        (solution.outcome, gap)
    }
}

fn assert_solved(cases: impl Iterator<Item = (Table, f64, usize)>) {
    let results = cases.map(|(table, size, independent)| table.solve(size, independent));
    let failures: Vec<_> = results
        .enumerate()
        .filter(|(_, it)| !(it.0 == Outcome::Converged && it.1 < 1e-4))
        .collect();
    assert!(failures.is_empty(), "{failures:?}");
}

/// Each kind from zero, and from weights of the size that Burn gives a new layer.
fn starts(seeds: u64) -> impl Iterator<Item = (Kind, f64, u64)> {
    let kinds = [Kind::LeastSquares, Kind::Logistic].into_iter();
    let cases = kinds.flat_map(|kind| [(kind, 0.0), (kind, 0.3)]);
    cases.flat_map(move |(kind, size)| (0..seeds).map(move |seed| (kind, size, 10 * seed)))
}

#[test]
fn a_few_columns_of_any_scale_and_offset_reach_the_optimum() {
    assert_solved(starts(20).map(|(kind, size, seed)| {
        let dim = 2 + seed as usize / 10;
        (Table::random(kind, [300, dim], 1e4, seed), size, dim)
    }));
}

#[test]
fn so_do_more_columns_than_a_sketch_holds() {
    assert_solved(
        starts(3)
            .map(|(kind, size, seed)| (Table::random(kind, [1500, 150], 1e3, seed), size, 150)),
    );
}

#[test]
fn a_repeated_column_and_a_constant_one_do_no_harm() {
    assert_solved(starts(5).map(|(kind, size, seed)| {
        let mut table = Table::random(kind, [200, 6], 1e2, seed);
        table.columns =
            Mat::from_fn(200, 8, |i, j| if j == 7 { 2024.0 } else { table.columns[(i, j % 6)] });
        (table, size, 6)
    }));
}

#[test]
fn an_exact_fit_is_found_with_one_column_in_large_units() {
    assert_solved((0..20).flat_map(|seed| {
        [1e4, 1e5].map(|unit| {
            let plain = gaussian(200, 2, seed);
            let columns =
                Mat::from_fn(200, 2, |i, j| f64::from((plain[(i, j)] * [unit, 1.0][j]) as f32));
            (
                Table { kind: Kind::LeastSquares, columns, targets: plain.col(0) + plain.col(1) },
                0.3,
                2,
            )
        })
    }));
}
