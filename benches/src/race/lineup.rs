//! Who races on full batches, and under which limits.

use std::time::Instant;

use anyhow::{Context, ensure};
use burn::tensor::Device;
use burn_curvature::Batch;
use support::progress;

use super::builtin::Generated;
use super::clock::{Limits, Trace};
use super::tuning::Tuner;
use super::{Budget, Builtin, Conditions, Contest, Entrant, Goal};
use super::{Rates, Report, Settings, Standing};
use crate::dataset::Dataset;
use crate::linear::LinearProblem;
use crate::networks::Problem;

/// The epochs of the Adam run that sets a network's target.
const NETWORK_EPOCHS: usize = 100;
/// The shares of the columns in the published study of the sketch's size.
const SKETCH_SHARES: [f64; 6] = [0.01, 0.02, 0.05, 0.1, 0.15, 0.2];
/// On a budget: the share of it that one run may take,
const RUN_SHARE: f64 = 1.0 / 30.0;
/// that of what is left which goes to setting a network's target,
const TARGET_SHARE: f64 = 0.3;
/// and the passes of the two runs that warm up. Only an entrant without a rate makes the second,
/// since its later steps may need other kernels.
const WARM_UP: [usize; 2] = [2, 100];

/// The entrants and the rules of a race.
#[derive(Clone, Debug)]
pub struct Lineup {
    /// The optimizers.
    pub entrants: Vec<Entrant>,
    /// Races NGD1 with 1% to 20% of the columns in place of the entrants.
    pub sketch_sizes: bool,
    /// The device, without autodiff.
    pub device: Device,
    /// The most passes over the data.
    pub passes: usize,
    /// The timed repeats, of which the median counts.
    pub repeats: usize,
    /// After this long, an entrant that has yet to finish tries no further rate at full length.
    pub tuning_seconds: f64,
    /// Earlier reports, whose tuned settings are used again on problems of the same name.
    pub tuned: Vec<Report>,
    /// The rates on which a race with a budget starts.
    pub rates: Rates,
    /// The time for the race, if it is limited.
    pub budget: Option<Budget>,
}

/// The name of a race on a linear model of this `data`.
pub(super) fn linear_name(data: &str, penalty: f64) -> String {
    format!("{data}, λ = {penalty:e}")
}

impl Lineup {
    /// Races on the linear model of `train` with λ = `penalty`, to a relative gap of 10⁻⁶.
    ///
    /// # Errors
    /// If the penalty is not positive, the optimum cannot be proven or an entrant fails.
    pub fn linear(
        &self,
        name: &str,
        (train, test): (&Dataset, Option<&Dataset>),
        penalty: f64,
    ) -> anyhow::Result<Report> {
        ensure!(
            penalty > 0.0 && penalty.is_finite(),
            "the penalty must be positive, not {penalty}"
        );
        let contest = LinearProblem::new(train, test, penalty, &self.device);
        let optimum = contest.optimum().with_context(|| format!("cannot race on {name}"))?;
        let goal = Goal::Optimum { model: train.model(), initial: contest.initial(), optimum };
        let conditions = self.warm_up(&contest)?;
        self.race(linear_name(name, penalty), &contest, (goal, None), conditions)
    }

    /// Races on a generated problem: once for each of `penalties` if it is a logistic one.
    ///
    /// # Errors
    /// As [`linear`](Self::linear), or if the problem does not fit in memory.
    pub fn builtin(&self, problem: Builtin, penalties: &[f64]) -> anyhow::Result<Vec<Report>> {
        let name = problem.to_string();
        let [train, test] = match problem.generate(&self.device)? {
            Generated::Linear(data) => data,
            Generated::Network(network) => return Ok(vec![self.network(name, &network)?]),
        };
        let race = |(index, &penalty)| {
            let share = 1.0 / (penalties.len() - index) as f64;
            let lineup = Self { budget: self.budget.map(|it| it.next(share)), ..self.clone() };
            lineup.linear(&name, (&train, Some(&test)), penalty)
        };
        penalties.iter().enumerate().map(race).collect()
    }

    /// Races to the loss at which tuned Adam ends.
    fn network(&self, name: String, contest: &Problem) -> anyhow::Result<Report> {
        let mut conditions = self.warm_up(contest)?;
        let spinner = progress::spinner(format!("{name}: setting the target"));
        // On a budget, the others get twice as long as Adam had.
        let limits = Limits::new(NETWORK_EPOCHS.min(self.passes), self.longest_run() / 2.0);
        let search = (Goal::Loss(0.0), limits, TARGET_SHARE);
        let (adam, is_cut) = self.best(&name, Entrant::Adam, contest, search, None)?;
        drop(spinner);
        conditions.searched(Entrant::Adam, is_cut);
        self.race(name, contest, (Goal::Loss(adam.final_gap()), Some(adam)), conditions)
    }

