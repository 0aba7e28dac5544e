//! Building a graph. Constructors simplify as they go, and equal nodes are shared.
//!
//! Broadcasts sink below arithmetic, constants fold into scalar operations, and chains of reshapes,
//! permutations and scalings collapse. That removes the products with ones and the recomputed
//! activations of a recorded backward pass.

use super::{Binary, Graph, Id, Node, Op, Real, Source, Stage, Unary};
use crate::raw::{self, Dims};
use burn::backend::ir::ScalarIr;
use burn::tensor::{DType, Slice};
use std::cell::{Ref, RefCell};
use std::collections::HashMap;
use std::ops::Range;

#[derive(Default)]
pub(crate) struct Builder {
    graph: RefCell<Graph>,
    known: RefCell<HashMap<Node, Id>>,
}

/// A node of a graph under construction.
#[derive(Clone, Copy)]
pub(crate) struct Var<'g> {
    pub builder: &'g Builder,
    pub id: Id,
}

impl Builder {
    pub fn graph(&self) -> Ref<'_, Graph> {
        self.graph.borrow()
    }

    pub fn finish(self) -> Graph {
        self.graph.into_inner()
    }

    pub fn var(&self, id: Id) -> Var<'_> {
        Var { builder: self, id }
    }

    fn intern(&self, node: Node) -> Var<'_> {
        let id = *self.known.borrow_mut().entry(node).or_insert_with_key(|node| {
            let nodes = &mut self.graph.borrow_mut().nodes;
            nodes.push(node.clone());
            nodes.len() - 1
        });
        self.var(id)
    }

    /// A node as given.
    pub fn node(&self, op: Op, inputs: &[Var], shape: &[usize], dtype: DType) -> Var<'_> {
        // A constant that gets written into is filled once, not broadcast on each run.
        if let Op::Scatter(..) | Op::SelectAssign(..) | Op::SliceAssign(_) = op
            && inputs[0].op() == Op::Expand
            && let full @ Op::Full(_) = inputs[0].compact().op()
        {
            let filled = self.node(full, &[], shape, dtype);
            return self.node(op, &[&[filled], &inputs[1..]].concat(), shape, dtype);
        }
        let stage = inputs.iter().map(|input| input.node().stage).max().unwrap_or(Stage::Data);
        let inputs = inputs.iter().map(|input| input.id).collect();
        self.intern(Node { op, inputs, shape: shape.to_vec(), dtype: raw::widened(dtype), stage })
    }

    pub fn input(&self, source: Source, shape: &[usize], dtype: DType) -> Var<'_> {
        let stage = match source {
            Source::Weight(_) => Stage::Weights,
            Source::Tangent(_) => Stage::Tangent,
            _ => Stage::Data,
        };
        let op = Op::Input(self.graph().sources.len());
        self.graph.borrow_mut().sources.push(source);
        let dtype = raw::widened(dtype);
        self.intern(Node { op, inputs: Vec::new(), shape: shape.to_vec(), dtype, stage })
    }

    pub fn full(&self, value: ScalarIr, shape: &[usize], dtype: DType) -> Var<'_> {
        self.node(Op::Full(value), &[], &vec![1; shape.len()], dtype).expand(shape)
    }
}

