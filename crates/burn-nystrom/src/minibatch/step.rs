//! One step, as a function of the state and the gradients.

use std::sync::Arc;

use burn::tensor::Tensor;

use super::inventory::Used;
use super::measurement::Measurement;
use super::part::{Context, Evidence, Part};
use super::report::{PendingReport, StepReport, Unread};
use super::state::State;
use crate::Result;
use crate::block::{Host, Value};
use crate::layer::{Resident, clip};

/// What a step is made from.
pub(super) struct Inputs {
    /// For each parameter, with the mean of the batches' gradients; `None` if the loss did not use it.
    pub used: Vec<Option<Used>>,
    /// For each parameter.
    pub rates: Vec<f64>,
    pub batches: usize,
    /// The batches' losses. Under a `Learner` there are none, for they go to its metrics alone.
    pub losses: Vec<Tensor<1>>,
    /// `Some` if a sketch is due, with its measurement if there is one.
    pub measurement: Option<Option<Measurement>>,
}

/// The new weights of the parameters that were used, and the report. If it fails, `state` is as it
/// was. Between sketches it reads from the device once.
pub(super) fn step(
    context: Context,
    state: &mut Arc<State>,
    inputs: Inputs,
) -> Result<(Vec<Option<Tensor<2>>>, PendingReport)> {
    // Only a sketch can fail halfway. Without one, nothing else holds the state, and it changes in place.
    let before = matches!(inputs.measurement, Some(Some(_))).then(|| state.clone());
    let parameters = &context.inventory.parameters;
    let outcome = match Host::serves(parameters.device(), parameters.dtype()) {
        true => run::<Host>(context, Arc::make_mut(state), inputs),
        false => run::<Tensor<2>>(context, Arc::make_mut(state), inputs),
    };
    if let Some(before) = before.filter(|_| outcome.is_err()) {
        *state = before;
    }
    outcome
}

fn run<B: Resident>(
    context: Context,
    state: &mut State,
    Inputs { used, rates, batches, losses, measurement }: Inputs,
) -> Result<(Vec<Option<Tensor<2>>>, PendingReport)> {
    let Context { config, inventory, .. } = context;
    let (weights, gradients): (Vec<_>, Vec<_>) =
        used.into_iter().map(|used| used.map(|it| (it.weights, it.gradient)).unzip()).unzip();
    let size = measurement.iter().flatten().map(Measurement::size).sum::<usize>();
    let matrix = measurement.iter().flatten().map(Measurement::matrix).next();
    // A gradient that nothing else holds is overwritten in place.
    let unclipped = if size > 0 { gradients.clone() } else { Vec::new() };
    let clipped = |gradient: Option<_>| Some(clip(config.grad_clipping.as_ref(), gradient?));
    let gradients: Vec<_> = gradients.into_iter().map(clipped).collect();
    let finish = |it: Measurement| it.finish(config, inventory, &unclipped, &gradients);
    let products = measurement.map(|it| it.map(finish).transpose()).transpose()?;
    drop(unclipped);

    let part = |(position, gradient): (usize, Option<Tensor<2>>)| {
        let (weights, rate) = (weights[position].clone()?, rates[position]);
        let gradient = context
            .rule(position, rate)
            .penalize(B::from_tensor(gradient?), || B::from_tensor(weights.clone()));
        Some(Part { power: gradient.mean_square(), weights, gradient, rate })
    };
    let parts: Vec<_> = gradients.into_iter().enumerate().map(part).collect();
    let counts: Vec<_> =
        weights.iter().flatten().map(|it| it.shape().num_elements() as f64).collect();
    let powers = parts.iter().flatten().map(|part| part.power.clone()).collect();
    let unread =
        Unread { powers: B::gather(powers, &inventory.zero), counts: counts.clone(), losses };

    let rate = parts.iter().flatten().map(|part| part.rate).fold(0.0, f64::max);
    let proposal = state.rule.propose(context, Evidence { parts, rate, unread, products })?;
    state.steps = context.step;

    let mut powers = Vec::new();
    let descend = |(position, (weights, step)): (usize, (Option<Tensor<2>>, Option<B>))| {
        let (weights, step) = (weights?, step?);
        let power = step.mean_square();
        powers.push(power.clone());
        if config.decoupled_weight_decay == 0.0 {
            // The model still holds the weights, so a block of them would be a copy.
            return Some(weights - step.into_tensor(&inventory.zero));
        }
        let rule = context.rule(position, rates[position] * proposal.rate_factor);
        Some(
            rule.descend(B::from_tensor(weights), &step, |step| step, power.finiteness())
                .into_tensor(rule.zero),
        )
    };
    let weights = weights.into_iter().zip(proposal.steps).enumerate().map(descend).collect();
    let report = StepReport {
        step: context.step,
        loss: proposal.figures.loss / batches as f64,
        gradient_norm: proposal.figures.gradient_norm,
        rate: rate * proposal.rate_factor,
        damping: proposal.damping,
        rank: proposal.rank,
        top_eigenvalue: proposal.top_eigenvalue,
        step_length: f64::NAN,
        gradients: batches,
        products: size * batches,
        matrix,
    };
    Ok((weights, PendingReport { report, powers: B::gather(powers, &inventory.zero), counts }))
}
