//! When to sketch, with how many products and on how many rows.
//!
//! The choice rests on times estimated from the recorded graph, never on a clock, so that a run is
//! reproducible. A sketch may take a fixed share of the time of the steps that it serves, and the
//! intervals grow: an easy problem ends before it has paid much, and a hard one earns large sketches.

use burn_curvature::Cost;
use burn_nystrom_device::Profile;

use super::config::MinimizerConfig;
use super::direction::Direction;
use super::meter::{Meter, Plan};
use crate::{Result, Sketch, SketchConfig};

/// The steps before the first sketch, the factor by which the intervals grow, and the longest one.
const FIRST_INTERVAL: f64 = 6.0;
const GROWTH: f64 = 1.6;
const LONGEST_INTERVAL: f64 = 100.0;
/// Eigenvalues within this factor of each other are no trouble to the secant pairs. After a sketch of
/// such, the interval grows by a further factor.
const FLAT: f64 = 10.0;
const GROWTH_IF_FLAT: f64 = 3.0;
/// Fewer products than this say too little of the spectrum.
const LEAST_PRODUCTS: usize = 4;
/// The time to take a sketch and to apply it, as a share of the gradients of one interval.
const TIME_SHARE: f64 = 0.5;
/// A sketch's work, as a share of the budget that is left.
const BUDGET_SHARE: f64 = 0.25;
/// The rows that any sketch samples, and the further ones for each of its products.
const LEAST_ROWS: f64 = 1000.0;
const ROWS_PER_PRODUCT: f64 = 600.0;
/// Bounds on what is chosen automatically: products, and bytes for a sketch or for the pairs.
const MOST_PRODUCTS: usize = 512;
const MOST_BYTES: usize = 1 << 30;

/// The fewest steps before a dense matrix takes over, and its most bytes.
const FIRST_DENSE: usize = 150;
const MOST_DENSE_BYTES: f64 = (256 << 20) as f64;

/// A run that is still going gets a fresh look after this many steps, sooner if a sketch spans more
/// than the precision. Each further one waits until the run is this many times as long.
const FIRST_LOOK: usize = 300;
const LOOK_GROWTH: usize = 4;
/// A look's sketch has all the columns up to this many, and otherwise at least this many products.
const FULL_LOOK: usize = 64;
const LEAST_LOOK: usize = 16;

/// The square algebra and the dense matrix are on the host, whatever the device.
const HOST: Profile = Profile::CPU;

pub(super) struct Schedule {
    fixed: Option<SketchConfig>,
    /// The most products that a sketch may take.
    largest: usize,
    interval: f64,
    grows: bool,
    due: usize,
    /// The steps before the last fresh look.
    looked: usize,
    suspects_units: bool,
    /// The steps after which a dense matrix takes over, at the next sketch; never if it would be dear.
    dense_from: usize,
    /// The steps before the last sketch was due.
    sketched: usize,
}

impl Schedule {
    /// Fails at once if the configured sketch is invalid or too large.
    pub fn new(config: &MinimizerConfig, meter: &Meter<'_, '_>) -> Result<Self> {
        let parameters = meter.objective.parameters();
        let (dim, dtype) = (parameters.dim(), parameters.dtype());
        let interval = config.refresh_interval.map_or(FIRST_INTERVAL, |refresh| refresh as f64);
        let (largest, due) = match config.sketch {
            Some(sketch) => (sketch.products(dim, dtype)?, 0),
            None => (
                SketchConfig::largest(dim, dtype, MOST_BYTES).min(MOST_PRODUCTS),
                interval as usize,
            ),
        };
        Ok(Self {
            fixed: config.sketch,
            largest,
            interval,
            grows: config.refresh_interval.is_none(),
            due,
            looked: 0,
            suspects_units: false,
            dense_from: dense_from(config, meter),
            sketched: 0,
        })
    }

    /// Makes the next step take a sketch.
    pub fn hasten(&mut self) {
        self.due = 0;
    }

    /// Takes note of an automatic `sketch` of this many `products`, and tells whether it is too flat to
    /// help. If so, the next one waits longer, and can be larger for it.
    pub fn finds_flat(&mut self, sketch: &Sketch, products: usize) -> bool {
        let (Some(basis), [largest, .., least]) = (sketch.vectors(), sketch.eigenvalues()) else {
            return false;
        };
        let is_partial = sketch.rank() == products && products < basis.dims()[1];
        let is_flat = self.fixed.is_none() && self.grows && is_partial && *largest < FLAT * least;
        if is_flat {
            self.lengthen(GROWTH_IF_FLAT);
        }
        is_flat
    }

    fn lengthen(&mut self, factor: f64) {
        if self.grows {
            self.interval = (self.interval * factor).min(LONGEST_INTERVAL);
        }
        self.due = self.sketched.saturating_add(self.interval as usize);
    }

    /// Whether a dense matrix takes over after this many `steps`.
    pub fn goes_dense(&self, steps: usize) -> bool {
        steps >= self.dense_from && steps == self.sketched
    }

    /// Goes back to sketches after this many `steps`, for a while.
    pub fn leave_dense(&mut self, steps: usize) {
        (self.due, self.dense_from) = (0, steps + steps / 4);
    }

    /// Notes that a sketch has lost eigenvalues to rounding.
    pub fn suspect_units(&mut self) {
        self.suspects_units = true;
    }

