//! Cross-sections of a tensor, as a stack. Burn selects them in place, and moving them takes copies.

use super::buffer::{self, View, values_mut};
use super::number::Number;
use super::spare;
use crate::raw::{self, Raw};
use crate::run::Machine;
use burn::backend::TensorMetadata;
use burn::tensor::{DType, TensorData};

/// Single elements are picked from this many rows at a time, which stay in the nearest cache.
const ROWS: usize = 16;

/// The sections at `picks` along `axis`, one after the other, if the tensor is one of Flex's floats
/// in row-major order.
pub(crate) fn sections(
    tensor: &Raw,
    axis: usize,
    picks: &[usize],
    machine: &Machine,
) -> Option<Raw> {
    if !(tensor.dtype().is_float() && buffer::holds(tensor) && View::new(tensor).is_contiguous()) {
        return None;
    }
    let data = match tensor.dtype() {
        DType::F32 => copy::<f32>(&View::new(tensor), axis, picks),
        _ => copy::<f64>(&View::new(tensor), axis, picks),
    };
    Some(raw::from_data(data, &machine.device))
}

fn copy<T: Number>(view: &View, axis: usize, picks: &[usize]) -> TensorData {
    let mut data =
        spare::take::<T>(&[vec![picks.len()], raw::resized(view.shape, axis, 1)].concat());
    let [rows, inner] = [&view.shape[..axis], &view.shape[axis + 1..]].map(raw::elements);
    let (stack, row) = (values_mut::<T>(&mut data), view.shape[axis] * inner);
    for (index, group) in view.values::<T>().chunks(ROWS * row).enumerate() {
        for (section, pick) in stack.chunks_mut(rows * inner).zip(picks) {
            let (places, group) = (&mut section[index * ROWS * inner..], group.chunks(row));
            if inner == 1 {
                places.iter_mut().zip(group).for_each(|(place, values)| *place = values[*pick]);
            } else {
                for (place, values) in places.chunks_mut(inner).zip(group) {
                    place.copy_from_slice(&values[pick * inner..][..inner]);
                }
            }
        }
    }
    data
}
