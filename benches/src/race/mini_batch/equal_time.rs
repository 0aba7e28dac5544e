//! Where the loss has no floor: how low each entrant gets in the time that tuned Adam takes.

use std::ops::ControlFlow;
use std::time::Instant;

use anyhow::Result;
use support::median;

use super::search::Search;
use super::track::{DIVERGED, SEEDS, Track};
use super::untuned::USUAL_RATE;
use crate::race::{Entrant, Schedule, Stint};

/// Gives each of the `field` as long as the `pacemaker` takes, with its `stored` or its best settings.
pub(super) fn stints(
    mut search: Search<'_, '_>,
    pacemaker: Schedule,
    field: &[(Entrant, Schedule)],
    stored: &[Stint],
) -> Result<Vec<Stint>> {
    let mut stints = Vec::new();
    for &(entrant, raced) in field {
        let optimizer = entrant.to_string();
        let schedule = match stored.iter().find(|stint| stint.optimizer == optimizer) {
            _ if entrant == Entrant::Adam => pacemaker,
            Some(stint) => fitted(search.track, stint.schedule, pacemaker)?,
            None => {
                let rough =
                    fitted(search.track, Schedule { steps: pacemaker.steps, ..raced }, pacemaker)?;
                let best = search.polished(rough)?;
                fitted(search.track, best, pacemaker)?
            }
        };
        let seconds = search.track.median(pacemaker)?.seconds;
        let finish = search.track.median(schedule)?;
        let finite = |loss: f64| Some(loss).filter(|loss| loss.is_finite());
        stints.push(Stint {
            optimizer,
            schedule,
            seconds: finish.seconds,
            loss: finite(finish.verdict.loss),
            loss_at_usual_rate: finite(at_usual_rate(search.track, schedule, seconds)?),
        });
    }
    Ok(stints)
}

/// `schedule` with as many steps as fit in the time of the `pacemaker`, timed beside it.
fn fitted(track: &mut Track<'_>, schedule: Schedule, pacemaker: Schedule) -> Result<Schedule> {
    track.clear();
    for seed in SEEDS {
        [pacemaker, schedule].into_iter().try_for_each(|it| track.run(it, seed).map(drop))?;
    }
    let factor = track.median(pacemaker)?.seconds / track.median(schedule)?.seconds;
    // A run that diverged has stopped early, and must not be given more steps for that.
    let steps = ((schedule.steps as f64 * factor) as usize).clamp(1, 2 * pacemaker.steps);
    Ok(Schedule { steps, ..schedule })
}

/// The loss after `seconds` at the usual rate, which may make a step cheaper.
fn at_usual_rate(track: &Track<'_>, schedule: Schedule, seconds: f64) -> Result<f64> {
    let _spinner = track.spinner(Schedule { rate: USUAL_RATE, ..schedule });
    let run = |seed| {
        let (start, endless) =
            (track.problem.network(seed), Schedule { steps: usize::MAX, ..schedule });
        let began = Instant::now();
        let model = track.train(
            endless,
            |_| USUAL_RATE,
            (start, seed),
            |_, _| {
                let is_over = began.elapsed().as_secs_f64() >= seconds;
                Ok(if is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            },
        )?;
        Ok(model.map_or(Ok(DIVERGED), |model| track.validate(&model))?.loss)
    };
    Ok(median(&SEEDS.into_iter().map(run).collect::<Result<Vec<_>>>()?))
}
