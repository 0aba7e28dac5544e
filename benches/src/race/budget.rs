//! The wall time that a race may take.

use std::time::Instant;

/// Some seconds, which run from its making.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    began: Instant,
    seconds: f64,
}

impl Budget {
    /// This many `seconds` from now.
    pub fn new(seconds: f64) -> Self {
        Self { began: Instant::now(), seconds }
    }

    /// The seconds that it had at first.
    pub fn whole(self) -> f64 {
        self.seconds
    }

    /// The seconds since its making.
    pub fn spent(self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    /// The seconds that are left, or 0.
    pub fn left(self) -> f64 {
        (self.seconds - self.spent()).max(0.0)
    }

    /// The budget of the next piece of work, which has this `share` of all that is left to do.
    pub fn next(self, share: f64) -> Self {
        Self::new(self.left() * share)
    }
}
