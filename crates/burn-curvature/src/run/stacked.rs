//! A linear operation on a stack of tangents, as one operation on larger tensors.

use super::{Machine, Value, flex};
use crate::graph::{Op, follow};
use crate::raw::{self, Dims, Raw};
use burn::backend::TensorMetadata;
use burn::tensor::{DType, IndexingUpdateOp, Slice};

/// Matrices with fewer rows or columns than this multiply slowly, so their stack becomes one.
const NARROW: usize = 64;
/// The same on Flex, where a stack is multiplied as it lies and merging it may take a copy.
const NARROW_ON_FLEX: usize = 16;

impl Machine {
    /// At least one operand is a `Stack`, and the rest are `Plain`.
    pub(super) fn apply_stacked(
        &self,
        op: &Op,
        operands: Vec<Value>,
        shape: &[usize],
        dtype: DType,
    ) -> Raw {
        let shapes: Vec<Dims> = operands.iter().map(Value::shape).collect();
        let stacked: Vec<bool> = operands.iter().map(|x| matches!(x, Value::Stack(_))).collect();
        let tensor = |operand| match operand {
            Value::Stack(tensor) => tensor,
            plain => plain.into_plain(),
        };
        let tensors: Vec<Raw> = operands.into_iter().map(tensor).collect();
        let first = stacked.iter().position(|&stacked| stacked).expect("one is a stack");
        let alone = !stacked[first + 1..].contains(&true);
        let count = tensors[first].shape()[0];
        let call = Call { machine: self, op, shapes, stacked, count, shape, dtype };

        let shifted = |axes: &[usize]| axes.iter().map(|axis| axis + 1).collect::<Dims>();
        let leading = |slices: &[Slice]| [&[Slice::full()], slices].concat();
        match op {
            _ if op.is_elementwise() => call.lifted(op, tensors, 1),
            Op::Reshape | Op::Expand => call.lifted(op, tensors, 1),
            Op::Permute(axes) => {
                call.lifted(&Op::Permute([vec![0], shifted(axes)].concat()), tensors, 1)
            }
            Op::Sum(axes) => call.lifted(&Op::Sum(shifted(axes)), tensors, 1),
            Op::Slice(slices) => call.lifted(&Op::Slice(leading(slices)), tensors, 1),
            Op::SliceAssign(slices) => {
                call.lifted(&Op::SliceAssign(leading(slices)), tensors, count)
            }
            Op::Cat(axis) => call.lifted(&Op::Cat(axis + 1), tensors, count),
            Op::Gather(axis) => call.lifted(&Op::Gather(axis + 1), tensors, count),
            Op::Scatter(axis, IndexingUpdateOp::Add) if call.scatters_rows(*axis, &tensors) => {
                let operands = tensors.try_into().expect("it has three operands");
                flex::scatter(operands, &[&[count], shape].concat(), self)
            }
            Op::Scatter(axis, update) => {
                call.lifted(&Op::Scatter(axis + 1, *update), tensors, count)
            }
            Op::Select(axis) if !call.stacked[1] => {
                call.lifted(&Op::Select(axis + 1), tensors, count)
            }
            // CPU back ends have a fast kernel for matrices only.
            Op::SelectAssign(..) if self.profile.is_cpu() && shape.len() == 2 => {
                call.one_by_one(&tensors)
            }
            Op::SelectAssign(axis, update) if !call.stacked[1] => {
                call.lifted(&Op::SelectAssign(axis + 1, *update), tensors, count)
            }
            Op::Matmul if alone && shape.len() == 2 && call.is_narrow(&tensors, shape[first]) => {
                call.one_matmul(tensors, first)
            }
            Op::Matmul => call.lifted(op, tensors, 1),
            _ => match call.free_axis(first).filter(|_| alone) {
                Some((from, to)) => call.folded(tensors, first, from, to),
                None => call.one_by_one(&tensors),
            },
        }
    }
}

struct Call<'a> {
    machine: &'a Machine,
    op: &'a Op,
    /// The operands' shapes for one direction.
    shapes: Vec<Dims>,
    stacked: Vec<bool>,
    count: usize,
    shape: &'a [usize],
    dtype: DType,
}

