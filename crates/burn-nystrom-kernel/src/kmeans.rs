//! Nearest neighbours and k-means among the rows of a matrix on the host.

use rand::seq::{IndexedRandom, index};
use rand::{Rng, RngExt};
use rayon::prelude::*;

use crate::matrix::{self, Matrix};

const MAX_ITERATIONS: usize = 100;
/// Points whose distances to all centres one thread holds at a time.
const CHUNK: usize = 256;

/// The index of each point's nearest centre. With `skip_own`, point i may not choose centre i.
pub(crate) fn nearest(points: &Matrix, centers: &Matrix, skip_own: bool) -> Vec<usize> {
    let origin = matrix::column_medians(centers);
    let centers = matrix::centered(centers, &origin);
    let halves: Vec<f64> = centers.row_iter().map(|row| row.squared_norm_l2() / 2.0).collect();
    let mut nearest = vec![0; points.nrows()];
    nearest.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, nearest)| {
        let start = chunk * CHUNK;
        let points = matrix::centered(&points.subrows(start, nearest.len()).to_owned(), &origin);
        // The nearest centre c has the largest u·c − ‖c‖²/2.
        let mut products = &centers * points.transpose();
        for (point, nearest) in nearest.iter_mut().enumerate() {
            if skip_own {
                products[(start + point, point)] = f64::NEG_INFINITY;
            }
            let scores = products.col_as_slice(point).iter().zip(&halves);
            *nearest = matrix::first_max(scores.map(|(product, half)| product - half));
        }
    });
    nearest
}

/// The squared distance from each point to the centre that `center_of` gives it.
pub(crate) fn squared_distances(
    points: &Matrix,
    centers: &Matrix,
    center_of: impl Fn(usize) -> usize,
) -> Vec<f64> {
    let mut squares = vec![0.0; points.nrows()];
    for column in 0..points.ncols() {
        let (values, centers) = (points.col_as_slice(column), centers.col_as_slice(column));
        for (point, (square, value)) in squares.iter_mut().zip(values).enumerate() {
            *square += (value - centers[center_of(point)]).powi(2);
        }
    }
    squares
}

/// `count` of the points, drawn without replacement.
pub(crate) fn random(points: &Matrix, count: usize, rng: &mut impl Rng) -> Matrix {
    matrix::select_rows(points, &index::sample(rng, points.nrows(), count).into_vec())
}

/// The k-means++ seeds: each is drawn in proportion to its squared distance from those before it.
pub(crate) fn plus_plus(points: &Matrix, count: usize, rng: &mut impl Rng) -> Matrix {
    let all: Vec<usize> = (0..points.nrows()).collect();
    let mut gaps = vec![f64::INFINITY; all.len()];
    let mut chosen = vec![rng.random_range(0..all.len())];
    while chosen.len() < count {
        let latest = chosen[chosen.len() - 1];
        for (gap, square) in gaps.iter_mut().zip(squared_distances(points, points, |_| latest)) {
            *gap = gap.min(square);
        }
        // Once every point lies on a seed there are no weights, and the draw is uniform.
        let weighted = all.choose_weighted(rng, |&point| gaps[point]).ok().copied();
        chosen.push(weighted.unwrap_or_else(|| rng.random_range(0..all.len())));
    }
    matrix::select_rows(points, &chosen)
}

/// Lloyd's algorithm on weighted points: the centres, and the within-cluster squared error.
/// A centre that attracts no point stays where it is.
pub(crate) fn lloyd(points: &Matrix, weights: &[f64], mut centers: Matrix) -> (Matrix, f64) {
    let mut clusters = Vec::new();
    for _ in 0..MAX_ITERATIONS {
        let previous = std::mem::replace(&mut clusters, nearest(points, &centers, false));
        if clusters == previous {
            break;
        }
        let mut members = vec![Vec::new(); centers.nrows()];
        clusters.iter().enumerate().for_each(|(point, &cluster)| members[cluster].push(point));
        for column in 0..points.ncols() {
            let values = points.col_as_slice(column);
            for (cluster, members) in members.iter().enumerate().filter(|(_, it)| !it.is_empty()) {
                centers[(cluster, column)] = mean(values, weights, members);
            }
        }
    }
    let squares = squared_distances(points, &centers, |point| clusters[point]);
    (centers, squares.iter().zip(weights).map(|(square, weight)| square * weight).sum())
}

/// The weighted mean of some of the values. It averages offsets from the first, so that equal
/// values give that value exactly.
fn mean(values: &[f64], weights: &[f64], members: &[usize]) -> f64 {
    let first = values[members[0]];
    let offsets: f64 = members.iter().map(|&at| weights[at] * (values[at] - first)).sum();
    first + offsets / members.iter().map(|&at| weights[at]).sum::<f64>()
}

/// The best of `starts` runs from random distinct points, or `None` if there are too few of those.
pub(crate) fn best_of(
    starts: usize,
    points: &Matrix,
    weights: &[f64],
    count: usize,
    rng: &mut impl Rng,
) -> Option<Matrix> {
    let rows = matrix::rows(points);
    let mut distinct: Vec<usize> = (0..rows.len()).collect();
    distinct.sort_by(|&a, &b| rows[a].partial_cmp(&rows[b]).expect("points are finite"));
    distinct.dedup_by_key(|row| &rows[*row]);
    if distinct.len() < count {
        return None;
    }
    let distinct = matrix::select_rows(points, &distinct);
    (0..starts)
        .map(|_| lloyd(points, weights, random(&distinct, count, rng)))
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .map(|(centers, _)| centers)
}
