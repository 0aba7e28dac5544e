//! Hessian products as slopes of the gradient, each confirmed by a slope over another step.

use super::Term;
use crate::algebra::{norm, random_signs};
use crate::{Error, Operator, Result};
use burn::tensor::{DType, Device, Tensor};
use std::cell::OnceCell;

/// Each step is this many times shorter than the one before.
const SHRINK: f64 = 4.0;

/// The Hessian at `weights`.
pub(super) struct Secants<'a> {
    term: &'a dyn Term,
    weights: Tensor<1>,
    epsilon: f64,
    /// The longest step, and the one below which rounding takes over.
    steps: [f64; 2],
    /// How far two slopes may differ, relative to their size.
    tolerance: f64,
    /// The length of the product with a random unit vector.
    typical: OnceCell<f64>,
}

/// The gradients at one step to either side of the weights.
struct Pair {
    step: f64,
    ahead: Tensor<1>,
    behind: Tensor<1>,
}

impl Pair {
    fn slope(&self) -> Tensor<1> {
        (self.ahead.clone() - self.behind.clone()) / (2.0 * self.step)
    }

    /// The slopes between this pair and a closer one, on either side.
    fn flanks(&self, closer: &Self) -> [Tensor<1>; 2] {
        let ahead = self.ahead.clone() - closer.ahead.clone();
        let behind = closer.behind.clone() - self.behind.clone();
        [ahead, behind].map(|rise| rise / (self.step - closer.step))
    }
}

impl<'a> Secants<'a> {
    /// `epsilon` is the relative rounding error of the term's arithmetic.
    pub fn new(term: &'a dyn Term, weights: Tensor<1>, epsilon: f64) -> Result<Self> {
        let length = norm(&weights)?;
        let size = (length / (weights.dims()[0] as f64).sqrt()).max(1.0);
        // The step that balances truncation against rounding is ε^⅓.
        let steps = [1, 2].map(|power| size * epsilon.cbrt().powi(power));
        // Rounding the weights also turns the direction a little.
        let tolerance = epsilon.powf(0.25) + epsilon * length / steps[0];
        Ok(Self { term, weights, epsilon, steps, tolerance, typical: OnceCell::new() })
    }

    fn pair(&self, direction: &Tensor<1>, step: f64) -> Pair {
        let gradient = |step: f64| {
            self.term.evaluate(&(self.weights.clone() + direction.clone() * step)).gradient
        };
        Pair { step, ahead: gradient(step), behind: gradient(-step) }
    }

    /// The product with a unit vector. Across a kink a slope grows as its step shrinks, so two steps
    /// agree only if neither crosses one.
    fn product(&self, direction: &Tensor<1>) -> Result<Tensor<1>> {
        let (mut wide, mut flanks) = (self.pair(direction, self.steps[0]), Vec::new());
        while wide.step > self.steps[1] {
            let close = self.pair(direction, wide.step / SHRINK);
            let (slope, gap) = (wide.slope(), norm(&(wide.slope() - close.slope()))?);
            if !gap.is_finite()
                || gap <= self.tolerance * norm(&slope)?
                || gap <= self.noise(&close)?
            {
                return Ok(slope);
            }
            flanks.push(wide.flanks(&close));
            wide = close;
        }
        // A kink lies at the weights, or very near them. The loss may be smooth beside it.
        if let [.., outer, inner] = &flanks[..] {
            for (outer, inner) in outer.iter().flat_map(|it| inner.iter().map(move |to| (it, to))) {
                if norm(&(outer.clone() - inner.clone()))? < self.tolerance * norm(outer)? {
                    return Ok(outer.clone());
                }
            }
        }
        Err(Error::NotSmooth)
    }

    /// What a slope may be off by in a direction with next to no curvature.
    fn noise(&self, pair: &Pair) -> Result<f64> {
        if self.typical.get().is_none() {
            let direction = random_signs(&self.weights) / (self.dim() as f64).sqrt();
            // The flanks leave out a kink at the weights themselves.
            let [wide, close] = [1.0, SHRINK].map(|it| self.pair(&direction, self.steps[0] / it));
            let [ahead, behind] = wide.flanks(&close);
            let length = norm(&ahead)?.min(norm(&behind)?);
            self.typical.get_or_init(|| length);
        }
        let rounding = 4.0 * self.epsilon * norm(&pair.ahead)? / pair.step;
        Ok(self.tolerance * self.typical.get().expect("it was just set") + rounding)
    }
}

impl Operator for Secants<'_> {
    fn dim(&self) -> usize {
        self.weights.dims()[0]
    }

    fn device(&self) -> Device {
        self.weights.device()
    }

    fn dtype(&self) -> DType {
        self.weights.dtype()
    }

    fn apply(&self, vectors: Tensor<2>) -> Result<Tensor<2>> {
        let product = |vector: Tensor<2>| {
            let vector = vector.reshape([self.dim()]);
            match norm(&vector)? {
                0.0 => Ok(vector),
                length => Ok(self.product(&(vector / length))? * length),
            }
        };
        Ok(Tensor::stack(vectors.iter_dim(0).map(product).collect::<Result<_>>()?, 0))
    }
}
