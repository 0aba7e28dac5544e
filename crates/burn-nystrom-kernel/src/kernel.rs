//! The six kernels.

use std::fmt;

use burn::tensor::Tensor;
use serde::{Deserialize, Serialize};

use crate::error::{positive, require};
use crate::exponential::decay;
use crate::{Error, Result, matrix};

/// A similarity between a sample `u` and a landmark `v`, which lie at distance `d`.
///
/// Negative values become 0, so features are never negative.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Kernel {
    /// `exp(−beta · d²)`
    Gaussian {
        /// Larger is narrower. [`Bandwidth`](crate::Bandwidth) suggests values.
        beta: f64,
    },
    /// `exp(−beta · d)`
    Exponential {
        /// Larger is narrower.
        beta: f64,
    },
    /// `exp(−beta · sin²(frequency · d))`
    Periodic {
        /// Larger makes narrower peaks.
        beta: f64,
        /// Peaks lie `π / frequency` apart.
        frequency: f64,
    },
    /// `u·v`
    Linear,
    /// `u·v / (‖u‖ ‖v‖)`, which is 0 for a zero vector.
    NormalizedLinear,
    /// `(u·v + offset)^degree`
    Polynomial {
        /// Added before the power is taken.
        offset: f64,
        /// Positive. If it is fractional, a negative base is an error.
        degree: f64,
    },
}

impl Kernel {
    /// The kernel with this variant's name, in any case, and these parameters in the order of its
    /// fields. With none given they are nmfkc's defaults.
    ///
    /// ```
    /// use burn_nystrom_kernel::Kernel;
    ///
    /// assert_eq!(Kernel::named("gaussian", &[])?, Kernel::Gaussian { beta: 0.5 });
    /// assert!(Kernel::named("periodic", &[0.8]).is_err());
    /// # Ok::<(), burn_nystrom_kernel::Error>(())
    /// ```
    pub fn named(name: &str, parameters: &[f64]) -> Result<Self> {
        let kernel = match (name.to_ascii_lowercase().as_str(), parameters) {
            ("gaussian", []) => Self::Gaussian { beta: 0.5 },
            ("gaussian", &[beta]) => Self::Gaussian { beta },
            ("exponential", []) => Self::Exponential { beta: 0.5 },
            ("exponential", &[beta]) => Self::Exponential { beta },
            ("periodic", []) => Self::Periodic { beta: 1.0, frequency: 1.0 },
            ("periodic", &[beta, frequency]) => Self::Periodic { beta, frequency },
            ("linear", []) => Self::Linear,
            ("normalizedlinear", []) => Self::NormalizedLinear,
            ("polynomial", []) => Self::Polynomial { offset: 0.0, degree: 2.0 },
            ("polynomial", &[offset, degree]) => Self::Polynomial { offset, degree },
            _ => {
                return Err(Error::Setting(format!(
                    "there is no kernel {name:?} with parameters {parameters:?}: choose from \
                     Gaussian(beta), Exponential(beta), Periodic(beta, frequency), Linear, \
                     NormalizedLinear and Polynomial(offset, degree)"
                )));
            }
        };
        kernel.check().map(|()| kernel)
    }

    /// The bandwidth, for the three kernels that are functions of distance.
    pub fn beta(self) -> Option<f64> {
        match self {
            Self::Gaussian { beta } | Self::Exponential { beta } | Self::Periodic { beta, .. } => {
                Some(beta)
            }
            Self::Linear | Self::NormalizedLinear | Self::Polynomial { .. } => None,
        }
    }

    pub(crate) fn with_beta(self, beta: f64) -> Result<Self> {
        match self {
            Self::Gaussian { .. } => Ok(Self::Gaussian { beta }),
            Self::Exponential { .. } => Ok(Self::Exponential { beta }),
            Self::Periodic { frequency, .. } => Ok(Self::Periodic { beta, frequency }),
            _ => Err(Error::Setting(format!("the kernel {self} has no bandwidth to vary"))),
        }
    }

    pub(crate) fn uses_distance(self) -> bool {
        self.beta().is_some()
    }

    pub(crate) fn check(self) -> Result<()> {
        self.beta().map_or(Ok(()), |beta| positive("beta", beta))?;
        match self {
            Self::Periodic { frequency, .. } => positive("the frequency", frequency),
            Self::Polynomial { offset, degree } => {
                require!(offset.is_finite(), "the offset must be finite, not {offset}");
                positive("the degree", degree)
            }
            _ => Ok(()),
        }
    }

    /// Refuses the dot products for which [`Self::apply`] is undefined.
    pub(crate) fn check_domain(self, pairwise: &Tensor<2>) -> Result<()> {
        if let Self::Polynomial { offset, degree } = self
            && degree.fract() != 0.0
            && matrix::values(pairwise.clone().min().add_scalar(offset).unsqueeze())?[0] < 0.0
        {
            return Err(Error::NegativeBase);
        }
        Ok(())
    }

    /// Kernel values from squared distances, which rounding may have left negative, or from dot
    /// products.
    pub(crate) fn apply(self, pairwise: Tensor<2>) -> Tensor<2> {
        // The floor keeps the root's derivative finite for a sample on a landmark.
        let root = |squares: Tensor<2>| squares.clamp_min(f32::MIN_POSITIVE).sqrt();
        match self {
            Self::Gaussian { beta } => decay(pairwise, beta),
            Self::Exponential { beta } => decay(root(pairwise), beta),
            Self::Periodic { beta, frequency } => {
                decay(root(pairwise).mul_scalar(frequency).sin().square(), beta)
            }
            Self::Linear | Self::NormalizedLinear => pairwise.clamp_min(0.0),
            Self::Polynomial { offset, degree } => {
                pairwise.add_scalar(offset).powf_scalar(degree).clamp_min(0.0)
            }
        }
    }

    /// How far a kernel value can move when a squared distance is off by `error`.
    pub(crate) fn sensitivity(self, error: f64) -> f64 {
        match self {
            Self::Gaussian { beta } => beta * error,
            Self::Exponential { beta } => beta * error.sqrt(),
            Self::Periodic { beta, frequency } => beta * frequency * frequency * error,
            Self::Linear | Self::NormalizedLinear | Self::Polynomial { .. } => 0.0,
        }
    }

    /// Whether a sample whose features have this sum lies within reach of a landmark. Dot
    /// products have no natural scale, so any positive sum counts.
    pub(crate) fn supports(self, feature_sum: f64) -> bool {
        feature_sum > if self.uses_distance() { 1e-10 } else { 0.0 }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gaussian { beta } => write!(out, "Gaussian (beta {beta:.4e})"),
            Self::Exponential { beta } => write!(out, "Exponential (beta {beta:.4e})"),
            Self::Periodic { beta, frequency } => {
                write!(out, "Periodic (beta {beta:.4e}, frequency {frequency})")
            }
            Self::Linear | Self::NormalizedLinear => write!(out, "{self:?}"),
            Self::Polynomial { offset, degree } => {
                write!(out, "Polynomial (offset {offset}, degree {degree})")
            }
        }
    }
}
