//! Finds an entrant's best settings, off the clock and without running every one to the end.

use std::time::Instant;

use anyhow::Context;

use super::clock::Trace;
use super::{Contest, Goal, Settings};

/// The lengths of the short rounds that come before the full-length one.
const ROUNDS: [usize; 2] = [20, 200];
/// The ratio of neighbouring rates on the grid, which has no edge.
const GRID: f64 = 2.0;

/// A search for the fastest run.
pub(super) struct Tuner<'a, C> {
    contest: &'a C,
    goal: Goal,
    passes: usize,
    runs: Vec<Trace>,
}

impl<'a, C: Contest> Tuner<'a, C> {
    pub fn new(contest: &'a C, goal: Goal, passes: usize) -> Self {
        Self { contest, goal, passes, runs: Vec::new() }
    }

    /// The best run of `candidates`, at any rate on the grid.
    ///
    /// In each round a candidate climbs the grid until both neighbouring rates do worse, and the next
    /// round starts from there. Each candidate then gets one full-length run, and climbs on from it
    /// until tuning has taken `seconds`.
    pub fn best(mut self, mut candidates: Vec<Settings>, seconds: f64) -> anyhow::Result<Trace> {
        let (began, passes) = (Instant::now(), self.passes);
        for epochs in ROUNDS.into_iter().filter(|epochs| *epochs < passes) {
            for candidate in &mut candidates {
                if candidate.descent().is_some() {
                    *candidate = self.climb(*candidate, epochs, &|| true)?.settings;
                }
            }
        }
        for candidate in candidates {
            self.climb(candidate, passes, &|| began.elapsed().as_secs_f64() < seconds)?;
        }
        self.shorten()?;
        self.leader().cloned().context("there is nothing to tune")
    }

    /// A falling rate gets to the finish only near its end, so tries ever shorter schedules.
    fn shorten(&mut self) -> anyhow::Result<()> {
        let Some(leader) = self.leader() else { return Ok(()) };
        let (mut settings, mut seconds) = (leader.settings, self.rank(leader).0);
        while let Some(descent) = settings.descent()
            && descent.batch.is_some()
            && descent.epochs > 1
            && seconds.is_finite()
        {
            descent.epochs = descent.epochs * 2 / 3;
            let epochs = descent.epochs;
            let trace = self.climb(settings, epochs, &|| true)?;
            (settings, seconds) = (trace.settings, self.rank(&trace).0);
        }
        Ok(())
    }

    /// The best run of at most `epochs` near the rate of `settings`.
    fn climb(
        &mut self,
        mut settings: Settings,
        epochs: usize,
        in_time: &dyn Fn() -> bool,
    ) -> anyhow::Result<Trace> {
        let Some(descent) = settings.descent() else { return self.run(settings, epochs) };
        descent.epochs = epochs;
        let mut best = self.run(settings, epochs)?;
        for factor in [GRID, GRID.recip()] {
            let mut next = settings;
            while let Some(descent) = next.descent().filter(|_| in_time()) {
                descent.rate *= factor;
                // From a rate that diverges, go down until one does not.
                let lost = factor < 1.0 && descent.rate > 1e-12 && best.final_gap().is_infinite();
                let trace = self.run(next, epochs)?;
                if self.rank(&trace) >= self.rank(&best) && !lost {
                    break;
                }
                best = trace;
            }
            if best.settings != settings {
                break;
            }
        }
        Ok(best)
    }

    /// Abandons the run once it is slower than one that finished.
    fn run(&mut self, settings: Settings, passes: usize) -> anyhow::Result<Trace> {
        let seconds = self.leader().map_or(f64::INFINITY, |leader| self.rank(leader).0);
        let trace = Trace::record(self.contest, self.goal, settings, (passes as f64, seconds))?;
        self.runs.push(trace.clone());
        Ok(trace)
    }

    fn leader(&self) -> Option<&Trace> {
        self.runs.iter().reduce(|a, b| if self.rank(b) < self.rank(a) { b } else { a })
    }

    /// The time to the finish, and among those that do not finish, the last gap.
    fn rank(&self, trace: &Trace) -> (f64, f64) {
        let finish = trace.reaching(self.goal.marks()[1]);
        (finish.map_or(f64::INFINITY, |finish| finish.seconds), trace.final_gap())
    }
}
