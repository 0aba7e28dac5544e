//! What a node evaluates to: one tensor, or the tangents of several directions at once.

use super::Machine;
use super::fusion::{self, Deferred};
use super::sparse::Sparse;
use crate::graph::{Binary, Op, Real};
use crate::raw::{self, Dims, Raw};
use burn::backend::TensorMetadata;
use burn::tensor::DType;

#[derive(Clone)]
pub(crate) enum Value {
    /// The same for every direction.
    Plain(Raw),
    /// Zero for every direction, at no cost.
    Zero(Dims),
    /// One tensor for each direction, along a new leading axis.
    Stack(Raw),
    Sparse(Sparse),
    /// Left for the one node that reads it to compute.
    Deferred(Deferred),
}

impl Value {
    /// The shape for one direction.
    pub fn shape(&self) -> Dims {
        match self {
            Self::Plain(tensor) => raw::dims(tensor),
            Self::Zero(shape) => shape.clone(),
            Self::Stack(tensor) => tensor.shape()[1..].to_vec(),
            Self::Sparse(sparse) => sparse.shape.clone(),
            Self::Deferred(deferred) => deferred.shape().to_vec(),
        }
    }

    /// The tensor of a node that no direction reaches.
    pub fn into_plain(self) -> Raw {
        let Self::Plain(tensor) = self else { unreachable!("only tangents are not plain") };
        tensor
    }

    /// The tensor of a node that is computed from a stack.
    pub(super) fn into_stack(self) -> Raw {
        let Self::Stack(tensor) = self else { unreachable!("a stack leads to a stack") };
        tensor
    }

    fn is_zero(&self) -> bool {
        matches!(self, Self::Zero(_))
    }

    pub(super) fn is_float(&self) -> bool {
        !matches!(self, Self::Plain(tensor) if !tensor.dtype().is_float())
    }
}

impl Machine {
    /// Computes `op` for every direction. `shape` is that of the result for one.
    pub fn apply(&self, op: &Op, operands: Vec<Value>, shape: &[usize], dtype: DType) -> Value {
        self.settle(self.defer(op, operands, shape, dtype))
    }

    /// Like [`Self::apply`], but the result may be `Deferred`.
    pub fn defer(&self, op: &Op, mut operands: Vec<Value>, shape: &[usize], dtype: DType) -> Value {
        if operands.iter().any(Value::is_zero) {
            let mut floats = operands.iter().filter(|operand| operand.is_float());
            if op.is_product() || floats.all(Value::is_zero) {
                return Value::Zero(shape.to_vec());
            }
            if let Op::Binary(function @ (Binary::Add | Binary::Sub)) = op {
                let other = usize::from(operands[0].is_zero());
                let mut term = operands.swap_remove(other);
                if (*function, other) == (Binary::Sub, 1) {
                    term = self.scale(term, -1.0, dtype);
                }
                if matches!(term, Value::Deferred(_)) && term.shape() == shape {
                    return term;
                }
                return self.apply(&Op::Expand, vec![term], shape, dtype);
            }
            for operand in &mut operands {
                if let Value::Zero(shape) = operand {
                    *operand = Value::Plain(raw::full(0.into(), shape, dtype, &self.device));
                }
            }
        }
        if self.profile.is_cpu() && fusion::takes(op, &operands, dtype) {
            return self.fuse(op, operands, shape, dtype);
        }
        let operands: Vec<_> = operands.into_iter().map(|operand| self.settle(operand)).collect();
        if operands.iter().any(|operand| matches!(operand, Value::Sparse(_))) {
            self.apply_sparse(op, operands, shape, dtype)
        } else if operands.iter().any(|operand| matches!(operand, Value::Stack(_))) {
            Value::Stack(self.apply_stacked(op, operands, shape, dtype))
        } else {
            let operands = operands.into_iter().map(Value::into_plain).collect();
            Value::Plain(self.execute(op, operands, shape, dtype))
        }
    }

    pub fn scale(&self, value: Value, factor: f64, dtype: DType) -> Value {
        let shape = value.shape();
        self.apply(&Op::Scale(Real(factor)), vec![value], &shape, dtype)
    }

    /// The value's `count` directions along a leading axis, unless all are zero.
    pub fn stack(&self, value: Value, count: usize) -> Option<Raw> {
        let shape = [vec![count], value.shape()].concat();
        match value {
            Value::Plain(tensor) => Some(raw::expand(tensor, &shape)),
            Value::Zero(_) => None,
            Value::Stack(tensor) => Some(tensor),
            Value::Sparse(sparse) => Some(sparse.into_dense(self)),
            Value::Deferred(_) => self.stack(self.settle(value), count),
        }
    }
}
