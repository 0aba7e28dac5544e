//! Listing and replacing a module's tensors and training flags, whatever their rank and kind.
//!
//! burn-nystrom shares this module. It is no public API.
#![allow(missing_docs, reason = "hidden, and the names say it")]

use crate::raw::{self, Raw};
use burn::backend::ops::FloatTensorOps;
use burn::backend::{AutodiffBackend, Dispatch, TensorMetadata};
use burn::module::{Flag, Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::tensor::{Bool, Int, Tensor};
use std::collections::HashMap;

/// A parameter or a running statistic, as stored: a LoRA layer has three.
pub struct Field {
    pub id: ParamId,
    pub path: String,
    pub tensor: Raw,
}

impl Field {
    pub fn is_trainable(&self) -> bool {
        raw::is_trainable(&self.tensor)
    }

    /// These values in the place of this field's, on or off the autodiff graph as it is.
    pub fn holding(&self, values: Raw) -> Raw {
        if !raw::is_autodiff(&self.tensor) || !self.tensor.dtype().is_float() {
            return if self.tensor.dtype().is_float() { raw::plain(values) } else { values };
        }
        let mut tensor = Dispatch::from_inner(raw::plain(values));
        tensor.autodiff = self.tensor.autodiff;
        Dispatch::float_set_require_grad(tensor, self.is_trainable())
    }
}

/// Everything that a module shows to a visitor, in visiting order.
#[derive(Default)]
pub struct Fields {
    pub tensors: Vec<Field>,
    pub flags: Vec<bool>,
    pub flag_paths: Vec<String>,
    path: Vec<String>,
}

impl Fields {
    pub fn of(module: &impl Module) -> Self {
        let mut fields = Self::default();
        module.visit(&mut fields);
        fields
    }

    fn push(&mut self, id: ParamId, tensor: Raw) {
        self.tensors.push(Field { id, path: self.path.join("."), tensor });
    }
}

impl ModuleVisitor for Fields {
    fn enter_module(&mut self, name: &str, _container: &str) {
        self.path.push(name.to_owned());
    }

    fn exit_module(&mut self, _name: &str, _container: &str) {
        self.path.pop();
    }

    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.push(param.id, param.base().into_dispatch());
    }

    fn visit_int<const D: usize>(&mut self, param: &Param<Tensor<D, Int>>) {
        self.push(param.id, param.base().into_dispatch());
    }

    fn visit_bool<const D: usize>(&mut self, param: &Param<Tensor<D, Bool>>) {
        self.push(param.id, param.base().into_dispatch());
    }

    fn visit_flag(&mut self, flag: &Param<Flag>) {
        self.flags.push(flag.is_enabled());
        self.flag_paths.push(self.path.join("."));
    }
}

/// Replaces each tensor by what `replace` makes of it and its index in [`Fields::tensors`].
///
/// Clones of a module share their running statistics, so those change in every clone.
pub fn replace_tensors<M: Module>(module: M, mut replace: impl FnMut(usize, Raw) -> Raw) -> M {
    struct Mapper<'a>(&'a mut dyn FnMut(usize, Raw) -> Raw, usize);

    impl Mapper<'_> {
        fn next(&mut self, tensor: Raw) -> Raw {
            self.1 += 1;
            self.0(self.1 - 1, tensor)
        }
    }

    impl ModuleMapper for Mapper<'_> {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            param.map(|tensor| Tensor::from_dispatch(self.next(tensor.into_dispatch())))
        }

        fn map_int<const D: usize>(
            &mut self,
            param: Param<Tensor<D, Int>>,
        ) -> Param<Tensor<D, Int>> {
            param.map(|tensor| Tensor::from_dispatch(self.next(tensor.into_dispatch())))
        }

        fn map_bool<const D: usize>(
            &mut self,
            param: Param<Tensor<D, Bool>>,
        ) -> Param<Tensor<D, Bool>> {
            param.map(|tensor| Tensor::from_dispatch(self.next(tensor.into_dispatch())))
        }
    }

    module.map(&mut Mapper(&mut replace, 0))
}

/// Sets the training flags, given in the order of [`Fields::flags`].
pub fn with_flags<M: Module>(module: M, flags: &[bool]) -> M {
    struct Mapper<'a>(std::slice::Iter<'a, bool>);

    impl ModuleMapper for Mapper<'_> {
        fn map_flag(&mut self, flag: Param<Flag>) -> Param<Flag> {
            let value = *self.0.next().expect("a module maps the flags that it visits");
            // Setting it would also change what `train` makes of it.
            if flag.is_enabled() == value { flag } else { flag.with_value(value) }
        }
    }

    module.map(&mut Mapper(flags.iter()))
}

/// A copy that shares no running statistic and no autodiff leaf with `module`, and is otherwise the
/// same. `values` may give a tensor, by its index in [`Fields::tensors`], other values.
pub fn copy<M: Module>(module: &M, mut values: impl FnMut(usize) -> Option<Raw>) -> M {
    // Only this copies the statistics, and it brings them up to date first.
    let copy = module.valid();
    let Fields { tensors, flags, .. } = Fields::of(module);
    let mut leaves = HashMap::new();
    let copy = replace_tensors(copy, |index, _| {
        let field = &tensors[index];
        let tensor = field.holding(values(index).unwrap_or_else(|| field.tensor.clone()));
        if field.is_trainable() { leaves.entry(field.id).or_insert(tensor).clone() } else { tensor }
    });
    with_flags(copy, &flags)
}
