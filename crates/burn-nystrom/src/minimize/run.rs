//! The loop: sketch if one is due, choose a direction, search along it. Where that gets no further,
//! a fresh look either finds the way on or names the outcome.

use burn_curvature::algebra;
use rand::{Rng, SeedableRng, rngs::ChaCha8Rng};

use super::broyden::Broyden;
use super::config::MinimizerConfig;
use super::coordinates::Coordinates;
use super::damper::Damper;
use super::direction::{self, Direction};
use super::look::{Look, Looker};
use super::meter::{Meter, Point, Trial, resolution};
use super::pairs::Pairs;
use super::progress::Progress;
use super::report::Outcome;
use super::schedule::{self, Schedule};
use super::search::Search;
use crate::{Result, Sketch};

/// The secant pairs that outlive a new sketch. Older ones would undo what it has just measured.
const SURVIVING_PAIRS: usize = 3;
/// A run that is still going takes a fresh look's coordinates only if their first step gains this
/// many times what its own last one did.
const DECISIVE: f64 = 10.0;
/// The steps between two checks for weights that run away.
const RUNAWAY_CHECK: usize = 16;
/// At a minimum, Newton's step promises no more than this many times the loss's rounding error.
const SETTLED: f64 = 4.0;

pub(super) struct Run<'a, 'data> {
    pub meter: Meter<'a, 'data>,
    pub point: Point,
    pub steps: usize,
    pub sketch: Sketch,
    config: &'a MinimizerConfig,
    schedule: Schedule,
    random: ChaCha8Rng,
    coordinates: Coordinates,
    damper: Damper,
    pairs: Pairs,
    /// Takes over from the sketches and the pairs, where it costs little beside a gradient.
    dense: Option<Broyden>,
    progress: Progress,
    /// Whether the last search failed.
    retrying: bool,
    /// By how much the last step lowered the loss.
    gain: f64,
    /// A look's outcome, which holds unless the restart after it gets below this loss.
    provisional: Option<(Outcome, f64)>,
}

/// What one turn of the loop came to.
pub(super) enum Turn {
    Stepped {
        damping: f64,
        length: f64,
    },
    Ended(Outcome),
    /// Nothing to report yet.
    Again,
}

impl<'a, 'data> Run<'a, 'data> {
    pub fn start(
        config: &'a MinimizerConfig,
        meter: Meter<'a, 'data>,
        point: Point,
    ) -> Result<Self> {
        Ok(Self {
            schedule: Schedule::new(config, &meter)?,
            pairs: Pairs::new(config.pairs.unwrap_or_else(|| schedule::pairs(&meter))),
            progress: Progress::new(&point, 0, meter.epsilon()),
            point,
            meter,
            steps: 0,
            config,
            random: ChaCha8Rng::seed_from_u64(config.seed),
            coordinates: Coordinates::default(),
            sketch: Sketch::default(),
            damper: Damper::new(config.damping),
            dense: None,
            retrying: false,
            gain: f64::INFINITY,
            provisional: None,
        })
    }

    pub fn turn(&mut self) -> Result<Turn> {
        let tolerance = self.config.tolerance;
        if tolerance > 0.0 && self.point.gradient_norm <= tolerance {
            return Ok(Turn::Ended(Outcome::Converged));
        } else if self.steps % RUNAWAY_CHECK == 1 && self.meter.has_run_away(&self.point)?[0] {
            return Ok(Turn::Ended(Outcome::Unbounded));
        } else if self.steps == self.config.max_steps {
            return Ok(Turn::Ended(Outcome::StepLimit));
        } else if self.meter.remaining() < 1.0 {
            return Ok(Turn::Ended(Outcome::BudgetSpent));
        } else if self.point.gradient_norm == 0.0 || self.progress.has_ceased(self.steps) {
            return self.conclude();
        } else if self.dense.is_some() {
            return self.dense_turn();
        } else if self.may_change_coordinates() && self.schedule.wants_a_look(self.steps) {
            return self.reconsider();
        } else if !self.refresh()? {
            return Ok(Turn::Ended(Outcome::BudgetSpent));
        }

        let damping = self.damper.at(&self.point);
        if self.schedule.goes_dense(self.steps) && !self.retrying {
            let (root, scale) =
                direction::root(&self.point, (&self.coordinates, &self.sketch), damping);
            self.dense = Some(Broyden::new(root, scale, &self.point.gradient)?);
            self.pairs.truncate(0);
            return self.dense_turn();
        }
        let direction = self.config.direction;
        let direction =
            direction.at(&self.point, (&self.coordinates, &self.sketch), damping, &self.pairs);
        match self.config.search.run(&mut self.meter, &self.point, &direction)? {
            Some(trial) => Ok(self.accept(trial, damping)),
            None if self.retrying && self.meter.remaining() >= 1.0 => self.conclude(),
            None => {
                // What was learnt elsewhere misleads here: try once more without it.
                self.retrying = true;
                self.pairs.truncate(0);
                self.schedule.hasten();
                Ok(Turn::Again)
            }
        }
    }

