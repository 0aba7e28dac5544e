//! Checking that each element of a result depends on one row of the input.

use super::{Graph, Id, Node, Op, follow};
use crate::raw::elements;
use crate::{Error, Result};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

/// Element e of a tensor, in row-major order, depends on the row `names[e / stride % names.len()]`.
#[derive(Clone, PartialEq)]
struct Rows {
    stride: usize,
    names: Rc<[u64]>,
}

/// The name for elements that depend on no row.
const NO_ROW: u64 = u64::MAX;

/// Refuses an `output` that mixes `input` along any axis but the last.
pub(crate) fn keeps_rows_apart(graph: &Graph, input: Id, output: Id) -> Result<()> {
    let (shape, needed) = (&graph.nodes[input].shape, graph.needed_for(&[output]));
    for axis in (0..shape.len() - 1).filter(|&axis| shape[axis] > 1 && elements(shape) > 0) {
        let mut rows: Vec<Option<Rows>> = vec![None; graph.nodes.len()];
        rows[input] = Some(Rows::along(shape, axis, (0..shape[axis] as u64).collect()));
        // Mixing matters only if a tangent can pass from there to the output.
        let mut mixed_by: Vec<Option<Id>> = vec![None; graph.nodes.len()];
        for (id, node) in graph.nodes.iter().enumerate() {
            if !needed[id] || node.is_locally_constant() {
                continue;
            }
            mixed_by[id] = node.inputs.iter().find_map(|&input| mixed_by[input]);
            if mixed_by[id].is_none() && node.inputs.iter().any(|&input| rows[input].is_some()) {
                rows[id] = Step { graph, node, rows: &rows }.result();
                mixed_by[id] = rows[id].is_none().then_some(id);
            }
        }
        if let Some(id) = mixed_by[output] {
            return Err(Error::MixesRows { axis, operation: describe(&graph.nodes[id].op) });
        }
    }
    Ok(())
}

fn describe(op: &Op) -> &'static str {
    match op {
        Op::Sum(_) => "a sum or a mean, as in batch normalisation in training",
        Op::Matmul => "a matrix product, as in attention",
        Op::Conv(..) => "a convolution",
        Op::Kernel(kernel) => kernel.name,
        _ if op.is_elementwise() => "arithmetic between different rows",
        _ => "a maximum, an ordering or an indexing",
    }
}

impl Rows {
    fn along(shape: &[usize], axis: usize, names: Rc<[u64]>) -> Self {
        Self { stride: if names.len() > 1 { inner(shape, axis) } else { 1 }, names }
    }

    /// The axes of `shape` along which the row changes, unless a reshape has cut across the rows.
    fn axes(&self, shape: &[usize]) -> Option<Vec<usize>> {
        let period = self.stride * self.names.len();
        let outer = |axis| elements(&shape[axis..]);
        let changes = |&axis: &usize| self.stride.max(inner(shape, axis)) < period.min(outer(axis));
        let axes: Vec<_> = (0..shape.len()).filter(changes).collect();
        let (Some(&first), Some(&last)) = (axes.first(), axes.last()) else { return Some(axes) };
        (outer(first).is_multiple_of(period) && self.stride.is_multiple_of(inner(shape, last)))
            .then_some(axes)
    }

    /// The row at each index of `axis`, if no other axis has a say.
    fn at_each(&self, shape: &[usize], axis: usize) -> Option<Vec<u64>> {
        let name = |index| self.names[index * inner(shape, axis) / self.stride % self.names.len()];
        let is_alone = self.axes(shape)?.iter().all(|&other| other == axis);
        is_alone.then(|| (0..shape[axis]).map(name).collect())
    }
}

/// The elements from one index of `axis` to the next.
fn inner(shape: &[usize], axis: usize) -> usize {
    elements(&shape[axis + 1..])
}

/// One operation, and the rows of all earlier nodes.
struct Step<'a> {
    graph: &'a Graph,
    node: &'a Node,
    rows: &'a [Option<Rows>],
}

impl Step<'_> {
    fn result(&self) -> Option<Rows> {
        let operands = self.node.inputs.iter().enumerate();
        let mut results = operands
            .filter_map(|(position, &id)| Some(self.passed(position, self.rows[id].as_ref()?)));
        let first = results.next()?;
        if first.is_some() && results.all(|other| other == first) { first } else { self.picked() }
    }

    /// Where one operand's rows lie in the result, if the operation leaves them in their order.
    fn passed(&self, position: usize, rows: &Rows) -> Option<Rows> {
        let Node { op, inputs, shape: result, .. } = self.node;
        if *op == Op::Reshape {
            return Some(rows.clone());
        }
        let shapes: Vec<_> = inputs.iter().map(|&id| &self.graph.nodes[id].shape[..]).collect();
        let (shape, mut stride, mut next) = (shapes[position], rows.stride, None);
        for axis in rows.axes(shape)?.into_iter().rev() {
            let to = follow(op, &shapes, result, position, axis)?.result?;
            if result[to] != shape[axis] || next.is_some_and(|next| next != inner(result, to)) {
                return None;
            }
            if next.replace(elements(&result[to..])).is_none() {
                stride = stride / inner(shape, axis) * inner(result, to);
            }
        }
        Some(Rows { stride, names: rows.names.clone() })
    }

    /// The rows of an operation that picks or joins whole rows.
    fn picked(&self) -> Option<Rows> {
        let Node { op, inputs, shape: result, .. } = self.node;
        let shape = |id: Id| &self.graph.nodes[id].shape;
        let names = |id: Id, axis: usize| match &self.rows[id] {
            Some(rows) => rows.at_each(shape(id), axis),
            None => Some(vec![NO_ROW; shape(id)[axis]]),
        };
        let (axis, names) = match *op {
            Op::Cat(axis) => {
                let parts: Option<Vec<_>> = inputs.iter().map(|&id| names(id, axis)).collect();
                (axis, parts?.concat())
            }
            Op::Slice(ref slices) => {
                let axis = *self.rows[inputs[0]].as_ref()?.axes(shape(inputs[0]))?.first()?;
                let (names, slice) = (names(inputs[0], axis)?, slices[axis]);
                let mut names = names.get(slice.to_range(names.len()))?.to_vec();
                if slice.step < 0 {
                    names.reverse();
                }
                (axis, names.into_iter().step_by(slice.step.unsigned_abs()).collect())
            }
            // The indices are not known, but the same ones pick the same rows.
            Op::Select(axis) => {
                let hash = BuildHasherDefault::<DefaultHasher>::default();
                let choice = hash.hash_one((names(inputs[0], axis)?, inputs[1]));
                (axis, (0..result[axis]).map(|index| hash.hash_one((choice, index))).collect())
            }
            _ => return None,
        };
        Some(Rows::along(result, axis, names.into()))
    }
}
