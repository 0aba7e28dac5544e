//! Blocks as Burn's tensors, on any device.

use burn::tensor::Tensor;
use burn_curvature::algebra::long_matmul;

use super::{Axis, Block, Value, View};

impl Value for Tensor<2> {
    fn times(self, factor: f64) -> Self {
        self * factor
    }

    fn plus(self, term: f64) -> Self {
        self + term
    }

    fn squared(self) -> Self {
        self.square()
    }

    fn root(self) -> Self {
        self.sqrt()
    }

    fn inverse(self) -> Self {
        self.recip()
    }

    fn larger(self, other: Self) -> Self {
        self.max_pair(other)
    }

    fn within(self, low: f64, high: f64) -> Self {
        self.clamp(low, high)
    }

    fn finiteness(self) -> Self {
        self.zeros_like().mask_fill(self.is_finite(), 1.0)
    }

    fn unless_negative(self, sign: Self) -> Self {
        let negative = sign.lower_scalar(0.0).expand(self.dims());
        self.mask_fill(negative, 0.0)
    }

    fn flushed(self) -> Self {
        self
    }

    fn read(self) -> f64 {
        self.into_scalar()
    }
}

impl Block for Tensor<2> {
    type Value = Self;

    fn from_tensor(tensor: Self) -> Self {
        tensor
    }

    fn into_tensor(self, _like: &Self) -> Self {
        self
    }

    fn from_value(value: Self) -> Self {
        value
    }

    fn gather(values: Vec<Self>, like: &Self) -> Self {
        if values.is_empty() { like.zeros_like() } else { Self::cat(values, 1) }
    }

    fn value(&self) -> Self {
        self.clone()
    }

    fn shape(&self) -> [usize; 2] {
        self.dims()
    }

    fn map(self, formula: impl Fn(Self) -> Self) -> Self {
        formula(self)
    }

    fn zip(self, other: &Self, formula: impl Fn(Self, Self) -> Self) -> Self {
        formula(self, other.clone())
    }

    fn mean_square(&self) -> Self {
        // A sum over everything uses atomics on some GPUs, and does not repeat. One along a long
        // axis is left to a single worker, which Mesa's software adapter stops after 65,535 terms.
        let [rows, columns] = self.dims();
        let means = self.clone().square().mean_dim(usize::from(columns < rows)).reshape([1, -1]);
        let length = rows.max(columns);
        let shares = Self::full([length, 1], 1.0 / length as f64, (&self.device(), self.dtype()));
        long_matmul(means, shares)
    }

    fn scale(self, axis: Axis, factors: &Self) -> Self {
        match axis {
            Axis::Rows => self * factors.clone().transpose(),
            Axis::Columns => self * factors.clone(),
        }
    }

    fn product(left: View<'_, Self>, right: View<'_, Self>) -> Self {
        let [left, right] =
            [left, right].map(
                |View { block, transposed }| {
                    if transposed { block.clone().transpose() } else { block.clone() }
                },
            );
        long_matmul(left, right)
    }

    fn add_product(self, left: View<'_, Self>, right: View<'_, Self>) -> Self {
        Self::product(left, right) + self
    }
}
