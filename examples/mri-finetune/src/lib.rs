//! Fine-tunes ResNet-18 on brain MRI images, or any class folders, with Nyström-Newton.
//!
//! [`run`] reads a [`Dataset`], sends it through the frozen [`Trunk`] once, fits each [`Method`] in
//! each [`Stage`] on every [`Split`], and writes a [`Report`] and a [`SavedModel`], with which
//! [`predict`] labels new images. The optimizers are called in `train/full_batch.rs` and
//! `train/mini_batch.rs`.

mod args;
mod data;
mod guard;
mod inputs;
mod job;
mod model;
mod predict;
mod report;
mod run;
mod sources;
mod train;

pub use args::{Args, Backends};
pub use data::{
    Dataset, Depth, Preprocessing, Sample, Split, SplitKind, decode, near_copies, phantom,
};
pub use model::{Card, ResNet, SavedModel, Trunk, load_checkpoint};
pub use predict::{Prediction, predict};
pub use report::{Confusion, Report, Run, Saved};
pub use run::run;
pub use train::{Method, Stage, Training};

/// Printed with every result.
pub const DISCLAIMER: &str = "This is a demonstration of an optimizer, not a clinical tool.";
