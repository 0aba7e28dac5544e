//! Tells a run that is still getting somewhere from one that has ended.

use super::Outcome;
use super::meter::{Point, Trial};

/// The fewest steps without progress that end a run. Long runs get a tenth of their steps.
const PATIENCE: usize = 20;

/// The least difference between losses near `loss` that is more than rounding error.
pub(super) fn resolution(loss: f64, epsilon: f64) -> f64 {
    8.0 * epsilon * loss.abs()
}

/// Progress is a loss that is resolvably lower, or a gradient half as long, as at the last mark.
pub(super) struct Progress {
    epsilon: f64,
    initial_norm: f64,
    loss: f64,
    gradient_norm: f64,
    marked_at: usize,
    /// Whether the last direction promised no more than rounding error.
    exhausted: bool,
}

impl Progress {
    pub fn new(origin: &Point, epsilon: f64) -> Self {
        let Point { loss, gradient_norm, .. } = *origin;
        let initial_norm = gradient_norm;
        Self { epsilon, initial_norm, loss, gradient_norm, marked_at: 0, exhausted: false }
    }

    /// Compares the depth of the parabola that a full step reveals with the `noise` of the loss.
    pub fn foresee(&mut self, full_step: &Trial, noise: f64) {
        let (initial, slope) = full_step.slopes;
        self.exhausted =
            initial.abs() <= noise || initial * initial <= 2.0 * (slope - initial) * noise;
    }

    /// Takes note of the point that the step numbered `index` reached.
    pub fn record(&mut self, index: usize, point: &Point) {
        let Point { loss, gradient_norm, .. } = *point;
        let noise = resolution(loss, self.epsilon);
        if loss < self.loss - noise {
            (self.loss, self.marked_at) = (loss, index);
        }
        if gradient_norm < 0.5 * self.gradient_norm {
            (self.gradient_norm, self.marked_at) = (gradient_norm, index);
        }
    }

    pub fn has_ceased(&self, steps: usize) -> bool {
        steps - self.marked_at >= PATIENCE.max(steps / 10)
    }

    /// Names the end of a run that can get no further than `point`.
    pub fn verdict(&self, point: &Point) -> Outcome {
        let flat = point.gradient_norm <= self.epsilon.sqrt() * self.initial_norm;
        if flat || self.exhausted { Outcome::Converged } else { Outcome::Stalled }
    }
}
