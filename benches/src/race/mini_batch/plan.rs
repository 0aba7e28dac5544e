//! Fits a race on mini-batches into a time budget.

use anyhow::Result;

use super::track::{SEEDS, Track};
use crate::race::{Budget, Schedule};

/// The steps of a run that warms up. They take in a refresh and a sketch of exact curvature.
pub(super) const WARM_UP: usize = 40;
/// An entrant's steps as multiples of the target's: about so many go to finding its length and
/// timing it on three seeds,
const RACING: usize = 8;
/// and at least so many are planned for trying other settings.
const TRYING: usize = 8;
const FEWEST_STEPS: usize = 16;

/// How long the runs are, and how much each entrant may try.
#[derive(Clone, Copy, Debug)]
pub(super) struct Plan {
    /// The steps of the run that sets the target.
    pub steps: usize,
    /// The steps that each entrant may spend on other settings than its best so far.
    pub allowance: usize,
    /// The time in which the device compiled its kernels.
    pub warm_up_seconds: f64,
}

impl Plan {
    /// Warms up with the `field`, times it, and takes the longest of `lengths` that fits, or else
    /// the shortest.
    pub fn measure(
        track: &mut Track<'_>,
        field: &[Schedule],
        lengths: &[usize],
        budget: Budget,
    ) -> Result<Self> {
        let mut round = |seed| -> Result<f64> {
            field.iter().map(|schedule| Ok(track.run(*schedule, seed)?.seconds)).sum()
        };
        let (warm_up_seconds, warm) = (round(SEEDS[0])?, round(SEEDS[1])?);
        track.clear();
        let affordable = (budget.left() / warm * WARM_UP as f64) as usize;
        let fitting = lengths.iter().filter(|steps| *steps * (RACING + TRYING) <= affordable);
        let steps = *fitting.max().or(lengths.iter().min()).expect("there is a length");
        Ok(Self { steps, allowance: affordable.saturating_sub(RACING * steps), warm_up_seconds })
    }

    /// The lengths to choose from: `longest`, and below it 16, 24, 32, 48 and so on.
    pub fn lengths(longest: usize) -> Vec<usize> {
        let round =
            (0..).flat_map(|power| [2, 3].map(|halves| (FEWEST_STEPS * halves / 2) << power));
        round.take_while(|steps| *steps < longest).chain([longest]).collect()
    }
}
