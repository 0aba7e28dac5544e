//! Line searches.

use burn::config::Config;
use burn::tensor::Tensor;

use super::meter::{Meter, Point, Trial, resolution};

/// The share of the initial slope's promise that a step must keep.
const DECREASE: f64 = 1e-4;
/// The share of the initial slope that may remain after a Wolfe step.
const CURVATURE: f64 = 0.9;

/// How the length η of a step is chosen. Both searches start from η = 1 and back off where the loss
/// is not finite. Where two losses differ by rounding error only, they judge by the slope instead.
#[derive(Config, Debug, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Search {
    /// Halves η until f(w + ηp) ≤ f(w) + 10⁻⁴·η·gᵀp, as published.
    Armijo,
    /// Also asks that the slope has flattened by a tenth (the weak Wolfe conditions). It lengthens
    /// a step that is too short, and interpolates a cubic after one that is too long.
    Wolfe,
}

/// The loss and its slope at a length.
#[derive(Clone, Copy)]
struct Sample {
    length: f64,
    loss: f64,
    slope: f64,
}

impl Search {
    /// An acceptable step along `direction`; failing that, the longest one tried that lowers the
    /// loss, if any.
    pub(super) fn run(
        self,
        meter: &mut Meter<'_, '_>,
        origin: &Point,
        direction: &Tensor<1>,
    ) -> crate::Result<Option<Trial>> {
        let noise = resolution(origin.loss, meter.epsilon());
        let trials = if self == Self::Armijo { 60 } else { 20 };
        let (mut length, mut too_long) = (1.0, f64::INFINITY);
        let mut too_short: Option<Trial> = None;

        for _ in 0..trials {
            if meter.remaining() < 1.0 {
                break;
            }
            let shortest = too_short.as_ref().map_or(0.0, |trial| trial.length);
            let Some(trial) = meter.trial(origin, direction, length)? else {
                too_long = length;
                length =
                    shortest + if self == Self::Armijo { 0.5 } else { 0.1 } * (length - shortest);
                continue;
            };
            let (initial, slope) = trial.slopes;
            if initial >= 0.0 {
                break;
            }
            let rise = trial.point.loss - origin.loss;
            let decreases = if rise.abs() <= noise {
                // What the test below amounts to on a parabola.
                slope <= (2.0 * DECREASE - 1.0) * initial
            } else {
                rise <= DECREASE * length * initial
            };

            if decreases && (self == Self::Armijo || slope >= CURVATURE * initial) {
                return Ok(Some(trial));
            } else if decreases {
                length = if too_long.is_finite() {
                    0.5 * (length + too_long)
                } else {
                    // Where the slope would vanish if it went on changing as it has.
                    length * (initial / (initial - slope.max(initial))).abs().clamp(2.0, 10.0)
                };
                too_short = Some(trial);
            } else if self == Self::Armijo {
                length *= 0.5;
            } else {
                too_long = length;
                let start = Sample { length: 0.0, loss: origin.loss, slope: initial };
                length = interpolate(too_short.as_ref().map_or(start, sample), sample(&trial));
            }
        }
        Ok(too_short.filter(|trial| trial.point.loss < origin.loss - noise))
    }
}

fn sample(trial: &Trial) -> Sample {
    Sample { length: trial.length, loss: trial.point.loss, slope: trial.slopes.1 }
}

/// The minimum of the cubic through two samples, kept well inside their interval.
fn interpolate(low: Sample, high: Sample) -> f64 {
    let width = high.length - low.length;
    let bend = low.slope + high.slope - 3.0 * (high.loss - low.loss) / width;
    let root = (bend * bend - low.slope * high.slope).sqrt();
    let share = 1.0 - (high.slope + root - bend) / (high.slope - low.slope + 2.0 * root);
    low.length + width * if share.is_finite() { share.clamp(0.02, 0.7) } else { 0.5 }
}
