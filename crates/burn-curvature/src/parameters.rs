//! The layout of a model's trainable parameters in one flat vector.

use crate::fields::Fields;
use crate::raw::{self, Raw};
use crate::{Error, Result};
use burn::backend::TensorMetadata;
use burn::module::{Module, ModuleMapper, Param, ParamGroup, ParamId};
use burn::optim::GradientsParams;
use burn::tensor::{DType, Device, Shape, Tensor};
use std::collections::{HashMap, hash_map::Entry};
use std::ops::Range;

/// Where one parameter lies in the flat vector.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Slot {
    /// The parameter's id.
    pub id: ParamId,
    /// Its path in the module, such as `layers.0.weight`; the first, if it is tied.
    pub path: String,
    /// Its shape.
    pub shape: Shape,
    /// The type that the model stores it in.
    pub dtype: DType,
    /// Its elements in the flat vector, in row-major order.
    pub range: Range<usize>,
}

/// A model's trainable parameters as one flat vector, in visiting order.
///
/// A parameter that sits in several fields appears once. Frozen parameters and running statistics
/// do not appear. Flat vectors are off the autodiff graph, on the model's device, and in `f32`, or
/// `f64` if any parameter is.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameters {
    slots: Vec<Slot>,
    positions: HashMap<ParamId, usize>,
    device: Device,
}

impl Parameters {
    /// The layout of the trainable parameters that `group` matches.
    pub fn of(model: &impl Module, group: &ParamGroup) -> Result<Self> {
        let mut slots: Vec<Slot> = Vec::new();
        let mut positions: HashMap<ParamId, usize> = HashMap::new();
        let mut device = None;
        for field in Fields::of(model).tensors {
            if !raw::is_trainable(&field.tensor) || !group.matches(&field.id, Some(&field.path)) {
                continue;
            }
            let (shape, dtype) = (field.tensor.shape(), field.tensor.dtype());
            if let Some(&first) = positions.get(&field.id) {
                if slots[first].shape != shape {
                    return Err(Error::TiedShapes { path: field.path });
                }
                continue;
            }
            device.get_or_insert_with(|| Device::new(field.tensor.device()).without_autodiff());
            let start = slots.last().map_or(0, |slot| slot.range.end);
            let range = start..start + shape.num_elements();
            positions.insert(field.id, slots.len());
            slots.push(Slot { id: field.id, path: field.path, shape, dtype, range });
        }
        Ok(Self { slots, positions, device: device.ok_or(Error::NothingTrainable)? })
    }

    /// The length of the flat vector.
    pub fn dim(&self) -> usize {
        self.slots.last().map_or(0, |slot| slot.range.end)
    }

    /// The device of the flat vector.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The type of the flat vector.
    pub fn dtype(&self) -> DType {
        let double = self.slots.iter().any(|slot| slot.dtype == DType::F64);
        if double { DType::F64 } else { DType::F32 }
    }

    /// The parameters, in the order of the flat vector.
    pub fn slots(&self) -> &[Slot] {
        &self.slots
    }

    /// The model's weights.
    ///
    /// # Panics
    ///
    /// If the model lacks one of these parameters.
    pub fn read(&self, model: &impl Module) -> Tensor<1> {
        let mut found = vec![None; self.slots.len()];
        for field in Fields::of(model).tensors {
            // A frozen copy keeps its original's id, so a trainable field takes precedence.
            if let Some(position) = self.position(field.id)
                && (found[position].is_none() || raw::is_trainable(&field.tensor))
            {
                found[position] = Some(field.tensor);
            }
        }
        self.flatten(found.into_iter().zip(&self.slots).map(|(tensor, slot)| {
            tensor.unwrap_or_else(|| panic!("the model has no parameter `{}`", slot.path))
        }))
    }

    /// The flat gradient, with zeros for parameters that the loss did not use.
    ///
    /// # Panics
    ///
    /// If a parameter has more than eight axes.
    pub fn gradient(&self, gradients: &GradientsParams) -> Tensor<1> {
        self.flatten(self.slots.iter().map(|slot| {
            // Burn stores a gradient under its static rank.
            macro_rules! by_rank {
                ($($rank:literal)*) => {
                    match slot.shape.num_dims() {
                        $($rank => gradients.get::<$rank>(slot.id).map(Tensor::into_dispatch),)*
                        rank => panic!("`{}` has {rank} axes; the most is 8", slot.path),
                    }
                };
            }
            by_rank!(1 2 3 4 5 6 7 8).unwrap_or_else(|| {
                raw::full(0.into(), &[slot.range.len()], self.dtype(), &self.device)
            })
        }))
    }

