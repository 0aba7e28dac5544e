//! The race on mini-batches: the wall time to the validation loss at which tuned Adam ends.

mod equal_time;
mod plan;
mod results;
mod search;
mod track;
mod untuned;

use anyhow::Result;
use support::progress;

pub use results::{MiniBatchTable, Overview};

use super::{Budget, Conditions, Entrant, Goal, Rates, Report, Rule, Schedule, Settings, Standing};
use crate::networks::{Problem, Workload};
use plan::Plan;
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
    /// The rates on which an entrant without such a schedule starts.
    pub rates: Rates,
    /// Whether to measure a swap without tuning too.
    pub untuned: bool,
}

impl MiniBatchRace {
    /// Races on `problem`, which `workload` loaded. With a `budget`, the runs are as long and as
    /// many as fit in it, and none is of equal time.
    ///
    /// # Errors
    /// If an entrant or the device fails.
    pub fn run(
        &self,
        workload: Workload,
        problem: &Problem,
        budget: Option<Budget>,
    ) -> Result<Report> {
        let mut track = Track::new(workload, problem);
        let plan = budget.map(|budget| self.plan(&mut track, budget)).transpose()?;
        let steps = plan.map(|plan| plan.steps).or(self.steps);
        let lengths = Lengths(steps.unwrap_or(workload.batch_and_steps().1));
        let name = format!("{workload}, {} steps", lengths.0);
        let stored = self.tuned.iter().find(|report| report.problem == name);
        let mut conditions = Conditions::default();
        let (pacemaker, field) =
            self.schedules(&name, &mut track, (lengths, plan), &mut conditions)?;

        track.clear();
        for (_, schedule) in &field {
            track.run(Schedule { steps: WARM_UP, ..*schedule }, SEEDS[0])?;
        }
        // The entrants take turns, so that a slow spell of the machine hits all alike.
        let bar = progress::bar(format!("{workload}: timing"), SEEDS.len() * field.len());
        for seed in SEEDS {
            for (_, schedule) in &field {
                track.run(*schedule, seed)?;
                bar.inc(1);
            }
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
        let equal_time = match workload.is_noiseless() && plan.is_none() {
            true => {
                let stored = stored.map_or(&[][..], |report| &report.equal_time);
                equal_time::stints(Search::new(&mut track, lengths), pacemaker, &field, stored)?
            }
            false => Vec::new(),
        };
        Ok(Report {
            untuned,
            equal_time,
            pacemaker: Some(pacemaker),
            conditions: plan
                .map(|Plan { warm_up_seconds, .. }| Conditions { warm_up_seconds, ..conditions }),
            ..Report::new(name, Goal::Loss(target), runs)
        })
    }

    /// Those that take mini-batches, Adam first.
    fn field(&self) -> impl Iterator<Item = (Entrant, Rule)> {
        let others = self.entrants.iter().filter(|entrant| **entrant != Entrant::Adam);
        [Entrant::Adam].iter().chain(others).filter_map(|it| Some((*it, it.rule()?)))
    }

    fn stored_rate(&self, workload: Workload, rule: Rule) -> Option<f64> {
        self.rates.of(&workload.to_string()).iter().find_map(|settings| match settings {
            Settings::Scheduled(schedule) if schedule.rule == rule => Some(schedule.rate),
            _ => None,
        })
    }

    fn plan(&self, track: &mut Track<'_>, budget: Budget) -> Result<Plan> {
        let workload = track.workload;
        let warm_up = |(_, rule)| {
            let rate = self.stored_rate(workload, rule).unwrap_or(untuned::USUAL_RATE);
            Schedule { rule, rate, steps: plan::WARM_UP }
        };
        let own = || Plan::lengths(workload.batch_and_steps().1);
        let lengths = self.steps.map_or_else(own, |steps| vec![steps]);
        Plan::measure(track, &self.field().map(warm_up).collect::<Vec<_>>(), &lengths, budget)
    }

    /// The run that sets the target, and each entrant's stored or tuned schedule, Adam's first.
    fn schedules(
        &self,
        name: &str,
        track: &mut Track<'_>,
        (lengths, plan): (Lengths, Option<Plan>),
        conditions: &mut Conditions,
    ) -> Result<(Schedule, Vec<(Entrant, Schedule)>)> {
        let bar = progress::bar("", self.field().count());
        let mut tune = |(entrant, rule), find: &dyn Fn(&mut Search<'_, '_>) -> Result<Schedule>| {
            progress::announce(&bar, format!("{name}: tuning {entrant}"));
            let start = self.stored_rate(track.workload, rule);
            let mut search = Search::new(track, lengths).planned(start, plan);
            let schedule = find(&mut search);
            conditions.searched(entrant, search.is_cut);
            schedule
        };
        let adam = self.field().next().expect("Adam takes mini-batches");
        let stored = self.tuned.iter().find(|report| report.problem == name);
        let pacemaker = match stored.and_then(|report| report.pacemaker) {
            Some(pacemaker) => pacemaker,
            None => tune(adam, &|search| search.pacemaker(adam.1))?,
        };

        let mut field = Vec::new();
        for (entrant, rule) in self.field() {
            let schedule = match Report::settings(&self.tuned, name, entrant) {
                Some(Settings::Scheduled(schedule)) => schedule,
                _ => tune((entrant, rule), &|search| {
                    let target = search.track.median(pacemaker)?.verdict.loss;
                    match entrant {
                        Entrant::Adam => search.shortened(pacemaker, target),
                        _ => search.shortest(rule, target),
                    }
                })?,
            };
            field.push((entrant, schedule));
            bar.inc(1);
        }
        Ok((pacemaker, field))
    }
}

/// Each of `rules` at the rate at which a run of this many `steps` on `problem` ends lowest.
pub(super) fn best_rates(
    workload: Workload,
    problem: &Problem,
    rules: impl Iterator<Item = Rule>,
    steps: usize,
) -> Result<Vec<Schedule>> {
    let mut track = Track::new(workload, problem);
    let mut search = Search::new(&mut track, Lengths(steps));
    // The climb starts where the best rates of the other workloads lie.
    let start = |rule| if rule == Rule::Sgd { 0.128 } else { 0.004 };
    rules.map(|rule| search.best_rate(Schedule { rule, rate: start(rule), steps })).collect()
}
