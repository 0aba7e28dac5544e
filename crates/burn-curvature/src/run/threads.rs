//! Running a few pieces of work side by side.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A thread that sleeps takes about this long to wake, so a shorter wait is better spent awake.
const WAKING: Duration = Duration::from_micros(100);

thread_local! {
    /// Whether this thread is at a piece of work that gives all the others one too.
    static ALL_ARE_BUSY: Cell<bool> = const { Cell::new(false) };
}

/// Sets the flag of this thread, until it is dropped.
struct Busy(bool);

impl Drop for Busy {
    fn drop(&mut self) {
        ALL_ARE_BUSY.set(self.0);
    }
}

/// Runs `work` on each of the `pieces`, on Rayon's threads and on this one.
///
/// Rayon's own iterators put a caller from outside its pool to sleep, and waking the workers and then
/// the caller takes longer than a small gradient.
pub(crate) fn share_out<T: Send>(pieces: impl IntoIterator<Item = T>, work: impl Fn(T) + Sync) {
    if ALL_ARE_BUSY.get() {
        return pieces.into_iter().for_each(work);
    }
    let pieces: Vec<T> = pieces.into_iter().collect();
    let (count, threads) = (pieces.len(), rayon::current_num_threads());
    if count.min(threads) <= 1 {
        return pieces.into_iter().for_each(work);
    }
    let (pieces, working) = (Mutex::new(pieces.into_iter()), AtomicUsize::new(count.min(threads)));
    let take_part = || {
        let _busy = Busy(ALL_ARE_BUSY.replace(count >= threads));
        let next = || pieces.lock().expect("taking a piece does not panic").next();
        std::iter::from_fn(next).for_each(&work);
        working.fetch_sub(1, Relaxed);
    };
    rayon::in_place_scope(|scope| {
        (1..count.min(threads)).for_each(|_| scope.spawn(|_| take_part()));
        take_part();
        let done = Instant::now();
        while working.load(Relaxed) > 0 && done.elapsed() < WAKING {
            std::thread::yield_now();
        }
    });
}

/// The results of [`share_out`], in the order of the `pieces`. Where this thread does all the work,
/// each is computed only when it is asked for, so they need not all be held at once.
pub(crate) fn map_shared<T: Send, U: Send>(
    pieces: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> U + Sync,
) -> impl Iterator<Item = U> {
    let mut places: Vec<_> = pieces.into_iter().map(|piece| (Some(piece), None)).collect();
    if !ALL_ARE_BUSY.get() {
        share_out(&mut places, |(piece, result)| *result = piece.take().map(&work));
    }
    places.into_iter().filter_map(move |(piece, result)| result.or_else(|| piece.map(&work)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_work_comes_back_whole_and_in_order() {
        for threads in [1, 2, 7] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let row = |first| map_shared(0..5, |next| first * 5 + next).collect::<Vec<_>>();
            for count in [0, 1, 3, 20] {
                let all: Vec<_> = pool.install(|| map_shared(0..count, row).flatten().collect());
                assert_eq!(all, Vec::from_iter(0..5 * count));
            }
        }
    }

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_it_free() {
        let work = || share_out(0..256, |piece| assert!(piece % 2 == 0, "as the test expects"));
        assert!(std::panic::catch_unwind(work).is_err());
        assert!(!ALL_ARE_BUSY.get());
    }
}
