//! Burn panics at what it cannot record. This turns those panics into errors.

use crate::{Error, Result};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `body`, and returns a panic in it as an error instead of printing it.
pub(super) fn catch<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    static WRAP_HOOK: Once = Once::new();
    WRAP_HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !CATCHING.get() {
                previous(info);
            }
        }));
    });

    // Nothing that a failed recording touched is used again.
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    CATCHING.set(outer);
    outcome.unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str);
        Err(classify(message.or(payload.downcast_ref().copied()).unwrap_or("no message")))
    })
}

/// The phrases are Burn's; each has a test.
fn classify(message: &str) -> Error {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    if says(&["has no concrete value"]) {
        Error::ReadsValue
    } else if says(&["wrong backend", "same device"]) {
        Error::ForeignTensor
    } else if says(&["Cannot move"]) {
        Error::MovesTensor
    } else if says(&["Capture tensors do not support autodiff"]) {
        Error::SwitchesAutodiff
    } else {
        Error::Panicked { message: message.to_owned() }
    }
}
