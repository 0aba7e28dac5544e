//! Which of a batch's tensors hold its rows, by which a stream weighs it.

use crate::graph::{Graph, Id, Op, Source, Stage};
use crate::{Batch, batch};
use burn::backend::TensorMetadata;
use std::cmp::Reverse;

/// The default takes the first tensor.
#[derive(Clone, Default)]
pub(crate) struct RowCount {
    /// The places of the tensors that had this many rows in the first batch.
    places: Vec<usize>,
    first: usize,
}

impl RowCount {
    /// The rows are what the recorded `loss` averages over. Without a recording, or where no tensor
    /// fits that, they are the most common length.
    pub fn new(batch: &impl Batch, loss: Option<(&Graph, Id)>) -> Self {
        let lengths = lengths(batch);
        let averaged = loss.map_or(Vec::new(), |(graph, loss)| averaged(graph, loss));
        // A loss over tokens averages a multiple of the rows.
        let fits = |length: &usize| averaged.iter().any(|it| it.is_multiple_of(*length));
        let count = |length: &usize| lengths.iter().filter(|other| *other == length).count();
        let first = match lengths.first() {
            Some(first) if averaged.contains(first) => Some(*first),
            _ => (lengths.iter().copied().filter(fits).max())
                .or_else(|| lengths.iter().copied().min_by_key(|it| Reverse(count(it)))),
        };
        let places = (0..lengths.len()).filter(|&place| Some(lengths[place]) == first).collect();
        Self { places, first: first.unwrap_or(1) }
    }

    /// A batch with its own idea of [`Batch::rows`] has the last word.
    pub fn of(&self, batch: &impl Batch) -> usize {
        let (lengths, rows) = (lengths(batch), batch.rows());
        if self.places.is_empty() || lengths.first() != Some(&rows) {
            return rows;
        }
        // One that was as long by chance stays so in a shorter batch.
        let mut lengths = self.places.iter().filter_map(|&place| lengths.get(place).copied());
        lengths.find(|length| *length != self.first).unwrap_or(self.first)
    }
}

fn lengths(batch: &impl Batch) -> Vec<usize> {
    batch::tensors(batch).iter().map(|tensor| tensor.shape()[0]).collect()
}

/// The leading lengths of the last values before `loss` that depend on both batch and weights.
fn averaged(graph: &Graph, loss: Id) -> Vec<usize> {
    let mut has_batch = Vec::with_capacity(graph.nodes.len());
    for (id, node) in graph.nodes.iter().enumerate() {
        let is_batch = matches!(graph.source(id), Some(Source::Batch(_)));
        has_batch.push(is_batch || node.inputs.iter().any(|&input| has_batch[input]));
    }
    let (mut is_reached, mut lengths) = (vec![false; loss + 1], Vec::new());
    is_reached[loss] = true;
    for id in (0..=loss).rev() {
        let node = &graph.nodes[id];
        if !(is_reached[id] && has_batch[id] && node.stage > Stage::Data) {
            continue;
        }
        match node.shape.first() {
            Some(&length) if length > 1 && node.op != Op::Reshape => lengths.push(length),
            _ => node.inputs.iter().for_each(|&input| is_reached[input] = true),
        }
    }
    lengths
}
