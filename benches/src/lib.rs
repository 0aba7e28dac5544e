//! Problems, baselines and the tools that time this project against them.

pub mod baselines;
mod dataset;
mod generated;
mod libsvm;
mod logistic;
pub mod networks;
pub mod race;
pub mod real;
mod stepper;
mod timing;

pub use dataset::{Dataset, Scaling};
pub use libsvm::Libsvm;
pub use logistic::Logistic;
pub use stepper::Stepper;
pub use timing::Timing;
