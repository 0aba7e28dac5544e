//! Turning batches into terms of the objective, with one recording for each form of batch.

use super::differences::Differences;
use super::exact::Exact;
use super::program::Program;
use super::{Matrix, Method, ObjectiveConfig, Term};
use crate::record::Subject;
use crate::run::Machine;
use crate::{Batch, Parameters, Result, batch};
use burn::module::Module;
use burn::tensor::Tensor;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

/// Batches that all differ in form must not fill the memory with recordings.
const MOST_PROGRAMS: usize = 64;

type Loss<'a, M, B> = dyn Fn(&M, B) -> Tensor<1> + 'a;

pub(super) struct Factory<'a, M, B> {
    pub model: M,
    pub loss: Box<Loss<'a, M, B>>,
    pub parameters: Arc<Parameters>,
    pub config: ObjectiveConfig,
    pub programs: RefCell<HashMap<u64, Arc<Program>>>,
}

impl<'a, M: Module + 'a, B: Batch + 'a> Factory<'a, M, B> {
    /// The term for the batch at `position` in the data.
    pub fn term(self: &Rc<Self>, batch: &B, position: usize) -> Result<Box<dyn Term + 'a>> {
        if self.config.method == Method::Differences {
            return Ok(Box::new(Differences::new(self.clone(), batch)));
        }
        Ok(Box::new(Exact::new(
            self.program(batch)?,
            self.parameters.clone(),
            self.config.memory_budget,
            &batch::tensors(batch),
            batch.rows(),
            (self.config.seed, position),
        )))
    }

    fn program(&self, batch: &B) -> Result<Arc<Program>> {
        let form = batch::form(batch);
        if let Some(program) = self.programs.borrow().get(&form) {
            return Ok(program.clone());
        }
        let (model, parameters) = (&self.model, &*self.parameters);
        let record =
            |matrix| Subject { model, batch, loss: &*self.loss, parameters, matrix }.record();
        let plan = |recording| {
            Program::new(recording, batch.rows(), Machine::new(parameters.device().clone()))
        };
        let recording = record(self.config.matrix)?;
        let unmarked = recording.unmarked;
        let mut program = plan(recording);
        if unmarked && program.is_flat() {
            // What looked like the last layer was part of the criterion, as in rᵀ·r.
            program = plan(record(Matrix::Hessian)?);
        }
        let program = Arc::new(program);
        let mut programs = self.programs.borrow_mut();
        if programs.len() < MOST_PROGRAMS {
            programs.insert(form, program.clone());
        }
        Ok(program)
    }
}
