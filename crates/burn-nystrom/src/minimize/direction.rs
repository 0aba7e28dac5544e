//! From the gradient and the sketch to a direction.

use burn::config::Config;
use burn::tensor::Tensor;

use super::coordinates::Coordinates;
use super::meter::Point;
use super::pairs::Pairs;
use crate::Sketch;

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
        let least = sketch.eigenvalues().last().map(|least| least + damping);
        let scale = |vector| sketch.scale(vector, |value| least.unwrap_or(1.0) / (value + damping));
        let precondition = |vector| coordinates.around(vector, scale);
        // Knowing no curvature, take a step of unit length.
        let level =
            least.unwrap_or(if coordinates.is_identity() { point.gradient_norm } else { 1.0 });
        match pairs.solve(gradient, precondition) {
            Some(solution) => solution.neg(),
            None => precondition(gradient.clone()).div_scalar(-level),
        }
    }
}
