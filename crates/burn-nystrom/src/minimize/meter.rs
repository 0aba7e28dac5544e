//! The objective, with every gradient and product counted against the budget.

use burn::tensor::Tensor;
use burn_curvature::{Cost, Objective, algebra};

use super::Counts;
use super::schedule::Plan;
use crate::{Error, Result, Sketch};

/// The work of a curvature product on all rows, in gradients.
const PRODUCT_WORK: f64 = 2.0;

/// Weights at which the objective has been evaluated.
pub(super) struct Point {
    pub weights: Tensor<1>,
    pub gradient: Tensor<1>,
    pub loss: f64,
    pub gradient_norm: f64,
}

/// A point, and what the step s to it and the change y of the gradient reveal.
pub(super) struct Trial {
    pub point: Point,
    /// The multiple of the direction.
    pub length: f64,
    /// The derivatives of the loss by `length`, at the origin and here.
    pub slopes: (f64, f64),
    /// s and y as rows, if they show positive curvature, scaled so that s·y = 1.
    pub pair: Option<Tensor<2>>,
}

pub(super) struct Meter<'a, 'data> {
    pub objective: &'a Objective<'data>,
    /// The objective whose curvature is sketched.
    sample: &'a Objective<'data>,
    /// The sizes of `objective` and `sample`, kept because a stream counts its rows to tell them.
    pub cost: Cost,
    pub sample_cost: Cost,
    pub counts: Counts,
    budget: f64,
}

impl<'a, 'data> Meter<'a, 'data> {
    pub fn new(
        objective: &'a Objective<'data>,
        sample: Option<&'a Objective<'data>>,
        budget: Option<f64>,
    ) -> Result<Self> {
        let budget = budget.unwrap_or(f64::INFINITY);
        let cost = objective.cost()?;
        let sample_cost = sample.map_or(Ok(cost), Objective::cost)?;
        let sample = sample.unwrap_or(objective);
        Ok(Self { objective, sample, cost, sample_cost, counts: Counts::default(), budget })
    }

    /// The work left.
    pub fn remaining(&self) -> f64 {
        self.budget - self.counts.work
    }

    /// The work of `products` on this `share` of the sample's rows.
    pub fn work(&self, products: usize, share: f64) -> f64 {
        PRODUCT_WORK * products as f64 * self.rows(share).1
    }

    /// How many rows this `share` of the sample's is, and which share of the data's.
    pub fn rows(&self, share: f64) -> (f64, f64) {
        let rows = share * self.sample_cost.rows as f64;
        (rows, rows / self.cost.rows as f64)
    }

    pub fn epsilon(&self) -> f64 {
        crate::epsilon(self.objective.parameters().dtype())
    }

    /// The model's own weights.
    pub fn origin(&mut self) -> Result<Point> {
        let weights = self.objective.weights();
        let (loss, gradient) = self.evaluate(&weights)?;
        let values = algebra::read(Tensor::cat(vec![loss, gradient.clone().square().sum()], 0))?;
        match values[..] {
            [loss, square] if loss.is_finite() && square.is_finite() => {
                Ok(Point { weights, gradient, loss, gradient_norm: square.sqrt() })
            }
            _ => Err(Error::NotFinite("the loss or its gradient at the initial weights")),
        }
    }

    /// Goes `length` times `direction` from `origin`, and reads back once. `None` if the loss or the
    /// gradient is not finite there.
    pub fn trial(
        &mut self,
        origin: &Point,
        direction: &Tensor<1>,
        length: f64,
    ) -> Result<Option<Trial>> {
        let weights = direction.clone().mul_scalar(length) + origin.weights.clone();
        let (loss, gradient) = self.evaluate(&weights)?;
        // The step as it came out after rounding, which matters close to a minimum.
        let step = weights.clone() - origin.weights.clone();
        let change = gradient.clone() - origin.gradient.clone();
        let rows = Tensor::cat(vec![step, change, origin.gradient.clone(), gradient.clone()], 0);
        let rows = rows.reshape([4, -1]);
        let gram = algebra::inner_products(&rows, &rows);
        let values = algebra::read(Tensor::cat(vec![gram.reshape([16]), loss], 0))?;
        if !values.iter().all(|value| value.is_finite()) {
            return Ok(None);
        }

        let dot = |i: usize, j: usize| values[4 * i + j];
        let curved = dot(0, 1) > 1e-10 * (dot(0, 0) * dot(1, 1)).sqrt();
        Ok(Some(Trial {
            point: Point { weights, gradient, loss: values[16], gradient_norm: dot(3, 3).sqrt() },
            length,
            slopes: (dot(0, 2) / length, dot(0, 3) / length),
            pair: curved.then(|| rows.narrow(0, 0, 2).div_scalar(dot(0, 1).sqrt())),
        }))
    }

    /// Sketches the curvature at `point` as planned. `None` if that would
    /// leave no budget for a gradient.
    pub fn sketch(
        &mut self,
        point: &Point,
        Plan { config, share }: Plan,
        previous: &Sketch,
        seed: u64,
    ) -> Result<Option<Sketch>> {
        let parameters = self.objective.parameters();
        let products = config.products(parameters.dim(), parameters.dtype())?;
        let work = self.work(products, share);
        if work + 1.0 > self.remaining() {
            return Ok(None);
        }
        self.counts.sketches += 1;
        self.counts.products += products;
        self.counts.work += work;

        let curvature = if share < 1.0 {
            // The share is a whole number of parts, which rounding must not push up by one.
            self.sample.sampled_curvature(&point.weights, share * (1.0 - 1e-12), seed)?
        } else {
            self.sample.curvature(&point.weights)?
        };
        config.sketch(&curvature, previous, seed).or_else(Sketch::if_not_finite).map(Some)
    }

    fn evaluate(&mut self, weights: &Tensor<1>) -> Result<(Tensor<1>, Tensor<1>)> {
        self.counts.gradients += 1;
        self.counts.work += 1.0;
        let evaluation = self.objective.evaluate(weights)?;
        Ok((evaluation.loss, evaluation.gradient))
    }
}
