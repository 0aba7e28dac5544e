//! Finds an entrant's best settings, off the clock and without running every one to the end.

use std::time::Instant;

use anyhow::Context;

use super::clock::{Limits, Trace};
use super::settings::Descent;
use super::{Budget, Contest, Goal, Settings, grid};

/// The lengths of the short rounds that come before the full-length one.
const ROUNDS: [usize; 2] = [20, 200];

/// The epochs of the run that shows how many fit in a given time.
const PROBE: usize = 2;

/// A search for the fastest run.
pub(super) struct Tuner<'a, C> {
    contest: &'a C,
    goal: Goal,
    passes: usize,
    runs: Vec<Trace>,
    began: Instant,
    /// The most time on any run's clock.
    longest: f64,
    /// Once it is spent, no further setting is tried.
    budget: Option<Budget>,
    is_cut: bool,
    is_coarse: bool,
}

impl<'a, C: Contest> Tuner<'a, C> {
    pub fn new(contest: &'a C, goal: Goal, passes: usize) -> Self {
        Self {
            contest,
            goal,
            passes,
            runs: Vec::new(),
            began: Instant::now(),
            longest: f64::INFINITY,
            budget: None,
            is_cut: false,
            is_coarse: false,
        }
    }

    /// Counts a run that was made already.
    pub fn with(mut self, run: Option<Trace>) -> Self {
        self.runs.extend(run);
        self
    }

    /// The best run of `candidates`, at any rate on the grid.
    ///
    /// In each round a candidate climbs the grid until both neighbouring rates do worse, and the next
    /// round starts from there. The last round is at full length. If no run has finished by then,
    /// which would cut the others short, it stops climbing once tuning has taken `seconds`.
    pub fn best(mut self, mut candidates: Vec<Settings>, seconds: f64) -> anyhow::Result<Trace> {
        let passes = self.passes;
        for epochs in ROUNDS.into_iter().filter(|epochs| *epochs < passes) {
            for candidate in &mut candidates {
                if candidate.has_rate() {
                    *candidate = self.climb(*candidate, epochs, None)?.settings;
                }
            }
        }

        for candidate in candidates {
            let trace = self.climb(candidate, passes, Some(seconds))?;
            self.shorten(&trace)?;
        }
        self.leader().cloned().context("there is nothing to tune")
    }

    /// The rate near that of `candidate` at which a run of full length does best.
    pub fn best_rate(mut self, candidate: Settings) -> anyhow::Result<Settings> {
        self.is_coarse = true;
        Ok(self.climb(candidate, self.passes, None)?.settings)
    }

    /// The best run of `candidates` that lasts at most `longest` seconds, and whether the `budget`
    /// cut the search short. Each is run as it is. Then they climb the grid, the best one first.
    pub fn best_within(
        mut self,
        candidates: Vec<Settings>,
        longest: f64,
        budget: Budget,
    ) -> anyhow::Result<(Trace, bool)> {
        (self.longest, self.budget) = (longest, Some(budget));
        self.is_coarse = !matches!(candidates[..], [only] if !only.has_rate());
        let mut firsts = Vec::new();
        for candidate in candidates {
            let epochs = self.fitting_epochs(candidate)?;
            firsts.push(self.run(candidate.lasting(epochs), epochs)?);
        }
        firsts.sort_by(|a, b| rank(self.goal, a).partial_cmp(&rank(self.goal, b)).expect("no NaN"));
        for first in firsts {
            let trace = self.climb_from(first, None)?;
            self.shorten(&trace)?;
        }

        let mut best = self.leader().cloned().context("there is nothing to tune")?;
        if self.is_coarse {
            let limits = Limits::new(best.limits.passes as usize, longest);
            let fine = Trace::record(self.contest, self.goal, best.settings, limits)?;
            // Judging more often slows a GPU down, and its sums need not repeat bit for bit.
            if rank(self.goal, &fine).0.is_finite() || fine.final_gap() <= best.final_gap() {
                best = fine;
            }
        }
        Ok((best, self.is_cut))
    }