    fn dense_turn(&mut self) -> Result<Turn> {
        let mut dense = self.dense.take().expect("the caller has checked");
        let direction = dense.direction(&self.point.gradient);
        // On a CPU a second read costs nothing, and only the accepted trial needs it.
        self.meter.fetches = !self.meter.profile.is_cpu();
        let trial = self.config.search.run(&mut self.meter, &self.point, &direction)?;
        self.meter.fetches = false;
        let Some(trial) = trial else {
            self.schedule.leave_dense(self.steps);
            return Ok(Turn::Again);
        };
        dense.learn(&trial)?;
        self.dense = Some(dense);
        Ok(self.accept(Trial { pair: None, ..trial }, 0.0))
    }

    fn accept(&mut self, Trial { point, length, pair, .. }: Trial, damping: f64) -> Turn {
        (self.retrying, self.gain) = (false, self.point.loss - point.loss);
        self.steps += 1;
        self.progress.record(self.steps, &point);
        if let (Direction::QuasiNewton, Some(pair)) = (self.config.direction, pair) {
            self.pairs.push(pair);
        }
        self.point = point;
        Turn::Stepped { damping, length }
    }

    /// Takes a sketch if one is due. False if that would leave no budget for a step.
    fn refresh(&mut self) -> Result<bool> {
        let Some(plan) = self.schedule.plan(self.steps, &self.meter) else { return Ok(true) };
        let (seed, before) = (self.random.next_u64(), self.meter.counts.products);
        let place = (&self.point, &self.coordinates);
        let Some(sketch) = self.meter.sketch(place, plan, &self.sketch, seed)? else {
            return Ok(false);
        };
        let products = self.meter.counts.products - before;
        if sketch.rank() < plan.config.rank.unwrap_or(usize::MAX).min(products) {
            self.schedule.suspect_units();
        }
        // A flat sketch is not worth the pairs that it would displace, if they have done without.
        let is_needed = self.sketch.rank() > 0
            || self.retrying
            || self.config.direction != Direction::QuasiNewton
            || self.schedule.goes_dense(self.steps);
        if self.schedule.finds_flat(&sketch, products) && !is_needed {
            return Ok(true);
        }
        self.sketch = sketch;
        self.damper.adapt(&self.sketch, &self.point, plan.share, &self.meter);
        self.pairs.truncate(SURVIVING_PAIRS);
        Ok(true)
    }

    /// The published methods keep to their own steps, and a damping that was set is in the weights'
    /// units. A look only judges those.
    fn may_change_coordinates(&self) -> bool {
        self.config.direction == Direction::QuasiNewton && self.config.damping.is_none()
    }

    fn look(&mut self, spare: bool) -> Result<Option<Look>> {
        let size = self.schedule.look(self.steps, &self.meter);
        Looker::new(&mut self.meter, &self.point, &mut self.random, !spare)?.look(size, spare)
    }

    /// In mid-run: changes the coordinates if others are plainly better.
    fn reconsider(&mut self) -> Result<Turn> {
        if let Some(trial) = self.shrunk()? {
            self.pairs.truncate(0);
            return Ok(self.accept(Trial { pair: None, ..trial }, 0.0));
        }
        let Some(look) = self.look(true)? else { return Ok(Turn::Again) };
        let needed = (DECISIVE * self.gain).max(resolution(self.point.loss, self.meter.epsilon()));
        let trial = Search::Wolfe.run(&mut self.meter, &self.point, &look.newton)?;
        Ok(match trial.filter(|trial| self.point.loss - trial.point.loss > needed) {
            Some(trial) => {
                self.restart(look);
                self.accept(trial, 0.0)
            }
            None => Turn::Again,
        })
    }