impl Call<'_> {
    /// Whether a product's stack, of matrices with this free side, should become one matrix.
    fn is_narrow(&self, operands: &[Raw], side: usize) -> bool {
        if self.machine.multiplies_on_flex(&operands[0], &operands[1]) {
            side < NARROW_ON_FLEX && self.count > 1
        } else {
            side < NARROW || self.count == 1
        }
    }

    /// Runs `op` with the directions as a leading axis, along which plain operands are repeated.
    fn lifted(&self, op: &Op, tensors: Vec<Raw>, repeats: usize) -> Raw {
        let selects = matches!(op, Op::Select(_) | Op::SelectAssign(..));
        let lift = |(position, tensor): (usize, Raw)| {
            if self.stacked[position] || (selects && position == 1) {
                return tensor;
            }
            let one = raw::expand(tensor, &[&[1], &self.shapes[position][..]].concat());
            if repeats == 1 { one } else { raw::repeat(one, repeats) }
        };
        let tensors = tensors.into_iter().enumerate().map(lift).collect();
        self.machine.execute(op, tensors, &[&[self.count], self.shape].concat(), self.dtype)
    }

    /// Whether a scatter on Flex has a row of indices, and of values, for each row of its target.
    fn scatters_rows(&self, axis: usize, tensors: &[Raw]) -> bool {
        axis + 1 == self.shape.len()
            && self.shapes[1] == self.shapes[2]
            && self.shapes[1][..axis] == self.shape[..axis]
            && self.machine.profile.is_cpu()
            && flex::scatters(&tensors[0], &tensors[2])
    }

    /// One product with all directions in the rows; a stack on the right uses (A·T)ᵀ = Tᵀ·Aᵀ.
    fn one_matmul(&self, tensors: Vec<Raw>, position: usize) -> Raw {
        let [left, right]: [Raw; 2] = tensors.try_into().expect("a product has two operands");
        let (stack, matrix) = match position {
            0 => (left, right),
            _ => (raw::transpose(right), raw::transpose(left)),
        };
        let (rows, terms, columns) = (stack.shape()[1], stack.shape()[2], matrix.shape()[1]);
        let stack = self.machine.reshape(stack, &[self.count * rows, terms]);
        let shape = [self.count * rows, columns];
        let product = self.machine.execute(&Op::Matmul, vec![stack, matrix], &shape, self.dtype);
        let product = raw::reshape(product, &[self.count, rows, columns]);
        if position == 0 { product } else { raw::transpose(product) }
    }

    /// An axis that only this operand and the result have, and where it is in each.
    fn free_axis(&self, position: usize) -> Option<(usize, usize)> {
        let shapes: Vec<&[usize]> = self.shapes.iter().map(Vec::as_slice).collect();
        (0..shapes[position].len()).find_map(|axis| {
            let flow = follow(self.op, &shapes, self.shape, position, axis)?;
            (flow.operands.iter().flatten().count() == 1).then_some((axis, flow.result?))
        })
    }

    /// Runs the operation once, with the directions merged into a free axis.
    fn folded(&self, mut tensors: Vec<Raw>, position: usize, from: usize, to: usize) -> Raw {
        let longer = |shape: &[usize], axis| raw::resized(shape, axis, shape[axis] * self.count);
        let stack = raw::move_axis(tensors.remove(position), 0, from);
        tensors
            .insert(position, self.machine.reshape(stack, &longer(&self.shapes[position], from)));
        let result = self.machine.execute(self.op, tensors, &longer(self.shape, to), self.dtype);
        let apart = [&self.shape[..to], &[self.count], &self.shape[to..]].concat();
        raw::move_axis(raw::reshape(result, &apart), to, 0)
    }

    fn one_by_one(&self, tensors: &[Raw]) -> Raw {
        let direction = |index: usize| {
            let operand = |(position, tensor): (usize, &Raw)| match self.stacked[position] {
                true => {
                    let one = raw::narrow(tensor.clone(), 0, index..index + 1);
                    raw::reshape(one, &self.shapes[position])
                }
                false => tensor.clone(),
            };
            let operands = tensors.iter().enumerate().map(operand).collect();
            let result = self.machine.execute(self.op, operands, self.shape, self.dtype);
            raw::reshape(result, &[&[1], self.shape].concat())
        };
        raw::cat((0..self.count).map(direction).collect(), 0)
    }
}