    /// The most time on a run's clock.
    fn longest_run(&self) -> f64 {
        self.budget.map_or(f64::INFINITY, |budget| RUN_SHARE * budget.whole())
    }

    /// On a budget, runs every entrant briefly, so that compiling kernels uses up no run's time.
    fn warm_up(&self, contest: &impl Contest) -> anyhow::Result<Conditions> {
        if self.budget.is_none() {
            return Ok(Conditions::default());
        }
        let (began, rows) = (Instant::now(), contest.data().rows());
        let candidates: Vec<_> = self.entrants.iter().flat_map(|it| it.candidates(rows)).collect();
        let bar = progress::bar("Warming up", candidates.len());
        for settings in bar.wrap_iter(candidates.into_iter()) {
            let runs = WARM_UP.into_iter().zip([f64::INFINITY, self.longest_run()]);
            for (passes, seconds) in runs.take(if settings.has_rate() { 1 } else { 2 }) {
                let limits = Limits::new(passes.min(self.passes), seconds).coarse();
                Trace::record(contest, Goal::Loss(0.0), settings.lasting(passes), limits)?;
            }
        }
        Ok(Conditions {
            warm_up_seconds: began.elapsed().as_secs_f64(),
            longest_run_seconds: Some(self.longest_run()),
            search_cut_short: Vec::new(),
        })
    }

    /// Races to the `goal`, which a run of `adam` may have set.
    fn race(
        &self,
        name: String,
        contest: &impl Contest,
        (goal, adam): (Goal, Option<Trace>),
        mut conditions: Conditions,
    ) -> anyhow::Result<Report> {
        let sized = SKETCH_SHARES.map(|share| (Entrant::Ngd1, Some(Settings::Ngd1(Some(share)))));
        let field = match self.sketch_sizes {
            true => sized.to_vec(),
            false => (self.entrants.iter().filter(|entrant| entrant.races_full_batch()))
                .map(|entrant| (*entrant, None))
                .collect(),
        };
        let (limits, mut runs) = (Limits::new(self.passes, self.longest_run()), Vec::new());
        let bar = progress::bar("", field.len());
        for &(entrant, settings) in &field {
            progress::announce(&bar, format!("{name}: {entrant}"));
            let (mut trace, is_cut) = match settings {
                Some(settings) => (Trace::record(contest, goal, settings, limits)?, false),
                None => {
                    let known = adam.clone().filter(|_| entrant == Entrant::Adam);
                    let share = 1.0 / (field.len() - runs.len()) as f64;
                    self.best(&name, entrant, contest, (goal, limits, share), known)?
                }
            };
            conditions.searched(entrant, is_cut);
            // An entrant with a choice of settings has been warmed up by making it.
            let has_choice = entrant.candidates(1).len() > 1 || trace.settings.has_rate();
            let is_first = !has_choice && self.budget.is_none();
            let first_run =
                trace.reaching(goal.marks()[1]).filter(|_| is_first).map(|it| it.seconds);
            trace.retime(contest, goal, self.repeats)?;
            runs.push(Standing::new(entrant, trace, goal, first_run));
            bar.inc(1);
        }
        Ok(Report { conditions: self.budget.map(|_| conditions), ..Report::new(name, goal, runs) })
    }

    /// The best run of `entrant`, and whether its `share` of the budget that is left was too little.
    fn best(
        &self,
        name: &str,
        entrant: Entrant,
        contest: &impl Contest,
        (goal, limits, share): (Goal, Limits, f64),
        known: Option<Trace>,
    ) -> anyhow::Result<(Trace, bool)> {
        if let Some(settings) = Report::settings(&self.tuned, name, entrant) {
            return Ok((Trace::record(contest, goal, settings, limits)?, false));
        }
        let candidates = entrant.candidates(contest.data().rows());
        let tried = known.as_ref().map(|trace| trace.settings);
        let tuner = Tuner::new(contest, goal, limits.passes as usize).with(known);
        let Some(budget) = self.budget else {
            return Ok((tuner.best(candidates, self.tuning_seconds)?, false));
        };
        let rates = tried.into_iter().chain(self.rates.of(name).iter().copied());
        let candidates = candidates.into_iter().map(|it| it.at_known_rate(rates.clone())).collect();
        // Its best run has yet to be judged closely, and timed.
        let seconds = (share * budget.left() - 2.0 * limits.seconds).min(self.tuning_seconds);
        tuner.best_within(candidates, limits.seconds, Budget::new(seconds))
    }
}
