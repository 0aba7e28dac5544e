//! Finds an entrant's best settings, off the clock and without running every one to the end.

use std::time::Instant;

use anyhow::Context;

use super::clock::Trace;
use super::{Contest, Goal, Settings, grid};

/// The lengths of the short rounds that come before the full-length one.
const ROUNDS: [usize; 2] = [20, 200];

/// A search for the fastest run.
pub(super) struct Tuner<'a, C> {
    contest: &'a C,
    goal: Goal,
    passes: usize,
    runs: Vec<Trace>,
    began: Instant,
}

impl<'a, C: Contest> Tuner<'a, C> {
    pub fn new(contest: &'a C, goal: Goal, passes: usize) -> Self {
        Self { contest, goal, passes, runs: Vec::new(), began: Instant::now() }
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
                if candidate.descent().is_some() {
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

    /// A falling rate gets to the finish only near its end, so this tries the schedule that ends
    /// within the leader's time, and then ever shorter ones while they finish.
    fn shorten(&mut self, full: &Trace) -> anyhow::Result<()> {
        let (mut settings, fastest) = (full.settings, self.fastest());
        let Some(last) = full.checkpoints.last().filter(|_| fastest.is_finite()) else {
            return Ok(());
        };
        let mut epochs = (0.9 * last.passes * fastest / last.seconds) as usize;
        while epochs > 0 && settings.descent().is_some_and(|descent| descent.batch.is_some()) {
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
        mut settings: Settings,
        epochs: usize,
        deadline: Option<f64>,
    ) -> anyhow::Result<Trace> {
        let Some(descent) = settings.descent() else { return self.run(settings, epochs) };
        descent.epochs = epochs;
        let (goal, first) = (self.goal, (descent.rate, self.run(settings, epochs)?));
        let run = |rate| {
            settings.descent().into_iter().for_each(|descent| descent.rate = rate);
            self.may_go_on(deadline).then(|| self.run(settings, epochs)).transpose()
        };
        grid::climb(first, run, |trace| rank(goal, trace))
    }

    /// Abandons the run once it is slower than one that finished.
    fn run(&mut self, settings: Settings, passes: usize) -> anyhow::Result<Trace> {
        let seconds = self.fastest();
        let trace = Trace::record(self.contest, self.goal, settings, (passes as f64, seconds))?;
        self.runs.push(trace.clone());
        Ok(trace)
    }

    fn may_go_on(&self, deadline: Option<f64>) -> bool {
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
