//! Brings a model's running statistics in line with its final weights.

use burn::module::Module;

use crate::{Result, statistics::Statistics};

/// Sets each tensor that a forward `pass` updates to the value that endless passes would give it.
/// If a pass fails, they stay as they were.
pub(super) fn settle(model: &impl Module, pass: &dyn Fn() -> Result<()>) -> Result<()> {
    let before = Statistics::of(model);
    let pass_from = |start: &Statistics| {
        start.clone().restore(model);
        pass().map(|()| Statistics::of(model))
    };
    let limits = limits(&before, &pass_from);
    limits.as_ref().unwrap_or(&before).clone().restore(model);
    limits.map(drop)
}

/// A pass maps a running average r to a·r + b. Starting it from 0 and from a second value gives b
/// and a, and so the limit b/(1 − a), whatever the layer's momentum.
fn limits(
    before: &Statistics,
    pass_from: &dyn Fn(&Statistics) -> Result<Statistics>,
) -> Result<Statistics> {
    let zeros = pass_from(before)?.filter_map(|key, after| {
        let moved = after.clone().not_equal(before.flat(key)).any();
        moved.into_scalar::<bool>().then(|| after.zeros_like())
    });
    let offsets = pass_from(&zeros)?;
    // Large beside b, so that a stands out from rounding and from dropout's noise.
    let probes =
        zeros.filter_map(|key, zero| Some(zero + offsets.flat(key).max_abs() * 10.0 + 1.0));
    let probed = pass_from(&probes)?;
    Ok(probes.filter_map(|key, probe| {
        let kept = ((probed.flat(key) - offsets.flat(key)) / probe).mean();
        Some(offsets.flat(key) / (kept.neg() + 1.0).clamp_min(1e-6))
    }))
}
