//! Which parameters a model has, and which of them this optimizer trains.

use std::fmt::Write;
use std::sync::Arc;

use burn::module::{Module, ModuleVisitor, Param, ParamGroup, ParamId};
use burn::tensor::{DType, Device, Shape, Tensor};
use burn_curvature::Parameters;

use crate::{Error, Result};

/// A model's float tensors as text, which ties a state to the model that it was made for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Layout {
    /// A line with the path and shape of each.
    pub tensors: String,
    /// A character for each: `1` if this optimizer trains it, else `0`.
    pub trained: String,
}

impl Layout {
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

/// What a step needs to know of the model. It holds for as long as the signature stays the same.
pub(super) struct Survey {
    pub signature: Signature,
    pub layout: Arc<Layout>,
    /// The trainable parameters that no other optimizer has.
    pub parameters: Parameters,
}

impl Survey {
    pub fn new(model: &impl Module, signature: Signature, others: &[ParamGroup]) -> Result<Self> {
        let (layout, path, ids) = Default::default();
        let mut surveyor = Surveyor { others, layout, path, ids };
        model.visit(&mut surveyor);
        let parameters = Parameters::of(model, &ParamGroup::from_ids(surveyor.ids))?;
        Ok(Self { signature, layout: surveyor.layout.into(), parameters })
    }
}

struct Surveyor<'a> {
    others: &'a [ParamGroup],
    layout: Layout,
    path: Vec<String>,
    ids: Vec<ParamId>,
}

impl ModuleVisitor for Surveyor<'_> {
    fn enter_module(&mut self, name: &str, _container: &str) {
        self.path.push(name.into());
    }

    fn exit_module(&mut self, _name: &str, _container: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        let path = self.path.join(".");
        let is_other = |group: &ParamGroup| group.matches(&param.id, Some(&path));
        let trained = param.is_require_grad() && !self.others.iter().any(is_other);
        self.ids.extend(trained.then_some(param.id));
        self.layout.trained.push(if trained { '1' } else { '0' });
        writeln!(self.layout.tensors, "{path} {:?}", param.dims()).expect("a string can grow");
    }
}

/// A model's trainable parameters, without the paths that make a [`Survey`] slow.
#[derive(Default, PartialEq)]
pub(super) struct Signature {
    trainable: Vec<(ParamId, Shape, DType)>,
    device: Option<Device>,
    distributed: bool,
}

impl Signature {
    /// # Errors
    /// If the model is marked for distributed data-parallel training.
    pub fn of(model: &impl Module) -> Result<Self> {
        let mut signature = Self::default();
        model.visit(&mut signature);
        if signature.distributed { Err(Error::Distributed) } else { Ok(signature) }
    }
}

impl ModuleVisitor for Signature {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if param.is_require_grad() {
            self.trainable.push((param.id, param.shape(), param.dtype()));
            self.device.get_or_insert_with(|| param.device());
            self.distributed |= param.is_distributed();
        }
    }
}
