//! The sketch of the whole network's curvature, which shortens a step where that is too sharp.
//!
//! Let the step be u = ηKm, and the sketch N = ZᵀZ with its rows rotated so that ZKZᵀ is a diagonal
//! matrix Λ. By Woodbury's identity, η(K⁻¹ + N/ρ)⁻¹m = u − (ZK)ᵀ(ρ + Λ)⁻¹Zu. Z and ZK are kept from
//! one sketch to the next, and ZK is where the next one starts.

use burn::optim::StateSink;
use burn::tensor::Tensor;
use burn_curvature::algebra;

use super::config::NystromConfig;
use super::flat::{Rows, read_eigenvalues, write_eigenvalues};
use super::inventory::Inventory;
use super::measurement::{Products, Request, has_room};
use super::part::Context;
use crate::saved::{Entries, damaged};
use crate::sketch::resolved;
use crate::{Error, Result, SketchSize};

/// The damping is this over the learning rate, so that the rate times the curvature that is left
/// along a sketched direction stays below it.
const STABILITY: f64 = 0.3;
/// From this sharpness on there is something to damp. Undamped, the layer rule's iteration on a
/// quadratic turns unstable at 6.9; on noisy batches it mostly stays below 4.
const SHARP: f64 = 4.0;
/// The sharpness raises the momentum's decay no further than this.
const MOST_MOMENTUM: f32 = 0.98;

/// The step of the first look at the curvature.
const FIRST_LOOK: usize = 32;
/// While all is calm, each look comes this many times as late as the one before.
const BACK_OFF: usize = 3;
/// The first interval once there is something to damp. It doubles from sketch to sketch.
const FIRST_INTERVAL: usize = 8;

#[derive(Clone, Default)]
pub(super) struct Damper {
    /// The step of the next sketch.
    due: usize,
    /// The last interval; 0 if that sketch found nothing to damp.
    interval: usize,
    /// The rate times the top eigenvalue, at the last sketch.
    sharpness: f64,
    /// The diagonal of Λ.
    eigenvalues: Vec<f64>,
    /// Z and ZK, while they damp.
    blocks: Option<[Rows; 2]>,
    /// Without those, the step just before a sketch. An unstable step points where it is sharp.
    lead: Option<Rows>,
}

/// Whether the sketch takes only as many products as the curvature calls for.
fn is_thrifty(config: &NystromConfig) -> bool {
    matches!(config.sketch.size, SketchSize::UpTo(_))
}

/// The damping ρ at a learning `rate`.
pub(super) fn damping(rate: f64) -> f64 {
    STABILITY / rate
}

impl Damper {
    pub fn new(config: &NystromConfig) -> Self {
        let waits = is_thrifty(config) && !config.insists();
        Self {
            due: if waits { FIRST_LOOK.min(config.refresh_interval) } else { 1 },
            ..Self::default()
        }
    }

    /// One whose first sketch is due at once, and starts from the `lead`.
    pub fn led_by(lead: Option<Rows>) -> Self {
        Self { lead, ..Self::default() }
    }

    /// The rank of the sketch that damps, and the last sketch's top eigenvalue.
    pub fn summary(&self) -> (usize, f64) {
        let rank = self.blocks.as_ref().map_or(0, |_| self.eigenvalues.len());
        (rank, self.eigenvalues.first().copied().unwrap_or(0.0))
    }

    /// The decay of the momentum, given the setting `beta`.
    ///
    /// With the sharp directions damped, the flat ones set the pace. As in Nesterov's method, they
    /// gain from a memory that grows as the square root of the ratio between the two.
    pub fn momentum(&self, beta: f32) -> f32 {
        if self.sharpness <= SHARP {
            return beta;
        }
        let longer = (self.sharpness / SHARP).sqrt() as f32;
        (1.0 - (1.0 - beta) / longer).min(MOST_MOMENTUM).max(beta)
    }

    pub fn request(
        &self,
        config: &NystromConfig,
        inventory: &Inventory,
        step: usize,
    ) -> Option<Request> {
        (step >= self.due).then(|| {
            let start = self.blocks.as_ref().map(|[_, images]| images).or(self.lead.as_ref());
            let start = start.map(|rows| {
                let rows = rows.get(inventory);
                rows.map(|rows| rows.clone() / (rows.square().sum_dim(1).sqrt() + 1e-30))
            });
            // Only by damping many directions does a run get far beyond the limit of stability.
            let wanted = (self.sharpness / SHARP).max(1.0);
            Request { most: if is_thrifty(config) { wanted as usize } else { usize::MAX }, start }
        })
    }

