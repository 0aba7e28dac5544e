//! The rates on which a race with a time budget starts, and the short search that finds them.

use std::collections::BTreeMap;

use anyhow::Result;
use burn::tensor::Device;
use burn_curvature::Batch;
use serde::{Deserialize, Serialize};

use super::builtin::Generated;
use super::lineup::linear_name;
use super::tuning::Tuner;
use super::{Builtin, Contest, Goal, Settings, Suite, mini_batch};
use crate::LinearProblem;
use crate::networks::{Problem, Workload};

/// The length of each run of the search: in steps on a workload, and in epochs on the others.
const STEPS: usize = 24;
const LINEAR_EPOCHS: usize = 100;
const NETWORK_EPOCHS: usize = 10;
/// The penalty of the linear problems, which is `compare`'s default.
const PENALTY: f64 = 1e-3;

/// For each problem by its name, the best run that the search found for each entrant with a rate.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rates(pub BTreeMap<String, Vec<Settings>>);

impl Rates {
    /// Those of both [suites](Suite).
    pub fn stored() -> Self {
        serde_json::from_str(include_str!("../../rates.json")).expect("the stored rates are valid")
    }

    /// The name under which the rates on a generated `problem` are kept.
    pub fn name(problem: Builtin) -> String {
        match problem.is_linear() {
            true => linear_name(&problem.to_string(), PENALTY),
            false => problem.to_string(),
        }
    }

    /// The runs on the problem of this `name`.
    pub fn of(&self, name: &str) -> &[Settings] {
        self.0.get(name).map_or(&[], Vec::as_slice)
    }

    /// Finds the rates on `problem`, which `workload` loaded.
    ///
    /// # Errors
    /// If an entrant or the device fails.
    pub fn search_workload(&mut self, workload: Workload, problem: &Problem) -> Result<()> {
        let rules = Suite::ENTRANTS.iter().filter_map(|entrant| entrant.rule());
        let best = mini_batch::best_rates(workload, problem, rules, STEPS)?;
        self.0.insert(workload.to_string(), best.into_iter().map(Settings::Scheduled).collect());
        Ok(())
    }

    /// Finds the rates on a generated `problem`.
    ///
    /// # Errors
    /// If an entrant or the device fails, or the problem does not fit in memory.
    pub fn search_problem(&mut self, problem: Builtin, device: &Device) -> Result<()> {
        let name = Self::name(problem);
        match problem.generate(device)? {
            Generated::Network(network) => self.search(name, &network, NETWORK_EPOCHS),
            Generated::Linear([train, _]) => {
                let contest = LinearProblem::new(&train, None, PENALTY, device);
                self.search(name, &contest, LINEAR_EPOCHS)
            }
        }
    }

    fn search(&mut self, name: String, contest: &impl Contest, epochs: usize) -> Result<()> {
        let rows = contest.data().rows();
        let best = (Suite::ENTRANTS.iter().flat_map(|entrant| entrant.candidates(rows)))
            .filter(|candidate| candidate.has_rate())
            .map(|candidate| Tuner::new(contest, Goal::Loss(0.0), epochs).best_rate(candidate));
        self.0.insert(name, best.collect::<Result<_>>()?);
        Ok(())
    }
}
