//! Compiled losses that outlive their objectives.

use super::program::Program;
use crate::Result;
use crate::record::Fingerprint;
use burn::tensor::Device;
use burn_nystrom_device::Profile;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The programs that are kept; the one that was used longest ago makes way.
const CAPACITY: usize = 8;

/// Keeps compiled losses for [`ObjectiveConfig::init_cached`](super::ObjectiveConfig::init_cached).
///
/// It cannot go stale. Each new objective records its loss again, which computes nothing, and takes
/// a kept program only if every operation, shape and coefficient is the same. No tensor is kept:
/// frozen weights are read from the model each time. Clones share the programs.
#[derive(Clone, Default)]
pub struct LossCache(Arc<Mutex<Shelf>>);

#[derive(Default)]
struct Shelf {
    programs: VecDeque<(Key, Arc<Program>)>,
    compilations: usize,
}

/// All that a program depends on.
#[derive(PartialEq)]
pub(super) struct Key {
    pub rows: usize,
    pub device: Device,
    pub profile: Profile,
    pub threads: usize,
    pub fingerprint: Fingerprint,
}

impl LossCache {
    /// How many times a loss was new to it.
    pub fn compilations(&self) -> usize {
        self.shelf().compilations
    }

    pub(super) fn find_or_compile(
        &self,
        key: Key,
        compile: impl FnOnce() -> Result<Program>,
    ) -> Result<Arc<Program>> {
        let mut shelf = self.shelf();
        let position = shelf.programs.iter().position(|(kept, _)| *kept == key);
        let program = match position.and_then(|position| shelf.programs.remove(position)) {
            Some((_, program)) => program,
            None => {
                shelf.compilations += 1;
                Arc::new(compile()?)
            }
        };
        shelf.programs.push_front((key, program.clone()));
        shelf.programs.truncate(CAPACITY);
        Ok(program)
    }

    fn shelf(&self) -> MutexGuard<'_, Shelf> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl std::fmt::Debug for LossCache {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("LossCache").field("compilations", &self.compilations()).finish()
    }
}
