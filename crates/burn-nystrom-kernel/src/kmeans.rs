//! k-means among the columns of a matrix on the host.

use rand::distr::{Distribution, weighted::WeightedIndex};
use rand::{Rng, RngExt, seq::index};

use crate::matrix::{self, Matrix};
use crate::nearest::{Nearest, all, nearest, squared_distance};

const MAX_ITERATIONS: usize = 100;

/// Centres, with each point's nearest one.
pub(crate) struct Clusters<'a> {
    points: &'a Matrix,
    centers: Matrix,
    assigned: Vec<Nearest>,
}

impl<'a> Clusters<'a> {
    fn new(points: &'a Matrix, centers: Matrix) -> Self {
        let assigned = nearest((points, &all(points)), (&centers, &all(&centers)), false);
        Self { points, centers, assigned }
    }

    /// The k-means++ seeds: each is drawn in proportion to its squared distance from those before.
    ///
    /// Bringing all distances up to date after each seed would take a pass over the points. So a
    /// point is drawn by an older distance, and accepted with the share of it that the newer seeds
    /// leave. That is the same distribution, and many seeds share one pass.
    pub fn plus_plus(points: &'a Matrix, count: usize, rng: &mut impl Rng) -> Self {
        let mut seeds = vec![rng.random_range(0..points.ncols())];
        let mut clusters = Self::new(points, matrix::select_columns(points, &seeds));
        while seeds.len() < count {
            let known = seeds.len();
            let by_distance = WeightedIndex::new(clusters.assigned.iter().map(|it| it.square));
            let mut comparisons = 0;
            while seeds.len() < count && comparisons < points.ncols() {
                let Ok(by_distance) = &by_distance else {
                    // Once every point lies on a seed there are no weights, and the draw is uniform.
                    seeds.push(rng.random_range(0..points.ncols()));
                    continue;
                };
                let point = by_distance.sample(rng);
                let threshold = rng.random::<f64>() * clusters.assigned[point].square;
                let is_far = |&seed: &usize| {
                    comparisons += 1;
                    squared_distance(points.col_as_slice(point), points.col_as_slice(seed))
                        > threshold
                };
                if seeds[known..].iter().all(is_far) {
                    seeds.push(point);
                }
            }
            clusters.centers = matrix::select_columns(points, &seeds);
            clusters.offer(&all(points), &Vec::from_iter(known..seeds.len()));
        }
        clusters
    }

    /// Moves each point in `subset` to the nearest of the `candidates`, if that is nearer.
    fn offer(&mut self, subset: &[usize], candidates: &[usize]) {
        let found = nearest((self.points, subset), (&self.centers, candidates), false);
        for (&point, found) in subset.iter().zip(found) {
            if found.square < self.assigned[point].square {
                self.assigned[point] = found;
            }
        }
    }

    /// Lloyd's algorithm on weighted points: the centres, and the within-cluster squared error.
    /// A centre that attracts no point stays where it is.
    pub fn lloyd(mut self, weights: &[f64]) -> (Matrix, f64) {
        let mut previous = vec![Vec::new(); self.centers.ncols()];
        for _ in 0..MAX_ITERATIONS {
            let mut members = vec![Vec::new(); previous.len()];
            (0..).zip(&self.assigned).for_each(|(point, it)| members[it.center].push(point));
            let (moved, still): (Vec<usize>, Vec<usize>) = (0..members.len())
                .partition(|&it| members[it] != previous[it] && !members[it].is_empty());
            if moved.is_empty() {
                break;
            }
            moved.iter().for_each(|&center| self.move_to_mean(center, &members[center], weights));

            // A point whose centre stood still can be won only by one that moved.
            let of = |centers: &[usize]| {
                Vec::from_iter(centers.iter().flat_map(|&it| members[it].clone()))
            };
            self.offer(&of(&still), &moved);
            let loose = of(&moved);
            loose.iter().for_each(|&point| self.assigned[point].square = f64::INFINITY);
            self.offer(&loose, &all(&self.centers));
            previous = members;
        }
        let error = self.assigned.iter().zip(weights).map(|(it, weight)| it.square * weight).sum();
        (self.centers, error)
    }

    /// It averages offsets from the first member, so that equal points give that point exactly.
    fn move_to_mean(&mut self, center: usize, members: &[usize], weights: &[f64]) {
        let total: f64 = members.iter().map(|&point| weights[point]).sum();
        let first = self.points.col_as_slice(members[0]);
        let mut offsets = vec![0.0; first.len()];
        for &point in members {
            for ((offset, value), first) in
                offsets.iter_mut().zip(self.points.col_as_slice(point)).zip(first)
            {
                *offset += weights[point] * (value - first);
            }
        }
        for ((mean, first), offset) in
            self.centers.col_as_slice_mut(center).iter_mut().zip(first).zip(offsets)
        {
            *mean = first + offset / total;
        }
    }
}

/// `count` of the points in `subset`, drawn without replacement.
pub(crate) fn random(
    points: &Matrix,
    subset: &[usize],
    count: usize,
    rng: &mut impl Rng,
) -> Matrix {
    let drawn = index::sample(rng, subset.len(), count).into_iter().map(|at| subset[at]);
    matrix::select_columns(points, &Vec::from_iter(drawn))
}

/// The best of `starts` runs from random distinct points, or `None` if there are too few of those.
pub(crate) fn best_of(
    starts: usize,
    points: &Matrix,
    weights: &[f64],
    count: usize,
    rng: &mut impl Rng,
) -> Option<Matrix> {
    let distinct = matrix::distinct_columns(points);
    if distinct.len() < count {
        return None;
    }
    (0..starts)
        .map(|_| Clusters::new(points, random(points, &distinct, count, rng)).lloyd(weights))
        .min_by(|a, b| a.1.total_cmp(&b.1))
        .map(|(centers, _)| centers)
}
