//! Back-end choice, downloads, plots and file output shared by the examples, benchmarks and tests.

mod backend;
mod bars;
mod download;
mod files;
mod hush;
pub mod loopback;
mod memory;
mod plot;
pub mod progress;
mod statistics;
mod table;

pub use backend::{Backend, adapter_name, hardware_gpu};
pub use bars::BarChart;
pub use download::{Cache, checksum, verify};
pub use files::{write_atomic, write_json};
pub use memory::peak_memory;
pub use plot::{Canvas, FONT, LinePlot, save_panels};
pub use statistics::{mean_and_deviation, median};
pub use table::Table;