    /// Takes a new sketch from the `products`, and sets the time of the next. `precondition`
    /// multiplies rows by ηK, where η is `rate`.
    pub fn refresh(
        &mut self,
        Context { config, step, .. }: Context,
        products: Option<Products>,
        rate: f64,
        precondition: impl Fn(Tensor<2>) -> Tensor<2>,
    ) -> Result<()> {
        let before = std::mem::take(self);
        let sketched = products.filter(|_| rate > 0.0).map(|products| {
            self.factor(products, config.sketch.rank, |rows| precondition(rows) / rate)
        });
        let last = before.interval;
        match sketched {
            // A loss such as |w|^1.5 has a gradient where it has no curvature.
            None | Some(Err(Error::NotFinite(_))) if last > 0 => {
                // One failure does not show that all is calm. The old sketch serves until a second.
                *self = Self { due: step + FIRST_INTERVAL, interval: 0, ..before };
                return Ok(());
            }
            None | Some(Err(Error::NotFinite(_))) => {}
            Some(sketched) => sketched?,
        }
        self.sharpness = rate * self.summary().1;
        let wait = if self.sharpness >= SHARP {
            self.interval = (2 * last).max(FIRST_INTERVAL).min(config.refresh_interval);
            self.interval
        } else {
            self.blocks.take_if(|_| is_thrifty(config));
            let longest = config.calm_refresh_interval.max(config.refresh_interval);
            (BACK_OFF * step).max(FIRST_INTERVAL).min(longest)
        };
        self.due = step.saturating_add(wait);
        Ok(())
    }

    fn factor(
        &mut self,
        Products { vectors, products, clipping }: Products,
        rank: Option<usize>,
        precondition: impl Fn(Tensor<2>) -> Tensor<2>,
    ) -> Result<()> {
        let Some(root) = vectors.root(products, rank)? else { return Ok(()) };
        drop(vectors);
        let root = root.map(|rows| clipping.iter().cloned().fold(rows, Tensor::mul));
        let images = root.clone().map(precondition);
        let (values, rotation) =
            algebra::eigen(&algebra::symmetric(root.inner_products(&images))?)?;
        self.eigenvalues = resolved(values, root.dtype());
        let rotation = rotation.subrows(0, self.eigenvalues.len());
        self.blocks = (!self.eigenvalues.is_empty())
            .then(|| [root, images].map(|rows| rows.combine(rotation).into()));
        Ok(())
    }

    /// Whether [`damp`](Self::damp) has any use for this step.
    pub fn is_busy(&self, Context { config, inventory, step, .. }: Context) -> bool {
        self.blocks.is_some() || (step + 1 == self.due && has_room(config, inventory))
    }

    /// The damped `step`, as one row, at this `rate`; `None` if it stays as it is.
    pub fn damp(&mut self, context: Context, step: Tensor<2>, rate: f64) -> Option<Tensor<2>> {
        let Some(blocks) = &mut self.blocks else {
            self.lead = Some(step.into());
            return None;
        };
        let [root, images] = blocks.each_mut().map(|rows| rows.place(context.inventory));
        let shares =
            context.row(self.eigenvalues.iter().map(|value| (damping(rate) + value).recip()));
        let excess = images.weighted(&(root.components(&step) * shares));
        Some(step - excess)
    }

    pub fn check(&self, inventory: &Inventory) -> Result<()> {
        self.lead.iter().try_for_each(|lead| lead.check("lead", 1, inventory))?;
        let mut blocks = self.blocks.iter().flatten();
        blocks.try_for_each(|rows| rows.check("root", self.eigenvalues.len(), inventory))
    }

    pub fn write(&self, prefix: &str, out: &mut StateSink) {
        out.push_scalar(prefix, "due", (self.due as u64).into());
        out.push_scalar(prefix, "interval", (self.interval as u64).into());
        out.push_scalar(prefix, "sharpness", self.sharpness.into());
        write_eigenvalues(&self.eigenvalues, prefix, out);
        Rows::write(self.blocks.as_ref().map(|[root, _]| root), prefix, "root", out);
        Rows::write(self.blocks.as_ref().map(|[_, images]| images), prefix, "images", out);
        Rows::write(self.lead.as_ref(), prefix, "lead", out);
    }

    pub fn read(entries: &mut Entries) -> Result<Self> {
        Ok(Self {
            due: entries.count("due")?,
            interval: entries.count("interval")?,
            sharpness: entries.number("sharpness")?,
            eigenvalues: read_eigenvalues(entries)?,
            blocks: match (Rows::read(entries, "root")?, Rows::read(entries, "images")?) {
                (Some(root), Some(images)) => Some([root, images]),
                (None, None) => None,
                _ => return Err(damaged("images")),
            },
            lead: Rows::read(entries, "lead")?,
        })
    }
}
