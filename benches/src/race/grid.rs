//! The search for a learning rate.

/// The ratio of neighbouring rates on the grid, which has no edge.
const GRID: f64 = 2.0;
const LEAST_RATE: f64 = 1e-12;

/// Walks the grid from a rate and its run until both neighbouring rates do worse, and gives the best
/// run. `run` ends the walk early with `None`. Lower ranks are better, and a run whose rank ends in
/// infinity has diverged.
pub(super) fn climb<T>(
    (start, mut best): (f64, T),
    mut run: impl FnMut(f64) -> anyhow::Result<Option<T>>,
    rank: impl Fn(&T) -> (f64, f64),
) -> anyhow::Result<T> {
    for factor in [GRID, GRID.recip()] {
        let mut rate = start;
        while let Some(next) = run(rate * factor)? {
            // From a rate that diverges, go down until one does not.
            let lost = factor < 1.0 && rate > LEAST_RATE && rank(&best).1.is_infinite();
            if rank(&next) >= rank(&best) && !lost {
                break;
            }
            (rate, best) = (rate * factor, next);
        }
        if rate != start {
            break;
        }
    }
    Ok(best)
}
