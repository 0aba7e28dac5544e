//! Problems, baselines and the tools that time this project against them.

pub mod baselines;
pub mod networks;
