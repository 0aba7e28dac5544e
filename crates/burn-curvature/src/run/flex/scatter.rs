//! Adding values at indices along the last axis, as the gradient of a pooling or a maximum does.
//!
//! Burn needs a copy of the indices and of the target for each direction of a stack.

use super::buffer::{self, View, values_mut};
use super::number::Number;
use super::{Formula, spare};
use crate::raw::{self, Raw};
use crate::run::Machine;
use burn::backend::TensorMetadata;
use burn::tensor::{DType, Int, Tensor, TensorData};

/// Whether [`scatter`] takes this target and these values.
pub(crate) fn scatters(target: &Raw, values: &Raw) -> bool {
    target.dtype().is_float() && buffer::holds(target) && buffer::holds(values)
}

/// `target`, broadcast to `shape`, with the `values` added. The `indices` repeat as often as needed.
pub(crate) fn scatter(
    [target, indices, values]: [Raw; 3],
    shape: &[usize],
    machine: &Machine,
) -> Raw {
    let per_row = indices.shape()[indices.rank() - 1];
    let values = raw::expand(values, &raw::resized(shape, shape.len() - 1, per_row));
    let values = Formula::contiguous(values, machine);
    let target = Formula::of(raw::expand(target, shape)).evaluate(machine);
    let mut data = buffer::into_data(target);
    let indices = raw::reshape(indices.clone(), &[indices.shape().num_elements()]);
    let indices = Tensor::<1, Int>::from_dispatch(raw::cast(indices, DType::I64)).into_data();
    let indices = indices.as_slice().expect("they were cast");
    match values.dtype() {
        DType::F32 => add::<f32>(&mut data, indices, per_row, values),
        _ => add::<f64>(&mut data, indices, per_row, values),
    }
    raw::from_data(data, &machine.device)
}

fn add<T: Number>(target: &mut TensorData, indices: &[i64], per_row: usize, values: Raw) {
    let width = *target.shape().last().expect("it has an axis");
    let rows = values_mut::<T>(target).chunks_mut(width).zip(indices.chunks(per_row).cycle());
    for ((row, indices), values) in rows.zip(View::new(&values).values::<T>().chunks(per_row)) {
        for (&index, &value) in indices.iter().zip(values) {
            row[index as usize] += value;
        }
    }
    spare::recycle::<T>(values);
}
