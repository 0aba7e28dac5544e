//! One graph operation on real tensors.

use super::flex::Formula;
use crate::graph::{Binary, Op, Real, Unary};
use crate::raw::{self, Dims, Raw, by_kind};
use burn::backend::ops::{ActivationOps, BoolTensorOps, FloatTensorOps, IntTensorOps};
use burn::backend::{Dispatch, Dispatch as B, TensorMetadata};
use burn::tensor::{DType, Device};
use burn_nystrom_device::Profile;

/// Where a graph runs.
#[derive(Clone, Debug)]
pub(crate) struct Machine {
    pub device: Device,
    pub profile: Profile,
}

impl Machine {
    pub fn new(device: Device) -> Self {
        Self { profile: Profile::of(&device), device }
    }

    /// How many pieces of work are worth running at once.
    pub fn threads(&self) -> usize {
        self.profile.lanes()
    }

    /// The same values in another shape, which for a strided view takes a copy.
    pub(super) fn reshape(&self, tensor: Raw, shape: &[usize]) -> Raw {
        let copies = tensor.shape().as_slice() != shape && Formula::copies(&tensor);
        raw::reshape(if copies { Formula::contiguous(tensor, self) } else { tensor }, shape)
    }

    /// Computes `op`, whose result has `shape` and `dtype`. An operand that nothing else holds may
    /// be overwritten.
    pub fn execute(&self, op: &Op, operands: Vec<Raw>, shape: &[usize], dtype: DType) -> Raw {
        let mut operands = operands.into_iter();
        let mut next = || operands.next().expect("an operation has its operands");
        let whole = |operand: Raw| raw::expand(operand, shape);
        let result = match op {
            Op::Input(_) => unreachable!("inputs are bound, not computed"),
            Op::Full(value) => raw::full((*value).into(), shape, dtype, &self.device),
            Op::Hold => next(),
            Op::Cast => raw::cast(next(), dtype),
            Op::Unary(function) => unary(*function)(next()),
            Op::Binary(function) => binary(*function)(next(), next()),
            Op::Scale(Real(factor)) => B::float_mul_scalar(next(), (*factor).into()),
            Op::Shift(Real(term)) => B::float_add_scalar(next(), (*term).into()),
            Op::Power(Real(exponent)) => B::float_powf_scalar(next(), (*exponent).into()),
            Op::Gate => {
                let (x, gate) = (whole(next()), whole(next()));
                B::relu_backward(gate, x)
            }
            Op::Fill(value) => {
                let (x, mask, value) = (whole(next()), whole(next()), (*value).into());
                by_kind!(dtype, float_mask_fill | int_mask_fill | bool_mask_fill(x, mask, value))
            }
            Op::Where => {
                let (x, mask, y) = (whole(next()), whole(next()), whole(next()));
                by_kind!(dtype, float_mask_where | int_mask_where | bool_mask_where(x, mask, y))
            }
            Op::Reshape => self.reshape(next(), shape),
            Op::Expand => whole(next()),
            Op::Permute(axes) => raw::permute(next(), axes),
            Op::Slice(slices) => raw::slice(next(), slices),
            Op::SliceAssign(slices) => by_kind!(
                dtype,
                float_slice_assign | int_slice_assign | bool_slice_assign(next(), slices, next())
            ),
            Op::Cat(axis) => raw::cat(operands.collect(), *axis),
            Op::Sum(axes) => raw::reshape(sum(next(), axes), shape),
            Op::Gather(_) | Op::Scatter(..) | Op::Select(_) | Op::SelectAssign(..) => {
                raw::reshape(index(op, operands.collect(), dtype), shape)
            }
            Op::Matmul => self.matmul(next(), next()),
            Op::Conv(role, window) => self.conv(*role, window, next(), next(), shape),
            Op::Kernel(kernel) => (kernel.run)(operands.collect(), shape),
        };
        self.profile.admit(result)
    }
}

