//! The command line of the `custom_loop` and `learner` examples.

use clap::{Parser, ValueEnum};
use support::Backend;

/// The optimizer to train with.
#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Choice {
    /// Burn's Adam.
    Adam,
    /// `LayerNystromConfig`: a sketch for each layer, from gradients alone.
    LayerNystrom,
    /// `NystromConfig`: a sketch of the exact curvature.
    Nystrom,
}

/// Trains a small convolutional network on generated images of strokes.
#[derive(Debug, Parser)]
pub struct Options {
    /// The optimizer to train with.
    #[arg(long, default_value = "layer-nystrom")]
    pub optimizer: Choice,
    /// The back end.
    #[arg(long, default_value = "cpu")]
    pub backend: Backend,
    /// The passes over the training set.
    #[arg(long, default_value_t = 4)]
    pub epochs: usize,
    /// The learning rate.
    #[arg(long, default_value_t = 0.01)]
    pub lr: f64,
}
