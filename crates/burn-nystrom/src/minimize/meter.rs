//! The objective, with every gradient and product counted against the budget.

use burn::tensor::Tensor;
use burn_curvature::{Cost, Objective, algebra};
use burn_nystrom_device::Profile;

use super::coordinates::Coordinates;
use super::pairs::Pair;
use super::report::Counts;
use crate::sketch::gaussian;
use crate::{Error, Result, Sketch, SketchConfig};

/// The work of a curvature product on all rows, in gradients.
const PRODUCT_WORK: f64 = 2.0;

/// The least difference between losses near `loss` that is more than rounding error.
pub(super) fn resolution(loss: f64, epsilon: f64) -> f64 {
    8.0 * epsilon * loss.abs()
}

/// A sketch to take.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub config: SketchConfig,
    /// The share of the sample's rows.
    pub share: f64,
}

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
    /// s and y, if they show positive curvature.
    pub pair: Option<Pair>,
    /// The rows of that pair and then the gradient, if the trial's read has [fetched](Meter::fetches) them.
    pub fetched: Option<Vec<f64>>,
}

pub(super) struct Meter<'a, 'data> {
    pub objective: &'a Objective<'data>,
    /// The objective whose curvature is sketched.
    pub sample: &'a Objective<'data>,
    /// Gives the objective with its Hessian on all the data.
    pub judge: &'a dyn Fn() -> Result<&'a Objective<'data>>,
    /// The sizes of `objective` and `sample`, kept because a stream counts its rows to tell them.
    pub cost: Cost,
    pub sample_cost: Cost,
    pub profile: Profile,
    pub counts: Counts,
    /// Whether a trial's one read also brings its vectors to the host.
    pub fetches: bool,
    budget: f64,
}

