//! The pretrained network, the classifier built on it, and their files.

mod checkpoint;
mod network;
mod resnet;
mod saved;

pub use checkpoint::load_checkpoint;
pub use network::{Head, Network, Scaler, Top, Trunk, pool};
pub use resnet::{Layer, ResNet, Signal};
pub use saved::{Card, SavedModel};
