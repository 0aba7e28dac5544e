//! From the gradient and the sketch to a direction.

use burn::config::Config;
use burn::tensor::Tensor;
use burn_curvature::algebra::Bundle;

use super::coordinates::Coordinates;
use super::meter::Point;
use super::pairs::Pairs;
use crate::Sketch;
use crate::sketch::Vectors;

/// How the sketch N and the damping ρ turn the gradient g into a direction. Each points downhill
/// whatever the signs of the curvature.
#[derive(Config, Debug, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Direction {
    /// −(N + ρI)⁻¹g, as published. Outside the sketch this is a gradient step of length 1/ρ.
    Regularized,
    /// L-BFGS, with the inverse of N + ρI as its starting matrix. Outside the sketch N is taken to
    /// be its smallest eigenvalue, not 0. With an empty sketch this is plain L-BFGS.
    QuasiNewton,
}

impl Direction {
    pub(super) fn at(
        self,
        point: &Point,
        (coordinates, sketch): (&Coordinates, &Sketch),
        damping: f64,
        pairs: &Pairs,
    ) -> Tensor<1> {
        let gradient = &point.gradient;
        if self == Self::Regularized && damping > 0.0 {
            return sketch.solve(gradient.clone(), damping).neg();
        }
        let (factor, level) = starting_matrix(point, (coordinates, sketch), damping);
        let precondition = |row| coordinates.around(row, |it| sketch.scale_rows(it, &factor));
        let first = || precondition(gradient.clone().unsqueeze()).squeeze_dim(0) / -level;
        pairs.direction(gradient, precondition).unwrap_or_else(first)
    }
}

/// The quasi-Newton starting matrix, in the `coordinates`: it multiplies each eigenvector of the
/// `sketch` by the factor for its eigenvalue, and everything by one over the level.
fn starting_matrix(
    point: &Point,
    (coordinates, sketch): (&Coordinates, &Sketch),
    damping: f64,
) -> (impl Fn(f64) -> f64, f64) {
    // Knowing no curvature, take a step of unit length.
    let unknown = if coordinates.is_identity() { point.gradient_norm } else { 1.0 };
    let level = sketch.eigenvalues().last().map_or(unknown, |least| least + damping);
    (move |value| level / (value + damping), level)
}

/// That matrix in full, as c·RᵀR: the square R, and c.
pub(super) fn root(point: &Point, place: (&Coordinates, &Sketch), damping: f64) -> (Bundle, f64) {
    let (factor, level) = starting_matrix(point, place, damping);
    let (weights, dim) = (&point.weights, point.weights.dims()[0]);
    let identity =
        Vectors::Units((0..dim).collect()).rows(dim, (&weights.device(), weights.dtype()));
    let coordinates = place.0.clone().stretched(place.1, factor);
    (identity.map(|rows| coordinates.outward(rows)), level.recip())
}