impl<'a, 'data> Meter<'a, 'data> {
    pub fn new(
        objective: &'a Objective<'data>,
        sample: Option<&'a Objective<'data>>,
        judge: &'a dyn Fn() -> Result<&'a Objective<'data>>,
        budget: Option<f64>,
    ) -> Result<Self> {
        let budget = budget.unwrap_or(f64::INFINITY);
        let cost = objective.cost()?;
        let sample_cost = sample.map_or(Ok(cost), Objective::cost)?;
        let sample = sample.unwrap_or(objective);
        let (profile, counts) = (Profile::of(objective.parameters().device()), Counts::default());
        Ok(Self {
            objective,
            sample,
            judge,
            cost,
            sample_cost,
            profile,
            counts,
            fetches: false,
            budget,
        })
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

    /// The least normal number.
    fn least(&self) -> f64 {
        self.objective.parameters().dtype().finfo().map_or(0.0, |it| it.min_positive)
    }

    /// The model's own weights.
    pub fn origin(&mut self) -> Result<Point> {
        let point = self.point(self.objective.weights())?;
        point.ok_or(Error::NotFinite("the loss or its gradient at the initial weights"))
    }

    /// How much rounding changes the loss near `point`, that of the weights included. `None` if the
    /// budget does not allow measuring it.
    pub fn noise(&mut self, point: &Point, seed: u64) -> Result<Option<f64>> {
        if self.remaining() < 2.0 {
            return Ok(None);
        }
        let epsilon = self.epsilon();
        let mut noise = resolution(point.loss, epsilon).max(self.least() / epsilon.sqrt());
        let weights = &point.weights;
        let draws =
            gaussian([2, weights.dims()[0]], 1.0, (&weights.device(), weights.dtype()), seed);
        for index in 0..2 {
            let shift = draws.row(index).squeeze_dim(0) * weights.clone() * epsilon;
            let near = self.point(point.weights.clone() + shift)?;
            noise = near.map_or(noise, |near| noise.max(2.0 * (near.loss - point.loss).abs()));
        }
        Ok(Some(noise))
    }

    /// Under a negative loss: whether a weight, and whether the loss, has gone so far that its square
    /// would soon overflow.
    pub fn has_run_away(&self, point: &Point) -> Result<[bool; 2]> {
        let far = 1e-3 * point.weights.dtype().finfo().map_or(f64::MAX, |it| it.max).sqrt();
        let is_far = point.loss < 0.0 && algebra::read(point.weights.clone().max_abs())?[0] > far;
        Ok([is_far, -point.loss > far])
    }

    /// `None` if the loss or the gradient is not finite at these `weights`.
    fn point(&mut self, weights: Tensor<1>) -> Result<Option<Point>> {
        let (loss, gradient) = self.evaluate(&weights)?;
        let (loss, gradient_norm) = (algebra::read(loss)?[0], algebra::norm(&gradient)?);
        Ok((loss + gradient_norm).is_finite().then_some(Point {
            weights,
            gradient,
            loss,
            gradient_norm,
        }))
    }

    /// Goes `length` times `direction` from `origin`, and reads back once. `None` if the loss or the
    /// gradient is not finite there.
    pub fn trial(
        &mut self,
        origin: &Point,
        direction: &Tensor<1>,
        length: f64,
    ) -> Result<Option<Trial>> {
        let shift = if length == 1.0 { direction.clone() } else { direction.clone() * length };
        let weights = shift + origin.weights.clone();
        let (loss, gradient) = self.evaluate(&weights)?;
        // The step as it came out after rounding, which matters close to a minimum.
        let step = (weights.clone() - origin.weights.clone()).unsqueeze();
        let change = (gradient.clone() - origin.gradient.clone()).unsqueeze();
        // The squares of a gradient in extreme units would overflow or vanish.
        let is_extreme = origin.gradient_norm > 0.0 && !(1e-9..1e9).contains(&origin.gradient_norm);
        let unit = if is_extreme { origin.gradient_norm.max(10.0 * self.least()) } else { 1.0 };
        let scaled = |row: Tensor<2>| if is_extreme { row / unit } else { row };
        let [old, new] = [&origin.gradient, &gradient].map(|it| scaled(it.clone().unsqueeze()));
        let factors =
            [(&step, &scaled(change.clone())), (&step, &old), (&step, &new), (&new, &new)];
        let dots = factors.map(|(left, right)| algebra::inner_products(left, right));
        let mut wanted = [&dots[..], &[loss.unsqueeze()]].concat();
        if self.fetches {
            wanted.extend([step.clone(), change.clone(), gradient.clone().unsqueeze()]);
        }
        let values = algebra::read(Tensor::cat(wanted, 1))?;
        if !values.iter().all(|value| value.is_finite()) {
            return Ok(None);
        }

        let [curvature, initial, slope] = [0, 1, 2].map(|index| values[index] * unit);
        let (loss, gradient_norm) = (values[4], values[3].sqrt() * unit);
        let is_curved = curvature > 1e-6 * initial.abs();
        let fetched = self.fetches.then(|| {
            let (pair, gradient) = values[5..].split_at(2 * weights.dims()[0]);
            let pair = pair.iter().filter(|_| is_curved).map(|value| value / curvature.sqrt());
            pair.chain(gradient.iter().copied()).collect()
        });
        Ok(Some(Trial {
            point: Point { weights, gradient, loss, gradient_norm },
            fetched,
            length,
            slopes: (initial / length, slope / length),
            pair: is_curved.then(|| Pair::new(step, change, curvature)),
        }))
    }

    /// Sketches the curvature at `point` as planned. `None` if that would
    /// leave no budget for a gradient.
    pub fn sketch(
        &mut self,
        (point, coordinates): (&Point, &Coordinates),
        Plan { config, share }: Plan,
        previous: &Sketch,
        seed: u64,
    ) -> Result<Option<Sketch>> {
        let parameters = self.objective.parameters();
        let products = config.products(parameters.dim(), parameters.dtype())?;
        if !self.charge(products, share) {
            return Ok(None);
        }
        self.counts.sketches += 1;

        let curvature = if share < 1.0 {
            // The share is a whole number of parts, which rounding must not push up by one.
            self.sample.sampled_curvature(&point.weights, share * (1.0 - 1e-12), seed)?
        } else {
            self.sample.curvature(&point.weights)?
        };
        config
            .sketch(&coordinates.view(&curvature), previous, seed)
            .or_else(Sketch::if_not_finite)
            .map(Some)
    }

    /// All the data's rows, as a share of the sample's.
    pub fn all_rows(&self) -> f64 {
        self.cost.rows as f64 / self.sample_cost.rows as f64
    }

    /// Counts `products` on this `share` of the sample, unless that leaves no budget for a gradient.
    pub fn charge(&mut self, products: usize, share: f64) -> bool {
        let work = self.work(products, share);
        let fits = work + 1.0 <= self.remaining();
        if fits {
            self.counts.products += products;
            self.counts.work += work;
        }
        fits
    }

    fn evaluate(&mut self, weights: &Tensor<1>) -> Result<(Tensor<1>, Tensor<1>)> {
        self.counts.gradients += 1;
        self.counts.work += 1.0;
        let evaluation = self.objective.evaluate(weights)?;
        Ok((evaluation.loss, evaluation.gradient))
    }
}
