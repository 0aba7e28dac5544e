//! The settings of the mini-batch optimizer.

use burn::config::Config;
use burn::grad_clipping::GradientClippingConfig;
use burn::optim::decay::WeightDecayConfig;
use burn_curvature::{Matrix, Method};

use super::{Nystrom, NystromOptimizer};
use crate::error::require;
use crate::{DampingConfig, SketchConfig, settings};

/// How a gradient g, a sketch N and the learning rate η become a step.
#[derive(Config, Debug, Copy, PartialEq)]
#[non_exhaustive]
pub enum UpdateRule {
    /// Adam's step, shortened along the directions that are too sharp for the learning rate.
    ///
    /// With Adam's moments m̂ and v̂ and its scaling D = (√v̂ + ε)^(−½), N is a sketch of DHD and
    /// the step is −ηD(I + N/ρ)⁻¹Dm̂, where the damping ρ = 0.3/η.
    Adaptive,
    /// The published NSGD: N is a sketch of H and the step is −η(N + ρI)⁻¹g. Each new sketch sets
    /// the damping ρ from the gradient norm of the step before it. [`NystromConfig::nsgd`] pairs it
    /// with the Hessian and its columns.
    Nsgd(DampingConfig),
}

/// The settings of a [`NystromOptimizer`]. Those that Burn's Adam has mean the same here.
///
/// ```
/// use burn_nystrom::{NystromConfig, Probes, SketchConfig, SketchSize};
///
/// let default = NystromConfig::new().init();
/// let published = NystromConfig::nsgd()
///     .with_sketch(SketchConfig::new(SketchSize::Fraction(0.05), Probes::Columns))
///     .with_refresh_interval(400)
///     .init();
/// ```
#[derive(Config, Debug)]
pub struct NystromConfig {
    /// The update rule.
    #[config(default = "UpdateRule::Adaptive")]
    pub rule: UpdateRule,
    /// The size, rank and probes of the sketch.
    #[config(default = "SketchConfig::gaussian(8)")]
    pub sketch: SketchConfig,
    /// The steps from one sketch to the next. The adaptive rule starts with shorter intervals.
    #[config(default = 50)]
    pub refresh_interval: usize,
    /// The interval to which the adaptive rule lengthens while the sketch shows that Adam's own
    /// step would be stable, as it mostly is on classifiers.
    #[config(default = 200)]
    pub calm_refresh_interval: usize,
    /// The curvature matrix H that is sketched. Far from a minimum a network's Hessian has much
    /// negative curvature, which makes its sketch the less useful one.
    #[config(default = "Matrix::GaussNewton")]
    pub matrix: Matrix,
    /// How products with H are computed. Differences give the Hessian, whatever `matrix` says.
    #[config(default = "Method::Exact")]
    pub method: Method,
    /// Decides the probes, and the dropout masks under which H is measured.
    #[config(default = 0)]
    pub seed: u64,
    /// The decay of the adaptive rule's first moment.
    #[config(default = 0.9)]
    pub beta_1: f32,
    /// The decay of the adaptive rule's second moment.
    #[config(default = 0.999)]
    pub beta_2: f32,
    /// The ε of the adaptive rule's scaling.
    #[config(default = 1e-5)]
    pub epsilon: f32,
    /// Whether the adaptive rule estimates its own rate. The learning rate then multiplies the
    /// estimate, so a schedule should start from 1.
    #[config(default = false)]
    pub automatic_rate: bool,
    /// An L2 penalty that is added to the gradient and the curvature, as in Burn's `Adam`.
    pub weight_decay: Option<WeightDecayConfig>,
    /// Each step shrinks the weights by this share of the learning rate, as in Burn's `AdamW`.
    #[config(default = 0.0)]
    pub decoupled_weight_decay: f32,
    /// Clips the gradient of each parameter tensor, as in Burn's optimizers.
    pub grad_clipping: Option<GradientClippingConfig>,
}

impl NystromConfig {
    /// The published NSGD on 50 sampled Hessian columns. Its authors refresh once an epoch and let
    /// the learning rate decay.
    pub fn nsgd() -> Self {
        let damping = DampingConfig::new().with_coefficient(1.0).with_exponent(0.5);
        Self::new()
            .with_rule(UpdateRule::Nsgd(damping))
            .with_matrix(Matrix::Hessian)
            .with_sketch(SketchConfig::published())
    }

    /// The optimizer for a whole module. Its first step checks the settings.
    pub fn init(&self) -> NystromOptimizer {
        NystromOptimizer::new(self.build())
    }

    /// The bare update, which cannot step by itself: use [`init`](Self::init).
    pub fn build(&self) -> Nystrom {
        Nystrom::new(self.clone())
    }

    /// The coefficient of the L2 penalty.
    pub(super) fn penalty(&self) -> f64 {
        self.weight_decay.as_ref().map_or(0.0, |decay| decay.penalty.into())
    }

    pub(super) fn validate(&self) -> crate::Result<()> {
        require(self.refresh_interval > 0, "refresh_interval", "at least 1", 0)?;
        settings::check_moments([self.beta_1, self.beta_2], self.epsilon)?;
        settings::check_clipping(self.grad_clipping.as_ref())?;
        settings::check_decay(self.weight_decay.as_ref(), self.decoupled_weight_decay)?;
        match self.rule {
            UpdateRule::Adaptive => Ok(()),
            UpdateRule::Nsgd(damping) => {
                require(!self.automatic_rate, "automatic_rate", "off under NSGD", "on")?;
                damping.validate()
            }
        }
    }
}
