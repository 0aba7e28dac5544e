//! Max pooling as a gather, so that a tangent follows the chosen elements.

use super::discrete::Comparison;
use super::{Results, SPATIAL, Site, kernel};
use crate::graph::{Op, Var};
use crate::raw::{self, Raw};
use burn::backend::Dispatch as B;
use burn::backend::ir::{ScalarIr, TensorIr};
use burn::backend::ops::{FloatTensorOps, IntTensorOps};
use burn::tensor::{DType, IndexingUpdateOp};

impl<'g> Site<'g, '_> {
    /// The maxima of `x` and their indices of type `dtype`, given Burn's way to find both.
    pub(super) fn max_pool(
        &self,
        x: &TensorIr,
        dtype: DType,
        pool: impl Fn(Raw) -> (Raw, Raw) + Send + Sync + 'static,
    ) -> Results<'g> {
        let (x, shape, bool) = (self.arg(x), self.shape(), self.device.settings().bool_dtype);
        let choose = kernel("max_pool", false, SPATIAL, move |[x]: [Raw; 1], _: &[usize]| {
            let (maxima, indices) = pool(x);
            // Back ends differ in the index that they give a window without a maximum.
            let empty = B::float_equal_elem(maxima, f64::NEG_INFINITY.into(), bool);
            B::int_mask_fill(indices, empty, (-1).into())
        });
        let indices = self.builder.node(choose, &[x], &shape, dtype);
        let (found, empty) = self.maxima(indices);
        let lowest = Op::Fill(ScalarIr::Float(f64::NEG_INFINITY));
        let pooled = planes(x).gather(2, found).elementwise(lowest, &[empty]);
        Results(pooled.reshape(&shape), Some(indices))
    }

    /// A max pooling's indices by plane, made valid, and the windows that had no maximum.
    fn maxima(&self, indices: Var<'g>) -> (Var<'g>, Var<'g>) {
        let indices = planes(indices);
        let zero = self.builder.full(ScalarIr::Int(0), &[1; 3], indices.dtype());
        let empty = self.compare(Comparison::Lower, indices, zero);
        (indices.elementwise(Op::Fill(ScalarIr::Int(0)), &[empty]), empty)
    }

    /// Adds each value back at the index where a max pooling found it.
    pub(super) fn unpool(&self, values: &TensorIr, indices: &TensorIr) -> Var<'g> {
        let (zeros, (found, empty)) = (planes(self.zeros()), self.maxima(self.arg(indices)));
        let values = planes(self.arg(values)).elementwise(Op::Fill(ScalarIr::Float(0.0)), &[empty]);
        let scatter = Op::Scatter(2, IndexingUpdateOp::Add);
        zeros.apply(scatter, &[found, values], &zeros.shape()).reshape(&self.shape())
    }
}

/// `[samples, channels, positions]`.
fn planes(x: Var) -> Var {
    let shape = x.shape();
    x.reshape(&[shape[0], shape[1], raw::elements(&shape[2..])])
}
