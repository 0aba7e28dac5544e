//! Burn's `Optimizer`: from a tensor of any rank, dtype and device to the rule's matrix, and back.

use burn::optim::{LearningRate, Optimizer, RecordState, StateSink, StateSource};
use burn::tensor::{DType, Device, Tensor, TensorData};
use burn_curvature::algebra::{is_host, widened};

use super::rule::{Rule, State};
use super::{LayerNystromConfig, record};
use crate::block::{Block, Host};
use crate::error::{or_panic, require};
use crate::{Error, Result};

/// Trains with a regularized Nyström sketch on each side of each weight matrix, from gradients alone.
/// [`LayerNystromConfig`] makes one.
///
/// A tensor with one row or column takes Adam's step. Any other is a matrix, of its first axis by
/// the rest. With its gradient G, Adam's momentum M, and the running mean e of G's mean square:
///
/// ```text
/// D = P_rows · (β₁M + (1 − β₁)G) · P_columns
/// W ← W − rate · gain · clamp(rms(M̂) / (√ê + ε) · D / rms(D), ±4)
/// ```
///
/// Each P is (C + ρI)^(−½) for a sketch C of the gradient's covariance on that side, and hats mark
/// Adam's bias correction. The gain is the weights' root mean square at the first step over 0.3,
/// kept between 1 and 4. P also shortens the step along inputs whose units are far larger than the
/// others'.
///
/// A gradient that is not finite leaves its tensor and that tensor's state as they were. Off the
/// CPU, where nothing is read between refreshes, it still counts towards the next one.
///
/// # Panics
/// Burn's trait has no way to return an error. A step panics on a rate that is negative or not
/// finite, and on a state of another shape. Loading a record panics on a state that it cannot read,
/// which Burn would otherwise drop without a word.
#[derive(Clone, Debug)]
pub struct LayerNystrom {
    config: LayerNystromConfig,
}

/// The state of [`LayerNystrom`] for one tensor: its moments and its sketches.
#[derive(Clone)]
pub struct LayerNystromState(Home);

#[derive(Clone)]
enum Home {
    /// An f32 state on a CPU back end, or a loaded one. Burn would load onto the default device,
    /// which may be a GPU that the machine lacks.
    Host(Box<State<TensorData>>),
    Device(Box<State<Tensor<2>>>),
}

impl LayerNystrom {
    pub(super) fn new(config: LayerNystromConfig) -> Self {
        Self { config }
    }

    fn try_step<const D: usize>(
        &self,
        rate: f64,
        tensor: Tensor<D>,
        gradient: Tensor<D>,
        home: Option<Home>,
    ) -> Result<(Tensor<D>, Home)> {
        // Burn's linear warm-up can start a rounding error below zero.
        require(
            (-1e-12..f64::INFINITY).contains(&rate),
            "learning rate",
            "finite and not negative",
            rate,
        )?;
        let (dims, stored, device) = (tensor.dims(), tensor.dtype(), tensor.device());
        let rows = dims.into_iter().find(|&length| length > 1).unwrap_or(1);
        let shape = [rows, dims.iter().product::<usize>() / rows];
        let found = home.as_ref().map_or(shape, Home::shape);
        if found != shape {
            let reason = format!("it is for a {found:?} matrix, and this tensor is {shape:?}");
            return Err(Error::InvalidState(reason));
        }

        let dtype = widened(stored);
        let gradient = match &self.config.grad_clipping {
            // Clipping by value would pass an infinity off as a sound number.
            Some(clipping) => {
                let clipped = clipping.init().clip_gradient(gradient.clone());
                gradient.clone().mask_where(gradient.is_finite(), clipped)
            }
            None => gradient,
        };
        let [weights, gradient] = [tensor, gradient].map(|it| it.cast(dtype).reshape(shape));
        let rule = Rule {
            config: &self.config,
            rate,
            is_vector: shape[1] == 1,
            reads_are_free: is_host(&device),
            zero: Tensor::zeros([1, 1], (&device, dtype)),
        };
        let (weights, home) = if rule.reads_are_free && dtype == DType::F32 {
            let state = home.map(|home| home.into_host().map(|it| Host(it.convert::<f32>())));
            let (weights, state) = run(&rule, weights, gradient, state);
            (weights, Home::Host(state.map(|block| block.0).into()))
        } else {
            let state = home.map(|home| match home {
                Home::Host(state) => state.map(|it| Tensor::from_data(it, (&device, dtype))),
                Home::Device(state) => state.map(|it| it.cast(dtype)),
            });
            let (weights, state) = run(&rule, weights, gradient, state);
            (weights, Home::Device(state.into()))
        };
        Ok((weights.reshape(dims).cast(stored), home))
    }
}

fn run<B: Block>(
    rule: &Rule<'_>,
    weights: Tensor<2>,
    gradient: Tensor<2>,
    state: Option<State<B>>,
) -> (Tensor<2>, State<B>) {
    let [weights, gradient] = [weights, gradient].map(B::from_tensor);
    let state = state.unwrap_or_else(|| rule.start(&weights));
    let (weights, state) = rule.step(weights, gradient, state);
    (weights.into_tensor(&rule.zero), state)
}

impl Optimizer for LayerNystrom {
    type State<const D: usize> = LayerNystromState;

    fn step<const D: usize>(
        &self,
        lr: LearningRate,
        tensor: Tensor<D>,
        grad: Tensor<D>,
        state: Option<LayerNystromState>,
    ) -> (Tensor<D>, Option<LayerNystromState>) {
        if tensor.dims().contains(&0) {
            return (tensor, state);
        }
        let (tensor, home) = or_panic(self.try_step(lr, tensor, grad, state.map(|state| state.0)));
        (tensor, Some(LayerNystromState(home)))
    }

    fn to_device<const D: usize>(state: LayerNystromState, device: &Device) -> LayerNystromState {
        match state.0 {
            // By way of the host, since the new device may lack the old one's dtype.
            Home::Device(state) if state.first.device() != *device => {
                LayerNystromState(Home::Host(state.map(Tensor::into_data).into()))
            }
            home => LayerNystromState(home),
        }
    }
}

impl Home {
    fn shape(&self) -> [usize; 2] {
        match self {
            Self::Host(state) => state.first.shape().dims(),
            Self::Device(state) => state.first.dims(),
        }
    }

    fn into_host(self) -> State<TensorData> {
        match self {
            Self::Host(state) => *state,
            Self::Device(state) => state.map(Tensor::into_data),
        }
    }
}

impl RecordState for LayerNystromState {
    fn state_flatten(&self, prefix: &str, out: &mut StateSink) {
        record::write(self.0.clone().into_host(), prefix, out);
    }

    fn state_unflatten(prefix: &str, source: &mut StateSource, _device: &Device) -> Option<Self> {
        Some(Self(Home::Host(or_panic(record::read(prefix, source)).into())))
    }
}
