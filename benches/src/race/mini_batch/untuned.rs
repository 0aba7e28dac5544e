//! What a user gets who swaps the optimizer and changes nothing else.

use std::ops::ControlFlow;

use anyhow::Result;
use burn_curvature::Batch;
use support::median;

use super::track::{DIVERGED, SEEDS, Track};
use crate::networks::Network;
use crate::race::{Rule, Schedule, Swap};

/// The rate of most of Burn's examples.
pub(super) const USUAL_RATE: f64 = 1e-3;
/// The validations of a run, evenly spaced.
const CHECKS: usize = 5;

/// Tuned Adam and ours, on Adam's schedule and then at the usual rate.
pub(super) fn swaps(track: &Track<'_>, adam: Schedule) -> Result<Vec<Swap>> {
    let entrants =
        [("adam", adam), ("layer-nystrom", Schedule { rule: Rule::LayerNystrom, ..adam })];
    let cases = [false, true].into_iter().flat_map(|constant| entrants.map(|it| (constant, it)));
    cases.map(|(constant, (name, schedule))| swap(track, name, schedule, constant)).collect()
}

fn swap(track: &Track<'_>, name: &str, schedule: Schedule, constant_rate: bool) -> Result<Swap> {
    let (_spinner, problem) = (track.spinner(schedule), track.problem);
    let rate = |step| if constant_rate { USUAL_RATE } else { schedule.rate_at(step) };
    let (mut losses, mut accuracies) = (Vec::new(), Vec::new());
    for seed in SEEDS {
        let mut best = None::<f64>;
        let model =
            track.train(schedule, rate, (problem.network(seed), seed), |steps, model| {
                if steps * CHECKS % schedule.steps < CHECKS {
                    best = best.into_iter().chain(track.validate(model)?.accuracy).reduce(f64::max);
                }
                Ok(ControlFlow::Continue(()))
            })?;
        let judge = |model: Network| model.judge(&problem.train, problem.test.rows());
        losses.push(model.map_or(Ok(DIVERGED), judge)?.loss);
        accuracies.extend(best);
    }
    accuracies.sort_by(f64::total_cmp);
    Ok(Swap {
        optimizer: name.into(),
        constant_rate,
        training_loss: Some(median(&losses)).filter(|loss| loss.is_finite()),
        accuracy: Some(median(&accuracies)).filter(|accuracy| accuracy.is_finite()),
        accuracy_range: accuracies.last().zip(accuracies.first()).map(|(high, low)| high - low),
    })
}
