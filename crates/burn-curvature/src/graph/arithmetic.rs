//! Arithmetic on nodes. Broadcasts sink below it, constants fold into scalar operations, and chains
//! of scalings collapse.

use super::{Binary, Op, Real, Stage, Unary, Var, broadcast};
use crate::raw::{self, Dims};
use burn::tensor::DType;

impl Var<'_> {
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
            Op::Matmul if self.may_round() && self.sums_batch(&shape) => {
                let left = self.operand(0).swap(self.rank() - 2, self.rank() - 1).rows();
                left.swap(0, 1).matmul(self.operand(1).rows()).reshape(&shape)
            }
            _ => self.apply(Op::Sum(axes), &[], &shape),
        }
    }

    /// Whether a sum to `shape` adds up this batch of products, which makes it one longer product.
    fn sums_batch(self, shape: &[usize]) -> bool {
        let batch = self.rank() - 2;
        raw::elements(&shape[..batch]) == 1
            && shape[batch..] == self.shape()[batch..]
            && self.operand(0).shape()[..batch] == self.operand(1).shape()[..batch]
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
