//! The settings of the per-layer optimizer.

use burn::grad_clipping::GradientClippingConfig;
use burn::optim::ModuleOptimizer;
use burn::optim::decay::WeightDecayConfig;
use burn::serde::{Deserialize, Serialize};

use super::LayerNystrom;
use crate::error::{or_panic, require};
use crate::settings::{self, Version, saved_as_json, setters};

/// The settings of [`LayerNystrom`]. Write this name in the place of `AdamConfig`.
///
/// Settings that Burn's Adam has mean the same here, and a file that `AdamConfig` saved loads.
///
/// ```
/// use burn::nn::LinearConfig;
/// use burn::optim::GradientsParams;
/// use burn::prelude::*;
/// use burn_nystrom::LayerNystromConfig;
///
/// let device = Device::flex().autodiff();
/// let inputs = Tensor::<2>::from_floats([[1.0, 2.0], [3.0, -1.0]], &device);
/// let mut model = LinearConfig::new(2, 2).init(&device);
/// let loss = |model: &nn::Linear| (model.forward(inputs.clone()) - 1.0).square().mean();
///
/// let mut optimizer = LayerNystromConfig::new().init();
/// for _ in 0..500 {
///     let grads = GradientsParams::from_grads(loss(&model).backward(), &model);
///     model = optimizer.step(0.01, model, grads);
/// }
/// assert!(loss(&model).into_scalar::<f32>() < 1e-2);
/// ```
// Burn's `Config` derive cannot load a file that lacks a field, as Adam's files do.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(crate = "burn::serde", default, deny_unknown_fields)]
pub struct LayerNystromConfig {
    /// Any change to the meaning of a setting raises it.
    version: Version<1>,
    /// The decay of the momentum.
    pub beta_1: f32,
    /// The decay of the gradient's mean square.
    pub beta_2: f32,
    /// Added to the gradient's root mean square before dividing by it.
    pub epsilon: f32,
    /// Whether to divide by the largest mean square so far, as AMSGrad does.
    pub amsgrad: bool,
    /// An L2 penalty that is added to the gradient, as in Burn's `Adam`.
    pub weight_decay: Option<WeightDecayConfig>,
    /// Each step shrinks the weights by this share of the learning rate, as in Burn's `AdamW`.
    pub decoupled_weight_decay: f32,
    /// Whether the decoupled decay spares the weights that the step moves away from zero.
    pub cautious_weight_decay: bool,
    /// Clips the gradient of each tensor, as in Burn's optimizers.
    pub grad_clipping: Option<GradientClippingConfig>,
    /// The directions that each side of a weight matrix keeps; 0 switches the sketches off.
    pub rank: usize,
    /// The steps from one refresh of the sketches to the next.
    pub refresh_interval: usize,
}

impl Default for LayerNystromConfig {
    fn default() -> Self {
        Self {
            version: Version,
            beta_1: 0.8,
            beta_2: 0.99,
            epsilon: 1e-8,
            amsgrad: false,
            weight_decay: None,
            decoupled_weight_decay: 0.0,
            cautious_weight_decay: false,
            grad_clipping: None,
            rank: 32,
            refresh_interval: 20,
        }
    }
}

impl LayerNystromConfig {
    /// The defaults: β₁ = 0.8, β₂ = 0.99, ε = 10⁻⁸, rank 32, a refresh every 20 steps, and neither
    /// decay nor clipping.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        with_beta_1: beta_1, f32;
        with_beta_2: beta_2, f32;
        with_epsilon: epsilon, f32;
        with_amsgrad: amsgrad, bool;
        with_weight_decay: weight_decay, Option<WeightDecayConfig>;
        with_decoupled_weight_decay: decoupled_weight_decay, f32;
        with_cautious_weight_decay: cautious_weight_decay, bool;
        with_grad_clipping: grad_clipping, Option<GradientClippingConfig>;
        with_rank: rank, usize;
        with_refresh_interval: refresh_interval, usize;
    }

    /// The optimizer for a whole module.
    ///
    /// # Panics
    /// With the message of [`validate`](Self::validate), if a setting is out of range.
    #[track_caller]
    pub fn init(&self) -> ModuleOptimizer {
        self.build().into()
    }

    /// The bare optimizer, for [`ModuleOptimizer::with_group`]. Unlike Burn's Adam, it keeps its
    /// [`grad_clipping`](Self::grad_clipping).
    ///
    /// # Panics
    /// As [`init`](Self::init).
    #[track_caller]
    pub fn build(&self) -> LayerNystrom {
        or_panic(self.validate());
        LayerNystrom::new(self.clone())
    }

    /// Checks the settings without a panic.
    ///
    /// # Errors
    /// [`Error::InvalidSetting`](crate::Error::InvalidSetting), which names the setting.
    pub fn validate(&self) -> crate::Result<()> {
        require(self.refresh_interval > 0, "refresh_interval", "at least 1", 0)?;
        settings::check_moments([self.beta_1, self.beta_2], self.epsilon)?;
        settings::check_clipping(self.grad_clipping.as_ref())?;
        settings::check_decay(self.weight_decay.as_ref(), self.decoupled_weight_decay)
    }
}

saved_as_json!(LayerNystromConfig);
