//! Where a tensor's state waits between two steps.

use burn::optim::{RecordState, StateSink, StateSource};
use burn::tensor::{Device, Tensor, TensorData};

use super::{State, record};
use crate::block::{Block, Host};
use crate::error::or_panic;
use crate::{Error, Result};

/// The state of [`LayerNystrom`](crate::LayerNystrom) for one tensor: its moments and its sketches.
#[derive(Clone)]
pub struct LayerNystromState(Home);

#[derive(Clone)]
enum Home {
    /// An f32 state on a CPU back end, or a loaded one. Burn would load onto the default device,
    /// which may be a GPU that the machine lacks.
    Host(Box<State<TensorData>>),
    Device(Box<State<Tensor<2>>>),
}

/// A kind of block in which a state can be worked on.
pub(crate) trait Resident: Block {
    /// The state with the device and dtype of `like`.
    fn open(state: LayerNystromState, like: &Tensor<2>) -> State<Self>;
    fn close(state: State<Self>) -> LayerNystromState;
}

impl Resident for Host {
    fn open(state: LayerNystromState, _like: &Tensor<2>) -> State<Self> {
        state.into_host().map(|data| Host(data.convert::<f32>()))
    }

    fn close(state: State<Self>) -> LayerNystromState {
        LayerNystromState(Home::Host(state.map(|block| block.0).into()))
    }
}

impl Resident for Tensor<2> {
    fn open(state: LayerNystromState, like: &Self) -> State<Self> {
        let (device, dtype) = (like.device(), like.dtype());
        match state.0 {
            Home::Device(state) if state.first.device() == device => state.map(|it| it.cast(dtype)),
            // By way of the host, since the new device may lack the old one's dtype.
            _ => state.into_host().map(|data| Tensor::from_data(data, (&device, dtype))),
        }
    }

    fn close(state: State<Self>) -> LayerNystromState {
        LayerNystromState(Home::Device(state.into()))
    }
}

impl LayerNystromState {
    /// Refuses a state that is not for a matrix of this `shape`.
    pub(crate) fn check(&self, shape: [usize; 2]) -> Result<()> {
        let found = match &self.0 {
            Home::Host(state) => state.first.shape().dims(),
            Home::Device(state) => state.first.dims(),
        };
        if found == shape {
            return Ok(());
        }
        Err(Error::InvalidState(format!(
            "it is for a {found:?} matrix, and this tensor is {shape:?}"
        )))
    }

    pub(crate) fn read(prefix: &str, source: &mut StateSource) -> Result<Self> {
        Ok(Self(Home::Host(record::read(prefix, source)?.into())))
    }

    fn into_host(self) -> State<TensorData> {
        match self.0 {
            Home::Host(state) => *state,
            Home::Device(state) => state.map(Tensor::into_data),
        }
    }
}

impl RecordState for LayerNystromState {
    fn state_flatten(&self, prefix: &str, out: &mut StateSink) {
        record::write(self.clone().into_host(), prefix, out);
    }

    fn state_unflatten(prefix: &str, source: &mut StateSource, _device: &Device) -> Option<Self> {
        Some(or_panic(Self::read(prefix, source)))
    }
}
