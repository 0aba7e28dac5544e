//! Timed runs on one workload, each made only once.

use std::ops::ControlFlow;
use std::time::Instant;

use anyhow::Result;
use burn::module::Module;
use burn_curvature::Batch;
use support::median;
use support::progress::{self, ProgressBar};

use crate::networks::{Network, Problem, Verdict, Workload};
use crate::race::{Schedule, Training};

/// A figure is the median over these seeds, which decide the weights and the order of the rows.
pub(super) const SEEDS: [u64; 3] = [0, 1, 2];
/// The verdict on a run that its optimizer refused to finish.
pub(super) const DIVERGED: Verdict = Verdict { loss: f64::INFINITY, accuracy: None };

/// Where a run ended on the validation rows, and how long its steps took.
#[derive(Clone, Copy, Debug)]
pub(super) struct Finish {
    pub verdict: Verdict,
    pub seconds: f64,
}

/// A workload, and the runs that were made on it.
pub(super) struct Track<'a> {
    pub problem: &'a Problem,
    pub workload: Workload,
    batch: usize,
    runs: Vec<(Schedule, u64, Finish)>,
}

impl<'a> Track<'a> {
    pub fn new(workload: Workload, problem: &'a Problem) -> Self {
        Self { problem, workload, batch: workload.batch_and_steps().0, runs: Vec::new() }
    }

    /// Forgets the runs so far, so that the next ones are timed afresh.
    pub fn clear(&mut self) {
        self.runs.clear();
    }

    /// The run that was made already, if it was.
    pub fn finished(&self, schedule: Schedule, seed: u64) -> Option<Finish> {
        self.runs.iter().find(|run| (run.0, run.1) == (schedule, seed)).map(|run| run.2)
    }

    /// One run. Setting up the optimizer and gathering the batches are on the clock.
    pub fn run(&mut self, schedule: Schedule, seed: u64) -> Result<Finish> {
        if let Some(finish) = self.finished(schedule, seed) {
            return Ok(finish);
        }
        let (_spinner, start) = (self.spinner(schedule), self.problem.network(seed));
        let device = start.devices()[0].clone();
        device.sync()?;
        let began = Instant::now();
        let model = self.train(
            schedule,
            |step| schedule.rate_at(step),
            (start, seed),
            |_, _| Ok(ControlFlow::Continue(())),
        )?;
        device.sync()?;
        let seconds = began.elapsed().as_secs_f64();
        let verdict = model.map_or(Ok(DIVERGED), |model| self.validate(&model))?;
        self.runs.push((schedule, seed, Finish { verdict, seconds }));
        Ok(Finish { verdict, seconds })
    }

    /// The median of each figure over the seeds.
    pub fn median(&mut self, schedule: Schedule) -> Result<Finish> {
        let runs: Vec<Finish> =
            SEEDS.iter().map(|&seed| self.run(schedule, seed)).collect::<Result<_>>()?;
        let losses: Vec<f64> = runs.iter().map(|run| run.verdict.loss).collect();
        let accuracies: Option<Vec<f64>> = runs.iter().map(|run| run.verdict.accuracy).collect();
        Ok(Finish {
            verdict: Verdict { loss: median(&losses), accuracy: accuracies.as_deref().map(median) },
            seconds: median(&runs.iter().map(|run| run.seconds).collect::<Vec<_>>()),
        })
    }

    /// Whether the median loss is at most `target`. The last seed runs only to break a tie.
    pub fn reaches(&mut self, schedule: Schedule, target: f64) -> Result<bool> {
        let mut reaches = |seed| anyhow::Ok(self.run(schedule, seed)?.verdict.loss <= target);
        let first = reaches(SEEDS[0])?;
        if first == reaches(SEEDS[1])? { Ok(first) } else { reaches(SEEDS[2]) }
    }

    /// Trains with the rule and the length of `schedule`, and shows `observer` each step.
    pub fn train(
        &self,
        schedule: Schedule,
        rate: impl Fn(usize) -> f64,
        (start, seed): (Network, u64),
        mut observer: impl FnMut(usize, &Network) -> Result<ControlFlow<()>>,
    ) -> Result<Option<Network>> {
        let stepper = schedule.rule.stepper(&start);
        let training = Training { steps: schedule.steps, rate, batch: Some(self.batch), seed };
        training.run(self.problem, start, stepper, |steps, model, _| observer(steps, model))
    }

    pub fn validate(&self, model: &Network) -> Result<Verdict> {
        model.judge(&self.problem.test, self.problem.test.rows())
    }

    pub fn spinner(&self, Schedule { rule, rate, steps }: Schedule) -> ProgressBar {
        progress::spinner(format!("{}: {rule:?} at {rate} for {steps} steps", self.workload))
    }
}
