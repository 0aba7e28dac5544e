//! Short single-purpose examples.

pub mod data;
pub mod model;
pub mod options;

/// Compiles and runs the snippets of the README and the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/curvature.md")]
#[doc = include_str!("../../../docs/devices.md")]
#[doc = include_str!("../../../docs/kernel.md")]
#[doc = include_str!("../../../docs/layer-nystrom.md")]
#[doc = include_str!("../../../docs/method.md")]
#[doc = include_str!("../../../docs/training.md")]
struct Manual;
