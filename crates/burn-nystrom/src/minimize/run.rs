//! The loop: sketch if one is due, choose a direction, search along it.

use rand::{Rng, SeedableRng, rngs::ChaCha8Rng};

use super::damper::Damper;
use super::meter::{Meter, Point};
use super::pairs::Pairs;
use super::progress::Progress;
use super::schedule::{self, Schedule};
use super::{Direction, MinimizerConfig, Observer, Outcome, Step};
use crate::{Result, Sketch};

/// The secant pairs that outlive a new sketch. Older ones would undo what it has just measured.
const SURVIVING_PAIRS: usize = 3;

pub(super) struct Run<'a, 'data> {
    pub meter: Meter<'a, 'data>,
    pub point: Point,
    pub steps: usize,
    config: &'a MinimizerConfig,
    schedule: Schedule,
    random: ChaCha8Rng,
    sketch: Sketch,
    damper: Damper,
    pairs: Pairs,
}

impl<'a, 'data> Run<'a, 'data> {
    pub fn start(config: &'a MinimizerConfig, mut meter: Meter<'a, 'data>) -> Result<Self> {
        Ok(Self {
            schedule: Schedule::new(config, &meter)?,
            pairs: Pairs::new(config.pairs.unwrap_or_else(|| schedule::pairs(&meter))),
            point: meter.origin()?,
            meter,
            steps: 0,
            config,
            random: ChaCha8Rng::seed_from_u64(config.seed),
            sketch: Sketch::default(),
            damper: Damper::new(config.damping),
        })
    }

    pub fn finish(&mut self, mut observer: Option<&mut Observer<'_>>) -> Result<Outcome> {
        let mut progress = Progress::new(&self.point, self.meter.epsilon());
        let mut retrying = false;
        loop {
            if self.point.gradient_norm <= self.config.tolerance {
                return Ok(Outcome::Converged);
            } else if progress.has_ceased(self.steps) {
                return Ok(progress.verdict(&self.point));
            } else if self.steps == self.config.max_steps {
                return Ok(Outcome::StepLimit);
            } else if self.meter.remaining() < 1.0 || !self.refresh()? {
                return Ok(Outcome::BudgetSpent);
            }

            let damping = self.damper.at(&self.point);
            let direction =
                self.config.direction.at(&self.point, &self.sketch, damping, &self.pairs);
            let Some(trial) =
                self.config.search.run(&mut self.meter, &self.point, &direction, &mut progress)?
            else {
                if retrying && self.meter.remaining() >= 1.0 {
                    return Ok(progress.verdict(&self.point));
                }
                // What was learnt elsewhere misleads here: try once more without it.
                retrying = true;
                self.pairs.truncate(0);
                self.schedule.hasten();
                continue;
            };

            retrying = false;
            self.steps += 1;
            progress.record(self.steps, &trial.point);
            if let (Direction::QuasiNewton, Some(pair)) = (self.config.direction, trial.pair) {
                self.pairs.push(pair);
            }
            self.point = trial.point;
            if let Some(observer) = &mut observer
                && observer(&self.step(damping, trial.length)).is_break()
            {
                return Ok(Outcome::Stopped);
            }
        }
    }

    /// Takes a sketch if one is due. False if that would leave no budget for a step.
    fn refresh(&mut self) -> Result<bool> {
        let Some(plan) = self.schedule.plan(self.steps, &self.meter) else { return Ok(true) };
        let seed = self.random.next_u64();
        let Some(sketch) = self.meter.sketch(&self.point, plan, &self.sketch, seed)? else {
            return Ok(false);
        };
        self.sketch = sketch;
        self.damper.adapt(&self.sketch, &self.point, plan.share, &self.meter);
        self.pairs.truncate(SURVIVING_PAIRS);
        Ok(true)
    }

    fn step(&self, damping: f64, step_size: f64) -> Step<'_> {
        Step {
            step: self.steps,
            loss: self.point.loss,
            gradient_norm: self.point.gradient_norm,
            damping,
            rank: self.sketch.rank(),
            step_size,
            counts: self.meter.counts,
            weights: &self.point.weights,
            parameters: self.meter.objective.parameters(),
        }
    }
}
