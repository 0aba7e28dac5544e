//! Finding each point's nearest centre. Points and centres are the columns of matrices on the host.

use faer::linalg::matmul::matmul;
use faer::{Accum, Par};
use rayon::prelude::*;

use crate::matrix::{self, Matrix};

/// Points whose distances to all centres one thread holds at a time.
const CHUNK: usize = 256;

/// A point's centre, and its squared distance from it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Nearest {
    pub center: usize,
    pub square: f64,
}

/// For each point in `subset`, the nearest of the `candidates` among the centres. With `skip_own`,
/// point i may not choose candidate number i.
///
/// A matrix product makes the choice and differences give the distance, so a copy is at exactly 0.
pub(crate) fn nearest(
    (points, subset): (&Matrix, &[usize]),
    (centers, candidates): (&Matrix, &[usize]),
    skip_own: bool,
) -> Vec<Nearest> {
    // Measured from amid the centres, a common offset costs no digits.
    let origin =
        matrix::column_medians(&matrix::select_columns(centers, candidates).transpose().to_owned());
    let centered = |matrix: &Matrix, columns: &[usize]| {
        let mut centered = matrix::select_columns(matrix, columns);
        for column in 0..columns.len() {
            let values = centered.col_as_slice_mut(column).iter_mut();
            values.zip(&origin).for_each(|(value, origin)| *value -= origin);
        }
        centered
    };
    let rivals = centered(centers, candidates);
    let halves: Vec<f64> = rivals.col_iter().map(|rival| rival.squared_norm_l2() / 2.0).collect();
    let search = |chunk: &[usize]| {
        // The nearest centre c has the largest u·c − ‖c‖²/2.
        let mut products = Matrix::zeros(candidates.len(), chunk.len());
        let own = centered(points, chunk);
        matmul(&mut products, Accum::Replace, rivals.transpose(), own, 1.0, Par::Seq);
        let choose = |(column, &point): (usize, &usize)| {
            if skip_own {
                products[(point, column)] = f64::NEG_INFINITY;
            }
            let scores = products.col_as_slice(column).iter().zip(&halves);
            let center =
                candidates[matrix::first_max(scores.map(|(product, half)| product - half))];
            let square = squared_distance(points.col_as_slice(point), centers.col_as_slice(center));
            Nearest { center, square }
        };
        chunk.iter().enumerate().map(choose).collect::<Vec<_>>()
    };
    subset.par_chunks(CHUNK).flat_map_iter(search).collect()
}

/// The indices of all columns.
pub(crate) fn all(matrix: &Matrix) -> Vec<usize> {
    (0..matrix.ncols()).collect()
}

pub(crate) fn squared_distance(first: &[f64], second: &[f64]) -> f64 {
    first.iter().zip(second).map(|(first, second)| (first - second).powi(2)).sum()
}
