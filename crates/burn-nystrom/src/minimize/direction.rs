//! From the gradient and the sketch to a direction.

use burn::config::Config;
use burn::tensor::Tensor;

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
        sketch: &Sketch,
        damping: f64,
        pairs: &Pairs,
    ) -> Tensor<1> {
        let gradient = &point.gradient;
        if self == Self::Regularized && damping > 0.0 {
            return sketch.solve(gradient.clone(), damping).neg();
        }
        // Knowing no curvature, take a step of unit length.
        let least =
            sketch.eigenvalues().last().map_or(point.gradient_norm, |least| least + damping);
        let precondition = |vector| sketch.scale(vector, |value| least / (value + damping));
        match pairs.solve(gradient, precondition) {
            Some(solution) => solution.neg(),
            None => precondition(gradient.clone()).div_scalar(-least),
        }
    }
}
