//! Burn's tensors with rank and kind erased, and the few things every module here does to them.

use burn::backend::ops::{BoolTensorOps, FloatTensorOps, IntTensorOps};
use burn::backend::{
    AutodiffBackend, Dispatch, DispatchAutodiffContext, DispatchTensor, Scalar, TensorMetadata,
};
use burn::tensor::{DType, Device, IndexingUpdateOp, Shape, Slice, Tensor, TensorData};
use std::ops::Range;

/// A float, integer or boolean tensor of any rank, on any back end.
pub(crate) type Raw = DispatchTensor;

/// A shape.
pub(crate) type Dims = Vec<usize>;

/// Calls the float, integer or boolean form of one of Burn's operations.
macro_rules! by_kind {
    ($dtype:expr, $float:ident | $int:ident | $bool:ident ($($argument:expr),*)) => {
        match $dtype {
            dtype if dtype.is_float() => Dispatch::$float($($argument),*),
            dtype if dtype.is_bool() => Dispatch::$bool($($argument),*),
            _ => Dispatch::$int($($argument),*),
        }
    };
}
pub(crate) use by_kind;

pub(crate) fn dims(tensor: &Raw) -> Dims {
    tensor.shape().to_vec()
}

pub(crate) fn elements(shape: &[usize]) -> usize {
    shape.iter().product()
}

/// `shape` with one axis changed.
pub(crate) fn resized(shape: &[usize], axis: usize, length: usize) -> Dims {
    let mut shape = shape.to_vec();
    shape[axis] = length;
    shape
}

/// The type that stands for `dtype` in a graph: half precision is too coarse for curvature.
pub fn widened(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 | DType::Flex32 => DType::F32,
        other => other,
    }
}

pub(crate) fn is_autodiff(tensor: &Raw) -> bool {
    tensor.autodiff != DispatchAutodiffContext::Disabled
}

pub(crate) fn is_trainable(tensor: &Raw) -> bool {
    tensor.dtype().is_float() && Dispatch::float_is_require_grad(tensor)
}

/// The same values off the autodiff graph.
pub(crate) fn plain(tensor: Raw) -> Raw {
    if is_autodiff(&tensor) {
        by_kind!(tensor.dtype(), inner | int_inner | bool_inner(tensor))
    } else {
        tensor
    }
}

/// The same values on `device` and in `dtype`. Many GPUs have no f64, so it is not sent to be cast there.
pub(crate) fn convert(tensor: Raw, device: &Device, dtype: DType) -> Raw {
    match tensor.dtype() {
        DType::F64 => to_device(cast(tensor, dtype), device),
        _ => cast(to_device(tensor, device), dtype),
    }
}

fn to_device(tensor: Raw, device: &Device) -> Raw {
    let device = device.as_dispatch();
    if tensor.device() == *device {
        return tensor;
    }
    by_kind!(tensor.dtype(), float_to_device | int_to_device | bool_to_device(tensor, device))
}

pub(crate) fn from_data(data: TensorData, device: &Device) -> Raw {
    let device = device.as_dispatch();
    by_kind!(data.dtype(), float_from_data | int_from_data | bool_from_data(data, device))
}

/// The elements as floats, in one row. Waits for the device.
pub(crate) fn values(tensor: Raw) -> TensorData {
    let dtype = if tensor.dtype().is_float() { tensor.dtype() } else { DType::F32 };
    let length = tensor.shape().num_elements();
    Tensor::<1>::from_dispatch(reshape(cast(tensor, dtype), &[length])).into_data()
}

pub(crate) fn full(value: Scalar, shape: &[usize], dtype: DType, device: &Device) -> Raw {
    let (shape, device) = (Shape::from(shape), device.as_dispatch());
    match dtype {
        _ if dtype.is_float() => Dispatch::float_full(shape, value, device, dtype.into()),
        DType::Bool(_) if value.elem::<bool>() => Dispatch::bool_ones(shape, device, dtype.into()),
        DType::Bool(_) => Dispatch::bool_zeros(shape, device, dtype.into()),
        _ => Dispatch::int_full(shape, value, device, dtype.into()),
    }
}

/// Zeros that take no memory on back ends with strided views.
pub(crate) fn zeros(shape: &[usize], dtype: DType, device: &Device) -> Raw {
    expand(full(0.into(), &vec![1; shape.len()], dtype, device), shape)
}

