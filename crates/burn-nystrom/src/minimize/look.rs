//! A fresh look at the curvature, which owes nothing to the run so far or to the weights' units.
//!
//! A run can stop making progress far from a minimum, if the curvature along some directions is lost
//! in the rounding of others. Columns in different units do that, and so do columns with a large
//! offset. The look first scales each weight by its own curvature, which mends the units. If a sketch
//! then still spans more than the precision, it flattens what that has found and sketches again.

use burn::tensor::Tensor;
use burn_curvature::algebra::{self, Bundle};
use burn_curvature::{Curvature, Operator};
use rand::{Rng, rngs::ChaCha8Rng};

use super::coordinates::Coordinates;
use super::meter::{Meter, Point};
use crate::sketch::gaussian;
use crate::{Probes, Result, Sketch};

/// The products of one round of scaling, and the most rounds. Each takes the root of the spread.
const SCALING_PROBES: usize = 4;
const SCALING_ROUNDS: usize = 8;
/// Rows of the curvature that differ by less than this factor need no scaling.
const EVEN: f64 = 100.0;
/// A sketch trusts eigenvalues down to this many machine epsilons of its largest. A second one follows
/// if they span more than the root of that.
const TRUSTED: f64 = 30.0;
/// Negative curvature stands out from this share of the largest on.
const NEGATIVE: f64 = 1e-3;

/// What a look has seen.
pub(super) struct Look {
    pub coordinates: Coordinates,
    /// Of the curvature in those coordinates.
    pub sketch: Sketch,
    /// Newton's step, as far as the sketch knows it.
    pub newton: Tensor<1>,
    /// The fall in the loss that Newton's step promises, along the directions that the first sketch
    /// could trust. Along flatter ones, a gradient cannot be told from its rounding error.
    pub promise: f64,
    /// A step along which the curvature is −1, if negative curvature stands out.
    pub ridge: Option<Tensor<1>>,
    /// Whether the sketch spans all directions, or the weights had one scale to begin with.
    pub is_complete: bool,
}

pub(super) struct Looker<'a, 'b, 'data> {
    meter: &'a mut Meter<'b, 'data>,
    point: &'a Point,
    random: &'a mut ChaCha8Rng,
    /// `None` if the loss has no finite curvature here, or none that can be computed.
    curvature: Option<Curvature<'b>>,
    /// Its rows, as a share of the sample's.
    share: f64,
}

impl<'a, 'b, 'data> Looker<'a, 'b, 'data> {
    /// A look that `is_final` sees the Hessian on all rows, and another what the sketches do.
    pub fn new(
        meter: &'a mut Meter<'b, 'data>,
        point: &'a Point,
        random: &'a mut ChaCha8Rng,
        is_final: bool,
    ) -> Result<Self> {
        let (objective, share) = match is_final {
            true => ((meter.judge)()?, meter.all_rows()),
            false => (meter.sample, 1.0),
        };
        let curvature = match objective.curvature(&point.weights) {
            Err(burn_curvature::Error::Unsupported { .. }) => None,
            curvature => Some(curvature?),
        };
        Ok(Self { meter, point, random, curvature, share })
    }

    /// Looks with sketches of this `size`. `None` if the budget runs out, or if the weights have one
    /// scale already and that is reason to `spare` the rest.
    pub fn look(&mut self, size: usize, spare: bool) -> Result<Option<Look>> {
        let Some((coordinates, was_even)) = self.scale(Coordinates::default())? else {
            return Ok(None);
        };
        if was_even && spare {
            return Ok(None);
        }
        let Some((sketch, ridge)) = self.sketch(&coordinates, size)? else { return Ok(None) };
        let (is_full, trusted) =
            (size == self.point.weights.dims()[0], TRUSTED * self.meter.epsilon());
        let (newton, level) = self.newton(&coordinates, &sketch, (size, trusted));
        let promise = -0.5 * algebra::read(newton.clone().dot(self.point.gradient.clone()))?[0];
        let mut look =
            Look { coordinates, sketch, newton, promise, ridge, is_complete: is_full || was_even };

        if look.sketch.eigenvalues().first().is_some_and(|top| level < trusted.sqrt() * top) {
            let mut coordinates =
                look.coordinates.stretched(&look.sketch, |it| level / it.max(level));
            if !is_full {
                let Some((scaled, was_even)) = self.scale(coordinates)? else { return Ok(None) };
                (coordinates, look.is_complete) = (scaled, look.is_complete && was_even);
            }
            let Some((sketch, _)) = self.sketch(&coordinates, size)? else { return Ok(None) };
            let newton = self.newton(&coordinates, &sketch, (size, 10.0 * trusted)).0;
            look = Look { coordinates, sketch, newton, ..look };
        }
        Ok(Some(look))
    }