    /// The model with these weights. Each parameter keeps its type, device and autodiff settings.
    ///
    /// # Panics
    ///
    /// If `weights` is not of length [`dim`](Self::dim), or the model trains none of these
    /// parameters, as after `valid()`.
    pub fn write<M: Module>(&self, model: M, weights: Tensor<1>) -> M {
        assert_eq!(weights.dims(), [self.dim()], "the weights do not fit this layout");
        let weights = weights.without_autodiff().into_dispatch();
        let part = &mut |position: usize| {
            let slot = &self.slots[position];
            Some(slot.extract(&weights, slot.dtype))
        };
        let mut writer = Writer { layout: self, part, written: HashMap::new() };
        let model = model.map(&mut writer);
        assert!(!writer.written.is_empty(), "the model trains none of this layout's parameters");
        model
    }

    /// As [`write`](Self::write), from a matrix for each slot. `None` leaves a parameter as it is.
    #[doc(hidden)]
    pub fn write_parts<M: Module>(&self, model: M, mut parts: Vec<Option<Tensor<2>>>) -> M {
        let part = &mut |position: usize| {
            let matrix = parts[position].take()?.into_dispatch();
            Some(raw::reshape(matrix, &self.slots[position].shape))
        };
        model.map(&mut Writer { layout: self, part, written: HashMap::new() })
    }

    /// The place among the [`slots`](Self::slots) of the parameter with this `id`.
    pub fn position(&self, id: ParamId) -> Option<usize> {
        self.positions.get(&id).copied()
    }

    /// Joins one tensor for each slot.
    pub(crate) fn flatten(&self, tensors: impl Iterator<Item = Raw>) -> Tensor<1> {
        let dtype = self.dtype();
        let pieces = tensors.zip(&self.slots).map(|(tensor, slot)| {
            let tensor = raw::convert(raw::plain(tensor), &self.device, dtype);
            raw::reshape(tensor, &[slot.range.len()])
        });
        Tensor::from_dispatch(raw::cat(pieces.collect(), 0))
    }

    /// A caller's flat vector, or rows of them, in this layout's type and on its device.
    pub(crate) fn adopt<const D: usize>(&self, vectors: Tensor<D>) -> Result<Tensor<D>> {
        Error::check_length(self.dim(), vectors.dims()[D - 1])?;
        let vectors = raw::plain(vectors.into_dispatch());
        Ok(Tensor::from_dispatch(raw::convert(vectors, &self.device, self.dtype())))
    }
}

impl Slot {
    /// This parameter's part of a flat vector, or of each row of a matrix, in its own shape.
    pub(crate) fn extract(&self, flat: &Raw, dtype: DType) -> Raw {
        let last = flat.rank() - 1;
        let shape = [&flat.shape()[..last], self.shape.as_slice()].concat();
        raw::reshape(raw::cast(raw::narrow(flat.clone(), last, self.range.clone()), dtype), &shape)
    }
}

struct Writer<'a> {
    layout: &'a Parameters,
    /// The new values of the slot at a position.
    part: &'a mut dyn FnMut(usize) -> Option<Raw>,
    /// Tied fields must end up as one autodiff leaf, or their gradients would not add up.
    written: HashMap<ParamId, Raw>,
}

impl ModuleMapper for Writer<'_> {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        let id = param.id;
        let Some(position) = self.layout.position(id).filter(|_| param.is_require_grad()) else {
            return param;
        };
        if let Entry::Vacant(entry) = self.written.entry(id) {
            let Some(values) = (self.part)(position) else { return param };
            let old = param.base();
            let values = raw::convert(values, &old.device().without_autodiff(), old.dtype());
            entry.insert(leaf_like(Tensor::from_dispatch(values), &old, id).into_dispatch());
        }
        param.map(|_| Tensor::from_dispatch(self.written[&id].clone()))
    }
}

fn leaf_like<const D: usize>(values: Tensor<D>, old: &Tensor<D>, id: ParamId) -> Tensor<D> {
    let mut leaf = values.autodiff();
    if let Some(strategy) = old.gradient_checkpointing_strategy() {
        leaf = leaf.with_gradient_checkpointing_strategy(strategy);
    }
    let leaf = leaf.require_grad();
    if old.is_distributed() { leaf.set_distributed(id) } else { leaf }
}
