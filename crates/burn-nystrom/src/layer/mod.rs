//! The optimizer with a Nyström sketch on each side of each weight matrix.
//!
//! [`optimizer`] is what Burn calls. It turns a tensor into a matrix and hands it to the [`rule`],
//! which whitens its momentum on each [`side`]. [`record`] saves and checks the state.

mod config;
mod optimizer;
mod record;
mod rule;
mod side;

pub use config::LayerNystromConfig;
pub use optimizer::{LayerNystrom, LayerNystromState};
