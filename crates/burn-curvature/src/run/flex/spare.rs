//! Buffers that a thread has finished with, kept for its next results. Such a buffer is likely to
//! be in the cache and need not be cleared, where a freed one may cost a page fault for each page.

use super::buffer::{self, View};
use super::number::Number;
use crate::raw::{self, Raw};
use burn::tensor::TensorData;
use std::cell::RefCell;

/// A thread keeps at most this many buffers, and this many bytes in all.
const MOST_BUFFERS: usize = 64;
const MOST_BYTES: usize = 32 << 20;

#[derive(Default)]
struct Spare {
    /// Each with its bytes. The latest is last.
    buffers: Vec<(usize, TensorData)>,
    bytes: usize,
}

impl Spare {
    fn remove(&mut self, index: usize) -> TensorData {
        let (bytes, data) = self.buffers.remove(index);
        self.bytes -= bytes;
        data
    }
}

thread_local! {
    static SPARE: RefCell<Spare> = RefCell::default();
}

/// A buffer that may hold any values.
pub(super) fn take<T: Number>(shape: &[usize]) -> TensorData {
    let count = raw::elements(shape);
    let fits = |(bytes, data): &(usize, TensorData)| {
        *bytes == count * size_of::<T>() && data.dtype() == T::dtype()
    };
    match SPARE.with_borrow_mut(|spare| Some(spare.remove(spare.buffers.iter().rposition(fits)?))) {
        Some(data) => TensorData::from_bytes(data.into_parts().0, shape, T::dtype()),
        None => TensorData::new(vec![T::zero(); count], shape),
    }
}

pub(super) fn keep(data: TensorData) {
    let bytes = data.num_elements() * data.dtype().size();
    if bytes > MOST_BYTES {
        return;
    }
    SPARE.with_borrow_mut(|spare| {
        spare.buffers.push((bytes, data));
        spare.bytes += bytes;
        while spare.buffers.len() > MOST_BUFFERS || spare.bytes > MOST_BYTES {
            spare.remove(0);
        }
    });
}

/// Drops a tensor that Flex holds, but keeps its buffer if nothing else reads that.
pub(super) fn recycle<T: Number>(tensor: Raw) {
    if buffer::can_overwrite::<T>(&tensor, View::new(&tensor).shape) {
        keep(buffer::into_data(tensor));
    }
}
