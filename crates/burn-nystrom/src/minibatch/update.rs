//! One step on the flat weights, as a Burn `Optimizer`.

use std::sync::{Arc, Mutex};

use burn::optim::{GradientsParams, LearningRate, Optimizer};
use burn::tensor::{Device, Tensor};

use super::adaptive::{Moments, STABILITY};
use super::report::{PendingReport, StepReport};
use super::{NystromConfig, NystromState, UpdateRule, lock};
use super::{batches::Batches, layout::Survey, measurement::Measurement};
use super::{rates::Rates, state::State};
use crate::{Error, Result};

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
    /// The gradients before clipping, if there is any.
    pub unclipped: Option<GradientsParams>,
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
