//! Burn's backward pass on capture tensors.
//!
//! `Tensor::backward` refuses them, but burn-autodiff's own tensors run it on any back end. That
//! means looking inside Burn's tensors, and is the reason why Burn's version is pinned.

use crate::raw::Raw;
use burn::backend::ir::TensorId;
use burn::backend::{
    Autodiff, BackendTensor, BackendTypes, Capture, Dispatch, DispatchDevice, DispatchTensorKind,
    set_default_dtypes,
};
use burn::tensor::{BoolDType, Device, FloatDType, IntDType};

type Tracked = <Autodiff<Capture> as BackendTypes>::FloatTensorPrimitive;

/// The tensor's name in the recording, or `None` if it is a real tensor.
pub(crate) fn recorded_id(tensor: &Raw) -> Option<TensorId> {
    match &tensor.kind {
        DispatchTensorKind::Capture(
            BackendTensor::Float(inner) | BackendTensor::Int(inner) | BackendTensor::Bool(inner),
        ) => Some(inner.id()),
        _ => Some(tracked(tensor)?.primitive().id()),
    }
}

/// Whether a backward pass would reach the tensor, be it real or recorded.
pub(crate) fn is_tracked(tensor: &Raw) -> bool {
    match recorded_id(tensor) {
        Some(_) => tracked(tensor).is_some_and(Tracked::is_tracked),
        None => Dispatch::is_tracked(tensor),
    }
}

/// Records the backward pass from `loss`, and names each leaf's gradient if it has one.
pub(super) fn backward(loss: &Raw, leaves: &[Raw]) -> Vec<Option<TensorId>> {
    let loss = tracked(loss).filter(|loss| loss.is_tracked());
    let gradients = loss.map(|loss| loss.clone().backward());
    leaves.iter().map(|leaf| Some(tracked(leaf)?.grad(gradients.as_ref()?)?.id())).collect()
}

/// Sets a new capture device's default types, from inside one of its scopes.
///
/// Burn keeps them once for user code and once for the back end, where burn-autodiff looks when it
/// makes masks and indices.
pub(super) fn set_types(device: &Device, (float, int, bool): (FloatDType, IntDType, BoolDType)) {
    let DispatchDevice::Capture(inner) = device.as_dispatch() else { unreachable!("it records") };
    set_default_dtypes::<Dispatch>(device.as_dispatch(), float, int, bool)
        .and_then(|()| set_default_dtypes::<Capture>(inner, float, int, bool))
        .expect("a new capture device takes any default types");
}

fn tracked(tensor: &Raw) -> Option<&Tracked> {
    let DispatchTensorKind::Autodiff(inner) = &tensor.kind else { return None };
    match &**inner {
        DispatchTensorKind::Capture(BackendTensor::Autodiff(tracked)) => Some(tracked),
        _ => None,
    }
}
