//! Times one optimizer. The clock stops whenever the judge works.

use std::ops::ControlFlow;
use std::time::Instant;

use burn::module::Module;
use support::median;

use super::{Contest, Goal, Settings};
use crate::baselines::Progress;

/// A long run is judged whenever its passes have grown by this factor, a short one at every step.
const FINE: f64 = 1.02;
/// The same for a run that only helps to choose settings, where time is short.
const COARSE: f64 = 1.25;
/// Timed repeats stop early once they have taken this long together.
const REPEAT_SECONDS: f64 = 2.0;

/// When a run is judged, and when it is stopped.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    /// The most passes over the data.
    pub passes: f64,
    /// The most time on the clock.
    pub seconds: f64,
    spacing: f64,
}

impl Limits {
    pub fn new(passes: usize, seconds: f64) -> Self {
        Self { passes: passes as f64, seconds, spacing: FINE }
    }

    /// The same with a tenth of the checkpoints. Beside a GPU, judging takes longer than running.
    pub fn coarse(self) -> Self {
        Self { spacing: COARSE, ..self }
    }
}

/// What a run is for.
#[derive(Clone, Copy)]
enum Purpose {
    /// Its weights are read at each checkpoint.
    Judging,
    /// The host may run ahead of the device as it would in real use, but for a wait at each of
    /// these counts of passes.
    Timing([f64; 2]),
}

/// Where a run stood at one moment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Checkpoint {
    pub seconds: f64,
    pub gap: f64,
    pub test_error: Option<f64>,
    pub gradients: f64,
    pub products: usize,
    pub passes: f64,
}

/// One judged run.
#[derive(Clone, Debug)]
pub(super) struct Trace {
    pub settings: Settings,
    pub checkpoints: Vec<Checkpoint>,
    pub limits: Limits,
}

impl Trace {
    /// Runs to the goal, or to the `limits`.
    pub fn record(
        contest: &impl Contest,
        goal: Goal,
        settings: Settings,
        limits: Limits,
    ) -> anyhow::Result<Self> {
        let mut checkpoints = Vec::new();
        timed(contest, settings, limits, Purpose::Judging, |elapsed, progress| {
            let score = contest.score(&progress.weights)?;
            let (gap, test_error) = (goal.gap(score.loss), score.test_error);
            let Progress { gradients, products, passes, .. } = progress;
            checkpoints.push(Checkpoint {
                seconds: elapsed,
                gap,
                test_error,
                gradients,
                products,
                passes,
            });
            Ok(gap > goal.marks()[1] && gap.is_finite() && elapsed < limits.seconds)
        })?;
        Ok(Self { settings, checkpoints, limits })
    }

    /// The first checkpoint at or under `gap`.
    pub fn reaching(&self, gap: f64) -> Option<&Checkpoint> {
        self.checkpoints.iter().find(|checkpoint| checkpoint.gap <= gap)
    }

    pub fn final_gap(&self) -> f64 {
        self.checkpoints.last().map_or(f64::INFINITY, |last| last.gap)
    }

    /// Replaces the times, up to the last mark reached, by the median of `repeats` warm runs. Every
    /// optimizer is seeded and takes the same path again, so nothing is judged and the caches hold
    /// what they would in real use.
    pub fn retime(
        &mut self,
        contest: &impl Contest,
        goal: Goal,
        repeats: usize,
    ) -> anyhow::Result<()> {
        let [coarse, fine] = goal.marks().map(|mark| self.reaching(mark).map(|it| it.passes));
        let Some(first) = coarse else { return Ok(()) };
        let limits = Limits { passes: fine.unwrap_or(first), ..self.limits };
        let purpose = Purpose::Timing([first, limits.passes]);
        let (began, mut runs) = (Instant::now(), Vec::new());
        while runs.len() < repeats && began.elapsed().as_secs_f64() < REPEAT_SECONDS {
            let mut times = Vec::new();
            timed(contest, self.settings, limits, purpose, |elapsed, _| {
                times.push(elapsed);
                Ok(true)
            })?;
            runs.push(times);
        }
        let mut shift = 0.0;
        for (index, checkpoint) in self.checkpoints.iter_mut().enumerate() {
            let times: Vec<f64> =
                runs.iter().filter_map(|times| times.get(index)).copied().collect();
            if !times.is_empty() {
                shift = median(&times) - checkpoint.seconds;
            }
            checkpoint.seconds += shift;
        }
        Ok(())
    }
}

/// Runs `settings` up to the limit on passes, and hands each checkpoint with its time to `judge`, which
/// says whether to go on. Setting up the optimizer is on the clock.
fn timed(
    contest: &impl Contest,
    settings: Settings,
    Limits { passes, spacing, .. }: Limits,
    purpose: Purpose,
    mut judge: impl FnMut(f64, Progress) -> anyhow::Result<bool>,
) -> anyhow::Result<()> {
    let model = contest.start();
    let device = model.devices()[0].clone();
    device.sync()?;

    let (mut elapsed, mut judged_at, mut resumed) = (0.0, 0.0, Instant::now());
    let mut skipped = None;
    let mut check = |progress: Progress| -> anyhow::Result<bool> {
        let done = progress.passes;
        skipped = None;
        if done < (judged_at * spacing).min(passes) {
            skipped = Some(progress);
            return Ok(true);
        } else if done > passes {
            return Ok(false);
        }
        let waits = match purpose {
            Purpose::Judging => true,
            Purpose::Timing(marks) => marks.iter().any(|&mark| judged_at < mark && mark <= done),
        };
        if waits {
            device.sync()?;
        }
        elapsed += resumed.elapsed().as_secs_f64();
        let go_on = judge(elapsed, progress)? && done < passes;
        (judged_at, resumed) = (done, Instant::now());
        Ok(go_on)
    };
    let mut verdict = Ok(true);
    settings.run(contest, (model, matches!(purpose, Purpose::Judging)), &mut |progress| {
        verdict = check(progress);
        if matches!(verdict, Ok(true)) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    // An optimizer that ends by itself may do so between two checkpoints.
    if let Some(last) = skipped {
        device.sync()?;
        judge(elapsed + resumed.elapsed().as_secs_f64(), last)?;
    }
    verdict.map(drop)
}
