//! Burn's `Optimizer`: from a tensor of any rank, dtype and device to the rule's matrix, and back.

use burn::grad_clipping::GradientClippingConfig;
use burn::optim::{LearningRate, Optimizer};
use burn::tensor::{Device, Tensor};
use burn_curvature::algebra::widened;

use super::{LayerNystromConfig, LayerNystromState, Resident, Rule};
use crate::block::Host;
use crate::error::or_panic;
use crate::{Result, settings};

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

impl LayerNystrom {
    pub(super) fn new(config: LayerNystromConfig) -> Self {
        Self { config }
    }

    fn try_step<const D: usize>(
        &self,
        rate: f64,
        tensor: Tensor<D>,
        gradient: Tensor<D>,
        state: Option<LayerNystromState>,
    ) -> Result<(Tensor<D>, LayerNystromState)> {
        settings::check_rate("learning rate", rate)?;
        let (dims, stored, device) = (tensor.dims(), tensor.dtype(), tensor.device());
        let shape = matrix_shape(&dims);
        state.iter().try_for_each(|state| state.check(shape))?;

        let dtype = widened(stored);
        let gradient = clip(self.config.grad_clipping.as_ref(), gradient);
        let [weights, gradient] = [tensor, gradient].map(|it| it.cast(dtype).reshape(shape));
        let rule = Rule {
            config: &self.config,
            rate,
            is_vector: shape[1] == 1,
            zero: &Tensor::zeros([1, 1], (&device, dtype)),
        };
        let (weights, state) = match Host::serves(&device, dtype) {
            true => run::<Host>(&rule, weights, gradient, state),
            false => run::<Tensor<2>>(&rule, weights, gradient, state),
        };
        Ok((weights.reshape(dims).cast(stored), state))
    }
}

fn run<B: Resident>(
    rule: &Rule<'_>,
    weights: Tensor<2>,
    gradient: Tensor<2>,
    state: Option<LayerNystromState>,
) -> (Tensor<2>, LayerNystromState) {
    let [weights, gradient] = [weights, gradient].map(B::from_tensor);
    let state = state.map_or_else(|| rule.start(&weights), |state| B::open(state, rule.zero));
    let (weights, state) = rule.step(weights, gradient, state);
    (weights.into_tensor(rule.zero), B::close(state))
}

/// A tensor with these `dims` as a matrix: its first axis longer than 1, by the rest.
pub(crate) fn matrix_shape(dims: &[usize]) -> [usize; 2] {
    let rows = dims.iter().copied().find(|&length| length > 1).unwrap_or(1);
    [rows, dims.iter().product::<usize>() / rows]
}

/// Burn's clipping, except that it does not pass an infinity off as a sound number.
pub(crate) fn clip<const D: usize>(
    clipping: Option<&GradientClippingConfig>,
    gradient: Tensor<D>,
) -> Tensor<D> {
    match clipping {
        None => gradient,
        // An infinite norm gives the factor 0, and so NaN in the place of the infinity.
        Some(by_norm @ GradientClippingConfig::Norm(_)) => by_norm.init().clip_gradient(gradient),
        Some(by_value) => {
            let clipped = by_value.init().clip_gradient(gradient.clone());
            gradient.clone().mask_where(gradient.is_finite(), clipped)
        }
    }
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
        let (tensor, state) = or_panic(self.try_step(lr, tensor, grad, state));
        (tensor, Some(state))
    }

    /// The state follows its tensor at the start of each step.
    fn to_device<const D: usize>(state: LayerNystromState, _device: &Device) -> LayerNystromState {
        state
    }
}
