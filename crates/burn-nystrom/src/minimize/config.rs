//! The settings of a full-batch run, and the published presets.

use burn::config::Config;
use burn::module::ParamGroup;
use burn_curvature::{Matrix, Method, ObjectiveConfig};

use super::direction::Direction;
use super::search::Search;
use crate::error::require;
use crate::{DampingConfig, SketchConfig};

/// A full-batch optimizer: a [`Direction`] built on a damped sketch, paired with a [`Search`].
///
/// [`new`](Self::new) is the default method, which needs no tuning. [`ngd`](Self::ngd),
/// [`ngd1`](Self::ngd1) and [`ngd2`](Self::ngd2) are the published ones.
///
/// ```
/// use burn_nystrom::{MinimizerConfig, Probes, SketchConfig, SketchSize};
///
/// let short = MinimizerConfig::new().with_budget(Some(40.0));
/// let sketch = SketchConfig::new(SketchSize::Fraction(0.05), Probes::Columns);
/// let published = MinimizerConfig::ngd1().with_sketch(Some(sketch));
/// ```
#[derive(Config, Debug)]
pub struct MinimizerConfig {
    /// How the sketch turns the gradient into a direction.
    #[config(default = "Direction::QuasiNewton")]
    pub direction: Direction,
    /// How far to go along the direction.
    #[config(default = "Search::Wolfe")]
    pub search: Search,
    /// The sketch, taken on all rows and from the first step on. If `None`, each sketch's size and
    /// share of the rows follow from the operation count of the loss, so that sketches never
    /// dominate the run.
    pub sketch: Option<SketchConfig>,
    /// The number of steps between sketches. If `None`, it grows as the run goes on.
    pub refresh_interval: Option<usize>,
    /// The damping. If `None`, it is proportional to the gradient's norm and scaled by the first
    /// sketch, which makes the run independent of the scale of the loss.
    pub damping: Option<DampingConfig>,
    /// The number of secant pairs that [`Direction::QuasiNewton`] keeps, each as large as two
    /// copies of the parameters. If `None`, as many as cost little beside a gradient.
    pub pairs: Option<usize>,
    /// The curvature matrix that is sketched, if it can be had. [`Solution`](crate::Solution) tells.
    #[config(default = "Matrix::Hessian")]
    pub matrix: Matrix,
    /// How products with it are computed.
    #[config(default = "Method::Exact")]
    pub method: Method,
    /// The trainable parameters that vary. The rest keep their values.
    #[config(default = "ParamGroup::all()")]
    pub group: ParamGroup,
    /// The most steps.
    #[config(default = 10_000)]
    pub max_steps: usize,
    /// The most [work](crate::Counts::work): a gradient is 1 and a curvature product 2.
    pub budget: Option<f64>,
    /// The gradient norm at which to stop. At 0 the run goes on for as long as it makes progress.
    #[config(default = 0.0)]
    pub tolerance: f64,
    /// Decides the sketches' probes and rows.
    #[config(default = 0)]
    pub seed: u64,
}

impl MinimizerConfig {
    /// NGD: w ← w − η(N + ρI)⁻¹g with ρ = max(0.01·‖g‖^½, 10⁻⁴), where N is a new sketch of 50
    /// Hessian columns at each step and η comes from Armijo backtracking.
    pub fn ngd() -> Self {
        Self::published(0.01, 0.5)
    }

    /// NGD1: as [`ngd`](Self::ngd), with ρ = max(0.1·‖g‖, 10⁻⁴).
    pub fn ngd1() -> Self {
        Self::published(0.1, 1.0)
    }

    /// NGD2: as [`ngd`](Self::ngd), with ρ = max(0.1·‖g‖², 10⁻⁴).
    pub fn ngd2() -> Self {
        Self::published(0.1, 2.0)
    }

    fn published(coefficient: f64, exponent: f64) -> Self {
        let damping = DampingConfig::new().with_coefficient(coefficient).with_exponent(exponent);
        Self::new()
            .with_direction(Direction::Regularized)
            .with_search(Search::Armijo)
            .with_sketch(Some(SketchConfig::published()))
            .with_refresh_interval(Some(1))
            .with_damping(Some(damping))
    }

    pub(super) fn objective(&self) -> ObjectiveConfig {
        let Self { matrix, method, seed, .. } = *self;
        ObjectiveConfig {
            matrix,
            method,
            seed,
            group: self.group.clone(),
            ..ObjectiveConfig::new()
        }
    }

    pub(super) fn validate(&self) -> crate::Result<()> {
        require(self.refresh_interval != Some(0), "refresh_interval", "at least 1", 0)?;
        require(self.pairs != Some(0), "pairs", "at least 1", 0)?;
        require(
            self.tolerance >= 0.0,
            "tolerance",
            "a number that is not negative",
            self.tolerance,
        )?;
        if let Some(budget) = self.budget {
            require(budget >= 1.0, "budget", "at least 1, the cost of a gradient", budget)?;
        }
        self.damping.as_ref().map_or(Ok(()), DampingConfig::validate)
    }
}
