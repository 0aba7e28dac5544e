#![doc = include_str!("../README.md")]

mod lookup;
mod memory;
mod product;
mod profile;
mod random;

pub use memory::free_memory;
pub use profile::{Processor, Profile};
