//! The second argument of a loss, and the way to its tensors.

use crate::Result;
use crate::fields::{self, Fields};
use crate::graph::Source;
use crate::raw::{self, Raw};
use crate::record::Tape;
use burn::backend::TensorMetadata;
use burn::module::Module;
use burn::nn::LstmState;
use burn::tensor::{DType, Tensor, kind::Basic};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Deref;

/// The second argument of a loss: tensors, and plain values beside them.
///
/// It is implemented for tensors, numbers, strings, tuples, arrays, `Vec`, `Option` and
/// `LstmState`.
/// [`batch!`](crate::batch) implements it for a struct, and [`Fixed`] holds a module.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a loss as a batch",
    label = "this type does not implement `Batch`",
    note = "for a struct of your own, name its fields once: `burn_nystrom::batch!(MyBatch {{ inputs, targets }});` (or `burn_curvature::batch!`)",
    note = "for a second network or a criterion, pass `Fixed(module)`"
)]
pub trait Batch: Clone {
    /// A copy with every field passed through `mapper`, always in the same order.
    fn map(&self, mapper: &mut BatchMapper) -> Self;

    /// The leading dimension of the first tensor, or 1 if there is none. Give another number to set
    /// the batch's weight in a [`Stream`](crate::Stream) yourself.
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

/// A module that a loss uses and does not train: a critic, a teacher, a target network, or a
/// criterion with class weights. It goes into the batch, and dereferences to the module.
///
/// ```
/// use burn::nn::{Linear, LinearConfig};
/// use burn::tensor::{Device, Tensor};
/// use burn_curvature::{Fixed, Objective};
///
/// fn loss(student: &Linear, (inputs, teacher): (Tensor<2>, Fixed<Linear>)) -> Tensor<1> {
///     (student.forward(inputs.clone()) - teacher.forward(inputs)).square().mean()
/// }
///
/// let device = Device::flex().autodiff();
/// let [student, teacher] = [(); 2].map(|()| LinearConfig::new(3, 1).init(&device));
/// let batch = (Tensor::ones([8, 3], &device), Fixed(teacher));
/// assert_eq!(Objective::new(&student, &batch, loss)?.parameters().dim(), 4);
/// # Ok::<(), burn_curvature::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Fixed<M>(pub M);

impl<M> Deref for Fixed<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.0
    }
}

/// Swaps a batch's tensors for others, and notes everything else that a loss could depend on.
pub struct BatchMapper<'a> {
    task: Task<'a>,
    /// `None` once a module was met, whose settings no visitor sees.
    form: Option<DefaultHasher>,
}

enum Task<'a> {
    /// Collects the tensors, and the training flags of the modules.
    List(&'a mut Vec<Raw>, &'a mut Vec<bool>),
    Replace(&'a mut dyn FnMut(Raw) -> Raw),
    Record {
        tape: &'a mut Tape,
        autodiff: bool,
        count: usize,
        outcome: &'a mut Result<()>,
    },
}

impl BatchMapper<'_> {
    /// Notes a value that is no tensor and returns a copy. Two batches share a recording only if
    /// all such values are equal.
    pub fn value<T: Hash + Clone>(&mut self, value: &T) -> T {
        self.form.iter_mut().for_each(|form| value.hash(form));
        value.clone()
    }

    fn tensor(&mut self, tensor: Raw) -> Raw {
        self.value(&(tensor.shape(), tensor.dtype(), raw::is_autodiff(&tensor)));
        match &mut self.task {
            Task::List(tensors, _) => {
                tensors.push(tensor.clone());
                tensor
            }
            Task::Replace(replace) => replace(tensor),
            Task::Record { tape, autodiff, count, .. } => {
                *count += 1;
                let autodiff = *autodiff && raw::is_autodiff(&tensor);
                tape.placeholder(&tensor, autodiff, Source::Batch(*count - 1))
            }
        }
    }

    fn module<M: Module>(&mut self, module: &M) -> M {
        self.form = None;
        match &mut self.task {
            Task::List(_, flags) => {
                flags.extend(Fields::of(module).flags);
                module.clone()
            }
            Task::Replace(_) => fields::copy(module, |_| None),
            Task::Record { tape, outcome, .. } => {
                let stand_in =
                    tape.stand_in(module, &Fields::of(module).flags, |tape, field, autodiff| {
                        tape.constant(raw::plain(field.tensor.clone()), autodiff)
                    });
                stand_in.unwrap_or_else(|error| {
                    **outcome = Err(error);
                    module.clone()
                })
            }
        }
    }
}

