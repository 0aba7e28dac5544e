//! Matrices with the few operations that a per-layer step needs, so that the step is written once.
//!
//! Burn's CPU back ends make a pass over memory for each elementwise operation, mostly on one core.
//! A [`Host`] block runs a whole formula in one vectorised loop instead. Everywhere else the block
//! is a plain `Tensor<2>`, and the same formula is evaluated on tensors.

mod device;
mod host;

use std::ops::{Add, Div, Mul, Sub};

use burn::tensor::Tensor;

pub(crate) use host::Host;

/// What a formula computes with: one number of a block, or a tensor of all of them at once.
pub(crate) trait Value:
    Clone
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    fn times(self, factor: f64) -> Self;
    fn plus(self, term: f64) -> Self;
    fn squared(self) -> Self;
    fn root(self) -> Self;
    fn inverse(self) -> Self;
    fn larger(self, other: Self) -> Self;
    fn within(self, low: f64, high: f64) -> Self;
    /// 1 where it is finite, and 0 elsewhere.
    fn finiteness(self) -> Self;
    /// Itself where `sign` is not negative, and 0 elsewhere, even in the place of a NaN.
    fn unless_negative(self, sign: Self) -> Self;
    /// Itself, or 0 where it has all but decayed away. Many CPUs are slow on subnormal numbers.
    fn flushed(self) -> Self;
    /// A single value as a number. Waits for the device.
    fn read(self) -> f64;
}

/// A matrix of f32 or f64.
pub(crate) trait Block: Clone + Sized {
    type Value: Value;

    fn from_tensor(tensor: Tensor<2>) -> Self;
    /// The tensor, on the device of `like`.
    fn into_tensor(self, like: &Tensor<2>) -> Tensor<2>;
    /// The 1×1 block.
    fn from_value(value: Self::Value) -> Self;
    /// Single `values` as one row, on the device of the 1×1 `like`. No values may give one zero.
    fn gather(values: Vec<Self::Value>, like: &Tensor<2>) -> Tensor<2>;
    /// The element of a 1×1 block.
    fn value(&self) -> Self::Value;
    fn shape(&self) -> [usize; 2];

    /// Applies `formula` to each element.
    fn map(self, formula: impl Fn(Self::Value) -> Self::Value + Sync) -> Self;
    /// Applies `formula` to each element and the one in the same place of `other`.
    fn zip(
        self,
        other: &Self,
        formula: impl Fn(Self::Value, Self::Value) -> Self::Value + Sync,
    ) -> Self;
    fn mean_square(&self) -> Self::Value;

    /// Multiplies each row or each column by its entry in the one row of `factors`.
    fn scale(self, axis: Axis, factors: &Self) -> Self;
    fn product(left: View<'_, Self>, right: View<'_, Self>) -> Self;
    fn add_product(self, left: View<'_, Self>, right: View<'_, Self>) -> Self;

    fn view(&self) -> View<'_, Self> {
        View { block: self, transposed: false }
    }

    fn transposed(&self) -> View<'_, Self> {
        View { block: self, transposed: true }
    }
}

/// A factor of a matrix product.
pub(crate) struct View<'a, B> {
    block: &'a B,
    transposed: bool,
}

/// One of a matrix's two axes, by its place in the shape.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Axis {
    Rows = 0,
    Columns = 1,
}
