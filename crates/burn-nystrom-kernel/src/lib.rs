//! Block-wise Nyström kernel summaries on Burn tensors, and the fits on them.
//!
//! Take N samples with P targets each, and M landmarks. A linear model on the kernel features
//! `A[m, n] = k(landmark m, sample n)` needs only `S = AAᵀ` and `G₀ = YAᵀ`. A [`Summary`] adds
//! these up block by block, so the M×N matrix `A` never exists and N may be any size.
//!
//! ```
//! use burn::tensor::{Device, Tensor};
//! use burn_nystrom_kernel::{LandmarksConfig, NmfConfig, SummaryConfig};
//!
//! // Samples are rows, and classes are one-hot.
//! let device = Device::flex();
//! let inputs = Tensor::<2>::from_data([[0.0, 0.1], [0.2, 0.0], [3.0, 3.1], [3.2, 2.9]], &device);
//! let targets = Tensor::<2>::from_data([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0], [0.0, 1.0]], &device);
//!
//! let landmarks = LandmarksConfig::new(2).init(&inputs)?;
//! let summary = SummaryConfig::new().summarize(&landmarks, &inputs, &targets)?;
//! let model = NmfConfig::new(2).fit(&summary)?;
//!
//! let new = Tensor::<2>::from_data([[0.1, 0.1], [3.1, 3.0], [-50.0, 80.0]], &device);
//! // The last sample is far from every landmark, so it gets no class.
//! assert_eq!(model.predict(&new)?.classes, [Some(0), Some(1), None]);
//! # Ok::<(), burn_nystrom_kernel::Error>(())
//! ```
//!
//! The method and its defaults are those of the R package nmfkc, by Kenichi Satoh.

mod accumulate;
mod bandwidth;
mod error;
mod features;
mod file;
mod fit;
mod host;
mod kernel;
mod kmeans;
mod landmarks;
mod matrix;
mod model;
mod products;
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
