//! One run of a user's code on Burn's capture device.

use super::primitive::{recorded_id, set_types};
use super::{Binding, Trace, marker, panics};
use crate::fields::{self, Field, Fields};
use crate::graph::Source;
use crate::raw::{self, Raw, by_kind};
use crate::{Error, Result};
use burn::backend::ir::{TensorId, TensorIr};
use burn::backend::ops::{BoolTensorOps, FloatTensorOps, IntTensorOps};
use burn::backend::{Dispatch, TensorMetadata};
use burn::module::Module;
use burn::tensor::{DType, Device};
use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

/// A recording in progress.
pub(crate) struct Tape {
    device: Device,
    bindings: HashMap<TensorId, Binding>,
    constants: Vec<Raw>,
    /// The placeholders of running statistics.
    pub statistics: Vec<TensorId>,
}

/// Capture devices that are not in use. Burn allows 65,536 in a process and never frees one.
static IDLE: Mutex<Vec<Device>> = Mutex::new(Vec::new());

impl Tape {
    /// Records `body` on a capture device with the default types of `like`. The trace comes with
    /// the values of its constants.
    pub fn record<T>(
        like: &Device,
        body: impl FnOnce(&mut Tape) -> Result<T>,
    ) -> Result<(Trace, Vec<Raw>, T)> {
        let device = idle_device(like);
        let (bindings, constants, statistics) = Default::default();
        let mut tape = Tape { device: device.clone(), bindings, constants, statistics };
        let mut result = None;
        let captured = device.capture_scope(|scope| {
            // An enclosing recording's markers do not belong on this tape.
            result = Some(marker::collect(false, || panics::catch(|| body(&mut tape))).0);
            scope.complete([], [])
        });
        IDLE.lock().unwrap_or_else(PoisonError::into_inner).push(device);
        let result = result.expect("an idle capture device runs its scope")?;
        // The only input that a complete scope can lack is another recording's tensor.
        let captured = captured.map_err(|_| Error::ForeignTensor)?;
        let mut made_from_data = Vec::new();
        for (id, data) in captured.values {
            if matches!(data.dtype(), DType::QFloat(_)) {
                return Err(Error::Quantized);
            }
            let tensor = TensorIr::uninit(id, data.shape().clone(), data.dtype());
            made_from_data.push((tensor, tape.keep(raw::from_data(data, like))));
        }
        let operations = captured.graph.operations;
        Ok((Trace { operations, made_from_data, bindings: tape.bindings }, tape.constants, result))
    }

    /// A placeholder for `value`, which no weight changes.
    pub fn constant(&mut self, value: Raw, autodiff: bool) -> Raw {
        let source = self.keep(value.clone());
        self.placeholder(&value, autodiff, source)
    }

    fn keep(&mut self, value: Raw) -> Source {
        self.constants.push(value);
        Source::Constant(self.constants.len() - 1)
    }

    /// A tensor without values that has the shape and type of `like`.
    pub fn placeholder(&mut self, like: &Raw, autodiff: bool, source: Source) -> Raw {
        let device = if autodiff { self.device.clone().autodiff() } else { self.device.clone() };
        let placeholder = empty(like, &device);
        self.bind(&placeholder, Binding::Source(source));
        placeholder
    }

    pub fn bind(&mut self, placeholder: &Raw, binding: Binding) {
        self.bindings.insert(recorded_id(placeholder).expect("it was made on the tape"), binding);
    }

    /// A copy of the model that holds placeholders, so that no weight leaves its device.
    ///
    /// `placeholder` makes each one, and is told whether it should be on the autodiff graph.
    pub fn stand_in<M: Module>(
        &mut self,
        model: &M,
        flags: &[bool],
        mut placeholder: impl FnMut(&mut Self, &Field, bool) -> Raw,
    ) -> Result<M> {
        // `clone` shares running statistics and `valid` copies them, but it panics on a stand-in.
        let copy = if is_stand_in(model) { model.clone() } else { model.valid() };
        let live = Fields::of(model).tensors;
        refuse_quantized(live.iter().map(|field| &field.tensor))?;

        // Only running statistics change in `copy` when its clone is mapped, which tells them from
        // frozen parameters. They stay off the autodiff graph, where `to_device` would panic.
        let blank = fields::replace_tensors(copy.clone(), |_, tensor| empty(&tensor, &self.device));
        let after = Fields::of(&copy).tensors;
        let moved = blank.to_device(&self.device);
        let stand_in = fields::replace_tensors(moved, |index, _| {
            let running = after[index].tensor.device() == *self.device.as_dispatch();
            let autodiff = raw::is_autodiff(&live[index].tensor) && !running;
            let placeholder = placeholder(self, &live[index], autodiff);
            self.statistics.extend(recorded_id(&placeholder).filter(|_| running));
            placeholder
        });
        Ok(fields::with_flags(stand_in, flags))
    }
}

/// Whether the model is itself part of a recording.
pub(crate) fn is_stand_in(model: &impl Module) -> bool {
    Fields::of(model).tensors.iter().any(|field| recorded_id(&field.tensor).is_some())
}

pub(super) fn refuse_quantized<'a>(mut tensors: impl Iterator<Item = &'a Raw>) -> Result<()> {
    let quantized = tensors.any(|tensor| matches!(tensor.dtype(), DType::QFloat(_)));
    if quantized { Err(Error::Quantized) } else { Ok(()) }
}

fn empty(like: &Raw, device: &Device) -> Raw {
    let (shape, dtype, device) = (like.shape(), like.dtype(), device.as_dispatch());
    by_kind!(dtype, float_empty | int_empty | bool_empty(shape, device, dtype.into()))
}

fn idle_device(like: &Device) -> Device {
    let types = |device: &Device| {
        let settings = device.settings();
        (settings.float_dtype, settings.int_dtype, settings.bool_dtype)
    };
    let wanted = types(like);
    let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(position) = idle.iter().position(|device| types(device) == wanted) {
        return idle.swap_remove(position);
    }
    let device = Device::capture();

    let configured = device.capture_scope(|scope| {
        set_types(&device, wanted);
        scope.complete([], [])
    });
    configured.expect("a new capture device is idle");
    device
}
