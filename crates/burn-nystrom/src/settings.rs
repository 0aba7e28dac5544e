//! What the configs of the two mini-batch optimizers share.

use burn::grad_clipping::GradientClippingConfig;
use burn::optim::decay::WeightDecayConfig;
use burn::serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Result;
use crate::error::require;

/// The format version of a config's file. It is saved as `N`, and any from 1 to `N` loads.
#[derive(Clone, Copy, Debug)]
pub struct Version<const N: u32>;

impl<const N: u32> Serialize for Version<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_u32(N)
    }
}

impl<'de, const N: u32> Deserialize<'de> for Version<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            found if (1..=N).contains(&found) => Ok(Self),
            found => Err(de::Error::custom(format_args!(
                "the settings have format version {found}, and this build reads up to {N}"
            ))),
        }
    }
}

/// The `with_` methods of Burn's `Config` derive, which cannot load a file that lacks a field.
macro_rules! setters {
    ($($method:ident: $field:ident, $type:ty;)*) => {$(
        #[doc = concat!("Sets [`", stringify!($field), "`](Self::", stringify!($field), ").")]
        pub fn $method(self, $field: $type) -> Self {
            Self { $field, ..self }
        }
    )*};
}
pub(crate) use setters;

/// The traits of that derive.
macro_rules! saved_as_json {
    ($config:ty) => {
        impl burn::config::Config for $config {}

        impl std::fmt::Display for $config {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(&burn::config::config_to_json(self))
            }
        }
    };
}
pub(crate) use saved_as_json;

pub(crate) fn check_rate(name: &'static str, rate: f64) -> Result<()> {
    // Burn's linear warm-up can start a rounding error below zero.
    require((-1e-12..f64::INFINITY).contains(&rate), name, "finite and not negative", rate)
}

pub(crate) fn check_moments([beta_1, beta_2]: [f32; 2], epsilon: f32) -> Result<()> {
    for (name, beta) in [("beta_1", beta_1), ("beta_2", beta_2)] {
        require((0.0..1.0).contains(&beta), name, "at least 0 and below 1", beta)?;
    }
    check_positive("epsilon", epsilon)
}

pub(crate) fn check_clipping(clipping: Option<&GradientClippingConfig>) -> Result<()> {
    clipping.map_or(Ok(()), |clipping| match *clipping {
        GradientClippingConfig::Value(limit) | GradientClippingConfig::Norm(limit) => {
            check_positive("grad_clipping", limit)
        }
    })
}

pub(crate) fn check_decay(coupled: Option<&WeightDecayConfig>, decoupled: f32) -> Result<()> {
    let penalty = coupled.map_or(0.0, |decay| decay.penalty);
    for (name, value) in [("weight_decay", penalty), ("decoupled_weight_decay", decoupled)] {
        require((0.0..f32::INFINITY).contains(&value), name, "finite and not negative", value)?;
    }
    Ok(())
}

fn check_positive(name: &'static str, value: f32) -> Result<()> {
    require(value.is_finite() && value > 0.0, name, "finite and positive", value)
}
