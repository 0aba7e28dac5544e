//! The ranges of the settings that the mini-batch optimizers share with Burn's Adam.

use burn::grad_clipping::GradientClippingConfig;
use burn::optim::decay::WeightDecayConfig;

use crate::Result;
use crate::error::require;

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
