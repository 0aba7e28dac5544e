//! From class folders to labelled, preprocessed images and their splits.

mod colour;
mod copies;
mod dataset;
mod decode;
mod folder;
mod phantom;
mod preprocess;
mod split;

pub use copies::near_copies;
pub use dataset::{Dataset, Sample, load_images};
pub use decode::decode;
pub use folder::find_images;
pub use phantom::phantom;
pub use preprocess::Preprocessing;
pub use split::{Split, SplitKind};
