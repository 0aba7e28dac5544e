//! Vectorised loops on the buffers of Flex, Burn's CPU back end.
//!
//! Flex passes over memory once for each operation, calls libm for each value, and multiplies
//! matrices without the widest vector instructions. What these loops do not take runs on Burn.

mod buffer;
mod formula;
mod functions;
mod number;
mod operations;
mod patches;
mod product;
mod scatter;
mod sections;
mod spare;
#[cfg(all(test, feature = "flex"))]
mod tests;
mod tiles;
mod walk;

pub(crate) use formula::Formula;
pub(super) use operations::has_loop;
pub(super) use patches::{convolve, convolves};
pub(super) use product::{multiplies, product};
pub(super) use scatter::{scatter, scatters};
pub(super) use sections::sections;

use macerator::{AutoArch, Simd, WithSimd};

/// Runs `work` as compiled for the widest vectors that this CPU has. That reaches only the code
/// that is inlined, so the closure and all that its loops call must be `#[inline(always)]`.
#[inline(always)]
fn vectorised(work: impl FnOnce()) {
    struct Work<F>(F);
    impl<F: FnOnce()> WithSimd for Work<F> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self) {
            (self.0)();
        }
    }
    AutoArch::new().dispatch(Work(work));
}
