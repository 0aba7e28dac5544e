//! Shares the benchmark's time among its races.

use benches::race::Budget;
use support::progress::{self, ProgressBar};

/// The weights of the two kinds of race.
pub const MINI_BATCH: f64 = 3.0;
pub const FULL_BATCH: f64 = 2.0;
/// However long those before it took, a race gets this part of the time that was planned for it.
const LEAST_PART: f64 = 0.5;

/// The time that is left, and the races that are to have it.
pub struct Timetable {
    pub budget: Budget,
    /// The summed weights of all races, and of those yet to start.
    weights: [f64; 2],
    bar: ProgressBar,
}

impl Timetable {
    pub fn new(minutes: f64, workloads: usize, problems: usize) -> Self {
        Self {
            budget: Budget::new(60.0 * minutes),
            weights: [MINI_BATCH * workloads as f64 + FULL_BATCH * problems as f64; 2],
            bar: progress::bar("Races", workloads + problems),
        }
    }

    /// Gives a `race` of this `weight` its share of the time that is left.
    pub fn run<T>(&mut self, name: &str, weight: f64, race: impl FnOnce(Budget) -> T) -> T {
        let [all, waiting] = self.weights;
        let least = LEAST_PART * self.budget.whole() * weight / all;
        self.weights[1] -= weight;
        self.bar.set_message(format!("Racing on {name}"));
        self.bar.enable_steady_tick(std::time::Duration::from_secs(1));
        let outcome = race(Budget::new(least.max(self.budget.left() * weight / waiting)));
        self.bar.inc(1);
        outcome
    }
}
