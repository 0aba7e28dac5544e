//! The small set of operations that Burn's two hundred are lowered to.

use crate::raw::{Dims, Raw};
use burn::backend::ir::ScalarIr;
use burn::tensor::{IndexingUpdateOp, Slice};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// An operation. Its result's shape and type are stored beside it, in the node.
///
/// Arithmetic is on floats and broadcasts between operands of equal rank. Operations that only
/// move values take any kind of tensor.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) enum Op {
    /// The graph's source at this index.
    Input(usize),
    /// One value throughout.
    Full(ScalarIr),
    /// The identity, with no tangent.
    Hold,
    Cast,
    Unary(Unary),
    Binary(Binary),
    Scale(Real),
    Shift(Real),
    Power(Real),
    /// `[x, y]`: x where y is positive, else zero.
    Gate,
    /// `[x, mask]`: the value where the mask is set, else x.
    Fill(ScalarIr),
    /// `[x, mask, y]`: y where the mask is set, else x.
    Where,
    Reshape,
    Expand,
    Permute(Dims),
    /// An axis that is kept whole has `Slice::full()`, whatever its length.
    Slice(Vec<Slice>),
    /// `[x, values]`.
    SliceAssign(Vec<Slice>),
    Cat(usize),
    /// Over these ascending axes, which stay with length one.
    Sum(Dims),
    /// `[x, indices]`.
    Gather(usize),
    /// `[x, indices, values]`.
    Scatter(usize, IndexingUpdateOp),
    /// `[x, indices]`.
    Select(usize),
    /// `[x, indices, values]`.
    SelectAssign(usize, IndexingUpdateOp),
    Matmul,
    Conv(ConvRole, Window),
    Kernel(Kernel),
}

impl Op {
    pub fn is_elementwise(&self) -> bool {
        use Op::*;
        matches!(self, Hold | Cast | Unary(_) | Binary(_) | Scale(_) | Shift(_) | Power(_))
            || matches!(self, Gate | Fill(_) | Where)
    }

    /// Whether a zero operand makes the result zero.
    pub fn is_product(&self) -> bool {
        matches!(self, Self::Binary(Binary::Mul) | Self::Gate | Self::Matmul | Self::Conv(..))
    }

    /// Whether a strided back end does this without touching the values.
    pub fn is_view(&self) -> bool {
        matches!(self, Self::Hold | Self::Reshape | Self::Expand | Self::Permute(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Unary {
    Exp,
    Log,
    Log1p,
    Sqrt,
    Recip,
    Abs,
    Erf,
    Sin,
    Cos,
    Tan,
    Sinh,
    Cosh,
    Tanh,
    Asin,
    Acos,
    Atan,
    Asinh,
    Acosh,
    Atanh,
    Relu,
    Sigmoid,
    LogSigmoid,
    Sign,
    Round,
    Floor,
    Ceil,
    Trunc,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Pow,
    Atan2,
    Hypot,
}

/// A convolution ties three tensors together; this names the one computed from the other two.
/// A transposed convolution is the `Input` of an ordinary one.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub(crate) enum ConvRole {
    /// From `[input, weight]`.
    Output,
    /// From `[output, weight]`.
    Input,
    /// From `[input, output]`.
    Weight,
}

/// A convolution's geometry, with one entry for each spatial axis.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Window {
    pub stride: Dims,
    pub padding: Vec<(usize, usize)>,
    pub dilation: Dims,
    pub groups: usize,
}

/// A float that can be hashed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Real(pub f64);

impl Hash for Real {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

/// Computes a result of the given shape.
pub(crate) type KernelFn = dyn Fn(Vec<Raw>, &[usize]) -> Raw + Send + Sync;

/// One of Burn's operations that no rewrite needs to look into.
#[derive(Clone)]
pub(crate) struct Kernel {
    pub name: &'static str,
    /// Whether it is linear in its float operands taken together. If not, it has no tangent rule.
    pub linear: bool,
    /// The axes that it mixes. Along the others, operands and result line up index by index.
    pub mixes: std::ops::Range<usize>,
    pub run: Arc<KernelFn>,
}

impl std::fmt::Debug for Kernel {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.run, &other.run)
    }
}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
