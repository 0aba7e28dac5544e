//! Which nodes share one pass over memory.
//!
//! An elementwise node with one reader is not computed at its turn. It hands that reader a formula,
//! which grows until it reaches a sum, or a node whose values must be stored.

use super::flex::{Formula, has_loop};
use super::{Machine, Value};
use crate::graph::{Graph, Id, Op};
use burn::backend::TensorMetadata;
use burn::tensor::DType;

/// The formula of a `Plain` or a `Stack`.
#[derive(Clone)]
pub(crate) struct Deferred {
    formula: Formula,
    stacked: bool,
}

impl Deferred {
    /// The shape for one direction.
    pub fn shape(&self) -> &[usize] {
        &self.formula.shape[usize::from(self.stacked)..]
    }
}

/// For each node of the graph, the one among `nodes` that reads it, if no other does and that one
/// reads each element once.
pub(super) fn sole_readers(graph: &Graph, nodes: impl Iterator<Item = Id>) -> Vec<Option<Id>> {
    let (mut readers, mut is_read) =
        (vec![None; graph.nodes.len()], vec![false; graph.nodes.len()]);
    for id in nodes {
        let node = &graph.nodes[id];
        for &input in &node.inputs {
            let once = matches!(node.op, Op::Sum(_))
                || (node.op.is_elementwise() && node.shape == graph.nodes[input].shape);
            let first = !std::mem::replace(&mut is_read[input], true);
            readers[input] = (once && first).then_some(id);
        }
    }
    readers
}

/// Whether [`Machine::fuse`] takes the operation.
pub(super) fn takes(op: &Op, operands: &[Value], dtype: DType) -> bool {
    let is_term = |operand: &Value| match operand {
        Value::Plain(tensor) | Value::Stack(tensor) => Formula::reads(tensor, dtype),
        Value::Deferred(deferred) => deferred.formula.dtype == dtype,
        Value::Zero(_) | Value::Sparse(_) => false,
    };
    (matches!(op, Op::Sum(_)) || has_loop(op, dtype)) && operands.iter().all(is_term)
}

impl Machine {
    /// Adds an elementwise operation to its operands' formulas, or sums one up.
    pub(super) fn fuse(
        &self,
        op: &Op,
        operands: Vec<Value>,
        shape: &[usize],
        dtype: DType,
    ) -> Value {
        let directions = |operand: &Value| match operand {
            Value::Stack(tensor) => Some(tensor.shape()[0]),
            Value::Deferred(Deferred { formula, stacked: true }) => Some(formula.shape[0]),
            _ => None,
        };
        let count = operands.iter().filter_map(directions).max();
        let (shape, stacked) = ([count.as_slice(), shape].concat(), count.is_some());
        let mut formulas = operands.into_iter().map(|operand| match operand {
            Value::Plain(tensor) | Value::Stack(tensor) => Formula::of(tensor),
            Value::Deferred(deferred) => deferred.formula,
            Value::Zero(_) | Value::Sparse(_) => unreachable!("these are no terms"),
        });
        if matches!(op, Op::Sum(_)) {
            let sums = formulas.next().expect("a sum has an operand").sum(&shape, self);
            return if stacked { Value::Stack(sums) } else { Value::Plain(sums) };
        }
        let formula = Formula::new(op, formulas, shape, dtype);
        let is_full = formula.is_full();
        let value = Value::Deferred(Deferred { formula, stacked });
        if is_full { self.settle(value) } else { value }
    }

    /// Computes the value if it was deferred.
    pub(super) fn settle(&self, value: Value) -> Value {
        let Value::Deferred(Deferred { formula, stacked }) = value else { return value };
        let tensor = formula.evaluate(self);
        if stacked { Value::Stack(tensor) } else { Value::Plain(tensor) }
    }
}
