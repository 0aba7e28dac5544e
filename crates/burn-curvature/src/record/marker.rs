//! Marking the place where a network ends and its criterion begins.

use super::primitive::recorded_id;
use crate::raw::Raw;
use burn::tensor::Tensor;
use std::cell::RefCell;

thread_local! {
    /// `Some` while a loss is recorded for its Gauss-Newton matrix.
    static MARKERS: RefCell<Option<Vec<Raw>>> = const { RefCell::new(None) };
}

/// Marks a tensor as the network's output, and returns it unchanged.
///
/// With the loss written as ℓ(f(w)), the Gauss-Newton matrix is Jᵀ·∇²ℓ·J for the Jacobian J of the
/// marked f. Mark logits for a classifier, and predictions or residuals for least squares. Several
/// tensors may be marked. A penalty on the weights keeps its whole Hessian, and one on the
/// network's hidden values gets its Gauss-Newton form. A marked tensor that is then detached, such
/// as a target, counts as a constant.
///
/// Without a mark, the network ends with its last matrix product, convolution, pooling, embedding
/// or interpolation, provided that a known criterion follows. Any other loss gets
/// [`Error::UnmarkedNetwork`](crate::Error), and so do marks that leave a trainable layer outside
/// the network or have no criterion after them.
///
/// For anything but [`Matrix::GaussNewton`](crate::Matrix) it does nothing.
pub fn model_output<const D: usize>(output: Tensor<D>) -> Tensor<D> {
    let recorded = recorded_id(&output.clone().into_dispatch()).is_some();
    MARKERS.with_borrow_mut(|markers| match markers {
        Some(markers) if recorded => {
            let (marked, marker) = mark(output);
            markers.push(marker);
            marked
        }
        _ => output,
    })
}

/// The tensor times a placeholder for one, which the backward pass then multiplies by as well.
pub(super) fn mark<const D: usize>(tensor: Tensor<D>) -> (Tensor<D>, Raw) {
    let marker = Tensor::<D>::empty([1; D], (&tensor.device(), tensor.dtype()));
    (tensor * marker.clone(), marker.into_dispatch())
}

/// Runs `body`, and returns the markers that it placed if they are `wanted`.
pub(super) fn collect<T>(wanted: bool, body: impl FnOnce() -> T) -> (T, Vec<Raw>) {
    let outer = MARKERS.replace(wanted.then(Vec::new));
    let result = body();
    (result, MARKERS.replace(outer).unwrap_or_default())
}
