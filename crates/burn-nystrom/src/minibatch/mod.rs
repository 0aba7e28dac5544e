//! The mini-batch optimizer.
//!
//! Burn's `Optimizer` trait sees one tensor at a time and never the loss. So the [`driver`] presents
//! all trained parameters to Burn as one flat parameter, and hands the [`update`] the step's
//! [`batches`] through a shared slot. The [`state`] then lives in Burn's own `ModuleOptimizer`,
//! where a `Learner` saves it.

mod adaptive;
mod batches;
mod config;
mod distance;
mod driver;
mod gradients;
mod layout;
#[cfg(feature = "train")]
mod learner;
mod measurement;
#[cfg(feature = "train")]
mod metric;
mod optimizer;
mod rates;
mod record;
mod report;
mod state;
mod strict;
mod update;

pub use config::{NystromConfig, UpdateRule};
#[cfg(feature = "train")]
pub use learner::NystromModel;
#[cfg(feature = "train")]
pub use metric::{Diagnostic, NystromMetric};
pub use optimizer::NystromOptimizer;
pub use record::NystromState;
pub use report::StepReport;
pub use update::Nystrom;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex` even after a panic elsewhere, whose own message is the one that the user needs.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
