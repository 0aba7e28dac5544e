//! Operations that give integers or booleans, and so have no derivative.

use super::{EVERY_AXIS, POINTWISE, Site, kernel, only};
use crate::graph::{Var, broadcast};
use crate::raw::{self, Raw};
use burn::backend::ir::{
    BinaryOpIr, BoolOperationIr, IntOperationIr, NumericOperationIr, ScalarOpIr, TensorIr,
};
use burn::backend::ops::{BoolTensorOps, FloatTensorOps, IntTensorOps};
use burn::backend::{Dispatch as B, Scalar, TensorMetadata};
use burn::tensor::DType;

#[derive(Clone, Copy)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Greater,
    GreaterEqual,
    Lower,
    LowerEqual,
}

/// Which indices along an axis are wanted.
#[derive(Clone, Copy)]
pub(super) enum Ranking {
    Largest,
    Smallest,
    Top(usize),
    Sorted { descending: bool },
}

impl<'g> Site<'g, '_> {
    pub(super) fn compare(&self, comparison: Comparison, a: Var<'g>, b: Var<'g>) -> Var<'g> {
        use Comparison::*;
        let dtype = match self.out.dtype {
            DType::Bool(_) => self.out.dtype,
            _ => self.device.settings().bool_dtype.into(),
        };
        let run = move |[a, b]: [Raw; 2], shape: &[usize]| {
            let (a, b) = (raw::expand(a, shape), raw::expand(b, shape));
            let compare = match (comparison, a.dtype().is_float()) {
                (Equal, _) if a.dtype().is_bool() => return B::bool_equal(a, b),
                (NotEqual, _) if a.dtype().is_bool() => return B::bool_not_equal(a, b),
                (Equal, true) => B::float_equal,
                (Equal, false) => B::int_equal,
                (NotEqual, true) => B::float_not_equal,
                (NotEqual, false) => B::int_not_equal,
                (Greater, true) => B::float_greater,
                (Greater, false) => B::int_greater,
                (GreaterEqual, true) => B::float_greater_equal,
                (GreaterEqual, false) => B::int_greater_equal,
                (Lower, true) => B::float_lower,
                (Lower, false) => B::int_lower,
                (LowerEqual, true) => B::float_lower_equal,
                (LowerEqual, false) => B::int_lower_equal,
            };
            compare(a, b, dtype.into())
        };
        self.builder.node(
            kernel("compare", false, POINTWISE, run),
            &[a, b],
            &broadcast(&[a, b]),
            dtype,
        )
    }

    pub(super) fn compare_tensors(&self, comparison: Comparison, op: &BinaryOpIr) -> Var<'g> {
        self.compare(comparison, self.arg(&op.lhs), self.arg(&op.rhs))
    }

    pub(super) fn compare_scalar(&self, comparison: Comparison, op: &ScalarOpIr) -> Var<'g> {
        self.compare(comparison, self.arg(&op.lhs), self.scalar(op.rhs, &op.lhs))
    }

    /// Indices of `x` along `axis`, of type `dtype` or else the device's.
    pub(super) fn rank(
        &self,
        x: Var<'g>,
        axis: usize,
        ranking: Ranking,
        dtype: Option<DType>,
    ) -> Var<'g> {
        let dtype = dtype.unwrap_or_else(|| self.device.settings().int_dtype.into());
        let run = move |[x]: [Raw; 1], _: &[usize]| {
            let int = dtype.into();
            let indices = match (ranking, x.dtype().is_float()) {
                (Ranking::Largest, true) => B::float_argmax(x, axis, int),
                (Ranking::Largest, false) => B::int_argmax(x, axis),
                (Ranking::Smallest, true) => B::float_argmin(x, axis, int),
                (Ranking::Smallest, false) => B::int_argmin(x, axis),
                (Ranking::Top(count), true) => B::float_argtopk(x, axis, count, int),
                (Ranking::Top(count), false) => B::int_argtopk(x, axis, count),
                (Ranking::Sorted { descending }, true) => {
                    B::float_argsort(x, axis, descending, int)
                }
                (Ranking::Sorted { descending }, false) => B::int_argsort(x, axis, descending),
            };
            raw::cast(indices, dtype)
        };
        let shape = match ranking {
            Ranking::Largest | Ranking::Smallest => raw::resized(&x.shape(), axis, 1),
            Ranking::Top(count) => raw::resized(&x.shape(), axis, count),
            Ranking::Sorted { .. } => x.shape(),
        };
        self.builder.node(kernel("rank", false, only(axis), run), &[x], &shape, dtype)
    }

    /// Arithmetic on integers, or `None` for what integers and floats do alike.
    pub(super) fn integer_arithmetic(&self, op: &NumericOperationIr) -> Option<Var<'g>> {
        use NumericOperationIr::*;
        let reduce = |input: &TensorIr, run: fn(Raw) -> Raw| {
            self.opaque("integer reduction", EVERY_AXIS, [input], move |[x]| run(x))
        };
        let along = |input: &TensorIr, axis: usize, run: fn(Raw, usize) -> Raw| {
            self.opaque("integer scan", only(axis), [input], move |[x]| run(x, axis))
        };
        Some(match op {
            Add(op) => self.pair(op, B::int_add),
            Sub(op) => self.pair(op, B::int_sub),
            Mul(op) => self.pair(op, B::int_mul),
            Div(op) => self.pair(op, B::int_div),
            Rem(op) => self.pair(op, B::int_remainder),
            Powi(op) => self.pair(op, B::int_powi),
            AddScalar(op) => self.with_scalar(op, B::int_add_scalar),
            SubScalar(op) => self.with_scalar(op, B::int_sub_scalar),
            MulScalar(op) => self.with_scalar(op, B::int_mul_scalar),
            DivScalar(op) => self.with_scalar(op, B::int_div_scalar),
            RemScalar(op) => self.with_scalar(op, B::int_remainder_scalar),
            PowiScalar(op) => self.with_scalar(op, B::int_powi_scalar),
            Abs(op) => self.single(&op.input, B::int_abs),
            Neg(op) => self.single(&op.input, B::int_neg),
            Sign(op) => self.single(&op.input, B::int_sign),
            Sum(op) => reduce(&op.input, B::int_sum),
            Mean(op) => reduce(&op.input, B::int_mean),
            Prod(op) => reduce(&op.input, B::int_prod),
            MaxAbs(op) => reduce(&op.input, B::int_max_abs),
            SumDim(op) => along(&op.input, op.axis, B::int_sum_dim),
            MeanDim(op) => along(&op.input, op.axis, B::int_mean_dim),
            ProdDim(op) => along(&op.input, op.axis, B::int_prod_dim),
            MaxAbsDim(op) => along(&op.input, op.axis, B::int_max_abs_dim),
            CumSum(op) => along(&op.input, op.axis, B::int_cumsum),
            CumProd(op) => along(&op.input, op.axis, B::int_cumprod),
            SumDims(op) => {
                let axes = op.axes.clone();
                self.opaque("integer reduction", EVERY_AXIS, [&op.input], move |[x]| {
                    axes.iter().fold(x, |x, &axis| B::int_sum_dim(x, axis))
                })
            }
            _ => return None,
        })
    }

    pub(super) fn integer(&self, op: &IntOperationIr) -> Var<'g> {
        use IntOperationIr::*;
        match op {
            IntoFloat(op) => self.arg(&op.input).cast(self.out.dtype),
            BitwiseNot(op) => self.single(&op.input, B::bitwise_not),
            BitwiseAnd(op) => self.pair(op, B::bitwise_and),
            BitwiseOr(op) => self.pair(op, B::bitwise_or),
            BitwiseXor(op) => self.pair(op, B::bitwise_xor),
            BitwiseLeftShift(op) => self.pair(op, B::bitwise_left_shift),
            BitwiseRightShift(op) => self.pair(op, B::bitwise_right_shift),
            BitwiseAndScalar(op) => self.with_scalar(op, B::bitwise_and_scalar),
            BitwiseOrScalar(op) => self.with_scalar(op, B::bitwise_or_scalar),
            BitwiseXorScalar(op) => self.with_scalar(op, B::bitwise_xor_scalar),
            BitwiseLeftShiftScalar(op) => self.with_scalar(op, B::bitwise_left_shift_scalar),
            BitwiseRightShiftScalar(op) => self.with_scalar(op, B::bitwise_right_shift_scalar),
            Matmul(op) => self
                .opaque("int_matmul", EVERY_AXIS, [&op.lhs, &op.rhs], |[a, b]| B::int_matmul(a, b)),
        }
    }

    pub(super) fn boolean(&self, op: &BoolOperationIr) -> Var<'g> {
        use BoolOperationIr::*;
        match op {
            IntoFloat(op) | IntoInt(op) => self.arg(&op.input).cast(self.out.dtype),
            Not(op) => self.single(&op.input, B::bool_not),
            And(op) => self.pair(op, B::bool_and),
            Or(op) => self.pair(op, B::bool_or),
            Xor(op) => self.pair(op, B::bool_xor),
        }
    }

    fn single(&self, input: &TensorIr, run: fn(Raw) -> Raw) -> Var<'g> {
        self.opaque("pointwise", POINTWISE, [input], move |[x]| run(x))
    }

    fn pair(&self, op: &BinaryOpIr, run: fn(Raw, Raw) -> Raw) -> Var<'g> {
        self.opaque("pointwise", POINTWISE, [&op.lhs, &op.rhs], move |[a, b]| run(a, b))
    }

    fn with_scalar(&self, op: &ScalarOpIr, run: fn(Raw, Scalar) -> Raw) -> Var<'g> {
        let scalar = op.rhs.into();
        self.opaque("pointwise", POINTWISE, [&op.lhs], move |[x]| run(x, scalar))
    }
}
