//! The race on mini-batches: the wall time to the validation loss at which tuned Adam ends.

mod equal_time;
mod results;
mod search;
mod track;
mod untuned;

use anyhow::Result;

pub use results::{MiniBatchTable, Overview};

use super::{Entrant, Goal, Report, Schedule, Settings, Standing};
use crate::networks::{Problem, Workload};
use search::{Lengths, Search};
use track::{SEEDS, Track};

/// The steps that each entrant takes before any is timed.
const WARM_UP: usize = 12;

/// The entrants and the rules of a race on mini-batches.
#[derive(Clone, Debug)]
pub struct MiniBatchRace {
    /// The optimizers. Adam always runs, since it sets the target.
    pub entrants: Vec<Entrant>,
    /// The steps of the run that sets the target, in the place of the workload's own.
    pub steps: Option<usize>,
    /// Earlier reports, whose schedules are used again on problems of the same name.
    pub tuned: Vec<Report>,
    /// Whether to measure a swap without tuning too.
    pub untuned: bool,
}

impl MiniBatchRace {
    /// Races on `problem`, which `workload` loaded.
    ///
    /// # Errors
    /// If an entrant or the device fails.
    pub fn run(&self, workload: Workload, problem: &Problem) -> Result<Report> {
        let (batch, steps) = workload.batch_and_steps();
        let lengths = Lengths(self.steps.unwrap_or(steps));
        let name = format!("{workload}, {} steps", lengths.0);
        let mut track = Track::new(&name, problem, batch);
        let is_thorough = workload.is_noiseless();
        let mut search = Search { track: &mut track, lengths, is_thorough };
        let stored = self.tuned.iter().find(|report| report.problem == name);
        let pacemaker = match stored.and_then(|report| report.pacemaker) {
            Some(pacemaker) => pacemaker,
            None => search.pacemaker(Entrant::Adam.rule().expect("Adam takes mini-batches"))?,
        };
        let field = self.schedules(&name, pacemaker, search)?;

        track.clear();
        for (_, schedule) in &field {
            track.run(Schedule { steps: WARM_UP, ..*schedule }, SEEDS[0])?;
        }
        // The entrants take turns, so that a slow spell of the machine hits all alike.
        for seed in SEEDS {
            field.iter().try_for_each(|(_, schedule)| track.run(*schedule, seed).map(drop))?;
        }
        let target = track.median(pacemaker)?.verdict.loss;

        let mut runs = Vec::new();
        for &(entrant, mut schedule) in &field {
            // Another machine rounds in another way, and may need a little longer.
            while let Some(steps) = lengths.above(schedule.steps)
                && !track.reaches(schedule, target)?
            {
                schedule.steps = steps;
            }
            let finish = track.median(schedule)?;
            runs.push(Standing {
                seconds_to_target: Some(finish.seconds).filter(|_| finish.verdict.loss <= target),
                gradients: schedule.steps as f64,
                final_gap: Some(finish.verdict.loss).filter(|loss| loss.is_finite()),
                test_error: finish.verdict.accuracy.map(|accuracy| 1.0 - accuracy),
                ..Standing::entered(entrant, Settings::Scheduled(schedule))
            });
        }
        let untuned = if self.untuned { untuned::swaps(&track, pacemaker)? } else { Vec::new() };
        let equal_time = match workload.is_noiseless() {
            true => {
                let stored = stored.map_or(&[][..], |report| &report.equal_time);
                equal_time::stints(
                    Search { track: &mut track, lengths, is_thorough },
                    pacemaker,
                    &field,
                    stored,
                )?
            }
            false => Vec::new(),
        };
        Ok(Report {
            untuned,
            equal_time,
            pacemaker: Some(pacemaker),
            ..Report::new(name.clone(), Goal::Loss(target), runs)
        })
    }

    /// Each entrant's stored or tuned schedule, Adam's first.
    fn schedules(
        &self,
        name: &str,
        pacemaker: Schedule,
        mut search: Search<'_, '_>,
    ) -> Result<Vec<(Entrant, Schedule)>> {
        let stored = |entrant| match Report::settings(&self.tuned, name, entrant) {
            Some(Settings::Scheduled(schedule)) => Some(schedule),
            _ => None,
        };
        let others = self.entrants.iter().filter(|entrant| **entrant != Entrant::Adam);
        let mut field = Vec::new();
        for &entrant in [Entrant::Adam].iter().chain(others) {
            let Some(rule) = entrant.rule() else { continue };
            let schedule = match stored(entrant) {
                Some(schedule) => schedule,
                None => {
                    eprintln!("{name}: tuning {entrant}");
                    let target = search.track.median(pacemaker)?.verdict.loss;
                    match entrant {
                        Entrant::Adam => search.shortened(pacemaker, target)?,
                        _ => search.shortest(rule, target)?,
                    }
                }
            };
            field.push((entrant, schedule));
        }
        Ok(field)
    }
}
