#![doc = include_str!("../README.md")]
//!
//! | To | Use |
//! |---|---|
//! | Train on mini-batches in place of Adam, by changing one name | [`LayerNystromConfig`] |
//! | Minimize a loss over all the data, with no settings | [`minimize()`] |
//! | Add a budget or an observer, or run the published NGD, NGD1 and NGD2 | [`MinimizerConfig`] |
//! | Train on mini-batches with exact curvature, or run the published NSGD | [`NystromConfig`] |
//! | Approximate any symmetric operator | [`SketchConfig`] |

mod block;
mod damping;
mod error;
mod layer;
mod matrix;
mod minibatch;
mod minimize;
mod saved;
mod settings;
mod sketch;
mod statistics;

pub use burn_curvature as curvature;
pub use burn_curvature::{Fixed, Matrix, Method, Stream, batch, model_output};
pub use damping::DampingConfig;
pub use error::{Error, Result};
pub use layer::{LayerNystrom, LayerNystromConfig, LayerNystromState};
#[cfg(feature = "train")]
pub use minibatch::{Diagnostic, NystromMetric, NystromModel};
pub use minibatch::{HasLoss, NystromConfig, NystromOptimizer, StepReport, UpdateRule};
pub use minimize::{
    Counts, Direction, Minimizer, MinimizerConfig, Outcome, Search, Solution, Step, minimize,
};
pub use sketch::{Probes, Sketch, SketchConfig, SketchSize};

/// The machine epsilon of a flat tensor, which is f32 or f64.
fn epsilon(dtype: burn::tensor::DType) -> f64 {
    dtype.finfo().expect("flat tensors hold floats").epsilon
}