    /// A tenth of the weights, if the loss grows in proportion to them and that halves it. Raw columns
    /// saturate a new classifier, and leave it no curvature to go by.
    fn shrunk(&mut self) -> Result<Option<Trial>> {
        let Point { weights, gradient, loss, .. } = &self.point;
        let growth = algebra::read(gradient.clone().dot(weights.clone()))?[0] / loss;
        if *loss <= 0.0 || !(0.6..=1.4).contains(&growth) {
            return Ok(None);
        }
        let trial = self.meter.trial(&self.point, &weights.clone().neg(), 0.9)?;
        Ok(trial.filter(|trial| trial.point.loss < loss / 2.0))
    }

    /// Where the run gets no further: goes on in other coordinates, or names the outcome.
    fn conclude(&mut self) -> Result<Turn> {
        if let Some((outcome, _)) = self.provisional.take().filter(|it| self.point.loss >= it.1) {
            return Ok(Turn::Ended(outcome));
        }
        let spent = Ok(Turn::Ended(Outcome::BudgetSpent));
        let Some(look) = self.look(false)? else { return spent };
        let Some(noise) = self.meter.noise(&self.point, self.random.next_u64())? else {
            return spent;
        };

        let escape = self.escape(&look, noise)?;
        let outcome = match escape {
            Some(trial) if self.may_change_coordinates() => {
                self.restart(look);
                return Ok(self.accept(trial, 0.0));
            }
            None if self.meter.remaining() < 1.0 => return spent,
            None if look.promise <= SETTLED * noise => Outcome::Converged,
            _ if self.meter.has_run_away(&self.point)?.contains(&true) => {
                return Ok(Turn::Ended(Outcome::Unbounded));
            }
            _ => Outcome::Stalled,
        };
        if look.is_complete || !self.may_change_coordinates() || self.point.gradient_norm == 0.0 {
            return Ok(Turn::Ended(outcome));
        }
        // One step shows little of what a partial sketch has left to the secant pairs.
        self.provisional = Some((outcome, self.point.loss - noise));
        self.restart(look);
        Ok(Turn::Again)
    }

    /// A step of the `look`'s, or towards zero, that lowers the loss by more than its `noise`.
    fn escape(&mut self, look: &Look, noise: f64) -> Result<Option<Trial>> {
        let loss = self.point.loss;
        let gains = |trial: &Trial| loss - trial.point.loss > noise;
        if self.point.gradient_norm > 0.0
            && let Some(trial) =
                Search::Wolfe.run(&mut self.meter, &self.point, &look.newton)?.filter(gains)
        {
            return Ok(Some(trial));
        }
        // Raw columns can saturate a network so far that it has neither slope nor curvature.
        let inward = self.point.weights.clone().neg();
        for kept in [1e-1, 1e-2, 1e-4, 1e-6, 0.0] {
            if loss > 0.0
                && self.meter.remaining() >= 1.0
                && let Some(trial) =
                    self.meter.trial(&self.point, &inward, 1.0 - kept)?.filter(gains)
            {
                return Ok(Some(Trial { pair: None, ..trial }));
            }
        }
        let Some(ridge) = &look.ridge else { return Ok(None) };
        let scale = if loss == 0.0 { 1.0 } else { loss.abs() };
        for fall in [1e-1, 1e-3, 1e-5].map(|share| share * scale) {
            if self.meter.remaining() >= 1.0
                && let Some(trial) =
                    self.meter.trial(&self.point, ridge, (2.0 * fall).sqrt())?.filter(gains)
            {
                return Ok(Some(Trial { pair: None, ..trial }));
            }
        }
        Ok(None)
    }

    fn restart(&mut self, Look { coordinates, sketch, .. }: Look) {
        (self.coordinates, self.sketch, self.retrying) = (coordinates, sketch, false);
        self.damper = Damper::new(None);
        if self.dense.take().is_some() {
            self.schedule.leave_dense(self.steps);
        }
        self.pairs.truncate(0);
        self.progress = Progress::new(&self.point, self.steps, self.meter.epsilon());
    }
}
