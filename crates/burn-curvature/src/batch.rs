//! The second argument of a loss, and the way to its tensors.

use crate::raw::{self, Raw};
use burn::backend::TensorMetadata;
use burn::tensor::{Tensor, kind::Basic};
use std::hash::{DefaultHasher, Hash, Hasher};

/// The second argument of a loss: tensors, and plain values beside them.
///
/// It is implemented for tensors, numbers, strings, tuples, arrays, `Vec` and `Option`.
/// [`batch!`](crate::batch) implements it for a struct.
pub trait Batch: Clone {
    /// A copy with every field passed through `mapper`, always in the same order.
    fn map(&self, mapper: &mut BatchMapper) -> Self;

    /// The batch's weight in a [`Stream`](crate::Stream): the leading dimension of its first tensor, or 1
    /// if it has none.
    fn rows(&self) -> usize {
        tensors(self).first().map_or(1, |tensor| tensor.shape()[0])
    }
}

/// Implements [`Batch`] for a struct, given all its fields.
///
/// ```
/// use burn::tensor::{Int, Tensor};
///
/// #[derive(Clone)]
/// struct Digits {
///     images: Tensor<3>,
///     targets: Tensor<1, Int>,
/// }
/// burn_curvature::batch!(Digits { images, targets });
/// ```
#[macro_export]
macro_rules! batch {
    ($name:ty { $($field:ident),* $(,)? }) => {
        impl $crate::Batch for $name {
            fn map(&self, mapper: &mut $crate::BatchMapper) -> Self {
                Self { $($field: $crate::Batch::map(&self.$field, mapper)),* }
            }
        }
    };
}

/// Swaps a batch's tensors for others, and notes everything else that a loss could depend on.
pub struct BatchMapper<'a> {
    replace: &'a mut dyn FnMut(Raw) -> Raw,
    form: DefaultHasher,
}

impl BatchMapper<'_> {
    /// Notes a value that is no tensor and returns a copy. Two batches share a recording only if
    /// all such values are equal.
    pub fn value<T: Hash + Clone>(&mut self, value: &T) -> T {
        value.hash(&mut self.form);
        value.clone()
    }
}

/// The batch with its tensors replaced, and a hash of all but their contents.
fn traverse<B: Batch>(batch: &B, mut replace: impl FnMut(Raw) -> Raw) -> (B, u64) {
    let mut mapper = BatchMapper { replace: &mut replace, form: DefaultHasher::new() };
    (batch.map(&mut mapper), mapper.form.finish())
}

pub(crate) fn replace<B: Batch>(batch: &B, replace: impl FnMut(Raw) -> Raw) -> B {
    traverse(batch, replace).0
}

/// Equal for batches on which a loss records the same operations.
pub(crate) fn form(batch: &impl Batch) -> u64 {
    traverse(batch, |tensor| tensor).1
}

pub(crate) fn tensors(batch: &impl Batch) -> Vec<Raw> {
    let mut tensors = Vec::new();
    traverse(batch, |tensor| {
        tensors.push(tensor.clone());
        tensor
    });
    tensors
}

impl<const D: usize, K: Basic> Batch for Tensor<D, K> {
    fn map(&self, mapper: &mut BatchMapper) -> Self {
        let tensor = self.clone().into_dispatch();
        mapper.value(&(tensor.shape(), tensor.dtype(), raw::is_autodiff(&tensor)));
        Self::from_dispatch((mapper.replace)(tensor))
    }
}

impl<B: Batch> Batch for Vec<B> {
    fn map(&self, mapper: &mut BatchMapper) -> Self {
        mapper.value(&self.len());
        self.iter().map(|item| item.map(mapper)).collect()
    }
}

impl<B: Batch> Batch for Option<B> {
    fn map(&self, mapper: &mut BatchMapper) -> Self {
        mapper.value(&self.is_some());
        self.as_ref().map(|item| item.map(mapper))
    }
}

impl<B: Batch, const N: usize> Batch for [B; N] {
    fn map(&self, mapper: &mut BatchMapper) -> Self {
        self.each_ref().map(|item| item.map(mapper))
    }
}

macro_rules! tuples {
    ($(($($item:ident $index:tt),+))*) => {$(
        impl<$($item: Batch),+> Batch for ($($item,)+) {
            fn map(&self, mapper: &mut BatchMapper) -> Self {
                ($(self.$index.map(mapper),)+)
            }
        }
    )*};
}
tuples!((A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));

macro_rules! values {
    (|$value:ident| $key:expr, $($type:ty),*) => {$(
        impl Batch for $type {
            fn map(&self, mapper: &mut BatchMapper) -> Self {
                let $value = self;
                mapper.value(&$key);
                Clone::clone(self)
            }
        }
    )*};
}
values!(|value| value, (), bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
values!(|text| text, String, &'static str, std::path::PathBuf);
values!(|number| number.to_bits(), f32, f64);
