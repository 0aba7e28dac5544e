//! How an operand's axis runs through an operation.
//!
//! One table serves three rewrites: cutting a batch into blocks of rows, folding a stack of
//! tangents into an existing axis, and keeping a one-hot tangent sparse. It also tells whether a
//! network mixes rows.

use super::{ConvRole, Op};
use crate::raw::elements;
use burn::tensor::Slice;

/// The operation can run on a part of an axis, given the same part of every operand that shares it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Flow {
    /// The axis in each operand, if it has it.
    pub operands: Vec<Option<usize>>,
    /// The axis in the result, or `None` if the parts' results add up.
    pub result: Option<usize>,
}

/// Follows `axis` of the operand at `position`, or gives `None` if the operation mixes along it.
///
/// Through a reshape, the axis may change its length: the two then share their outer factor.
pub(crate) fn follow(
    op: &Op,
    operands: &[&[usize]],
    result: &[usize],
    position: usize,
    axis: usize,
) -> Option<Flow> {
    let flow = |operands: &[Option<usize>], result| Flow { operands: operands.to_vec(), result };
    let here = Some(axis);
    let aligned = || {
        let length = operands[position][axis];
        let shares = |shape: &&[usize]| here.filter(|_| shape.get(axis) == Some(&length));
        Flow { operands: operands.iter().map(shares).collect(), result: here }
    };
    Some(match op {
        _ if op.is_elementwise() => aligned(),
        Op::Expand => aligned(),
        Op::Slice(slices) | Op::SliceAssign(slices) if slices[axis] == Slice::full() => aligned(),
        Op::Cat(along) | Op::Gather(along) | Op::Scatter(along, _) if axis != *along => aligned(),
        Op::Kernel(kernel) if !kernel.mixes.contains(&axis) => aligned(),
        Op::Sum(axes) => flow(&[here], here.filter(|_| !axes.contains(&axis))),
        Op::Permute(axes) => flow(&[here], axes.iter().position(|&from| from == axis)),
        Op::Reshape => {
            let outer = elements(&operands[0][..axis]);
            let starts_there = |&to: &usize| result[to] > 1 && elements(&result[..to]) == outer;
            flow(&[here], Some((0..result.len()).find(starts_there)?))
        }
        Op::Gather(_) if position == 1 => flow(&[None, here], here),
        Op::Select(along) if position == 1 => flow(&[None, here], Some(*along)),
        Op::Select(along) if axis != *along => flow(&[here, None], here),
        Op::SelectAssign(along, _) if position != 1 && axis != *along => {
            flow(&[here, None, here], here)
        }
        Op::Matmul => {
            let last = result.len() - 1;
            match (position, last - axis) {
                (0, 0) | (1, 1) => flow(&[Some(last), Some(last - 1)], None),
                (0, 1) => flow(&[here, None], here),
                (1, 0) => flow(&[None, here], here),
                _ => aligned(),
            }
        }
        Op::Conv(role, window) => {
            // The first two axes of both operands and of the result, as in an einsum:
            // n counts samples, i input channels and o output channels.
            let names = match role {
                ConvRole::Output => ["ni", "oi", "no"],
                ConvRole::Input => ["no", "oi", "ni"],
                ConvRole::Weight => ["ni", "no", "oi"],
            };
            let name = names[position].chars().nth(axis)?;
            if name != 'n' && window.groups != 1 {
                return None;
            }
            let [first, second, result] = names.map(|names| names.find(name));
            flow(&[first, second], result)
        }
        _ => return None,
    })
}
