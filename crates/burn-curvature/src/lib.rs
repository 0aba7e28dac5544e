#![doc = include_str!("../README.md")]
//!
//! | To | Use |
//! |---|---|
//! | evaluate a loss, its gradient and its curvature | [`Objective`], [`ObjectiveConfig`] |
//! | multiply by the curvature, or read its columns | [`Operator`] |
//! | pass a struct or a second network as the batch, or stream a data set | [`batch!`], [`Fixed`], [`Stream`] |
//! | move between a model and flat vectors | [`Parameters`] |
//! | find top eigenpairs, the trace or the diagonal | [`SpectrumConfig`] |
//! | use derivatives by the input inside a loss | [`InputDerivatives`] |
//! | compute with blocks of flat vectors, or ask what a device can do | [`algebra`], [`device`] |

pub mod algebra;
mod batch;
mod data;
mod derivatives;
mod error;
#[doc(hidden)]
pub mod fields;
mod graph;
mod lower;
mod objective;
mod operator;
mod parameters;
mod raw;
mod record;
mod row_count;
mod run;
mod spectrum;

pub use batch::{Batch, BatchMapper, Fixed};
pub use burn_nystrom_device as device;
pub use data::{Data, Stream};
pub use derivatives::InputDerivatives;
pub use error::{Error, Result};
pub use objective::{
    Cost, Curvature, Evaluation, LossCache, Matrix, Method, Objective, ObjectiveConfig,
};
pub use operator::Operator;
pub use parameters::{Parameters, Slot};
pub use record::model_output;
pub use spectrum::{Eigenpairs, Estimate, SpectrumConfig};