/// The mapped batch, and a hash of all but its tensors' contents.
fn traverse<B: Batch>(batch: &B, task: Task) -> (B, Option<u64>) {
    let mut mapper = BatchMapper { task, form: Some(DefaultHasher::new()) };
    (batch.map(&mut mapper), mapper.form.map(|form| form.finish()))
}

/// The batch with its tensors replaced, and with modules whose running statistics are their own.
pub(crate) fn replace<B: Batch>(batch: &B, mut replace: impl FnMut(Raw) -> Raw) -> B {
    traverse(batch, Task::Replace(&mut replace)).0
}

/// The batch as placeholders, which are on the autodiff graph only if `autodiff` allows it.
pub(crate) fn stand_in<B: Batch>(batch: &B, tape: &mut Tape, autodiff: bool) -> Result<B> {
    let mut outcome = Ok(());
    let (batch, _) =
        traverse(batch, Task::Record { tape, autodiff, count: 0, outcome: &mut outcome });
    outcome.map(|()| batch)
}

/// Equal for batches on which a loss records the same operations; `None` if that cannot be told.
pub(crate) fn form(batch: &impl Batch) -> Option<u64> {
    traverse(batch, Task::List(&mut Vec::new(), &mut Vec::new())).1
}

/// A hash of its form and of its tensors' first two rows, which tells a shuffled batch from another.
pub(crate) fn digest(batch: &impl Batch) -> u64 {
    let mut hasher = DefaultHasher::new();
    form(batch).hash(&mut hasher);
    for tensor in tensors(batch) {
        let shape = raw::dims(&tensor);
        if raw::elements(&shape) > 0 && !matches!(tensor.dtype(), DType::QFloat(_)) {
            let start = raw::narrow(raw::plain(tensor), 0, 0..shape[0].min(2));
            hasher.write(raw::values(start).as_bytes());
        }
    }
    hasher.finish()
}

/// The tensors outside its modules.
pub(crate) fn tensors(batch: &impl Batch) -> Vec<Raw> {
    let mut tensors = Vec::new();
    traverse(batch, Task::List(&mut tensors, &mut Vec::new()));
    tensors
}

/// Whether one of its modules has a layer in training.
pub(crate) fn trains_a_layer(batch: &impl Batch) -> bool {
    let mut flags = Vec::new();
    traverse(batch, Task::List(&mut Vec::new(), &mut flags));
    flags.contains(&true)
}

impl<const D: usize, K: Basic> Batch for Tensor<D, K> {
    fn map(&self, mapper: &mut BatchMapper) -> Self {
        Self::from_dispatch(mapper.tensor(self.clone().into_dispatch()))
    }
}

impl<M: Module> Batch for Fixed<M> {
    fn map(&self, mapper: &mut BatchMapper) -> Self {
        Self(mapper.module(&self.0))
    }
}

impl<const D: usize> Batch for LstmState<D> {
    fn map(&self, mapper: &mut BatchMapper) -> Self {
        Self { cell: Batch::map(&self.cell, mapper), hidden: Batch::map(&self.hidden, mapper) }
    }
}

impl<B: Batch> Batch for Vec<B> {
    fn map(&self, mapper: &mut BatchMapper) -> Self {
        mapper.value(&self.len());
        self.iter().map(|item| Batch::map(item, mapper)).collect()
    }
}

impl<B: Batch> Batch for Option<B> {
    fn map(&self, mapper: &mut BatchMapper) -> Self {
        mapper.value(&self.is_some());
        self.as_ref().map(|item| Batch::map(item, mapper))
    }
}

impl<B: Batch, const N: usize> Batch for [B; N] {
    fn map(&self, mapper: &mut BatchMapper) -> Self {
        self.each_ref().map(|item| Batch::map(item, mapper))
    }
}

macro_rules! tuples {
    ($(($($item:ident $index:tt),+))*) => {$(
        impl<$($item: Batch),+> Batch for ($($item,)+) {
            fn map(&self, mapper: &mut BatchMapper) -> Self {
                ($(Batch::map(&self.$index, mapper),)+)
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