pub(crate) fn cast(tensor: Raw, to: DType) -> Raw {
    match tensor.dtype() {
        from if from == to || (from.is_bool() && to.is_bool()) => tensor,
        from if to.is_float() => {
            by_kind!(from, float_cast | int_into_float | bool_into_float(tensor, to.into()))
        }
        from => by_kind!(from, float_into_int | int_cast | bool_into_int(tensor, to.into())),
    }
}

pub(crate) fn reshape(tensor: Raw, shape: &[usize]) -> Raw {
    if tensor.shape().as_slice() == shape {
        return tensor;
    }
    by_kind!(tensor.dtype(), float_reshape | int_reshape | bool_reshape(tensor, shape.into()))
}

/// Broadcasts to `shape`, which may have more leading axes.
pub(crate) fn expand(tensor: Raw, shape: &[usize]) -> Raw {
    if tensor.shape().as_slice() == shape {
        return tensor;
    }
    by_kind!(tensor.dtype(), float_expand | int_expand | bool_expand(tensor, shape.into()))
}

pub(crate) fn permute(tensor: Raw, axes: &[usize]) -> Raw {
    by_kind!(tensor.dtype(), float_permute | int_permute | bool_permute(tensor, axes))
}

/// Moves one axis and keeps the order of the others.
pub(crate) fn move_axis(tensor: Raw, from: usize, to: usize) -> Raw {
    if from == to {
        return tensor;
    }
    let mut axes: Dims = (0..tensor.rank()).filter(|&axis| axis != from).collect();
    axes.insert(to, from);
    permute(tensor, &axes)
}

pub(crate) fn slice(tensor: Raw, slices: &[Slice]) -> Raw {
    by_kind!(tensor.dtype(), float_slice | int_slice | bool_slice(tensor, slices))
}

/// Slices that keep `range` of one axis and all of the others.
pub(crate) fn slices_along(rank: usize, axis: usize, range: Range<usize>) -> Vec<Slice> {
    let mut slices = vec![Slice::full(); rank];
    slices[axis] = range.into();
    slices
}

pub(crate) fn narrow(tensor: Raw, axis: usize, range: Range<usize>) -> Raw {
    if range.len() == tensor.shape()[axis] {
        return tensor;
    }
    let slices = slices_along(tensor.rank(), axis, range);
    slice(tensor, &slices)
}

pub(crate) fn cat(mut tensors: Vec<Raw>, axis: usize) -> Raw {
    if tensors.len() == 1 {
        return tensors.remove(0);
    }
    by_kind!(tensors[0].dtype(), float_cat | int_cat | bool_cat(tensors, axis))
}

/// One row for each index, with a one at that index; `None` gives a row of zeros.
pub(crate) fn one_hot(
    indices: &[impl Copy + Into<Option<usize>>],
    length: usize,
    dtype: DType,
    device: &Device,
) -> Raw {
    let (rows, indices) = (indices.len(), indices.iter().map(|&index| index.into()));
    let (columns, ones): (Vec<i32>, Vec<f32>) =
        indices.map(|index| index.map_or((0, 0.0), |index| (index as i32, 1.0))).unzip();
    let columns = from_data(TensorData::new(columns, [rows, 1]), device);
    let ones = cast(from_data(TensorData::new(ones, [rows, 1]), device), dtype);
    let zeros = full(0.into(), &[rows, length], dtype, device);
    Dispatch::float_scatter(1, zeros, columns, ones, IndexingUpdateOp::Add)
}

/// Swaps the last two axes; a vector's transpose is a reshape, which keeps it contiguous.
pub(crate) fn transpose(tensor: Raw) -> Raw {
    let (mut shape, last) = (dims(&tensor), tensor.rank() - 1);
    if shape[last] > 1 && shape[last - 1] > 1 {
        return move_axis(tensor, last, last - 1);
    }
    shape.swap(last, last - 1);
    reshape(tensor, &shape)
}

/// Copies a tensor along its first axis. Unlike a broadcast, the result can be written to.
pub(crate) fn repeat(tensor: Raw, times: usize) -> Raw {
    by_kind!(tensor.dtype(), float_repeat_dim | int_repeat_dim | bool_repeat_dim(tensor, 0, times))
}
