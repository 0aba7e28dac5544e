//! Short single-purpose examples.

pub mod data;
pub mod model;
pub mod options;
