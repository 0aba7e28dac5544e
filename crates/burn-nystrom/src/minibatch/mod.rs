//! The mini-batch optimizer that sees the loss.
//!
//! Each file uses only those before it in this list:
//!
//! | Files | Job |
//! |---|---|
//! | [`config`], [`output`], [`report`] | What users give and get |
//! | [`inventory`], [`flat`] | The model's tensors, one by one and as a single row |
//! | [`measurement`] | The curvature products, taken in the forward pass before a sketch |
//! | [`part`], [`damper`], [`distance`], [`damped`], [`nsgd`], [`rule`] | The update rules |
//! | [`state`], [`format1`], [`memory`], [`step`] | What is remembered, and one step as a plain function |
//! | [`driver`] | From a model and its batches to that step, and back |
//! | [`checkpoint`] | The state inside Burn's `ModuleOptimizer`, which a `Learner` saves |
//! | [`optimizer`], `metric`, `learner` | The hand-written loop and the `Learner` |

mod checkpoint;
mod config;
mod damped;
mod damper;
mod distance;
mod driver;
mod flat;
mod format1;
mod inventory;
#[cfg(feature = "train")]
mod learner;
mod measurement;
mod memory;
#[cfg(feature = "train")]
mod metric;
mod nsgd;
mod optimizer;
mod output;
mod part;
mod report;
mod rule;
mod state;
mod step;

pub use config::{NystromConfig, UpdateRule};
#[cfg(feature = "train")]
pub use learner::NystromModel;
#[cfg(feature = "train")]
pub use metric::{Diagnostic, NystromMetric};
pub use optimizer::NystromOptimizer;
pub use output::HasLoss;
pub use report::StepReport;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex` even after a panic elsewhere, whose own message is the one that the user needs.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
