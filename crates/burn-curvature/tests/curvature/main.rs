//! burn-curvature against closed forms and against differences of Burn's own gradient.

mod backends;
mod cache;
mod closed_forms;
mod compositions;
mod coverage;
mod data;
mod differences;
mod gauss_newton;
mod input_derivatives;
mod messages;
mod models;
mod networks;
mod oracle;
mod spectrum;
mod traps;
