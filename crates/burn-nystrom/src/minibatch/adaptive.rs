//! The default rule: Adam's step, damped where the sketch finds it too long.

use burn::tensor::Tensor;
use burn_curvature::algebra;

use super::rates::{Rates, per_weight};
use super::{NystromConfig, update::Request};
use crate::block::Axis;
use crate::sketch::{Sketch, stretch};

/// The damping is this over the learning rate, so that the rate times the curvature that is left
/// along a sketched direction stays below it.
pub(super) const STABILITY: f64 = 0.3;

/// A rate times an eigenvalue that Adam bears undamped, with room to spare: at β₁ = 0.9 its
/// iteration on a quadratic is stable up to 2(1 + β₁)/(1 − β₁) = 38.
const CALM: f64 = 10.0;

/// Early curvature changes fast, so an interval is no longer than the run before it, or than this.
const FIRST_INTERVAL: usize = 4;

/// The steps for which a sketch from step `sketched` serves, given its `sharpness`: the current
/// rate times its top eigenvalue.
pub(super) fn interval(config: &NystromConfig, sketched: usize, sharpness: f64) -> usize {
    let calm = if sharpness < CALM { config.calm_refresh_interval } else { 0 };
    config.refresh_interval.max(calm).min(sketched.max(FIRST_INTERVAL))
}

/// The running means of the gradient and of its square.
#[derive(Clone)]
pub(super) struct Moments {
    pub first: Tensor<1>,
    pub second: Tensor<1>,
    /// For each parameter, the steps whose loss did not use it; empty while there were none.
    pub rests: Vec<usize>,
}

impl Moments {
    /// Takes in the `gradient` of this `step`, whose elementwise `squares` the caller has at hand.
    pub fn advance(
        last: Option<Self>,
        config: &NystromConfig,
        (request, step): (&Request, usize),
        gradient: Tensor<1>,
        squares: Tensor<1>,
    ) -> Self {
        let (first, second, mut rests) = last.map_or((None, None, Vec::new()), |last| {
            (Some(last.first), Some(last.second), last.rests)
        });
        let resting = &request.rates.resting;
        if resting.contains(&true) {
            rests.resize(resting.len(), 0);
            rests.iter_mut().zip(resting).for_each(|(rests, &now)| *rests += usize::from(now));
        }
        let mean = |last: Option<Tensor<1>>, term: Tensor<1>, decay: f32| {
            if rests.is_empty() {
                let term = term * (1.0 - decay);
                return if let Some(last) = last { last * decay + term } else { term };
            }
            // Burn's Adam counts each parameter's own steps. These shares give that parameter's
            // unbiased mean under the correction that all have in common.
            let share = |(&rests, &now): (&usize, &bool)| {
                if now { 0.0 } else { (1.0 - f64::from(decay)) / weight(decay, step - rests) }
            };
            let shares =
                per_weight(&request.survey.parameters, rests.iter().zip(resting).map(share));
            let last =
                last.map_or_else(|| term.zeros_like(), |last| last / weight(decay, step - 1));
            (last.clone() + (term - last) * shares) * weight(decay, step)
        };
        Self {
            first: mean(first, gradient, config.beta_1),
            second: mean(second, squares, config.beta_2),
            rests,
        }
    }

    /// The diagonal D at this `step`, counted from 1, with the groups' rates in it.
    pub fn scaling(&self, config: &NystromConfig, rates: &Rates, step: usize) -> Tensor<1> {
        let (denominator, factor) = self.denominator(config, step);
        rates.scale((denominator / factor).sqrt().recip())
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
        let (denominator, factor) = self.denominator(config, step);
        let root = denominator.sqrt();
        let scaled = rates.scale(self.first.clone() / root.clone());
        let damped = damp(sketch, scaled, rate / STABILITY);
        rates.scale(damped / root) * (rate * factor / weight(config.beta_1, step))
    }

    /// (√v̂ + ε) times a factor, and that factor. Leaving it in saves a pass over the weights.
    fn denominator(&self, config: &NystromConfig, step: usize) -> (Tensor<1>, f64) {
        let factor = weight(config.beta_2, step).sqrt();
        (self.second.clone().sqrt() + f64::from(config.epsilon) * factor, factor)
    }

    /// The moments as if all past gradients had been `factor` times as large.
    pub fn rescale(self, factor: f64) -> Self {
        Self { first: self.first * factor, second: self.second * factor.powi(2), ..self }
    }
}

/// The total weight of `count` terms in a running mean that started from zero.
fn weight(decay: f32, count: usize) -> f64 {
    1.0 - f64::from(decay).powf(count as f64)
}

/// (I + `strength`·N)⁻¹·`vector`.
fn damp(sketch: &Sketch, vector: Tensor<1>, strength: f64) -> Tensor<1> {
    let factor = |eigenvalue: f64| 1.0 / (1.0 + strength * eigenvalue);
    match sketch.basis() {
        // Mild factors survive one subtraction, which reads the basis half as often as `scale`.
        Some(basis) if factor(sketch.eigenvalues()[0]) > 1e-4 => {
            let changes = sketch.eigenvalues().iter().map(|&value| factor(value) - 1.0).collect();
            let changes = algebra::row(changes, basis);
            stretch(vector.unsqueeze(), Axis::Columns, basis, &changes).squeeze_dim(0)
        }
        _ => sketch.scale(vector, factor),
    }
}
