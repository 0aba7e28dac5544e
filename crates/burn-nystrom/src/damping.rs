//! The regulariser that is added to the sketch's eigenvalues.

use burn::config::Config;

use crate::error::require;

/// The damping ρ = max(c₁‖g‖^γ, floor) at gradient g.
///
/// ```
/// use burn_nystrom::DampingConfig;
///
/// let damping = DampingConfig::new().with_coefficient(0.5).with_exponent(2.0);
/// assert_eq!(damping.at(4.0), 8.0);
/// assert_eq!(damping.at(0.0), damping.floor);
/// ```
#[derive(Config, Debug, Copy, PartialEq)]
pub struct DampingConfig {
    /// The coefficient c₁.
    #[config(default = 0.1)]
    pub coefficient: f64,
    /// The exponent γ: ½ in NGD, 1 in NGD1 and 2 in NGD2.
    #[config(default = 1.0)]
    pub exponent: f64,
    /// The least damping.
    #[config(default = 1e-4)]
    pub floor: f64,
}

impl DampingConfig {
    /// The damping where the gradient has this Euclidean norm.
    pub fn at(&self, gradient_norm: f64) -> f64 {
        (self.coefficient * gradient_norm.powf(self.exponent)).max(self.floor)
    }

    pub(crate) fn validate(&self) -> crate::Result<()> {
        let Self { coefficient, exponent, floor } = *self;
        for (name, value) in
            [("coefficient", coefficient), ("exponent", exponent), ("floor", floor)]
        {
            require(value.is_finite() && value >= 0.0, name, "finite and not negative", value)?;
        }
        require(coefficient > 0.0 || floor > 0.0, "floor", "positive if `coefficient` is 0", floor)
    }
}
