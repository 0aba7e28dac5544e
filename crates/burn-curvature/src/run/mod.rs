//! Running a graph on a device.

mod blocks;
mod conv;
mod execute;
mod flex;
mod fusion;
mod matmul;
mod plan;
mod sparse;
mod stacked;
mod threads;
mod value;

pub(crate) use blocks::Blocks;
pub(crate) use execute::Machine;
pub(crate) use plan::{Plan, Run, Table, Values};
pub(crate) use sparse::Sparse;
pub(crate) use threads::{map_shared, share_out};
pub(crate) use value::Value;

use std::ops::Range;

/// Cuts `range` into `count` parts whose lengths differ by at most one.
pub(crate) fn even_parts(range: Range<usize>, count: usize) -> impl Iterator<Item = Range<usize>> {
    let bound = move |part| range.start + part * range.len() / count;
    (0..count).map(move |part| bound(part)..bound(part + 1))
}
