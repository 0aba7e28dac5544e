//! Which tensors a model has, which of them this optimizer trains, and their gradients.

use std::fmt::Write;
use std::sync::Arc;

use burn::module::{Module, ModuleVisitor, Param, ParamGroup, ParamId};
use burn::optim::{GradAdaptor, GradientsParams};
use burn::tensor::{DType, Device, Shape, Tensor};
use burn_curvature::Parameters;

use super::config::UpdateRule;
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
pub(super) struct Inventory {
    pub signature: Signature,
    pub layout: Arc<Layout>,
    /// The trainable parameters that no other optimizer has.
    pub parameters: Parameters,
    /// Each of them as the rule's matrix.
    pub shapes: Vec<[usize; 2]>,
    /// A 1×1 zero with their device and dtype.
    pub zero: Tensor<2>,
}

/// A tensor that the loss used, as the rule's matrix.
pub(super) struct Used {
    pub weights: Tensor<2>,
    pub gradient: Tensor<2>,
}

impl Inventory {
    pub fn new(
        model: &impl Module,
        signature: Signature,
        others: &[ParamGroup],
        rule: UpdateRule,
    ) -> Result<Self> {
        let (layout, path, ids) = Default::default();
        let mut lister = Lister { others, layout, path, ids };
        model.visit(&mut lister);
        let parameters = Parameters::of(model, &ParamGroup::from_ids(lister.ids))?;
        let slots = parameters.slots();
        Ok(Self {
            signature,
            layout: lister.layout.into(),
            shapes: slots.iter().map(|slot| rule.shape(&slot.shape)).collect(),
            zero: Tensor::zeros([1, 1], (parameters.device(), parameters.dtype())),
            parameters,
        })
    }

    /// Divides the `sum` of the gradients by the number of `batches`. Returns this optimizer's in
    /// the order of the parameters, and those of other optimizers.
    pub fn sort(
        &self,
        model: &impl Module,
        sum: GradAdaptor,
        batches: usize,
    ) -> (Vec<Option<Used>>, GradientsParams) {
        let own = self.shapes.iter().map(|_| None).collect();
        let mut sorter = Sorter { inventory: self, sum, batches, own, others: Default::default() };
        model.visit(&mut sorter);
        (sorter.own, sorter.others)
    }
}

struct Lister<'a> {
    others: &'a [ParamGroup],
    layout: Layout,
    path: Vec<String>,
    ids: Vec<ParamId>,
}

impl ModuleVisitor for Lister<'_> {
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

struct Sorter<'a> {
    inventory: &'a Inventory,
    sum: GradAdaptor,
    batches: usize,
    own: Vec<Option<Used>>,
    others: GradientsParams,
}

impl ModuleVisitor for Sorter<'_> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if !param.is_require_grad() {
            return;
        }
        let Some((gradient, _)) = self.sum.remove::<D>(param.id) else { return };
        let mean = if self.batches > 1 { gradient / self.batches as f64 } else { gradient };
        let Some(position) = self.inventory.parameters.position(param.id) else {
            return self.others.register(param.id, mean.to_device(&param.device().inner()));
        };
        let (parameters, shape) = (&self.inventory.parameters, self.inventory.shapes[position]);
        let matrix = |tensor: Tensor<D>| {
            let is_there = tensor.device() == *parameters.device();
            let tensor = if is_there { tensor } else { tensor.to_device(parameters.device()) };
            tensor.cast(parameters.dtype()).reshape(shape)
        };
        if !shape.contains(&0) {
            let [weights, gradient] = [param.base().inner(), mean].map(matrix);
            self.own[position] = Some(Used { weights, gradient });
        }
    }
}

/// A model's trainable parameters, without the paths that make an [`Inventory`] slow.
#[derive(Default, PartialEq)]
pub(super) struct Signature {
    pub trainable: Vec<(ParamId, Shape, DType)>,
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
