//! The tests of `burn-nystrom`.

mod catalogue;
mod devices;
mod full_batch_claims;
mod full_batch_faults;
mod full_batch_models;
mod full_batch_reports;
mod full_batch_units;
mod layer;
mod minibatch;
mod presets;
mod sketch;
