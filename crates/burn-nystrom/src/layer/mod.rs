//! The optimizer with a Nyström sketch on each side of each weight matrix.
//!
//! [`optimizer`] is what Burn calls. It turns a tensor into a matrix and hands it to the [`rule`],
//! which whitens its momentum on each [`side`]. The [`state`] waits between steps, and
//! [`record`] saves and checks it.

mod config;
mod optimizer;
mod record;
mod rule;
mod side;
mod state;

pub use config::LayerNystromConfig;
pub use optimizer::LayerNystrom;
pub(crate) use optimizer::{clip, matrix_shape};
pub(crate) use rule::{Rule, State, Stride};
pub use state::LayerNystromState;
pub(crate) use state::Resident;
