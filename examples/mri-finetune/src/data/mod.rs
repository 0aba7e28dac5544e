//! From class folders to labelled, preprocessed images and their splits.

mod colour;
mod copies;
mod dataset;
mod decode;
mod depth;
mod faults;
mod folder;
mod load;
mod phantom;
mod preprocess;
mod split;

pub use copies::near_copies;
pub use dataset::{Dataset, Sample};
pub use decode::decode;
pub use depth::Depth;
pub use folder::find_images;
pub use load::load_images;
pub use phantom::phantom;
pub use preprocess::Preprocessing;
pub use split::{Split, SplitKind};
