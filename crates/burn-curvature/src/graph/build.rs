//! Building a graph in which equal nodes are shared.
//!
//! The constructors in [`arithmetic`](super::arithmetic) and [`shapes`](super::shapes) simplify as
//! they go. That removes the products with ones and the recomputed activations of a recorded
//! backward pass.

use super::{Graph, Id, Node, Op, Source, Stage};
use crate::raw::{self, Dims};
use burn::backend::ir::ScalarIr;
use burn::tensor::DType;
use std::cell::{Ref, RefCell};
use std::collections::HashMap;

#[derive(Default)]
pub(crate) struct Builder {
    graph: RefCell<Graph>,
    known: RefCell<HashMap<Node, Id>>,
}

/// A node of a graph under construction.
#[derive(Clone, Copy)]
pub(crate) struct Var<'g> {
    pub builder: &'g Builder,
    pub id: Id,
}

impl Builder {
    pub fn graph(&self) -> Ref<'_, Graph> {
        self.graph.borrow()
    }

    pub fn finish(self) -> Graph {
        self.graph.into_inner()
    }

    pub fn var(&self, id: Id) -> Var<'_> {
        Var { builder: self, id }
    }

    fn intern(&self, node: Node) -> Var<'_> {
        let id = *self.known.borrow_mut().entry(node).or_insert_with_key(|node| {
            let nodes = &mut self.graph.borrow_mut().nodes;
            nodes.push(node.clone());
            nodes.len() - 1
        });
        self.var(id)
    }

    /// A node as given.
    pub fn node(&self, op: Op, inputs: &[Var], shape: &[usize], dtype: DType) -> Var<'_> {
        // A constant that gets written into is filled once, not broadcast on each run.
        if let Op::Scatter(..) | Op::SelectAssign(..) | Op::SliceAssign(_) = op
            && inputs[0].op() == Op::Expand
            && let full @ Op::Full(_) = inputs[0].compact().op()
        {
            let filled = self.node(full, &[], shape, dtype);
            return self.node(op, &[&[filled], &inputs[1..]].concat(), shape, dtype);
        }
        let stage = inputs.iter().map(|input| input.node().stage).max().unwrap_or(Stage::Data);
        let inputs = inputs.iter().map(|input| input.id).collect();
        self.intern(Node { op, inputs, shape: shape.to_vec(), dtype: raw::widened(dtype), stage })
    }

    pub fn input(&self, source: Source, shape: &[usize], dtype: DType) -> Var<'_> {
        let stage = match source {
            Source::Weight(_) => Stage::Weights,
            Source::Tangent(_) => Stage::Tangent,
            _ => Stage::Data,
        };
        let op = Op::Input(self.graph().sources.len());
        self.graph.borrow_mut().sources.push(source);
        let dtype = raw::widened(dtype);
        self.intern(Node { op, inputs: Vec::new(), shape: shape.to_vec(), dtype, stage })
    }

    pub fn full(&self, value: ScalarIr, shape: &[usize], dtype: DType) -> Var<'_> {
        self.node(Op::Full(value), &[], &vec![1; shape.len()], dtype).expand(shape)
    }
}

impl<'g> Var<'g> {
    pub fn node(self) -> Ref<'g, Node> {
        Ref::map(self.builder.graph(), |graph| &graph.nodes[self.id])
    }

    pub fn shape(self) -> Dims {
        self.node().shape.clone()
    }

    pub fn rank(self) -> usize {
        self.node().shape.len()
    }

    pub fn dtype(self) -> DType {
        self.node().dtype
    }

    pub fn op(self) -> Op {
        self.node().op.clone()
    }

    pub fn operand(self, position: usize) -> Self {
        self.builder.var(self.node().inputs[position])
    }

    pub fn as_constant(self) -> Option<f64> {
        self.builder.graph().constant(self.id)
    }

    /// A constant of this type and shape.
    pub fn filled(self, value: f64) -> Self {
        self.builder.full(ScalarIr::Float(value), &self.shape(), self.dtype())
    }

    /// `op` of this node and `others`, in this node's type.
    pub fn apply(self, op: Op, others: &[Self], shape: &[usize]) -> Self {
        self.builder.node(op, &[&[self], others].concat(), shape, self.dtype())
    }
}
