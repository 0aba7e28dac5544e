//! The races of the GPU benchmark.

use super::{Builtin, Entrant};
use crate::networks::Workload;

/// Races that share a time budget, and have [stored rates](super::Rates).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Suite {
    /// The races on mini-batches.
    pub workloads: &'static [Workload],
    /// Those on full batches.
    pub problems: &'static [Builtin],
    /// The time for all of them, unless another is given.
    pub minutes: f64,
}

impl Suite {
    /// Sizes for a GPU.
    pub const FULL: Self = Self {
        workloads: &[Workload::BigMlp, Workload::BigCnn, Workload::BigTransformer],
        problems: &[Builtin::Dense, Builtin::BigRegression],
        minutes: 15.0,
    };
    /// Sizes that a software adapter can run, with nothing to download.
    pub const QUICK: Self = Self {
        workloads: &[Workload::Waves],
        problems: &[Builtin::Tall, Builtin::Regression],
        minutes: 2.0,
    };
    /// Those that race unless others are named.
    pub const ENTRANTS: [Entrant; 8] = [
        Entrant::Nystrom,
        Entrant::NoSketch,
        Entrant::Lbfgs,
        Entrant::LayerNystrom,
        Entrant::ExactNystrom,
        Entrant::Adam,
        Entrant::Muon,
        Entrant::Sgd,
    ];
}
