//! The settings of the mini-batch optimizer.

use burn::config::Config;
use burn::grad_clipping::GradientClippingConfig;
use burn::optim::decay::WeightDecayConfig;
use burn::serde::{Deserialize, Serialize};
use burn::tensor::DType;
use burn_curvature::{Matrix, Method};

use crate::error::require;
use crate::layer::matrix_shape;
use crate::settings::{Version, saved_as_json, setters};
use crate::{DampingConfig, Error, LayerNystromConfig, SketchConfig, SketchSize};

/// How a gradient g, a sketch N of the curvature and the learning rate η become a step.
#[derive(Config, Debug, Copy, PartialEq)]
#[non_exhaustive]
pub enum UpdateRule {
    /// The step of [`LayerNystrom`](crate::LayerNystrom), shortened along the directions that are
    /// too sharp for the learning rate.
    ///
    /// That step is −ηKm for the momentum m and a symmetric K. This one is −η(K⁻¹ + N/ρ)⁻¹m, with
    /// the damping ρ = 0.3/η.
    Layered {
        /// As [`LayerNystromConfig::rank`].
        rank: usize,
    },
    /// The same on top of Adam's step, whose K is diagonal.
    Adaptive,
    /// The published NSGD, −η(N + ρI)⁻¹g. Each new sketch sets the damping ρ from the gradient norm
    /// of the step before it. [`NystromConfig::nsgd`] pairs it with the Hessian and its columns.
    Nsgd(DampingConfig),
}

impl UpdateRule {
    /// The matrix as which the rule sees a tensor with these `dims`.
    pub(super) fn shape(self, dims: &[usize]) -> [usize; 2] {
        match self {
            Self::Layered { .. } => matrix_shape(dims),
            _ => [dims.iter().product(), 1],
        }
    }
}

/// The settings of a [`NystromOptimizer`](crate::NystromOptimizer). Those that
/// [`LayerNystromConfig`] has mean the same here, and have the same defaults.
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
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(crate = "burn::serde", default, deny_unknown_fields)]
pub struct NystromConfig {
    /// Any change to the meaning of a setting raises it. Files of version 1 have none.
    #[doc(hidden)]
    pub version: Version<2>,
    /// The update rule.
    pub rule: UpdateRule,
    /// The size, rank and probes of the sketch.
    pub sketch: SketchConfig,
    /// The most bytes that a sketch of [`SketchSize::UpTo`] takes for its vectors, unless the
    /// curvature is required. On a CPU it also keeps to half of the free memory, and on a GPU the
    /// loss's own values must fit in as much again.
    pub spare_memory: usize,
    /// The steps from one sketch to the next. The damped rules start with shorter intervals.
    pub refresh_interval: usize,
    /// The interval to which the damped rules lengthen while there is nothing to damp.
    pub calm_refresh_interval: usize,
    /// The curvature matrix that is sketched. Far from a minimum a network's Hessian has much
    /// negative curvature, which makes its sketch the less useful one.
    pub matrix: Matrix,
    /// How products with it are computed. Differences give the Hessian, whatever `matrix` says, and so
    /// does a loss that does not show [where its network ends](crate::model_output).
    pub method: Method,
    /// Whether it is an error if the curvature cannot be measured. Otherwise training goes on
    /// without it, and says so once. NSGD always needs it.
    pub require_curvature: bool,
    /// Decides the probes, and the dropout masks under which the curvature is measured.
    pub seed: u64,
    /// The decay of the momentum. A sketch that finds the loss very sharp raises it, up to 0.98.
    pub beta_1: f32,
    /// The decay of the gradient's mean square.
    pub beta_2: f32,
    /// Added to the gradient's root mean square before dividing by it.
    pub epsilon: f32,
    /// Whether the damped rules estimate their own rate. The learning rate then multiplies the
    /// estimate, so a schedule should start from 1.
    pub automatic_rate: bool,
    /// An L2 penalty that is added to the gradient and the curvature, as in Burn's `Adam`.
    pub weight_decay: Option<WeightDecayConfig>,
    /// Each step shrinks the weights by this share of the learning rate, as in Burn's `AdamW`.
    pub decoupled_weight_decay: f32,
    /// Whether the decoupled decay spares the weights that the step moves away from zero.
    pub cautious_weight_decay: bool,
    /// Clips the gradient of each parameter tensor, as in Burn's optimizers.
    pub grad_clipping: Option<GradientClippingConfig>,
}

