//! The state inside Burn's `ModuleOptimizer`, which is all that a `Learner` saves and loads.
//!
//! That keeps one state for each parameter id, and makes an entry only when it steps a parameter. So
//! the state is the entry of a parameter that no model has, and a step of that parameter moves it to
//! or from the [`Driver`].

use std::sync::{Arc, Mutex, Weak};

use burn::grad_clipping::GradientClipping;
use burn::module::{Param, ParamGroup, ParamId};
use burn::optim::{
    DynOptimizer, DynState, GradientsParams, LearningRate, ModuleOptimizer, SgdConfig, StateSink,
    StateSource,
};
use burn::tensor::{Device, Tensor, kind::BridgeTensor};

use super::driver::Driver;
use super::lock;
use super::memory::Memory;

/// The id under which the state is saved.
const ID: u64 = u64::from_be_bytes(*b"\0nystrom");

/// The groups that were left to other optimizers.
#[derive(Clone, Default)]
pub(super) struct Groups(Vec<(ParamGroup, Carrier, Option<GradientClipping>)>);

impl Groups {
    /// Adds a group here and to `optimizer`.
    pub fn add(
        &mut self,
        optimizer: ModuleOptimizer,
        (group, other): (ParamGroup, impl DynOptimizer + 'static),
        clipping: Option<GradientClipping>,
    ) -> ModuleOptimizer {
        let group = group.exclude(own_group());
        let other = Carrier::Other(Arc::new(other));
        self.0.push((group.clone(), other.clone(), clipping.clone()));
        optimizer.with_group(group, other, clipping)
    }

    /// An optimizer of these groups, without a state, whose other entries are those of `driver`.
    pub fn optimizer(&self, driver: Weak<Mutex<Driver>>) -> ModuleOptimizer {
        // Another kind of optimizer's entries go to the driver too, which refuses them. Burn would
        // drop them without a word, and training would start over.
        let all = (ParamGroup::all(), Carrier::Driver(driver), None);
        let groups = [all].into_iter().chain(self.0.iter().cloned());
        let add =
            |it: ModuleOptimizer, (group, other, clipping)| it.with_group(group, other, clipping);
        groups.fold(SgdConfig::new().init(), add)
    }
}

fn own_group() -> ParamGroup {
    ParamGroup::from_ids(vec![ID.into()])
}

/// `optimizer` without the state's entry, and with `driver` in charge of it.
pub(super) fn carrying(optimizer: ModuleOptimizer, driver: Weak<Mutex<Driver>>) -> ModuleOptimizer {
    optimizer.with_group(own_group(), Carrier::Driver(driver), None)
}

/// What a step of the parameter does. It travels as the learning rate.
#[derive(Clone, Copy)]
pub(super) enum Transfer {
    /// Takes the entry out, for the driver to go on from. The clones of a `Learner` have one driver,
    /// and an entry each.
    Take,
    /// Makes the driver's state the entry.
    Put,
}

impl Transfer {
    pub fn run(self, optimizer: &mut ModuleOptimizer, device: &Device) {
        let (id, nothing) = (ParamId::from(ID), Tensor::<1>::empty([1], &device.clone().inner()));
        let mut gradients = GradientsParams::new();
        gradients.register(id, nothing.clone());
        optimizer.step(
            f64::from(self as u8),
            Param::initialized(id, nothing.autodiff()),
            gradients,
        );
    }
}

#[derive(Clone)]
enum Carrier {
    Driver(Weak<Mutex<Driver>>),
    /// A user's optimizer, which need not be `Clone`.
    Other(Arc<dyn DynOptimizer>),
}

impl DynOptimizer for Carrier {
    fn step_dyn(
        &self,
        rank: usize,
        lr: LearningRate,
        tensor: BridgeTensor,
        grad: BridgeTensor,
        state: Option<DynState>,
    ) -> (BridgeTensor, Option<DynState>) {
        let driver = match self {
            Self::Driver(driver) => driver.upgrade().expect("whoever steps it holds the driver"),
            Self::Other(other) => return other.step_dyn(rank, lr, tensor, grad, state),
        };
        if lr == f64::from(Transfer::Put as u8) {
            return (tensor, Some(DynState::create(lock(&driver).memory.clone(), rank)));
        }
        lock(&driver).adopt(state.map(DynState::downcast).unwrap_or_default());
        (tensor, None)
    }

    fn to_device_dyn(&self, state: DynState, device: &Device) -> DynState {
        match self {
            Self::Driver(_) => state,
            Self::Other(other) => other.to_device_dyn(state, device),
        }
    }

    fn state_flatten(&self, prefix: &str, state: &DynState, out: &mut StateSink) {
        match self {
            Self::Driver(_) => state.downcast_ref::<Memory>().write(prefix, out),
            Self::Other(other) => other.state_flatten(prefix, state, out),
        }
    }

    fn state_unflatten(
        &self,
        rank: usize,
        prefix: &str,
        source: &mut StateSource,
        device: &Device,
    ) -> Option<DynState> {
        match self {
            Self::Driver(driver) => {
                let memory = Memory::read(prefix, source);
                lock(&*driver.upgrade()?).adopt(memory.clone());
                Some(DynState::create(memory, rank))
            }
            Self::Other(other) => other.state_unflatten(rank, prefix, source, device),
        }
    }
}
