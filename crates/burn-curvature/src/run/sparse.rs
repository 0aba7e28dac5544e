//! Tangents of sampled columns, kept sparse for as long as the operations allow.
//!
//! A column's tangent starts as a single one in a weight. After that layer it fills one unit or one
//! channel, and it stays there through activations and poolings. Only the next layer spreads it.

use super::{Machine, Value, flex};
use crate::graph::{Binary, Op, follow};
use crate::raw::{self, Dims, Raw};
use burn::backend::TensorMetadata;
use burn::tensor::{DType, TensorData};
use std::sync::Arc;

/// One index for each direction.
type Picks = Arc<[usize]>;

/// A stack in which each direction is zero but for one index of some axes.
#[derive(Clone)]
pub(crate) struct Sparse {
    /// The shape for one direction.
    pub shape: Dims,
    /// For each axis, the index at which each direction is not zero, if it is sparse.
    picks: Vec<Option<Picks>>,
    /// The stack, with length one along the sparse axes.
    values: Raw,
}

impl Sparse {
    /// Tensors of `shape` with a single one, at each of these row-major `indices`.
    pub fn units(indices: &[usize], shape: &[usize], dtype: DType, machine: &Machine) -> Value {
        Self::at(indices, shape, raw::full(1.into(), &[indices.len()], dtype, &machine.device))
    }

    /// Tensors of `shape` with one of `values` each, at these row-major `indices`.
    fn at(indices: &[usize], shape: &[usize], values: Raw) -> Value {
        let picks = (0..shape.len()).map(|axis| {
            let stride = raw::elements(&shape[axis + 1..]);
            let along = indices.iter().map(|index| index / stride % shape[axis]);
            (shape[axis] > 1).then(|| along.collect())
        });
        let values =
            raw::reshape(values, &raw::resized(&vec![1; shape.len() + 1], 0, indices.len()));
        Self { shape: shape.to_vec(), picks: picks.collect(), values }.into_value()
    }

    /// The row-major index of each direction's one element, if each has only one.
    fn single_elements(&self) -> Option<Vec<usize>> {
        let mut indices = vec![0; self.values.shape()[0]];
        for (picks, length) in self.picks.iter().zip(&self.shape).filter(|(_, length)| **length > 1)
        {
            for (index, pick) in indices.iter_mut().zip(picks.as_deref()?) {
                *index = *index * length + pick;
            }
        }
        Some(indices)
    }

    fn into_value(self) -> Value {
        let sparse = self.picks.iter().any(Option::is_some);
        if sparse { Value::Sparse(self) } else { Value::Stack(self.values) }
    }

    /// Writes out the zeros along one axis.
    fn spread(mut self, axis: usize, machine: &Machine) -> Self {
        let Some(picks) = self.picks[axis].take() else { return self };
        let length = self.shape[axis];
        let mut shape = vec![1; self.shape.len() + 1];
        (shape[0], shape[axis + 1]) = (picks.len(), length);
        let selector = raw::one_hot(&picks, length, self.values.dtype(), &machine.device);
        let (dtype, spread) =
            (selector.dtype(), raw::resized(&self.values.shape()[1..], axis, length));
        let factors = [self.values, raw::reshape(selector, &shape)].map(Value::Stack).into();
        self.values = machine.apply(&Op::Binary(Binary::Mul), factors, &spread, dtype).into_stack();
        self
    }

    pub fn into_dense(self, machine: &Machine) -> Raw {
        (0..self.shape.len()).rev().fold(self, |sparse, axis| sparse.spread(axis, machine)).values
    }
}

impl Machine {
    /// At least one operand is `Sparse`, and none is `Zero`.
    pub(super) fn apply_sparse(
        &self,
        op: &Op,
        mut operands: Vec<Value>,
        shape: &[usize],
        dtype: DType,
    ) -> Value {
        // The result is as sparse as an operand that it is proportional to.
        if !op.is_product() && operands.iter().filter(|operand| operand.is_float()).count() > 1 {
            let dense = |operand| match operand {
                Value::Sparse(sparse) => Value::Stack(sparse.into_dense(self)),
                other => other,
            };
            return self.apply(op, operands.into_iter().map(dense).collect(), shape, dtype);
        }

        let owned: Vec<Dims> = operands.iter().map(Value::shape).collect();
        let shapes: Vec<&[usize]> = owned.iter().map(Vec::as_slice).collect();
        let position = operands.iter().position(|x| matches!(x, Value::Sparse(_)));
        let position = position.expect("one is sparse");
        let placeholder = Value::Zero(Dims::new());
        let Value::Sparse(mut sparse) = std::mem::replace(&mut operands[position], placeholder)
        else {
            unreachable!("it was just found")
        };

        if *op == Op::Reshape
            && let Some(indices) = sparse.single_elements()
        {
            return Sparse::at(&indices, shape, sparse.values);
        }

        let mut result_picks = vec![None; shape.len()];
        let mut compact = shape.to_vec();
        for axis in 0..sparse.shape.len() {
            let Some(picks) = sparse.picks[axis].clone() else { continue };
            // The other operands that share the axis are cut down to the same indices, once each.
            let flow = follow(op, &shapes, shape, position, axis).filter(|flow| {
                let sharing = flow.operands.iter().zip(&operands).filter(|(at, _)| at.is_some());
                flow.result.is_none_or(|to| shape[to] == sparse.shape[axis])
                    && sharing.into_iter().all(|(_, operand)| !matches!(operand, Value::Stack(_)))
            });
            let Some(flow) = flow else {
                sparse = sparse.spread(axis, self);
                continue;
            };
            for (operand, axis) in operands.iter_mut().zip(flow.operands) {
                if let (Value::Plain(tensor), Some(axis)) = (&*operand, axis) {
                    *operand = Value::Stack(self.pick(tensor.clone(), axis, &picks));
                }
            }
            if let Some(to) = flow.result {
                (compact[to], result_picks[to]) = (1, Some(picks));
            }
        }
        operands[position] = Value::Stack(sparse.values);
        let values = self.apply(op, operands, &compact, dtype).into_stack();
        Sparse { shape: shape.to_vec(), picks: result_picks, values }.into_value()
    }

    /// A stack of the tensor's cross-sections at `picks`, each of length one along `axis`.
    fn pick(&self, tensor: Raw, axis: usize, picks: &[usize]) -> Raw {
        if let Some(sections) = flex::sections(&tensor, axis, picks, self) {
            return sections;
        }
        let shape = raw::dims(&tensor);
        let indices: Vec<i32> = picks.iter().map(|&index| index as i32).collect();
        let indices = raw::from_data(TensorData::new(indices, [picks.len()]), &self.device);
        let (picked, dtype) = (raw::resized(&shape, axis, picks.len()), tensor.dtype());
        let sections = self.execute(&Op::Select(axis), vec![tensor, indices], &picked, dtype);
        let sections = raw::move_axis(sections, axis, 0);
        raw::reshape(sections, &[vec![picks.len()], raw::resized(&shape, axis, 1)].concat())
    }
}
