//! Burn panics at what it cannot record. This turns those panics into errors.

use crate::{Error, Result};
use std::any::Any;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::sync::{Arc, Mutex, PoisonError};

type Hook = Box<dyn Fn(&PanicHookInfo<'_>) + Send + Sync>;

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// The filter, while any thread records, and the number of recordings that rely on it.
static FILTER: Mutex<(Option<Filter>, usize)> = Mutex::new((None, 0));

/// Runs `body`, and returns a panic in it as an error that no panic hook sees.
pub(super) fn catch<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    let filter = || FILTER.lock().unwrap_or_else(PoisonError::into_inner);
    {
        let (filter, users) = &mut *filter();
        filter.get_or_insert_with(Filter::install);
        *users += 1;
    }
    // Nothing that a failed recording touched is used again.
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(body));
    CATCHING.set(outer);
    {
        let (filter, users) = &mut *filter();
        *users -= 1;
        filter.take_if(|_| *users == 0).into_iter().for_each(Filter::remove);
    }
    outcome.unwrap_or_else(|payload| Err(classify(message(&*payload))))
}

/// A panic hook in front of the program's own. It is put there anew for each recording, since a
/// `Learner` sets hooks of its own that close its screen.
struct Filter {
    program: Arc<Hook>,
    address: usize,
}

impl Filter {
    fn install() -> Self {
        let program = Arc::new(panic::take_hook());
        let next = program.clone();
        let hook: Hook = Box::new(move |info| match CATCHING.get() {
            false => next(info),
            true if cfg!(panic = "unwind") => {}
            true => eprintln!(
                "{}\nWith `panic = \"abort\"` this ends the program. Burn said: {info}",
                classify(message(info.payload()))
            ),
        });
        let address = address(&hook);
        panic::set_hook(hook);
        Self { program, address }
    }

    fn remove(self) {
        let current = panic::take_hook();
        if address(&current) != self.address {
            // Another thread has set a hook meanwhile, and it stays.
            return panic::set_hook(current);
        }
        drop(current);
        panic::set_hook(
            Arc::try_unwrap(self.program)
                .unwrap_or_else(|shared| Box::new(move |info| shared(info))),
        );
    }
}

fn address(hook: &Hook) -> usize {
    std::ptr::from_ref(&**hook).addr()
}

fn message(payload: &dyn Any) -> &str {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or(payload.downcast_ref().copied()).unwrap_or("no message")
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
