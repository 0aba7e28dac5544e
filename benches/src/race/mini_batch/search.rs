//! Finds each entrant's best settings, and the shortest schedule that gets to the target.

use anyhow::Result;

use super::plan::Plan;
use super::track::{SEEDS, Track};
use crate::race::{Rule, Schedule, grid};

/// The lengths that are tried lie this many to a doubling, about 9% apart.
const OCTAVE: i32 = 8;
/// The rates of the first look, which takes a sixteenth of Adam's steps for each.
const FIRST_RATES: [f64; 6] = [1.5625e-5, 1.25e-4, 1e-3, 8e-3, 6.4e-2, 0.512];
const FIRST_LENGTH: i32 = -4 * OCTAVE;

/// The grid of lengths. A length is named by its place: 0 is that of the run that sets the target.
#[derive(Clone, Copy)]
pub(super) struct Lengths(pub usize);

impl Lengths {
    /// An entrant is given up at twice the target's steps,
    const LONGEST: i32 = OCTAVE;
    /// and not shortened below a 64th.
    const SHORTEST: i32 = -6 * OCTAVE;

    fn steps(self, place: i32) -> usize {
        (self.0 as f64 * (f64::from(place) / f64::from(OCTAVE)).exp2()).ceil() as usize
    }

    /// The next length above `steps`, if there is one.
    pub fn above(self, steps: usize) -> Option<usize> {
        (Self::SHORTEST..=Self::LONGEST).map(|place| self.steps(place)).find(|&it| it > steps)
    }
}

/// Whether a length is enough rests on all three seeds.
pub(super) struct Search<'a, 'b> {
    pub track: &'a mut Track<'b>,
    lengths: Lengths,
    /// Whether settings are compared on all seeds too, and not on the first. Without noise, two
    /// seeds' losses may differ severalfold.
    is_thorough: bool,
    /// The rate to start from, in the place of a first look.
    start: Option<f64>,
    /// The steps that are left for other settings than the best so far.
    allowance: usize,
    /// Whether some settings were not tried for lack of those steps.
    pub is_cut: bool,
}

impl<'a, 'b> Search<'a, 'b> {
    /// A search that tries all that it needs to.
    pub fn new(track: &'a mut Track<'b>, lengths: Lengths) -> Self {
        let is_thorough = track.workload.is_noiseless();
        Self { track, lengths, is_thorough, start: None, allowance: usize::MAX, is_cut: false }
    }

    /// The same from the rate `start`, within the `plan`'s allowance and on one seed.
    pub fn planned(self, start: Option<f64>, plan: Option<Plan>) -> Self {
        match plan {
            Some(Plan { allowance, .. }) => Self { start, allowance, is_thorough: false, ..self },
            None => self,
        }
    }

    /// The best settings near `rule` for a run of the target's length.
    pub fn pacemaker(&mut self, rule: Rule) -> Result<Schedule> {
        self.tuned(rule, 0)
    }

    /// The `pacemaker`, cut short for as long as some rate still gets it to its own `target`.
    pub fn shortened(&mut self, pacemaker: Schedule, target: f64) -> Result<Schedule> {
        let mut shortest = pacemaker;
        for place in (Lengths::SHORTEST..0).rev() {
            let mut shorter = self.at(shortest, place);
            if !self.track.reaches(shorter, target)? {
                shorter = self.best_rate(shorter)?;
            }
            if !self.track.reaches(shorter, target)? {
                break;
            }
            shortest = shorter;
        }
        Ok(shortest)
    }

    /// The shortest schedule near `rule` that gets to `target`, or else the best of the longest.
    pub fn shortest(&mut self, rule: Rule, target: f64) -> Result<Schedule> {
        // Halve or double the length until the target lies between two, each with its best rate.
        let mut last = (-OCTAVE, self.tuned(rule, -OCTAVE)?);
        let reached = self.track.reaches(last.1, target)?;
        let (mut enough, mut short) = loop {
            let place = last.0 + if reached { -OCTAVE } else { OCTAVE };
            if !(Lengths::SHORTEST..=Lengths::LONGEST).contains(&place) {
                return Ok(last.1);
            }
            let next = (place, self.best_rate(self.at(last.1, place))?);
            if self.track.reaches(next.1, target)? != reached {
                break if reached { (last, next) } else { (next, last) };
            }
            last = next;
        };
        while enough.0 - short.0 > 1 {
            let place = enough.0.midpoint(short.0);
            let middle = self.best([enough.1, short.1].map(|end| self.at(end, place)))?;
            let end = if self.track.reaches(middle, target)? { &mut enough } else { &mut short };
            *end = (place, middle);
        }
        Ok(enough.1)
    }

    /// Changes the rate and the rule's other settings for as long as that helps.
    fn tuned(&mut self, rule: Rule, place: i32) -> Result<Schedule> {
        let steps = self.lengths.steps(FIRST_LENGTH);
        let rough = match self.start {
            Some(rate) => Schedule { rule, rate, steps },
            None => {
                let look = FIRST_RATES.map(|rate| self.trial(Schedule { rule, rate, steps }));
                least(look.into_iter().collect::<Result<_>>()?)
            }
        };
        self.polished(self.at(rough, place))
    }

    /// The best settings near those of `best`, at its length.
    pub fn polished(&mut self, mut best: Schedule) -> Result<Schedule> {
        loop {
            best = self.best_rate(best)?;
            let others = best.rule.neighbours().into_iter().map(|rule| Schedule { rule, ..best });
            match self.best([best].into_iter().chain(others))? {
                winner if winner == best => return Ok(best),
                winner => best = winner,
            }
        }
    }

    /// The best rate near that of `start`.
    pub fn best_rate(&mut self, start: Schedule) -> Result<Schedule> {
        let first = (start.rate, self.trial(start)?);
        let run = |rate| self.allowed_trial(Schedule { rate, ..start });
        Ok(grid::climb(first, run, |&(_, loss)| (0.0, loss))?.0)
    }

    /// The best of `schedules`. All but the first need the allowance.
    fn best(&mut self, schedules: impl IntoIterator<Item = Schedule>) -> Result<Schedule> {
        let mut trials = Vec::new();
        for schedule in schedules {
            trials.extend(match trials.is_empty() {
                true => Some(self.trial(schedule)?),
                false => self.allowed_trial(schedule)?,
            });
        }
        Ok(least(trials))
    }

    fn allowed_trial(&mut self, schedule: Schedule) -> Result<Option<(Schedule, f64)>> {
        let cost = self.track.finished(schedule, SEEDS[0]).map_or(schedule.steps, |_| 0);
        let Some(left) = self.allowance.checked_sub(cost) else {
            self.is_cut = true;
            return Ok(None);
        };
        self.allowance = left;
        self.trial(schedule).map(Some)
    }

    fn trial(&mut self, schedule: Schedule) -> Result<(Schedule, f64)> {
        let finish = match self.is_thorough {
            true => self.track.median(schedule)?,
            false => self.track.run(schedule, SEEDS[0])?,
        };
        Ok((schedule, finish.verdict.loss))
    }

    fn at(&self, schedule: Schedule, place: i32) -> Schedule {
        Schedule { steps: self.lengths.steps(place), ..schedule }
    }
}

/// The first of `trials` with the least loss.
fn least(trials: Vec<(Schedule, f64)>) -> Schedule {
    trials.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).expect("there is a schedule").0
}
