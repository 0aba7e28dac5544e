//! Training the head, or the head and the last layers, with each optimizer.

mod features;
mod fold;
mod full_batch;
mod kernel;
mod method;
mod mini_batch;
mod problem;
mod spill;
mod watch;

pub use features::Features;
pub use fold::{Fold, Trained};
pub use method::{Method, Stage};
pub use watch::Training;
