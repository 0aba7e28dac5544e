//! The automatic rate: Prodigy's estimate of the distance to a solution (Mishchenko and Defazio,
//! 2023).

use burn::optim::StateSink;
use burn::tensor::Tensor;

use super::flat::Rows;
use super::inventory::Inventory;
use super::part::Context;
use super::report::{Figures, Unread};
use crate::Result;
use crate::saved::Entries;

/// The first estimate, which only ever grows.
const START: f64 = 1e-4;

/// The estimate d = max(d, Σk·gᵀ(w₀ − w) / ‖Σk·g‖₁) over past steps, with k = lr·d², and older
/// terms fading by √β₂ a step.
#[derive(Clone)]
pub(super) struct Distance {
    pub estimate: f64,
    /// Σk·gᵀ(w₀ − w).
    pub progress: f64,
    /// Σk·g.
    pub drift: Option<Rows>,
    /// w₀ − w, as the sum of the steps. Half-precision weights round the first ones away, and an
    /// estimate that saw no movement would never grow.
    pub travel: Option<Rows>,
}

impl Default for Distance {
    fn default() -> Self {
        Self { estimate: START, progress: 0.0, drift: None, travel: None }
    }
}

impl Distance {
    /// Takes in one more `gradient`, unless it is not finite. Its sums join the step's one read.
    pub fn observe(
        &mut self,
        context: Context,
        gradient: Tensor<2>,
        rate: f64,
        unread: Unread,
    ) -> Result<Figures> {
        let or_zeros = |rows: &Option<Rows>| {
            let row = rows.as_ref().map(|rows| rows.get(context.inventory).into_tensor());
            row.unwrap_or_else(|| gradient.zeros_like())
        };
        let decay = f64::from(context.config.beta_2).sqrt();
        // Any constant factor cancels. This one keeps the sums well inside the range of f32.
        let weight = rate * (self.estimate / START).powi(2);
        let drift = or_zeros(&self.drift) * decay + gradient.clone() * weight;
        let gain = (or_zeros(&self.travel) * gradient).sum();
        let (figures, [gain, length]) = unread.read([gain, drift.clone().abs().sum()])?;
        self.progress = decay * self.progress + weight * gain;
        self.drift = Some(drift.into());
        let bound = self.progress / length;
        if bound.is_finite() {
            self.estimate = self.estimate.max(bound);
        }
        Ok(figures)
    }

    /// Notes the `step` that is subtracted from the weights.
    pub fn follow(&mut self, context: Context, step: Tensor<2>) {
        let before = self.travel.take().map(|travel| travel.get(context.inventory).into_tensor());
        self.travel = Some(before.into_iter().fold(step, Tensor::add).into());
    }

    pub fn check(&self, inventory: &Inventory) -> Result<()> {
        self.drift.iter().chain(&self.travel).try_for_each(|it| it.check("drift", 1, inventory))
    }

    pub fn write(&self, prefix: &str, out: &mut StateSink) {
        out.push_scalar(prefix, "distance", self.estimate.into());
        out.push_scalar(prefix, "progress", self.progress.into());
        Rows::write(self.drift.as_ref(), prefix, "drift", out);
        Rows::write(self.travel.as_ref(), prefix, "travel", out);
    }

    pub fn read(entries: &mut Entries) -> Result<Self> {
        Ok(Self {
            estimate: entries.number("distance")?,
            progress: entries.number("progress")?,
            drift: Rows::read(entries, "drift")?,
            travel: Rows::read(entries, "travel")?,
        })
    }
}
