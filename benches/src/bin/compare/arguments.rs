//! The command line, and the races that it chooses.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use benches::Reading;
use benches::networks::Workload;
use benches::race::{Builtin, Entrant, Suite};
use benches::real::Sources;
use clap::{Parser, ValueEnum, builder::RangedU64ValueParser};
use support::{Backend, hardware_gpu};

const GPU: &str = "The GPU benchmark";
const MINI: &str = "Mini-batch races";

/// Races optimizers to a given loss.
///
/// With no file or problem named, it races on mini-batches of real data, to the validation loss at
/// which tuned Adam ends, and then on generated full-batch problems. With `--backend wgpu` that is
/// the GPU benchmark, which takes about 15 minutes and writes a report to paste.
///
/// On a FILE it fits logistic regression to two classes, softmax regression to more, or least squares
/// to values: it minimizes the mean loss + (l2/2)|w|^2 from w = 0, to a relative gap of 1e-6. Features
/// and values are standardised, and a column of ones is appended.
#[derive(Parser)]
#[command(mut_group("Reading", |group| group.requires("files")))]
pub struct Arguments {
    /// Training data: CSV, TSV or LIBSVM text, gzipped or not.
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Test data, to report the test error: one for each FILE.
    #[arg(long, value_name = "FILE", requires = "files")]
    pub test: Vec<PathBuf>,
    #[command(flatten)]
    pub reading: Reading,
    /// The penalty, or several.
    #[arg(long, value_delimiter = ',', default_value = "1e-3", allow_negative_numbers = true)]
    pub l2: Vec<f64>,
    /// Leave the features and values of the files as they are.
    #[arg(long, requires = "files")]
    pub raw: bool,
    /// The generated problems to race [default: all that suit the back end]
    #[arg(long, value_delimiter = ',', conflicts_with = "files")]
    pub problem: Vec<Builtin>,
    /// Race on the generated problems only.
    #[arg(long, conflicts_with_all = ["files", "problem", "mini_batch", "workload"])]
    pub full_batch: bool,
    /// The entrants. Each takes part in the kinds of race that it suits.
    #[arg(long, value_delimiter = ',', default_values_t = Entrant::DEFAULT)]
    pub optimizer: Vec<Entrant>,
    /// Race NGD1 with 1% to 20% of the Hessian's columns.
    #[arg(long, conflicts_with_all = ["optimizer", "mini_batch", "workload"])]
    pub sketch_sizes: bool,
    /// Where to compute.
    #[arg(long, default_value_t = Backend::Cpu)]
    pub backend: Backend,
    /// The most passes over the data.
    #[arg(long, default_value_t = 3000, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub passes: usize,
    /// The most timed repeats; they stop after two seconds in all.
    #[arg(long, default_value_t = 9)]
    pub repeats: usize,
    /// After this long, an entrant that has yet to finish tries no further rate at full length
    /// [default: 15, or in the benchmark its share of the time]
    #[arg(long)]
    pub tuning_seconds: Option<f64>,
    /// Take the settings from an earlier JSON report instead of tuning again.
    #[arg(long, value_name = "JSON")]
    pub tuned: Vec<PathBuf>,
    /// Write the results as JSON: an object for one race, an array for several.
    #[arg(long, value_name = "OUT")]
    pub json: Option<PathBuf>,
    /// The folder for the plots, and for the benchmark's report.
    #[arg(long, value_name = "DIR", default_value = "target/compare")]
    pub plots: PathBuf,

    /// Run the benchmark on small problems. It does so by itself on a software adapter.
    #[arg(long, conflicts_with_all = ["files", "sketch_sizes"], help_heading = GPU)]
    pub quick: bool,
    /// Run the benchmark, or the races that are named, in about this time [default: 15, or 2 if quick]
    #[arg(long, conflicts_with_all = ["files", "sketch_sizes"], allow_negative_numbers = true, help_heading = GPU)]
    pub minutes: Option<f64>,

    /// Race on the seven workloads of real data only.
    #[arg(long, conflicts_with_all = ["files", "problem", "workload"], help_heading = MINI)]
    pub mini_batch: bool,
    /// The workloads to race.
    #[arg(long, value_delimiter = ',', conflicts_with = "files", help_heading = MINI)]
    pub workload: Vec<Workload>,
    /// Tune every entrant again, which takes several times as long as the race.
    #[arg(long, conflicts_with = "tuned", help_heading = MINI)]
    pub retune: bool,
    /// The steps of the Adam run that sets the target. Any but a workload's own are tuned for.
    #[arg(long, value_parser = RangedU64ValueParser::<usize>::new().range(1..=10_000_000), help_heading = MINI)]
    pub steps: Option<usize>,
    /// Also compare `layer-nystrom` with Adam at Adam's best rate, and at a constant 1e-3.
    #[arg(long, help_heading = MINI)]
    pub untuned: bool,
    #[command(flatten, next_help_heading = MINI)]
    pub sources: Sources,
}

