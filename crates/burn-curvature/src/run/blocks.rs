//! Cutting a batch into blocks of rows that fit the cache and run on all cores.
//!
//! The batch's row axis is followed through the graph. Nodes that carry it run block by block, and
//! sums over it add up the blocks. This is algebra on the graph, so it changes no result: a loss
//! that mixes rows in another way is simply not cut.

use super::{Machine, even_parts};
use crate::graph::{Flow, Graph, Id, Op, Source, Stage, follow};
use crate::raw::{self, Dims};
use burn::tensor::IndexingUpdateOp;
use std::ops::Range;

/// Data that is only read may pass the cache by this factor: fewer blocks gain more than that loses.
const OVER_CACHE: usize = 2;
/// A block should outweigh the tensors that every block reads or sums, by this factor.
const OVER_SHARED: usize = 2;
/// To keep a thread busy it is enough that all its tensors together do, by this factor. Products have
/// their directions to share out instead, and ask for more than a gradient does.
const PRODUCTS_OVER_SHARED: usize = 24;
const GRADIENT_OVER_SHARED: usize = 4;
/// Below this many elements in all, waking other threads costs more than it saves.
const WORTH_THREADS: usize = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Placement {
    /// Computed once.
    Whole,
    /// Computed and kept block by block; the rows lie along this axis.
    Split(usize),
    /// Computed block by block and added up.
    Summed,
}

pub(crate) struct Blocks {
    /// Each block's share of `units`.
    pub ranges: Vec<Range<usize>>,
    /// A common factor of the lengths of all axes that carry rows.
    pub units: usize,
    /// For each node that runs block by block, where the rows lie in its operands and result.
    flows: Vec<Option<Flow>>,
}

impl Blocks {
    /// Blocks for a gradient and its products.
    pub fn new(graph: &Graph, outputs: &[Id], rows: usize, machine: &Machine) -> Self {
        Self::cut(graph, outputs, rows, machine, PRODUCTS_OVER_SHARED)
    }

    /// Blocks for a gradient alone.
    pub fn for_gradient(graph: &Graph, outputs: &[Id], rows: usize, machine: &Machine) -> Self {
        Self::cut(graph, outputs, rows, machine, GRADIENT_OVER_SHARED)
    }

    fn cut(graph: &Graph, outputs: &[Id], rows: usize, machine: &Machine, margin: usize) -> Self {
        let blocks =
            machine.profile.is_cpu().then(|| Self::follow_rows(graph, outputs, rows)).flatten();
        blocks.and_then(|blocks| blocks.sized(graph, machine, margin)).unwrap_or_else(|| Self {
            ranges: Vec::new(),
            units: 1,
            flows: vec![None; graph.nodes.len()],
        })
    }

    fn follow_rows(graph: &Graph, outputs: &[Id], rows: usize) -> Option<Self> {
        let mut blocks = Self { ranges: Vec::new(), units: rows, flows: Vec::new() };
        for (node, needed) in graph.nodes.iter().zip(graph.needed_for(outputs)) {
            let row_axis = |&input: &Id| match (graph.source(input), blocks.placement(input)) {
                (Some(Source::Batch(_)), _) if graph.nodes[input].shape[0] == rows => Some(0),
                (_, Placement::Split(axis)) => Some(axis),
                _ => None,
            };
            let axes: Vec<_> = node.inputs.iter().map(row_axis).collect();
            let Some(position) = axes.iter().position(|axis| needed && axis.is_some()) else {
                blocks.flows.push(None);
                continue;
            };
            let shapes: Vec<_> = node.inputs.iter().map(|&id| &graph.nodes[id].shape[..]).collect();
            let flow = match node.op {
                // An embedding's gradient: rows added into zeros.
                Op::SelectAssign(axis, IndexingUpdateOp::Add)
                    if graph.constant(node.inputs[0]) == Some(0.0)
                        && (position == 1 || axes[2] == Some(axis)) =>
                {
                    Flow { operands: vec![None, Some(0), Some(axis)], result: None }
                }
                _ => follow(&node.op, &shapes, &node.shape, position, axes[position]?)?,
            };
            if axes.iter().zip(&flow.operands).any(|(has, needs)| has.is_some() && has != needs) {
                return None;
            }
            if let Some(axis) = flow.result {
                blocks.units = num_integer::gcd(blocks.units, node.shape[axis]);
            }
            blocks.flows.push(Some(flow));
        }
        let split = |&id: &Id| matches!(blocks.placement(id), Placement::Split(_));
        (blocks.units > 1 && !outputs.iter().any(split)).then_some(blocks)
    }

    fn sized(mut self, graph: &Graph, machine: &Machine, margin: usize) -> Option<Self> {
        let threads = machine.threads();
        let size = |id: Id| raw::elements(&graph.nodes[id].shape);
        let (mut largest, mut shared, mut total, mut cached) = (0, 0, 0, 0);
        for (id, flow) in self.flows.iter().enumerate() {
            let Some(flow) = flow else { continue };
            let operands = graph.nodes[id].inputs.iter().copied().zip(flow.operands.clone());
            for (tensor, axis) in operands.chain([(id, flow.result)]) {
                let most = if axis.is_some() { &mut largest } else { &mut shared };
                *most = size(tensor).max(*most);
                if axis.is_some() {
                    let is_only_read = graph.nodes[tensor].stage == Stage::Data;
                    cached = cached.max(size(tensor) / if is_only_read { OVER_CACHE } else { 1 });
                }
            }
            total += size(id);
        }
        let for_cache = cached.div_ceil(machine.profile.cache_elements).next_multiple_of(threads);
        let shared = shared.max(1);
        let affordable =
            (largest / (OVER_SHARED * shared)).max((total / (margin * shared)).min(threads));
        let whole_rounds =
            if affordable > threads { affordable / threads * threads } else { affordable };
        let count = for_cache.min(whole_rounds).min(self.units);
        self.ranges = even_parts(0..self.units, count).collect();
        (count > 1 && total.max(largest) >= WORTH_THREADS).then_some(self)
    }

    pub fn placement(&self, id: Id) -> Placement {
        match &self.flows[id] {
            None => Placement::Whole,
            Some(flow) => flow.result.map_or(Placement::Summed, Placement::Split),
        }
    }

    /// The row axis of a blocked node's operand.
    pub fn operand_axis(&self, id: Id, position: usize) -> Option<usize> {
        self.flows[id].as_ref()?.operands[position]
    }

    /// A block's part of an axis of this length.
    pub fn part(&self, block: usize, length: usize) -> Range<usize> {
        let (range, factor) = (&self.ranges[block], length / self.units);
        range.start * factor..range.end * factor
    }

    /// A node's shape within a block.
    pub fn shape(&self, graph: &Graph, id: Id, block: usize) -> Dims {
        let shape = &graph.nodes[id].shape;
        match self.placement(id) {
            Placement::Split(axis) => {
                raw::resized(shape, axis, self.part(block, shape[axis]).len())
            }
            _ => shape.clone(),
        }
    }
}
