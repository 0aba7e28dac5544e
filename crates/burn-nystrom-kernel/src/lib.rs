#![doc = include_str!("../README.md")]
//!
//! | To | Use |
//! |---|---|
//! | Choose landmarks and a bandwidth | [`LandmarksConfig`], [`Bandwidth`] |
//! | Summarise a tensor or a stream | [`SummaryConfig`], [`Summary`] |
//! | Fit a model, and predict with it | [`NmfConfig`], [`RidgeConfig`], [`KernelModel`] |
//! | Pick the best of several bandwidths | [`Criterion`] |
//! | Train a head on kernel features | [`FeatureMap`] |

mod accumulate;
mod bandwidth;
mod error;
mod exponential;
mod features;
mod file;
mod fit;
mod kernel;
mod kmeans;
mod landmarks;
mod matrix;
mod model;
mod nearest;
mod products;
mod readout;
mod samples;
mod select;
mod summary;
mod targets;

pub use accumulate::SummaryConfig;
pub use bandwidth::Bandwidth;
pub use error::{Error, Result};
pub use features::FeatureMap;
pub use fit::{FitMethod, FitReport, NmfConfig, Normalization, RidgeConfig};
pub use kernel::Kernel;
pub use landmarks::{LandmarkMethod, Landmarks, LandmarksConfig};
pub use model::{KernelModel, Prediction, Score};
pub use select::{Criterion, Selection, Trial};
pub use summary::Summary;