    /// Whether a run that is still making progress should have a fresh look after this many `steps`.
    pub fn wants_a_look(&self, steps: usize) -> bool {
        let is_due = self.suspects_units || steps >= FIRST_LOOK;
        is_due && steps > LOOK_GROWTH * self.looked && self.largest > 0
    }

    /// The size of a look's sketches after this many `steps`. It grows with the work so far.
    pub fn look(&mut self, steps: usize, meter: &Meter<'_, '_>) -> usize {
        (self.looked, self.suspects_units) = (steps, false);
        let parameters = meter.objective.parameters();
        let (dim, dtype) = (parameters.dim(), parameters.dtype());
        let earned =
            if dim <= FULL_LOOK { dim } else { (meter.counts.work as usize / 32).max(LEAST_LOOK) };
        let affordable =
            (BUDGET_SHARE * meter.remaining() / meter.work(1, meter.all_rows())) as usize;
        let bytes = self.fixed.map_or(MOST_BYTES, |sketch| sketch.memory_budget.min(MOST_BYTES));
        let fitting = SketchConfig::largest(dim, dtype, bytes).min(MOST_PRODUCTS);
        earned.min(fitting).min(affordable.max(LEAST_LOOK)).max(1)
    }

    /// The sketch to take after this many `steps`, if any.
    pub fn plan(&mut self, steps: usize, meter: &Meter<'_, '_>) -> Option<Plan> {
        if steps < self.due || self.largest == 0 {
            return None;
        }
        let plan =
            self.fixed.map(|config| Plan { config, share: 1.0 }).or_else(|| self.affordable(meter));
        self.sketched = steps;
        self.lengthen(GROWTH);
        plan
    }

    /// The largest sketch within its shares of the time and the budget.
    fn affordable(&self, meter: &Meter<'_, '_>) -> Option<Plan> {
        let (cost, dim) = (meter.sample_cost, meter.objective.parameters().dim());
        let allowed = TIME_SHARE * self.interval * gradient_seconds(&meter.cost, &meter.profile);
        let in_buffer = meter.profile.rows_in_buffer(dim, meter.objective.parameters().dtype());
        let share = |size: usize| {
            // Each buffer of products is a pass, and a shuffled stream never repeats a sample.
            if size > in_buffer {
                return 1.0;
            }
            let wanted = (LEAST_ROWS + ROWS_PER_PRODUCT * size as f64) / cost.rows as f64;
            (wanted.min(1.0) * cost.parts as f64).ceil() / cost.parts as f64
        };
        // Each step reads the basis four times, which takes about as long as three passes.
        let uses = |size: usize| self.interval * (3 * size * dim) as f64 / meter.profile.elements;
        let size = (dim.min(LEAST_PRODUCTS)..=self.largest).rev().find(|&size| {
            sketch_seconds(&cost, &meter.profile, dim, size, share(size)) + uses(size) <= allowed
                && meter.work(size, share(size)) <= BUDGET_SHARE * meter.remaining()
        })?;
        Some(Plan { config: SketchConfig::gaussian(size), share: share(size) })
    }
}

/// From 10 to 100 secant pairs, as many as take less time than a gradient; fewer if memory is short.
pub(super) fn pairs(meter: &Meter<'_, '_>) -> usize {
    let parameters = meter.objective.parameters();
    // A step reads each pair's vectors five times in all.
    let cheap = gradient_seconds(&meter.cost, &meter.profile) * meter.profile.elements
        / (5 * parameters.dim()) as f64;
    let fits = MOST_BYTES / (2 * parameters.dim() * parameters.dtype().size());
    (cheap as usize).clamp(10, 100).min(fits.max(5))
}

/// The steps that must pass before a dense matrix takes over: enough to pay for making it.
fn dense_from(config: &MinimizerConfig, meter: &Meter<'_, '_>) -> usize {
    let (dim, gradient) =
        (meter.objective.parameters().dim() as f64, gradient_seconds(&meter.cost, &meter.profile));
    let is_automatic = config.direction == Direction::QuasiNewton
        && config.sketch.is_none()
        && config.pairs.is_none();
    // A step reads the matrix once, and an element of it is twice as large as a weight.
    let is_cheap =
        2.0 * dim * dim / HOST.elements <= gradient && 8.0 * dim * dim <= MOST_DENSE_BYTES;
    let paid = 4.0 * dim.powi(3) / HOST.flops / (TIME_SHARE * gradient);
    if is_automatic && is_cheap { (paid as usize).max(FIRST_DENSE) } else { usize::MAX }
}

fn gradient_seconds(cost: &Cost, profile: &Profile) -> f64 {
    profile.round_seconds + cost.flops / profile.flops + cost.elements / profile.elements
}

fn sketch_seconds(cost: &Cost, profile: &Profile, dim: usize, size: usize, share: f64) -> f64 {
    let (dim, size) = (dim as f64, size as f64);
    // A block of products reads the data once; only what depends on the weights is repeated.
    let product = cost.flops / profile.flops + cost.varying / profile.elements;
    let products = share * (gradient_seconds(cost, profile) + size * product);
    // Eight products of tall matrices, drawing and copying them, and the square algebra on the host.
    let algebra = 16.0 * size * size * dim / profile.flops + 20.0 * size * dim / profile.elements;
    // On a GPU, the reads between those products take a further round.
    let rounds = if profile.is_cpu() { 1.0 } else { 2.0 };
    rounds * profile.round_seconds + products + algebra + 50.0 * size.powi(3) / HOST.flops
}
