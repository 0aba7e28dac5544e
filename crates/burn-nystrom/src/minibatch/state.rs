//! What the optimizer remembers between steps.

use std::sync::Arc;

use super::adaptive::{Moments, interval};
use super::{NystromConfig, UpdateRule};
use super::{distance::Distance, layout::Layout};
use crate::{Error, Result, Sketch};

/// The state on the model's device. No tensor in it is on an autodiff graph.
#[derive(Clone, Default)]
pub(super) struct State {
    pub layout: Arc<Layout>,
    /// The steps taken. With the seed, it also decides the next random draws.
    pub steps: usize,
    /// The step that took the sketch, counted from 1.
    pub sketched: usize,
    /// The gradient norm of the last step.
    pub gradient_norm: f64,
    /// The damping of the last step.
    pub damping: f64,
    pub sketch: Sketch,
    pub moments: Option<Moments>,
    pub distance: Option<Distance>,
}

impl State {
    /// Whether the next step, at this `rate`, takes a new sketch.
    pub fn is_due(&self, config: &NystromConfig, rate: f64) -> bool {
        let interval = match config.rule {
            UpdateRule::Adaptive => interval(config, self.sketched, rate * self.top_eigenvalue()),
            UpdateRule::Nsgd(_) => config.refresh_interval,
        };
        self.steps == 0 || self.steps + 1 >= self.sketched.saturating_add(interval)
    }

    pub fn top_eigenvalue(&self) -> f64 {
        self.sketch.eigenvalues().first().copied().unwrap_or(0.0)
    }

    /// Refuses a state that was made under another update rule.
    pub fn check(&self, config: &NystromConfig) -> Result<()> {
        let name = |adaptive, automatic| match (adaptive, automatic) {
            (false, _) => "NSGD",
            (true, false) => "the adaptive rule",
            (true, true) => "the adaptive rule with an automatic rate",
        };
        let found = name(self.moments.is_some(), self.distance.is_some());
        let expected = name(config.rule == UpdateRule::Adaptive, config.automatic_rate);
        if found == expected {
            return Ok(());
        }
        Err(Error::InvalidState(format!("it is for {found}, but the settings ask for {expected}")))
    }
}