    /// Scales the `coordinates` until all rows of the curvature have a length near 1, by Ruiz's
    /// iteration on estimates from random products. Also tells whether they were alike at once.
    fn scale(&mut self, coordinates: Coordinates) -> Result<Option<(Coordinates, bool)>> {
        let gradient = coordinates.inward(self.point.gradient.clone().unsqueeze());
        let (dim, slopes) = (gradient.dims()[1], algebra::read(gradient.clone())?);
        let mut scales = vec![1.0; dim];
        let largest = 0.1 * gradient.dtype().finfo().map_or(f64::MAX, |it| it.max).sqrt();
        let scaled =
            |scales: &[f64]| coordinates.clone().scaled(algebra::row(scales.into(), &gradient));
        for round in 0..SCALING_ROUNDS {
            let options = (&gradient.device(), gradient.dtype());
            let probes = gaussian([SCALING_PROBES, dim], 1.0, options, self.random.next_u64());
            let Some(products) = self.products(&scaled(&scales), probes)? else { return Ok(None) };
            let sums = products.pieces().iter().map(|rows| rows.clone().abs().sum_dim(0));
            let sums = sums.reduce(Tensor::add).expect("there are probes");
            let mut lengths = algebra::read(sums / SCALING_PROBES as f64)?;
            // Where the loss is all but linear, ggᵀ/|f| is the curvature at which it would reach 0.
            let slopes: Vec<f64> =
                slopes.iter().zip(&scales).map(|(it, scale)| (it * scale).abs()).collect();
            let factor =
                slopes.iter().map(|it| it * it).sum::<f64>().sqrt() / self.point.loss.abs();
            if factor.is_finite() {
                lengths
                    .iter_mut()
                    .zip(slopes)
                    .for_each(|(length, slope)| *length += factor * slope);
            }

            let seen = || lengths.iter().copied().filter(|length| *length > 0.0);
            let (least, most) = (seen().fold(f64::MAX, f64::min), seen().fold(0.0, f64::max));
            let is_even = most <= EVEN * least;
            for (scale, length) in
                scales.iter_mut().zip(&lengths).filter(|(_, length)| **length > 0.0)
            {
                let length = if is_even && round == 0 { most } else { *length };
                *scale = (*scale / length.sqrt()).clamp(largest.recip(), largest);
            }
            if is_even {
                return Ok(Some((scaled(&scales), round == 0)));
            }
        }
        Ok(Some((scaled(&scales), false)))
    }

    /// A sketch in these `coordinates`, and the ridge that its probes show.
    fn sketch(
        &mut self,
        coordinates: &Coordinates,
        size: usize,
    ) -> Result<Option<(Sketch, Option<Tensor<1>>)>> {
        let weights = &self.point.weights;
        let (dim, device, dtype) = (weights.dims()[0], weights.device(), weights.dtype());
        let vectors =
            Probes::Gaussian.choose([size, dim], None, (&device, dtype), self.random.next_u64())?;
        let probes = vectors.rows(dim, (&device, dtype));
        let Some(products) = self.products(coordinates, probes.clone())? else { return Ok(None) };
        self.meter.counts.sketches += 1;

        let (values, rotation) =
            algebra::eigen(&algebra::symmetric(products.inner_products(&probes))?)?;
        let steepest = values.iter().position(|value| *value < -NEGATIVE * values[0].abs());
        let ridge = steepest.map(|index| {
            let direction = probes.combine(rotation.subrows(index, 1)).into_tensor();
            coordinates.outward(direction).squeeze_dim(0) / (-values[index]).sqrt()
        });
        Ok(Some((vectors.sketch(products, None).or_else(Sketch::if_not_finite)?, ridge)))
    }

    /// `None` if the budget does not allow them, and zeros if there is no curvature.
    fn products(&mut self, coordinates: &Coordinates, probes: Bundle) -> Result<Option<Bundle>> {
        let zeros = || Ok(Some(probes.clone().map(|rows| rows.zeros_like())));
        let Some(curvature) = &self.curvature else { return zeros() };
        if !self.meter.charge(probes.dims()[0], self.share) {
            return Ok(None);
        }
        let is_finite = |products: &Bundle| {
            let sums = products.clone().map(|rows| (rows * 0.0).sum().unsqueeze());
            Ok::<_, crate::Error>(sums.read()?.iter().all(|sum| *sum == 0.0))
        };
        match probes.clone().try_map(|rows| coordinates.view(curvature).apply(rows)) {
            Ok(products) if is_finite(&products)? => return Ok(Some(products)),
            Ok(_) | Err(burn_curvature::Error::NotSmooth) => self.curvature = None,
            Err(error) => return Err(error.into()),
        }
        zeros()
    }

    /// Newton's step, and the level at which it takes the curvature outside the `sketch` to be.
    /// Eigenvalues under the `trusted` share of the largest count as that.
    fn newton(
        &self,
        coordinates: &Coordinates,
        sketch: &Sketch,
        (size, trusted): (usize, f64),
    ) -> (Tensor<1>, f64) {
        let level = match sketch.eigenvalues() {
            [] => 1.0,
            all if all.len() < size => trusted * all[0],
            all => all[size - 1].max(trusted * all[0]),
        };
        let solve = |row| sketch.scale_rows(row, |value| level / value.max(level)) / -level;
        (coordinates.around(self.point.gradient.clone().unsqueeze(), solve).squeeze_dim(0), level)
    }
}