impl Default for NystromConfig {
    fn default() -> Self {
        let LayerNystromConfig { rank, beta_1, beta_2, epsilon, .. } = LayerNystromConfig::new();
        let size = SketchSize::UpTo(16);
        Self {
            version: Version,
            rule: UpdateRule::Layered { rank },
            sketch: SketchConfig { size, ..SketchConfig::gaussian(0) },
            spare_memory: 256 << 20,
            refresh_interval: 100,
            calm_refresh_interval: 400,
            matrix: Matrix::GaussNewton,
            method: Method::Exact,
            require_curvature: false,
            seed: 0,
            beta_1,
            beta_2,
            epsilon,
            automatic_rate: false,
            weight_decay: None,
            decoupled_weight_decay: 0.0,
            cautious_weight_decay: false,
            grad_clipping: None,
        }
    }
}

impl NystromConfig {
    /// The defaults: the layered rule, damped by a Gauss-Newton sketch of up to 16 products in up to
    /// 256 MiB.
    pub fn new() -> Self {
        Self::default()
    }

    /// The published NSGD on 50 sampled Hessian columns. Its authors refresh once an epoch and let
    /// the learning rate decay.
    pub fn nsgd() -> Self {
        let damping = DampingConfig::new().with_coefficient(1.0).with_exponent(0.5);
        Self::new()
            .with_rule(UpdateRule::Nsgd(damping))
            .with_matrix(Matrix::Hessian)
            .with_sketch(SketchConfig::published())
    }

    setters! {
        with_rule: rule, UpdateRule;
        with_sketch: sketch, SketchConfig;
        with_spare_memory: spare_memory, usize;
        with_refresh_interval: refresh_interval, usize;
        with_calm_refresh_interval: calm_refresh_interval, usize;
        with_matrix: matrix, Matrix;
        with_require_curvature: require_curvature, bool;
        with_seed: seed, u64;
        with_beta_1: beta_1, f32;
        with_beta_2: beta_2, f32;
        with_epsilon: epsilon, f32;
        with_automatic_rate: automatic_rate, bool;
        with_weight_decay: weight_decay, Option<WeightDecayConfig>;
        with_decoupled_weight_decay: decoupled_weight_decay, f32;
        with_cautious_weight_decay: cautious_weight_decay, bool;
        with_grad_clipping: grad_clipping, Option<GradientClippingConfig>;
    }

    /// Sets [`method`](Self::method), and with it [`require_curvature`](Self::require_curvature).
    pub fn with_method(self, method: Method) -> Self {
        Self { method, require_curvature: true, ..self }
    }

    /// Whether training must stop if the curvature cannot be measured.
    pub(super) fn insists(&self) -> bool {
        self.require_curvature || matches!(self.rule, UpdateRule::Nsgd(_))
    }

    /// Whether training goes on without the curvature after this `error` in measuring it. Kinks
    /// that defeat differences come and go with the batch, and are no fault of the program.
    pub(super) fn goes_on_after(&self, error: &Error) -> bool {
        let is_kink = matches!(error, Error::Curvature(burn_curvature::Error::NotSmooth));
        !self.insists() || (is_kink && !matches!(self.rule, UpdateRule::Nsgd(_)))
    }

    /// The settings that act on one tensor at a time.
    pub(super) fn layer(&self) -> LayerNystromConfig {
        let mut layer = LayerNystromConfig::new();
        if let UpdateRule::Layered { rank } = self.rule {
            layer.rank = rank;
        }
        (layer.beta_1, layer.beta_2, layer.epsilon) = (self.beta_1, self.beta_2, self.epsilon);
        layer
            .with_weight_decay(self.weight_decay.clone())
            .with_decoupled_weight_decay(self.decoupled_weight_decay)
            .with_cautious_weight_decay(self.cautious_weight_decay)
            .with_grad_clipping(self.grad_clipping.clone())
    }

    pub(super) fn validate(&self) -> crate::Result<()> {
        require(self.refresh_interval > 0, "refresh_interval", "at least 1", 0)?;
        self.layer().validate()?;
        self.sketch.products(0, DType::F32)?;
        let UpdateRule::Nsgd(damping) = self.rule else { return Ok(()) };
        require(!self.automatic_rate, "automatic_rate", "off under NSGD", "on")?;
        damping.validate()
    }
}

saved_as_json!(NystromConfig);
