//! Turning batches into terms of the objective, with one recording for each form of batch.

use super::cache::{Key, LossCache};
use super::differences::Differences;
use super::exact::Exact;
use super::program::Program;
use super::{Method, ObjectiveConfig, Term};
use crate::raw::{self, Raw};
use crate::record::Subject;
use crate::row_count::RowCount;
use crate::run::Machine;
use crate::{Batch, Error, Parameters, Result, batch};
use burn::module::Module;
use burn::tensor::Tensor;
use burn_nystrom_device::Profile;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

/// Batches that all differ in form must not fill the memory with recordings.
const MOST_FORMS: usize = 64;

type Loss<'a, M, B> = dyn Fn(&M, B) -> Tensor<1> + 'a;

pub(super) struct Factory<'a, M, B> {
    pub model: M,
    pub loss: Box<Loss<'a, M, B>>,
    pub parameters: Arc<Parameters>,
    pub config: ObjectiveConfig,
    pub row_count: RefCell<RowCount>,
    pub cache: LossCache,
    /// Whether the next recording is made twice, to see that the loss is one function.
    pub is_unchecked: Cell<bool>,
    /// Within one objective the loss stays the same, so a known form needs no new recording.
    pub by_form: RefCell<HashMap<u64, Compiled>>,
}

/// A program, and the values of its constants.
#[derive(Clone)]
pub(super) struct Compiled {
    pub program: Arc<Program>,
    pub constants: Rc<[Raw]>,
}

impl<'a, M: Module + 'a, B: Batch + 'a> Factory<'a, M, B> {
    /// The term for the batch at `position` in the data.
    pub fn term(self: &Rc<Self>, batch: &B, position: usize) -> Result<Box<dyn Term + 'a>> {
        if self.config.method == Method::Differences {
            return Ok(Box::new(Differences::new(self.clone(), batch)));
        }
        Ok(Box::new(Exact::new(
            self.compile(batch)?,
            self.parameters.clone(),
            self.config.memory_budget,
            &batch::tensors(batch),
            self.row_count.borrow().of(batch),
            (self.config.seed, position),
        )))
    }

    /// Learns from the `first` batch of a stream which tensors hold the rows.
    pub fn find_rows(&self, first: &B) -> Result<()> {
        let compiled =
            (self.config.method == Method::Exact).then(|| self.compile(first)).transpose()?;
        let loss = compiled.as_ref().map(|it| (&it.program.graph, it.program.loss));
        self.row_count.replace(RowCount::new(first, loss));
        Ok(())
    }

    /// The relative rounding error of the terms' arithmetic.
    pub fn epsilon(&self) -> f64 {
        let profile = Profile::of(self.parameters.device());
        let epsilon = |dtype| match self.config.method {
            Method::Exact => raw::widened(dtype).finfo().map_or(0.0, |info| info.epsilon),
            // The loss runs as it is, on the device's own products.
            Method::Differences => profile.product_epsilon(dtype),
        };
        self.parameters.slots().iter().map(|slot| epsilon(slot.dtype)).fold(0.0, f64::max)
    }

    fn compile(&self, batch: &B) -> Result<Compiled> {
        let form = batch::form(batch);
        if let Some(compiled) = form.and_then(|form| self.by_form.borrow().get(&form).cloned()) {
            return Ok(compiled);
        }
        let (model, parameters) = (&self.model, &*self.parameters);
        let matrix = self.config.matrix;
        let subject = Subject { model, batch, loss: &*self.loss, parameters, matrix };
        let (rows, device) = (self.row_count.borrow().of(batch), parameters.device());

        let traced = subject.record()?;
        let fingerprint = traced.fingerprint();
        if self.is_unchecked.take() && !traced.is_repeated_by(&fingerprint, &subject.record()?) {
            return Err(Error::LossChanges);
        }
        let profile = Profile::of(device);
        let key =
            Key { fingerprint, rows, device: device.clone(), profile, threads: profile.lanes() };
        let program = self.cache.find_or_compile(key, || {
            Ok(Program::new(traced.lower(parameters)?, rows, Machine::new(device.clone())))
        })?;
        let compiled = Compiled { program, constants: traced.constants.into() };
        let mut by_form = self.by_form.borrow_mut();
        if by_form.len() < MOST_FORMS {
            by_form.extend(form.map(|form| (form, compiled.clone())));
        }
        Ok(compiled)
    }
}
