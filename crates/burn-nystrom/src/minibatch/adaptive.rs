//! The default rule: Adam's step, damped where the sketch finds it too long.

use burn::tensor::Tensor;

use super::{NystromConfig, rates::Rates};
use crate::Sketch;

/// The damping is this over the learning rate, so that the rate times the curvature that is left
/// along a sketched direction stays below it.
pub(super) const STABILITY: f64 = 0.3;

/// The running means of the gradient and of its square.
#[derive(Clone)]
pub(super) struct Moments {
    pub first: Tensor<1>,
    pub second: Tensor<1>,
}

impl Moments {
    /// Takes in one more `gradient`, whose elementwise `squares` the caller has at hand.
    pub fn advance(
        last: Option<Self>,
        config: &NystromConfig,
        gradient: Tensor<1>,
        squares: Tensor<1>,
    ) -> Self {
        let (first, second) = (gradient * (1.0 - config.beta_1), squares * (1.0 - config.beta_2));
        match last {
            Some(last) => Self {
                first: last.first * config.beta_1 + first,
                second: last.second * config.beta_2 + second,
            },
            None => Self { first, second },
        }
    }

    /// The diagonal D at this `step`, counted from 1, with the groups' rates in it.
    pub fn scaling(&self, config: &NystromConfig, rates: &Rates, step: usize) -> Tensor<1> {
        let unbiased = self.second.clone() / weight(config.beta_2, step);
        rates.scale((unbiased.sqrt() + config.epsilon).sqrt().recip())
    }

    /// The step η·D(I + ηN/κ)⁻¹Dm̂ for the `rate` η, the `sketch` N and κ = [`STABILITY`].
    pub fn step(
        &self,
        config: &NystromConfig,
        rates: &Rates,
        step: usize,
        rate: f64,
        sketch: &Sketch,
    ) -> Tensor<1> {
        let scaling = self.scaling(config, rates, step);
        let scaled = self.first.clone() * scaling.clone();
        let damped = sketch.scale(scaled, |eigenvalue| 1.0 / (1.0 + rate * eigenvalue / STABILITY));
        damped * scaling * (rate / weight(config.beta_1, step))
    }

    /// The moments as if all past gradients had been `factor` times as large.
    pub fn rescale(self, factor: f64) -> Self {
        Self { first: self.first * factor, second: self.second * factor.powi(2) }
    }
}

/// The total weight of `count` terms in a running mean that started from zero.
fn weight(decay: f32, count: usize) -> f64 {
    1.0 - f64::from(decay).powf(count as f64)
}
