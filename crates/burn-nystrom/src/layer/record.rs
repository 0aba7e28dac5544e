//! The state as Burn's optimizer records hold it.

use burn::optim::{StateSink, StateSource};
use burn::tensor::TensorData;

use super::rule::State;
use super::side::Side;
use crate::Result;
use crate::saved::Entries;

/// The version of the saved state. Any change to the names below or their meaning raises it.
const VERSION: u64 = 1;
const VERSION_KEY: &str = "layer_nystrom_version";
/// The prefixes of the sides' entries, by axis.
const SIDES: [&str; 2] = ["rows", "columns"];
/// The shape of a single number.
const ONE: Option<[usize; 2]> = Some([1, 1]);

pub(super) fn write(state: State<TensorData>, prefix: &str, out: &mut StateSink) {
    let State { steps, first, second, peak, totals: [total_1, total_2], gain, sides } = state;
    out.push_scalar(prefix, VERSION_KEY, VERSION.into());
    out.push_scalar(prefix, "steps", steps.into());
    // A part that is absent says so, or one that was lost would pass for it.
    out.push_scalar(prefix, "has_peak", u64::from(peak.is_some()).into());
    for (name, side) in SIDES.into_iter().zip(sides) {
        let size = side.as_ref().map_or(0, |side| side.probes.shape()[0]);
        out.push_scalar(prefix, &format!("{name}_size"), (size as u64).into());
        let Some(Side { probes, changes, products, trace }) = side else { continue };
        for (part, data) in
            [("probes", probes), ("changes", changes), ("products", products), ("trace", trace)]
        {
            out.push_tensor(prefix, &format!("{name}_{part}"), data);
        }
    }
    let moments = [("moment_1", first), ("moment_2", second)];
    let numbers = [("total_1", total_1), ("total_2", total_2), ("gain", gain)];
    for (name, data) in moments.into_iter().chain(numbers).chain(peak.map(|it| ("peak", it))) {
        out.push_tensor(prefix, name, data);
    }
}

pub(super) fn read(prefix: &str, source: &mut StateSource) -> Result<State<TensorData>> {
    let mut entries = Entries { prefix, source };
    entries.version(VERSION_KEY, VERSION)?;
    let first = entries.matrix("moment_1", None)?;
    let shape: [usize; 2] = first.shape().dims();
    let second_shape = Some(if shape[1] == 1 { shape } else { [1, 1] });
    let has_peak = entries.count("has_peak")? > 0;
    Ok(State {
        steps: entries.count("steps")? as u64,
        first,
        second: entries.matrix("moment_2", second_shape)?,
        peak: has_peak.then(|| entries.matrix("peak", second_shape)).transpose()?,
        totals: [entries.matrix("total_1", ONE)?, entries.matrix("total_2", ONE)?],
        gain: entries.matrix("gain", ONE)?,
        sides: [side(&mut entries, SIDES[0], shape[0])?, side(&mut entries, SIDES[1], shape[1])?],
    })
}

fn side(entries: &mut Entries, name: &str, length: usize) -> Result<Option<Side<TensorData>>> {
    let size = entries.count(&format!("{name}_size"))?;
    if size == 0 {
        return Ok(None);
    }
    let mut part = |part, shape| entries.matrix(&format!("{name}_{part}"), Some(shape));
    Ok(Some(Side {
        probes: part("probes", [size, length])?,
        changes: part("changes", [1, size])?,
        products: part("products", [size, length])?,
        trace: part("trace", [1, 1])?,
    }))
}
