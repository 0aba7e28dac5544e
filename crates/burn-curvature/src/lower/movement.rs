//! Operations that every kind of tensor has: shapes, indexing, masks and creation.

use super::discrete::Comparison;
use super::{EVERY_AXIS, Site, kernel, only};
use crate::graph::{Op, Var};
use crate::raw::{self, by_kind};
use burn::backend::ir::{BaseOperationIr, ScalarIr, TensorIr};
use burn::backend::ops::{BoolTensorOps, FloatTensorOps, IntTensorOps};
use burn::backend::{Dispatch, TensorMetadata};
use burn::tensor::IndexingUpdateOp::{Add, Assign};

impl<'g> Site<'g, '_> {
    pub(super) fn movement(&self, op: &BaseOperationIr) -> Var<'g> {
        use BaseOperationIr::*;
        let (shape, dtype) = (self.shape(), self.out.dtype);
        match op {
            Reshape(op) => self.arg(&op.input).reshape(&shape),
            Expand(op) => self.arg(&op.input).expand(&shape),
            SwapDims(op) => self.arg(&op.input).swap(op.dim1, op.dim2),
            Permute(op) => self.arg(&op.input).permute(&op.axes),
            Cast(op) => self.arg(&op.input).cast(dtype),
            Slice(op) => self.arg(&op.tensor).slice(&op.ranges),
            SliceAssign(op) => {
                let slices = self.arg(&op.tensor).canonical(&op.ranges);
                self.node(Op::SliceAssign(slices), &[&op.tensor, &op.value])
            }
            Cat(op) => {
                let parts: Vec<_> = op.tensors.iter().map(|part| self.arg(part)).collect();
                Var::cat(&parts, op.dim)
            }
            RepeatDim(op) if op.tensor.shape[op.dim] == 1 => self.arg(&op.tensor).expand(&shape),
            RepeatDim(op) => {
                let (outer, inner) = op.tensor.shape.split_at(op.dim);
                let (outer, inner) = (raw::elements(outer), raw::elements(inner));
                let once = self.arg(&op.tensor).reshape(&[outer, 1, inner]);
                once.expand(&[outer, op.times, inner]).reshape(&shape)
            }
            Flip(op) => {
                let axes = op.axes.clone();
                let first = axes.iter().min().copied().unwrap_or(0);
                self.linear("flip", first..usize::MAX, [&op.input], move |[x], _| {
                    by_kind!(x.dtype(), float_flip | int_flip | bool_flip(x, &axes))
                })
            }
            Unfold(op) => {
                let (axis, size, step) = (op.dim, op.size, op.step);
                self.linear("unfold", only(axis), [&op.input], move |[x], _| {
                    by_kind!(
                        x.dtype(),
                        float_unfold | int_unfold | bool_unfold(x, axis, size, step)
                    )
                })
            }

            Gather(op) => self.arg(&op.tensor).gather(op.dim, self.arg(&op.indices)),
            Select(op) => self.node(Op::Select(op.dim), &[&op.tensor, &op.indices]),
            Scatter(op) => {
                self.node(Op::Scatter(op.dim, op.update), &[&op.tensor, &op.indices, &op.value])
            }
            SelectAssign(op) => self
                .node(Op::SelectAssign(op.dim, op.update), &[&op.tensor, &op.indices, &op.value]),
            GatherNd(op) => {
                self.linear("gather_nd", EVERY_AXIS, [&op.data, &op.indices], move |[x, at], _| {
                    let gather = match dtype.is_float() {
                        true => Dispatch::float_gather_nd,
                        false => Dispatch::int_gather_nd,
                    };
                    gather(x, at)
                })
            }
            ScatterNd(op) => {
                let update = op.reduction;
                let scatter = match dtype.is_float() {
                    true => Dispatch::float_scatter_nd,
                    false => Dispatch::int_scatter_nd,
                };
                let run =
                    move |[x, at, values]: [_; 3], _: &[usize]| scatter(x, at, values, update);
                let linear = matches!(update, Add | Assign);
                let scatter = kernel("scatter_nd with Mul, Min or Max", linear, EVERY_AXIS, run);
                self.node(scatter, &[&op.data, &op.indices, &op.values])
            }
            MaskFill(op) => {
                self.arg(&op.tensor).elementwise(Op::Fill(op.value), &[self.arg(&op.mask)])
            }
            MaskWhere(op) => self
                .arg(&op.tensor)
                .elementwise(Op::Where, &[self.arg(&op.mask), self.arg(&op.value)]),

            Empty(_) | Zeros(_) => self.builder.full(ScalarIr::new(0, &dtype), &shape, dtype),
            Ones(_) => self.builder.full(ScalarIr::new(1, &dtype), &shape, dtype),

            Equal(op) => self.compare_tensors(Comparison::Equal, op),
            NotEqual(op) => self.compare_tensors(Comparison::NotEqual, op),
            EqualElem(op) => self.compare_scalar(Comparison::Equal, op),
            NotEqualElem(op) => self.compare_scalar(Comparison::NotEqual, op),
            All(op) => self.quantify(&op.input, None, true),
            Any(op) => self.quantify(&op.input, None, false),
            AllDim(op) => self.quantify(&op.input, Some(op.axis), true),
            AnyDim(op) => self.quantify(&op.input, Some(op.axis), false),
        }
    }

    /// Whether all, or any, of the elements are not zero.
    fn quantify(&self, input: &TensorIr, axis: Option<usize>, all: bool) -> Var<'g> {
        let dtype = self.out.dtype.into();
        self.opaque("all or any", axis.map_or(EVERY_AXIS, only), [input], move |[x]| {
            let x = match x.dtype() {
                kind if kind.is_bool() => x,
                kind if kind.is_float() => Dispatch::float_not_equal_elem(x, 0.into(), dtype),
                _ => Dispatch::int_not_equal_elem(x, 0.into(), dtype),
            };
            match (all, axis) {
                (true, None) => Dispatch::bool_all(x),
                (false, None) => Dispatch::bool_any(x),
                (true, Some(axis)) => Dispatch::bool_all_dim(x, axis),
                (false, Some(axis)) => Dispatch::bool_any_dim(x, axis),
            }
        })
    }
}
