//! Flex's tensors as slices. Burn's own way to the values copies them if they are shared or strided.

use super::number::Number;
use super::walk::Walk;
use crate::raw::{self, Raw};
use burn::backend::TensorMetadata;
#[cfg(feature = "flex")]
use burn::backend::{BackendTensor, DispatchTensorKind};
use burn::tensor::{DType, TensorData};
use faer::traits::pulp::bytemuck::{Pod, cast_slice};

/// Where a tensor's elements lie in its buffer.
pub(super) struct View<'a> {
    bytes: &'a [u8],
    pub shape: &'a [usize],
    pub strides: &'a [isize],
    pub offset: usize,
}

impl<'a> View<'a> {
    /// `None` for other back ends, and for tensors whose operations autodiff must see.
    fn try_new(tensor: &'a Raw) -> Option<Self> {
        match &tensor.kind {
            _ if raw::is_autodiff(tensor) => None,
            #[cfg(feature = "flex")]
            DispatchTensorKind::Flex(BackendTensor::Float(flex) | BackendTensor::Bool(flex)) => {
                let layout = flex.layout();
                Some(Self {
                    bytes: flex.bytes(),
                    shape: layout.shape(),
                    strides: layout.strides(),
                    offset: layout.start_offset(),
                })
            }
            _ => None,
        }
    }

    pub fn new(tensor: &'a Raw) -> Self {
        Self::try_new(tensor).expect("Flex holds it")
    }

    /// The whole buffer. A boolean is a byte.
    pub fn buffer<T: Pod>(&self) -> &'a [T] {
        cast_slice(self.bytes)
    }

    pub fn is_contiguous(&self) -> bool {
        self.walk(self.shape).is_contiguous()
    }

    /// The elements of a contiguous tensor.
    pub fn values<T: Pod>(&self) -> &'a [T] {
        &self.buffer()[self.offset..][..raw::elements(self.shape)]
    }

    /// The way through the elements, broadcast to `shape`, which may have more leading axes.
    pub fn walk(&self, shape: &[usize]) -> Walk {
        Walk::new(shape, self.shape, self.strides, self.offset)
    }
}

/// Whether these loops can read the tensor.
pub(super) fn holds(tensor: &Raw) -> bool {
    matches!(tensor.dtype(), DType::F32 | DType::F64 | DType::Bool(_))
        && View::try_new(tensor).is_some_and(|view| !view.shape.contains(&0))
}

/// Whether a result of `shape` can take over the tensor's buffer, element for element.
pub(super) fn can_overwrite<T: Number>(tensor: &Raw, shape: &[usize]) -> bool {
    let view = View::new(tensor);
    tensor.dtype() == T::dtype()
        && tensor.can_mut()
        && view.shape == shape
        && view.buffer::<T>().len() == raw::elements(shape)
        && view.is_contiguous()
}

/// The buffer of a tensor that [`can_overwrite`] accepts.
pub(super) fn into_data(tensor: Raw) -> TensorData {
    match tensor.kind {
        #[cfg(feature = "flex")]
        DispatchTensorKind::Flex(BackendTensor::Float(flex)) => flex.into_data(),
        _ => unreachable!("Flex holds it"),
    }
}

pub(super) fn values_mut<T: Number>(data: &mut TensorData) -> &mut [T] {
    data.as_mut_slice().expect("it was made with this type")
}
