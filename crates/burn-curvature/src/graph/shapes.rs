//! Moving a node's values about. Chains of reshapes and permutations collapse, and broadcasts come last.

use super::{Op, Var};
use crate::raw::{self, Dims};
use burn::tensor::Slice;
use std::ops::Range;

impl Var<'_> {
    /// The node before it was broadcast.
    pub fn compact(self) -> Self {
        if self.op() == Op::Expand { self.operand(0) } else { self }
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
