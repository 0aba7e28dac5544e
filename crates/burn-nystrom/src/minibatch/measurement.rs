//! The first half of a step: reading the gradient, and sketching the curvature if that is due.

use burn::module::ParamGroup;
use burn::tensor::Tensor;
use burn_curvature::{Matrix, Method, ObjectiveConfig, algebra};
use rand::{Rng, SeedableRng, rngs::ChaCha8Rng};

use super::{Nystrom, UpdateRule, adaptive::Moments, batches::BatchCurvature};
use super::{distance::Distance, gradients::clipping_roots, state::State, update::Request};
use crate::{Error, Result, Sketch};

/// The results of all that can fail in a step, which leave the state untouched.
pub(super) struct Measurement {
    pub loss: f64,
    pub gradient: Tensor<1>,
    pub squares: Tensor<1>,
    pub gradient_norm: f64,
    pub rate: f64,
    pub sketch: Option<Sketch>,
    pub products: usize,
    /// The automatic rate before and after this gradient.
    pub distance: Option<(f64, Distance)>,
}

impl Nystrom {
    pub(super) fn measure(
        &self,
        request: &Request,
        state: &State,
        weights: &Tensor<1>,
        mut gradient: Tensor<1>,
    ) -> Result<Measurement> {
        let config = &*self.config;
        let clipped = request.unclipped.as_ref().map(|unclipped| (gradient.clone(), unclipped));
        if config.penalty() > 0.0 {
            gradient = gradient + weights.clone() * config.penalty();
        }
        let squares = gradient.clone().square();
        let (device, dtype) = (request.survey.parameters.device(), weights.dtype());
        let losses = request.losses.iter().map(|loss| match loss.device() == *device {
            true if loss.dtype() == dtype => loss.clone(),
            _ => loss.clone().to_device(device).cast(dtype),
        });
        let sums = [squares.clone().sum()].into_iter().chain(losses);
        let sums = algebra::read(Tensor::cat(sums.collect(), 0))?;
        let loss = sums[1..].iter().sum::<f64>() / request.batches.len() as f64;
        for (name, value) in [("the loss", loss), ("the gradient", sums[0])] {
            if !value.is_finite() {
                return Err(Error::NotFinite(name));
            }
        }

        let (mut rate, mut distance) = (request.rates.largest, None);
        if config.automatic_rate {
            let last = state.distance.clone().unwrap_or_else(|| Distance::new(weights));
            let next = last.advance(weights, &gradient, rate, config.beta_2)?;
            rate *= last.estimate;
            distance = Some((last.estimate, next));
        }

        let (mut sketch, mut products) = (None, 0);
        if state.is_due(config, rate) {
            let size = config.sketch.products(request.survey.parameters.dim(), dtype)?;
            products = size * request.batches.len();
            let scaling = (config.rule == UpdateRule::Adaptive).then(|| {
                let last = state.moments.clone();
                let moments = Moments::advance(
                    last,
                    config,
                    (request, state.steps + 1),
                    gradient.clone(),
                    squares.clone(),
                );
                moments.scaling(config, &request.rates, state.steps + 1)
            });
            let roots = clipped.map(|(clipped, unclipped)| {
                clipping_roots(&request.survey.parameters, &clipped, unclipped)
            });
            let scaling = scaling.into_iter().chain(roots.transpose()?).reduce(Tensor::mul);
            sketch = Some(match self.sketch(request, state, scaling) {
                Err(error) if config.rule == UpdateRule::Adaptive => Sketch::if_not_finite(error)?,
                sketch => sketch?,
            });
        }
        let gradient_norm = sums[0].sqrt();
        Ok(Measurement { loss, gradient, squares, gradient_norm, rate, sketch, products, distance })
    }

    fn sketch(
        &self,
        request: &Request,
        state: &State,
        scaling: Option<Tensor<1>>,
    ) -> Result<Sketch> {
        let config = &*self.config;
        let mut random = ChaCha8Rng::seed_from_u64(config.seed);
        random.set_stream(state.steps as u64);
        let ids = request.survey.parameters.slots().iter().map(|slot| slot.id).collect();
        let curvature = BatchCurvature {
            batches: &request.batches,
            config: ObjectiveConfig::new()
                .with_matrix(if config.method == Method::Exact {
                    config.matrix
                } else {
                    Matrix::Hessian
                })
                .with_method(config.method)
                .with_group(ParamGroup::from_ids(ids))
                .with_seed(random.next_u64()),
            parameters: &request.survey.parameters,
            penalty: config.penalty(),
            scaling,
        };
        config.sketch.sketch(&curvature, &state.sketch, random.next_u64())
    }
}