impl Arguments {
    /// Refuses what clap cannot.
    pub fn check(&self) -> Result<()> {
        let Self { files, test, l2, .. } = self;
        ensure!(test.is_empty() || test.len() == files.len(), "give `--test` once for each FILE");
        ensure!(l2.iter().all(|l2| *l2 > 0.0 && l2.is_finite()), "`--l2` must be positive");
        let is_time = |minutes: f64| minutes > 0.0 && minutes <= 1e6;
        ensure!(self.minutes.is_none_or(is_time), "`--minutes` must be above 0 and at most 1e6");
        let full_batch = !(files.is_empty() && self.problems().is_empty());
        let mini_batch = !self.workloads().is_empty();
        ensure!(
            mini_batch || !(self.retune || self.untuned || self.steps.is_some()),
            "`--retune`, `--untuned` and `--steps` are for mini-batch races: name a `--workload`"
        );
        let is_named = self.optimizer != Entrant::DEFAULT;
        for entrant in self.optimizer.iter().filter(|_| is_named) {
            let (suits, kind) = match (entrant.races_full_batch(), entrant.rule()) {
                (true, None) => (full_batch, "on full batches: name a FILE or a `--problem`"),
                (false, _) => (mini_batch, "on mini-batches: name a `--workload`"),
                _ => continue,
            };
            ensure!(suits, "`{entrant}` races only {kind}");
        }
        Ok(())
    }

    /// The races of the GPU benchmark, if that is what was asked for.
    pub fn suite(&self) -> Option<Suite> {
        let is_wgpu = self.backend == Backend::Wgpu;
        let is_asked = self.quick || self.minutes.is_some() || is_wgpu && self.races_everything();
        // A software adapter would take hours over the full sizes.
        let is_quick = || self.quick || is_wgpu && hardware_gpu().is_none();
        is_asked.then(|| if is_quick() { Suite::QUICK } else { Suite::FULL })
    }

    /// The optimizers to race.
    pub fn entrants(&self) -> Vec<Entrant> {
        match self.optimizer == Entrant::DEFAULT && self.suite().is_some() {
            true => Suite::ENTRANTS.into(),
            false => self.optimizer.clone(),
        }
    }

    /// The longest search for a full-batch entrant's rate. The benchmark has a budget instead.
    pub fn tuning_seconds(&self) -> f64 {
        self.tuning_seconds.unwrap_or_else(|| self.suite().map_or(15.0, |_| f64::INFINITY))
    }

    /// Whether the mini-batch races were not asked for, and may be left out for lack of their data.
    pub fn may_skip_workloads(&self) -> bool {
        self.races_everything()
            && self.sources.data.is_empty()
            && self.optimizer == Entrant::DEFAULT
    }

    /// Whether nothing narrows the choice of races.
    fn races_everything(&self) -> bool {
        let named = !(self.files.is_empty() && self.problem.is_empty() && self.workload.is_empty());
        !(named || self.mini_batch || self.full_batch || self.sketch_sizes)
    }

    /// The generated full-batch problems to race.
    pub fn problems(&self) -> Vec<Builtin> {
        let suits = self.optimizer.iter().any(|entrant| entrant.races_full_batch());
        let study = self.sketch_sizes && self.files.is_empty() && self.problem.is_empty();
        if !(self.full_batch || study || self.races_everything() && suits) {
            return self.problem.clone();
        }
        if let Some(suite) = self.suite() {
            return suite.problems.into();
        }
        let on_gpu = self.backend == Backend::Wgpu && hardware_gpu().is_some();
        let all = Builtin::value_variants().iter().copied();
        all.filter(|it| on_gpu || !matches!(it, Builtin::Large | Builtin::BigRegression)).collect()
    }

    /// The mini-batch workloads to race.
    pub fn workloads(&self) -> Vec<Workload> {
        let suits = self.optimizer.iter().any(|entrant| !entrant.races_full_batch());
        if !(self.mini_batch || self.races_everything() && suits) {
            return self.workload.clone();
        }
        self.suite().map_or_else(|| Workload::real().collect(), |suite| suite.workloads.into())
    }
}
