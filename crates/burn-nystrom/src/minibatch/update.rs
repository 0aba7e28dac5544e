//! One step on the flat weights, as a Burn `Optimizer`.

use std::sync::{Arc, Mutex};

use burn::module::ParamGroup;
use burn::optim::{LearningRate, Optimizer};
use burn::tensor::{Device, Tensor};
use burn_curvature::ObjectiveConfig;
use rand::{Rng, SeedableRng, rngs::ChaCha8Rng};

use super::adaptive::{Moments, STABILITY};
use super::batches::{BatchCurvature, Batches};
use super::report::{PendingReport, StepReport};
use super::{NystromConfig, NystromState, UpdateRule, lock};
use super::{distance::Distance, layout::Survey, rates::Rates, state::State};
use crate::{Error, Result, Sketch, host};

/// The mini-batch update of all trained weights at once, as a Burn [`Optimizer`].
///
/// That trait offers no way to reach the loss, so a [`NystromOptimizer`](crate::NystromOptimizer)
/// must drive the update and supply its curvature.
///
/// # Panics
/// [`step`](Optimizer::step) panics with [`Error::NoCurvature`] when anything else calls it.
#[derive(Clone)]
pub struct Nystrom {
    pub(super) config: Arc<NystromConfig>,
    pub(super) exchange: Arc<Mutex<Exchange>>,
}

/// What the driver and the update pass to each other around Burn's signatures.
#[derive(Default)]
pub(super) struct Exchange {
    pub request: Option<Request>,
    pub outcome: Option<Result<PendingReport>>,
    /// Why the last record could not be loaded.
    pub refusal: Option<Error>,
}

/// Everything that a step needs besides the weights, the gradient and the state.
pub(super) struct Request {
    pub survey: Arc<Survey>,
    pub rates: Rates,
    pub batches: Batches,
    /// The batches' losses. Under a `Learner` there are none, for they go to its metrics alone.
    pub losses: Vec<Tensor<1>>,
}

/// The results of all that can fail in a step, which leave the state untouched.
struct Measurement {
    loss: f64,
    gradient: Tensor<1>,
    squares: Tensor<1>,
    gradient_norm: f64,
    rate: f64,
    sketch: Option<Sketch>,
    products: usize,
    /// The automatic rate before and after this gradient.
    distance: Option<(f64, Distance)>,
}

impl Optimizer for Nystrom {
    type State<const D: usize> = NystromState;

    fn step<const D: usize>(
        &self,
        _lr: LearningRate,
        tensor: Tensor<D>,
        grad: Tensor<D>,
        mut kept: Option<NystromState>,
    ) -> (Tensor<D>, Option<NystromState>) {
        let request = lock(&self.exchange).request.take();
        let request = request.unwrap_or_else(|| panic!("{}", Error::NoCurvature));
        // Requests come with the flat parameter alone, so this only tells the compiler its rank.
        let [mut weights, gradient] =
            [tensor, grad].map(|it| Tensor::from_bridge(it.into_bridge()));

        let outcome = self.resume(kept.as_ref(), &request).and_then(|mut state| {
            let measured = self.measure(&request, &state, &weights, gradient)?;
            // Nothing fails from here on. Without the old handles, the moments change in place.
            drop(kept.take());
            let pending = self.advance(request, &mut state, &weights, measured);
            kept = Some(state.into());
            Ok(pending)
        });
        if let Ok(pending) = &outcome {
            weights = weights - pending.step.clone();
        }
        lock(&self.exchange).outcome = Some(outcome);
        (Tensor::from_bridge(weights.into_bridge()), kept)
    }

    /// The state follows the weights at the start of each step, where failing is possible.
    fn to_device<const D: usize>(state: NystromState, _device: &Device) -> NystromState {
        state
    }
}

impl Nystrom {
    pub(super) fn new(config: NystromConfig) -> Self {
        Self { config: Arc::new(config), exchange: Arc::default() }
    }

    /// The state to go on from. It starts afresh when layers were frozen or unfrozen in mid-run.
    fn resume(&self, kept: Option<&NystromState>, request: &Request) -> Result<State> {
        let Some(kept) = kept else { return Ok(State::default()) };
        kept.layout().check(&request.survey.layout)?;
        if kept.layout().trained != request.survey.layout.trained {
            let reason = "other layers were frozen when it was saved; freeze the same, or start a new optimizer";
            return if kept.is_loaded() {
                Err(Error::InvalidState(reason.into()))
            } else {
                Ok(State::default())
            };
        }
        let state = kept.on_device(&request.survey.parameters)?;
        state.check(&self.config)?;
        Ok(state)
    }

    fn measure(
        &self,
        request: &Request,
        state: &State,
        weights: &Tensor<1>,
        mut gradient: Tensor<1>,
    ) -> Result<Measurement> {
        let config = &*self.config;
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
        let sums = host::read(Tensor::cat(sums.collect(), 0))?;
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
            sketch = Some(match self.sketch(request, state, scaling) {
                // A loss such as |w|^1.5 has a gradient where it has no curvature. Rank 0 reports that.
                Err(Error::NotFinite(_)) if config.rule == UpdateRule::Adaptive => {
                    Sketch::default()
                }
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
                .with_matrix(config.matrix)
                .with_method(config.method)
                .with_group(ParamGroup::from_ids(ids))
                .with_seed(random.next_u64()),
            parameters: &request.survey.parameters,
            penalty: config.penalty(),
            scaling,
        };
        config.sketch.sketch(&curvature, &state.sketch, random.next_u64())
    }

    /// Moves `state` on by one step, and returns what to subtract from `weights`.
    fn advance(
        &self,
        request: Request,
        state: &mut State,
        weights: &Tensor<1>,
        measured: Measurement,
    ) -> PendingReport {
        let (config, rates) = (&*self.config, &request.rates);
        let Measurement {
            loss,
            gradient,
            squares,
            gradient_norm,
            rate,
            sketch,
            products,
            distance,
        } = measured;
        state.steps += 1;

        if let Some(sketch) = sketch {
            if let UpdateRule::Nsgd(damping) = config.rule {
                let norm = if state.steps > 1 { state.gradient_norm } else { gradient_norm };
                state.damping = damping.at(norm);
            }
            state.sketched = state.steps;
            state.sketch = sketch;
        }

        let mut step = match config.rule {
            UpdateRule::Adaptive => {
                let moments = Moments::advance(
                    state.moments.take(),
                    config,
                    (&request, state.steps),
                    gradient,
                    squares,
                );
                let step = moments.step(config, rates, state.steps, rate, &state.sketch);
                state.damping = STABILITY / rate;
                state.moments = Some(match &distance {
                    Some((last, next)) if next.estimate > *last => {
                        moments.rescale(last / next.estimate)
                    }
                    _ => moments,
                });
                step
            }
            UpdateRule::Nsgd(_) => {
                rates.scale(state.sketch.solve(rates.scale(gradient), state.damping)) * rate
            }
        };
        if config.decoupled_weight_decay > 0.0 {
            let shrink = rate * f64::from(config.decoupled_weight_decay);
            step = step + rates.scale(rates.scale(weights.clone() * shrink));
        }

        state.distance = distance.map(|(_, next)| next);
        state.gradient_norm = gradient_norm;
        state.layout = request.survey.layout.clone();
        let report = StepReport {
            step: state.steps,
            loss,
            gradient_norm,
            rate,
            damping: state.damping,
            rank: state.sketch.rank(),
            top_eigenvalue: state.top_eigenvalue(),
            step_length: f64::NAN,
            gradients: request.batches.len(),
            products,
        };
        PendingReport { report, step }
    }
}