impl<'g> Var<'g> {
    pub fn node(self) -> Ref<'g, Node> {
        Ref::map(self.builder.graph(), |graph| &graph.nodes[self.id])
    }

    pub fn shape(self) -> Dims {
        self.node().shape.clone()
    }

    pub fn rank(self) -> usize {
        self.node().shape.len()
    }

    pub fn dtype(self) -> DType {
        self.node().dtype
    }

    pub fn op(self) -> Op {
        self.node().op.clone()
    }

    pub fn operand(self, position: usize) -> Self {
        self.builder.var(self.node().inputs[position])
    }

    pub fn as_constant(self) -> Option<f64> {
        self.builder.graph().constant(self.id)
    }

    /// A constant of this type and shape.
    pub fn filled(self, value: f64) -> Self {
        self.builder.full(ScalarIr::Float(value), &self.shape(), self.dtype())
    }

    /// `op` of this node and `others`, in this node's type.
    pub fn apply(self, op: Op, others: &[Self], shape: &[usize]) -> Self {
        self.builder.node(op, &[&[self], others].concat(), shape, self.dtype())
    }

    /// The node before it was broadcast.
    pub fn compact(self) -> Self {
        if self.op() == Op::Expand { self.operand(0) } else { self }
    }

    /// An elementwise operation, done before any of its operands is broadcast.
    pub fn elementwise(self, op: Op, others: &[Self]) -> Self {
        let operands = [&[self], others].concat();
        let compact: Vec<_> = operands.iter().map(|operand| operand.compact()).collect();
        let result = compact[0].apply(op, &compact[1..], &broadcast(&compact));
        result.expand(&broadcast(&operands))
    }

    /// Whether a rewrite may change this node's rounding. Data often feeds `floor` or an equality,
    /// where the last bit counts.
    fn may_round(self) -> bool {
        self.node().stage > Stage::Data
    }

    pub fn hold(self) -> Self {
        let stage = self.node().stage;
        if stage == Stage::Data { self } else { self.elementwise(Op::Hold, &[]) }
    }

    pub fn cast(self, dtype: DType) -> Self {
        if raw::widened(dtype) == self.dtype() {
            return self;
        }
        let compact = self.compact();
        self.builder.node(Op::Cast, &[compact], &compact.shape(), dtype).expand(&self.shape())
    }

    pub fn unary(self, function: Unary) -> Self {
        self.elementwise(Op::Unary(function), &[])
    }

    pub fn scale(self, factor: f64) -> Self {
        match (self.as_constant(), self.compact().op()) {
            _ if factor == 1.0 => self,
            (Some(value), _) => self.filled(value * factor),
            (_, Op::Scale(Real(first))) if self.may_round() => {
                self.compact().operand(0).scale(first * factor).expand(&self.shape())
            }
            _ => self.elementwise(Op::Scale(Real(factor)), &[]),
        }
    }

    pub fn shift(self, term: f64) -> Self {
        match self.as_constant() {
            _ if term == 0.0 => self,
            Some(value) => self.filled(value + term),
            None => self.elementwise(Op::Shift(Real(term)), &[]),
        }
    }

    pub fn power(self, exponent: f64) -> Self {
        match exponent {
            0.0 => self.filled(1.0),
            1.0 => self,
            2.0 => self * self,
            3.0 => self * self * self,
            0.5 => self.unary(Unary::Sqrt),
            -1.0 => self.unary(Unary::Recip),
            -2.0 => (self * self).unary(Unary::Recip),
            _ => self.elementwise(Op::Power(Real(exponent)), &[]),
        }
    }

    pub fn binary(self, function: Binary, other: Self) -> Self {
        use Binary::*;
        let negated = |term: Self| term.op() == Op::Scale(Real(-1.0));
        let result = match (function, self.as_constant(), other.as_constant()) {
            (Add, _, Some(term)) => self.shift(term),
            (Sub, _, Some(term)) => self.shift(-term),
            (Mul, _, Some(factor)) => self.scale(factor),
            (Div, Some(dividend), Some(divisor)) => self.filled(dividend / divisor),
            (Div, _, Some(divisor)) if self.may_round() => self.scale(divisor.recip()),
            (Pow, _, Some(exponent)) => self.power(exponent),
            (Add | Mul, Some(_), _) => other.binary(function, self),
            (Sub, Some(term), _) => other.scale(-1.0).shift(term),
            (Add, ..) if negated(other) => self - other.operand(0),
            (Add, ..) if negated(self) => other - self.operand(0),
            (Add | Mul, ..) if other.id < self.id => other.binary(function, self),
            _ => self.elementwise(Op::Binary(function), &[other]),
        };
        result.expand(&broadcast(&[self, other]))
    }

    pub fn expand(self, shape: &[usize]) -> Self {
        if self.shape() == shape {
            return self;
        }
        let compact = self.compact();
        let padded = [vec![1; shape.len() - self.rank()], compact.shape()].concat();
        let compact = compact.reshape(&padded);
        if padded == shape { compact } else { compact.apply(Op::Expand, &[], shape) }
    }

    pub fn reshape(self, shape: &[usize]) -> Self {
        match self.op() {
            _ if self.shape() == shape => self,
            Op::Reshape => self.operand(0).reshape(shape),
            Op::Full(value) => self.builder.full(value, shape, self.dtype()),
            Op::Expand if raw::elements(&self.compact().shape()) == 1 => {
                self.compact().reshape(&vec![1; shape.len()]).expand(shape)
            }
            _ => self.apply(Op::Reshape, &[], shape),
        }
    }

    pub fn permute(self, axes: &[usize]) -> Self {
        let before = self.shape();
        let shape: Dims = axes.iter().map(|&axis| before[axis]).collect();
        match self.op() {
            _ if axes.is_sorted() => self,
            Op::Permute(first) => {
                self.operand(0).permute(&axes.iter().map(|&axis| first[axis]).collect::<Dims>())
            }
            Op::Expand => self.compact().permute(axes).expand(&shape),
            _ if axes.iter().filter(|&&axis| before[axis] != 1).is_sorted() => self.reshape(&shape),
            _ => self.apply(Op::Permute(axes.to_vec()), &[], &shape),
        }
    }

    pub fn swap(self, first: usize, second: usize) -> Self {
        let mut axes: Dims = (0..self.rank()).collect();
        axes.swap(first, second);
        self.permute(&axes)
    }

    /// `slices` for every axis, with `Slice::full()` wherever nothing is cut.
    pub fn canonical(self, slices: &[Slice]) -> Vec<Slice> {
        let canonical = |(axis, length): (usize, usize)| match slices.get(axis) {
            Some(slice) if slice.step != 1 || slice.output_size(length) != length => *slice,
            _ => Slice::full(),
        };
        self.shape().into_iter().enumerate().map(canonical).collect()
    }

    pub fn slice(self, slices: &[Slice]) -> Self {
        let slices = self.canonical(slices);
        if slices.iter().all(|slice| *slice == Slice::full()) {
            return self;
        }
        let lengths = slices.iter().zip(self.shape());
        let shape: Dims = lengths.map(|(slice, length)| slice.output_size(length)).collect();
        self.apply(Op::Slice(slices), &[], &shape)
    }

    pub fn narrow(self, axis: usize, range: Range<usize>) -> Self {
        self.slice(&raw::slices_along(self.rank(), axis, range))
    }

    pub fn cat(parts: &[Self], axis: usize) -> Self {
        let length = parts.iter().map(|part| part.shape()[axis]).sum();
        let shape = raw::resized(&parts[0].shape(), axis, length);
        if parts.len() == 1 { parts[0] } else { parts[0].apply(Op::Cat(axis), &parts[1..], &shape) }
    }

    pub fn sum(self, axes: impl IntoIterator<Item = usize>) -> Self {
        let mut shape = self.shape();
        let mut axes: Dims = axes.into_iter().filter(|&axis| shape[axis] != 1).collect();
        axes.sort_unstable();
        axes.dedup();
        for &axis in &axes {
            shape[axis] = 1;
        }
        match self.op() {
            _ if axes.is_empty() => self,
            Op::Sum(first) => self.operand(0).sum(first.into_iter().chain(axes)),
            Op::Scale(Real(factor)) if self.may_round() => self.operand(0).sum(axes).scale(factor),
            _ => self.apply(Op::Sum(axes), &[], &shape),
        }
    }

    pub fn mean(self, axes: impl IntoIterator<Item = usize>) -> Self {
        let sum = self.sum(axes);
        sum / (raw::elements(&self.shape()) as f64 / raw::elements(&sum.shape()) as f64)
    }

    pub fn gather(self, axis: usize, indices: Self) -> Self {
        self.apply(Op::Gather(axis), &[indices], &indices.shape())
    }

    pub fn matmul(self, other: Self) -> Self {
        let (left, right, last) = (self.shape(), other.shape(), self.rank() - 1);
        let mut shape = broadcast(&[self, other]);
        (shape[last - 1], shape[last]) = (left[last - 1], right[last]);
        if left[last] == 1 {
            self * other
        } else if left[last - 1] > 1 && self.compact().shape()[last - 1] == 1 {
            let one_row = self.compact().expand(&raw::resized(&left, last - 1, 1));
            one_row.matmul(other).expand(&shape)
        } else if last > 1 && raw::elements(&right[..last - 1]) == 1 {
            self.rows().matmul(other.rows()).reshape(&shape)
        } else {
            self.apply(Op::Matmul, &[other], &shape)
        }
    }

    /// A matrix with all axes but the last merged.
    pub fn rows(self) -> Self {
        let shape = self.shape();
        let (last, leading) = shape.split_last().expect("a tensor has an axis");
        self.reshape(&[raw::elements(leading), *last])
    }
}

/// The shape that operands of equal rank broadcast to.
pub(crate) fn broadcast(operands: &[Var]) -> Dims {
    let mut shape = operands[0].shape();
    for operand in &operands[1..] {
        for (length, &other) in shape.iter_mut().zip(&operand.node().shape) {
            if *length == 1 {
                *length = other;
            }
        }
    }
    shape
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl std::ops::$trait for Var<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.binary(Binary::$trait, other)
            }
        }

        impl std::ops::$trait<f64> for Var<'_> {
            type Output = Self;
            fn $method(self, number: f64) -> Self {
                self.binary(Binary::$trait, self.filled(number))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl std::ops::Neg for Var<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.scale(-1.0)
    }
}
