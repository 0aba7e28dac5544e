//! Tells a run that is still getting somewhere from one that has ended.

use super::meter::{Point, resolution};

/// The fewest steps without progress that end a run. Long runs get a tenth of their steps.
const PATIENCE: usize = 20;

/// Progress is a loss that is resolvably lower, or a gradient half as long, as at the last mark.
pub(super) struct Progress {
    epsilon: f64,
    loss: f64,
    gradient_norm: f64,
    marked_at: usize,
}

impl Progress {
    /// Starts from the `point` that this many `steps` have reached.
    pub fn new(point: &Point, steps: usize, epsilon: f64) -> Self {
        Self { epsilon, loss: point.loss, gradient_norm: point.gradient_norm, marked_at: steps }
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
}
