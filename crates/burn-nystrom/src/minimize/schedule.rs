//! When to sketch, with how many products and on how many rows.
//!
//! The choice rests on a time estimated from the recorded graph, never on a clock, so that a run is
//! reproducible. Each sketch may take about as long as the gradients since the last one, and the
//! intervals grow: an easy problem ends before it has paid much, and a hard one earns large sketches.

use burn_curvature::Cost;

use super::MinimizerConfig;
use super::meter::Meter;
use crate::{Probes, Result, SketchConfig, SketchSize};

#[doc(hidden)]
pub static TUNE: std::sync::Mutex<Vec<(String, f64)>> = std::sync::Mutex::new(Vec::new());
pub(super) fn tune(name: &str, default: f64) -> f64 {
    TUNE.lock().unwrap().iter().find(|it| it.0 == name).map_or(default, |it| it.1)
}

/// Nominal speeds, of which only the ratios matter: operations and elements a second, and the
/// seconds that a step takes however small the problem is.
const FLOPS: f64 = 100e9;
const ELEMENTS: f64 = 8e9;
const OVERHEAD: f64 = 100e-6;

pub(super) struct Schedule {
    fixed: Option<SketchConfig>,
    refresh: Option<usize>,
    /// The most products that a sketch may take.
    largest: usize,
    interval: f64,
    due: usize,
}

impl Schedule {
    /// Fails at once if the configured sketch is invalid or too large.
    pub fn new(config: &MinimizerConfig, meter: &Meter<'_, '_>) -> Result<Self> {
        let parameters = meter.objective.parameters();
        let (dim, dtype) = (parameters.dim(), parameters.dtype());
        let largest = match config.sketch {
            Some(sketch) => sketch.products(dim, dtype)?,
            None => {
                let fits = SketchConfig::new().with_memory_limit(1 << 30).largest(dim, dtype);
                fits.min(tune("T_MAX", 512.0) as usize)
            }
        };
        let interval = config.refresh.map_or(tune("T_FIRST", 4.0), |refresh| refresh as f64);
        let due = if config.sketch.is_some() { 0 } else { interval as usize };
        Ok(Self { fixed: config.sketch, refresh: config.refresh, largest, interval, due })
    }

    /// Makes the next step take a sketch.
    pub fn hasten(&mut self) {
        self.due = 0;
    }

    /// The sketch to take before the step that follows `steps`, and its share of the rows.
    pub fn plan(&mut self, steps: usize, meter: &Meter<'_, '_>) -> Option<(SketchConfig, f64)> {
        if steps < self.due || self.largest == 0 {
            return None;
        }
        let plan = match self.fixed {
            Some(config) => Some((config.with_size(SketchSize::Count(self.largest)), 1.0)),
            None => self.affordable(meter),
        };
        if self.refresh.is_none() {
            self.interval = (self.interval * tune("T_GROW", 1.3)).min(tune("T_LONG", 64.0));
        }
        self.due = steps + self.interval as usize;
        plan
    }

    /// The largest sketch within the time allowed and a quarter of the work that is left.
    fn affordable(&self, meter: &Meter<'_, '_>) -> Option<(SketchConfig, f64)> {
        let (cost, dim) = (meter.sample_cost, meter.objective.parameters().dim());
        let allowed = tune("T_SHARE", 0.7) * self.interval * gradient_seconds(&meter.cost);
        let (base, each) = (tune("T_ROWS0", 1000.0), tune("T_ROWS", 100.0));
        let share = |size: usize| {
            let wanted = ((base + each * size as f64) / cost.rows as f64).min(1.0);
            (wanted * cost.parts as f64).ceil() / cost.parts as f64
        };
        let size = (1..=self.largest).rev().find(|&size| {
            sketch_seconds(&cost, dim, size, share(size)) <= allowed
                && meter.work(size, share(size)) <= 0.25 * meter.remaining()
        })?;
        let config = SketchConfig::new().with_size(SketchSize::Count(size));
        (size >= dim.min(2)).then(|| (config.with_probes(Probes::Gaussian), share(size)))
    }
}

/// As many secant pairs as keep their upkeep under a gradient's time and a gigabyte, within limits.
pub(super) fn pairs(meter: &Meter<'_, '_>) -> usize {
    let dim = meter.objective.parameters().dim();
    let cheap = gradient_seconds(&meter.cost) * ELEMENTS / (5 * dim) as f64;
    let fits = (1 << 30) / (2 * dim * meter.objective.parameters().dtype().size());
    (cheap as usize).clamp(20, tune("T_PAIRS", 100.0) as usize).min(fits.max(5))
}

fn gradient_seconds(cost: &Cost) -> f64 {
    OVERHEAD + cost.flops / FLOPS + cost.elements / ELEMENTS
}

fn sketch_seconds(cost: &Cost, dim: usize, size: usize, share: f64) -> f64 {
    let (dim, size) = (dim as f64, size as f64);
    // A block of products reads the data once; only what depends on the weights is repeated.
    let product =
        tune("T_PROD", 1.0) * (cost.flops / FLOPS + tune("T_VARY", 1.0) * cost.varying / ELEMENTS);
    let products = share * (gradient_seconds(cost) + size * product);
    let tall = 16.0 * size * size * dim / FLOPS + 20.0 * size * dim / ELEMENTS;
    let eigenvalues = tune("T_EIG", 50.0) * size.powi(3) / FLOPS;
    OVERHEAD + products + tall + eigenvalues
}
