//! Timing a fit and recording its course.

use std::time::{Duration, Instant};

use serde::Serialize;
use support::progress::ProgressBar;

/// How a fit went.
#[derive(Clone, Debug, Serialize)]
pub struct Training {
    /// The final objective on the training images.
    pub loss: f64,
    /// The time spent in the optimizer.
    pub seconds: f64,
    /// The products of the Hessian with a vector that it took, on any number of images each.
    pub products: usize,
    /// ‖θ − θ₀‖: how far the backbone's weights moved.
    pub backbone_change: f64,
    /// Seconds and loss after some of the steps.
    #[serde(skip)]
    pub curve: Vec<(f64, f64)>,
}

/// A stopwatch that also moves a progress bar.
pub struct Watch<'a> {
    bar: &'a ProgressBar,
    started: Instant,
    paused: Duration,
    curve: Vec<(f64, f64)>,
}

impl<'a> Watch<'a> {
    /// Starts timing.
    pub fn start(bar: &'a ProgressBar) -> Self {
        Self { bar, started: Instant::now(), paused: Duration::ZERO, curve: Vec::new() }
    }

    /// Shows that `done` of `total` is done.
    pub fn advance(&self, done: f64, total: f64) {
        self.bar.set_length(total as u64);
        self.bar.set_position(done as u64);
    }

    /// Adds a point to the curve. The clock stands still while `loss` is computed.
    pub fn record(&mut self, loss: impl FnOnce() -> f64) {
        let (seconds, pause) = (self.seconds(), Instant::now());
        self.curve.push((seconds, loss()));
        self.paused += pause.elapsed();
    }

    /// Ends the fit, which reached `loss` with this many curvature `products`.
    pub fn stop(self, loss: f64, products: usize) -> Training {
        Training {
            loss,
            seconds: self.seconds(),
            products,
            backbone_change: 0.0,
            curve: self.curve,
        }
    }

    fn seconds(&self) -> f64 {
        (self.started.elapsed() - self.paused).as_secs_f64()
    }
}
