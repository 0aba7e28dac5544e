//! Listing and replacing a module's tensors and training flags, whatever their rank and kind.
//!
//! burn-nystrom shares this module. It is no public API.
#![allow(missing_docs, reason = "hidden, and the names say it")]

use crate::raw::{self, Raw};
use burn::module::{Flag, Module, ModuleMapper, ModuleVisitor, Param, ParamId};
use burn::tensor::{Bool, Int, Tensor};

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
pub(crate) fn replace_tensors<M: Module>(
    module: M,
    mut replace: impl FnMut(usize, Raw) -> Raw,
) -> M {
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
            flag.with_value(*self.0.next().expect("a module maps the flags that it visits"))
        }
    }

    module.map(&mut Mapper(flags.iter()))
}

/// A trainable copy with running statistics of its own, and without gradient checkpointing.
pub fn independent_copy<M: Module>(module: &M, flags: &[bool]) -> M {
    with_flags(module.valid().train(), flags)
}