    /// The full length, or fewer epochs if a falling rate would not get to its end in time.
    fn fitting_epochs(&self, settings: Settings) -> anyhow::Result<usize> {
        if !settings.decays() {
            return Ok(self.passes);
        }
        let limits = Limits::new(PROBE, self.longest);
        let probe = Trace::record(self.contest, self.goal, settings.lasting(PROBE), limits)?;
        let fitting =
            probe.checkpoints.last().map(|it| 0.9 * self.longest * it.passes / it.seconds);
        Ok(fitting.map_or(self.passes, |epochs| (epochs as usize).clamp(1, self.passes)))
    }

    /// A falling rate gets to the finish only near its end, so this tries the schedule that ends
    /// within the leader's time, and then ever shorter ones while they finish.
    fn shorten(&mut self, full: &Trace) -> anyhow::Result<()> {
        let (mut settings, fastest) = (full.settings, self.fastest());
        let Some(last) = full.checkpoints.last().filter(|_| fastest.is_finite()) else {
            return Ok(());
        };
        let mut epochs = (0.9 * last.passes * fastest / last.seconds) as usize;
        while epochs > 0 && settings.decays() && self.may_go_on(None) {
            let trace = self.climb(settings, epochs.min(self.passes), None)?;
            if rank(self.goal, &trace).0.is_infinite() {
                break;
            }
            (settings, epochs) = (trace.settings, epochs * 2 / 3);
        }
        Ok(())
    }

    /// The best run of at most `epochs` near the rate of `settings`.
    fn climb(
        &mut self,
        settings: Settings,
        epochs: usize,
        deadline: Option<f64>,
    ) -> anyhow::Result<Trace> {
        let first = self.run(settings.lasting(epochs), epochs)?;
        self.climb_from(first, deadline)
    }

    /// The best run near the rate of `first`, and of its length.
    fn climb_from(&mut self, first: Trace, deadline: Option<f64>) -> anyhow::Result<Trace> {
        let (goal, mut settings) = (self.goal, first.settings);
        let Some(&mut Descent { rate, epochs, .. }) = settings.descent() else { return Ok(first) };
        let run = |rate| {
            settings.descent().into_iter().for_each(|descent| descent.rate = rate);
            self.may_go_on(deadline).then(|| self.run(settings, epochs)).transpose()
        };
        grid::climb((rate, first), run, |trace| rank(goal, trace))
    }

    /// Abandons the run once it is slower than one that finished.
    fn run(&mut self, settings: Settings, passes: usize) -> anyhow::Result<Trace> {
        let limits = Limits::new(passes, self.fastest().min(self.longest));
        let limits = if self.is_coarse { limits.coarse() } else { limits };
        let trace = Trace::record(self.contest, self.goal, settings, limits)?;
        self.runs.push(trace.clone());
        Ok(trace)
    }

    fn may_go_on(&mut self, deadline: Option<f64>) -> bool {
        if let Some(budget) = self.budget {
            self.is_cut |= budget.left() == 0.0;
            return !self.is_cut;
        }
        self.fastest().is_finite()
            || deadline.is_none_or(|seconds| self.began.elapsed().as_secs_f64() < seconds)
    }

    /// The leader's time to the finish.
    fn fastest(&self) -> f64 {
        self.leader().map_or(f64::INFINITY, |leader| rank(self.goal, leader).0)
    }

    fn leader(&self) -> Option<&Trace> {
        self.runs.iter().reduce(|a, b| if rank(self.goal, b) < rank(self.goal, a) { b } else { a })
    }
}

/// The time to the finish, and among those that do not finish, the last gap.
fn rank(goal: Goal, trace: &Trace) -> (f64, f64) {
    let finish = trace.reaching(goal.marks()[1]);
    (finish.map_or(f64::INFINITY, |finish| finish.seconds), trace.final_gap())
}
