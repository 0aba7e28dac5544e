//! Which parameters a model has, and which of them this optimizer trains.

use std::fmt::Write;

use burn::module::{Module, ModuleVisitor, Param, ParamGroup, ParamId};
use burn::tensor::Tensor;

use crate::{Error, Result};

/// A model's float tensors as text, which ties a state to the model that it was made for.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Layout {
    /// A line with the path and shape of each.
    pub tensors: String,
    /// A character for each: `1` if this optimizer trains it, else `0`.
    pub trained: String,
}

impl Layout {
    /// The layout of `model`, and the ids of its trainable parameters that are in none of `others`.
    ///
    /// # Errors
    /// If the model is marked for distributed data-parallel training.
    pub fn of(model: &impl Module, others: &[ParamGroup]) -> Result<(Self, Vec<ParamId>)> {
        let (layout, path, ids) = Default::default();
        let mut survey = Survey { others, layout, path, ids, distributed: false };
        model.visit(&mut survey);
        if survey.distributed {
            return Err(Error::Distributed);
        }
        Ok((survey.layout, survey.ids))
    }

    /// Refuses `model` unless it has the tensors that this layout was made from.
    pub fn check(&self, model: &Self) -> Result<()> {
        if self.tensors == model.tensors {
            return Ok(());
        }
        let lines = self.tensors.lines().chain(["nothing more"]);
        let mut pairs = lines.zip(model.tensors.lines().chain(["nothing more"]));
        let (expected, found) = pairs.find(|(left, right)| left != right).unwrap_or_default();
        Err(Error::InvalidState(format!(
            "it belongs to another model, which has `{expected}` where this one has `{found}`"
        )))
    }
}

struct Survey<'a> {
    others: &'a [ParamGroup],
    layout: Layout,
    path: Vec<String>,
    ids: Vec<ParamId>,
    distributed: bool,
}

impl ModuleVisitor for Survey<'_> {
    fn enter_module(&mut self, name: &str, _container: &str) {
        self.path.push(name.into());
    }

    fn exit_module(&mut self, _name: &str, _container: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let path = self.path.join(".");
        let trainable = param.is_require_grad();
        let trained = trainable && !self.others.iter().any(|it| it.matches(&param.id, Some(&path)));
        self.distributed |= trainable && param.is_distributed();
        self.ids.extend(trained.then_some(param.id));
        self.layout.trained.push(if trained { '1' } else { '0' });
        writeln!(self.layout.tensors, "{path} {:?}", param.dims()).expect("a string can grow");
    }
}
