//! The damping of a full-batch run: the configured rule, or one that scales itself.

use super::meter::{Meter, Point};
use crate::{DampingConfig, Sketch};

/// At the first sketch, the damping is this share of the largest eigenvalue.
const FIRST_SHARE: f64 = 1e-4;
/// The damping for sampling error, in median eigenvalues, when there are as many products as rows.
const SAMPLING: f64 = 30.0;

pub(super) struct Damper {
    /// `None` until an automatic rule has seen a sketch.
    rule: Option<DampingConfig>,
    automatic: bool,
    sampling: f64,
}

impl Damper {
    pub fn new(rule: Option<DampingConfig>) -> Self {
        Self { rule, automatic: rule.is_none(), sampling: 0.0 }
    }

    pub fn at(&self, point: &Point) -> f64 {
        self.rule.map_or(0.0, |rule| rule.at(point.gradient_norm)) + self.sampling
    }

    /// Fits an automatic rule to a new `sketch`, taken at `point` on this `share` of the sample.
    pub fn adapt(&mut self, sketch: &Sketch, point: &Point, share: f64, meter: &Meter<'_, '_>) {
        let eigenvalues = sketch.eigenvalues();
        let Some(largest) = eigenvalues.first().filter(|_| self.automatic) else { return };
        // NGD1's rule, with its constants in units of this curvature and gradient.
        let first =
            DampingConfig::new().with_coefficient(FIRST_SHARE * largest / point.gradient_norm);
        self.rule = Some(self.rule.unwrap_or(first).with_floor(meter.epsilon() * largest));

        // A sample misses rare features, and reports too little curvature along them.
        let (rows, seen) = meter.rows(share);
        let error = sketch.rank() as f64 / rows * (1.0 - seen).max(0.0);
        self.sampling = SAMPLING * error * eigenvalues[sketch.rank() / 2];
    }
}