/// Sums each run of neighbouring axes in one pass, innermost first.
fn sum(mut x: Raw, axes: &[usize]) -> Raw {
    let mut shape: Dims = raw::dims(&x);
    for run in axes.chunk_by(|axis, next| axis + 1 == *next).rev() {
        let (first, end) = (run[0], run[run.len() - 1] + 1);
        let parts = [&shape[..first], &shape[first..end], &shape[end..]].map(raw::elements);
        let merged = if parts[2] == 1 { &parts[..2] } else { &parts };
        x = B::float_sum_dim(raw::reshape(x, merged), 1);
        shape[first..end].fill(1);
    }
    x
}

/// The four operations that take indices.
fn index(op: &Op, operands: Vec<Raw>, dtype: DType) -> Raw {
    if dtype.is_bool() {
        // Flex mislabels the booleans that it indexes as bytes. As integers, a sum is their `or`.
        let integer = |x: Raw| if x.dtype().is_bool() { raw::cast(x, DType::I32) } else { x };
        let result = index(op, operands.into_iter().map(integer).collect(), DType::I32);
        return B::int_not_equal_elem(result, 0.into(), dtype.into());
    }
    let mut operands = operands.into_iter();
    let mut next = || operands.next().expect("an operation has its operands");
    let float = dtype.is_float();
    match *op {
        Op::Select(axis) => {
            (if float { B::float_select } else { B::int_select })(next(), axis, next())
        }
        Op::SelectAssign(axis, update) => {
            let assign = if float { B::float_select_assign } else { B::int_select_assign };
            assign(next(), axis, next(), next(), update)
        }
        Op::Gather(axis) => {
            let (axis, [x, at]) = as_matrices(axis, [next(), next()]);
            (if float { B::float_gather } else { B::int_gather })(axis, x, at)
        }
        Op::Scatter(axis, update) => {
            let (axis, [x, at, values]) = as_matrices(axis, [next(), next(), next()]);
            (if float { B::float_scatter } else { B::int_scatter })(axis, x, at, values, update)
        }
        _ => unreachable!("it takes no indices"),
    }
}

/// Indexing along the last axis is fastest on matrices.
fn as_matrices<const N: usize>(axis: usize, tensors: [Raw; N]) -> (usize, [Raw; N]) {
    if axis + 1 != tensors[0].rank() || axis < 2 {
        return (axis, tensors);
    }
    let matrix = |tensor: Raw| {
        let shape = raw::dims(&tensor);
        raw::reshape(tensor, &[raw::elements(&shape[..axis]), shape[axis]])
    };
    (1, tensors.map(matrix))
}

fn unary(function: Unary) -> fn(Raw) -> Raw {
    use Unary::*;
    match function {
        Exp => B::float_exp,
        Log => B::float_log,
        Log1p => B::float_log1p,
        Sqrt => B::float_sqrt,
        Recip => B::float_recip,
        Abs => B::float_abs,
        Erf => B::float_erf,
        Sin => B::float_sin,
        Cos => B::float_cos,
        Tan => B::float_tan,
        Sinh => B::float_sinh,
        Cosh => B::float_cosh,
        Tanh => B::float_tanh,
        Asin => B::float_asin,
        Acos => B::float_acos,
        Atan => B::float_atan,
        Asinh => B::float_asinh,
        Acosh => B::float_acosh,
        Atanh => B::float_atanh,
        Relu => B::relu,
        Sigmoid => B::sigmoid,
        LogSigmoid => B::log_sigmoid,
        Sign => B::float_sign,
        Round => B::float_round,
        Floor => B::float_floor,
        Ceil => B::float_ceil,
        Trunc => B::float_trunc,
    }
}

fn binary(function: Binary) -> fn(Raw, Raw) -> Raw {
    use Binary::*;
    match function {
        Add => B::float_add,
        Sub => B::float_sub,
        Mul => B::float_mul,
        Div => B::float_div,
        Rem => B::float_remainder,
        Pow => B::float_powf,
        Atan2 => B::float_atan2,
        Hypot => B::float_hypot,
    }
}
