//! Problems, baselines and the tools that time this project against them.

pub mod baselines;
mod dataset;
mod generated;
mod input;
mod linear;
mod model;
pub mod networks;
pub mod race;
pub mod real;
mod stepper;
mod timing;

pub use dataset::{Dataset, Scaling};
pub use input::{Decimal, Input, Prediction, Reading};
pub use linear::LinearProblem;
pub use model::Model;
pub use stepper::Stepper;
pub use timing::Timing;
