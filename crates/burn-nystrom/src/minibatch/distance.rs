//! The automatic rate: Prodigy's estimate of the distance to a solution (Mishchenko and Defazio,
//! 2023).

use burn::tensor::Tensor;
use burn_curvature::algebra;

use crate::Result;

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
    pub drift: Tensor<1>,
    /// The first weights w₀.
    pub origin: Tensor<1>,
}

impl Distance {
    pub fn new(weights: &Tensor<1>) -> Self {
        let (drift, origin) = (weights.zeros_like(), weights.clone());
        Self { estimate: START, progress: 0.0, drift, origin }
    }

    /// The estimate after one more `gradient` at `weights`. Waits for the device.
    pub fn advance(
        &self,
        weights: &Tensor<1>,
        gradient: &Tensor<1>,
        rate: f64,
        beta_2: f32,
    ) -> Result<Self> {
        let decay = f64::from(beta_2).sqrt();
        // Any constant factor cancels. This one keeps the sums well inside the range of f32.
        let weight = rate * (self.estimate / START).powi(2);
        let drift = self.drift.clone() * decay + gradient.clone() * weight;
        let gain = (self.origin.clone() - weights.clone()).dot(gradient.clone());
        let sums = algebra::read(Tensor::cat(vec![gain, drift.clone().abs().sum()], 0))?;
        let progress = decay * self.progress + weight * sums[0];
        let bound = progress / sums[1];
        let estimate = if bound.is_finite() { self.estimate.max(bound) } else { self.estimate };
        Ok(Self { estimate, progress, drift, origin: self.origin.clone() })
    }
}
