//! A computation as a graph of few operations, and the rewrites on it.

mod arithmetic;
mod axes;
mod build;
mod criterion;
mod op;
mod rows;
mod shapes;
mod split;
mod tangent;

pub(crate) use axes::{Flow, follow};
pub(crate) use build::{Builder, Var};
pub(crate) use op::{Binary, ConvRole, Kernel, Op, Real, Unary, Window};
pub(crate) use rows::keeps_rows_apart;
pub(crate) use shapes::broadcast;
pub(crate) use split::Split;
pub(crate) use tangent::push_forward;

use crate::raw::Dims;
use burn::tensor::{DType, Distribution};

/// A node's index. Operands come before their users.
pub(crate) type Id = usize;

/// Where a graph's input comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Source {
    /// The trace's constant at this index: a frozen weight, or a tensor made from data.
    Constant(usize),
    /// The batch's tensor at this index.
    Batch(usize),
    Random(Distribution),
    /// The trainable parameter in this slot.
    Weight(usize),
    /// That parameter's part of the vector being multiplied.
    Tangent(usize),
}

/// How often a node's value changes. Each stage is computed once for many runs of the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Stage {
    Data,
    Weights,
    Tangent,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Node {
    pub op: Op,
    pub inputs: Vec<Id>,
    pub shape: Dims,
    pub dtype: DType,
    pub stage: Stage,
}

impl Node {
    /// Whether no tangent passes through it.
    fn is_locally_constant(&self) -> bool {
        use Unary::*;
        !self.dtype.is_float()
            || matches!(self.op, Op::Hold | Op::Unary(Sign | Round | Floor | Ceil | Trunc))
    }
}

// A node with a NaN constant differs from itself, which only keeps it from being shared.
impl Eq for Node {}

#[derive(Debug, Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    pub sources: Vec<Source>,
}

impl Graph {
    /// For each node, whether one of `outputs` depends on it.
    pub fn needed_for(&self, outputs: &[Id]) -> Vec<bool> {
        let mut needed = vec![false; self.nodes.len()];
        for &id in outputs {
            needed[id] = true;
        }
        for (id, node) in self.nodes.iter().enumerate().rev() {
            if needed[id] {
                for &input in &node.inputs {
                    needed[input] = true;
                }
            }
        }
        needed
    }

    pub fn source(&self, id: Id) -> Option<&Source> {
        match self.nodes[id].op {
            Op::Input(index) => Some(&self.sources[index]),
            _ => None,
        }
    }

    pub fn inputs(&self) -> impl Iterator<Item = (Id, &Node, &Source)> {
        let nodes = self.nodes.iter().enumerate();
        nodes.filter_map(|(id, node)| Some((id, node, self.source(id)?)))
    }

    /// The value of a float node whose elements are all one known number.
    pub fn constant(&self, id: Id) -> Option<f64> {
        let node = &self.nodes[id];
        match node.op {
            Op::Full(value) if node.dtype.is_float() => Some(value.elem()),
            Op::Expand => self.constant(node.inputs[0]),
            _ => None,
        }
    }
}
