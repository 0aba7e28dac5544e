//! Running a graph on a device.

mod blocks;
mod execute;
mod plan;
mod sparse;
mod stacked;
mod value;

pub(crate) use blocks::Blocks;
pub(crate) use execute::Machine;
pub(crate) use plan::{Plan, Run, Table, Values};
pub(crate) use sparse::Sparse;
pub(crate) use value::Value;
