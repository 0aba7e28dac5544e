//! From a device to its profile.

use std::cell::Cell;
use std::sync::{PoisonError, RwLock};

use burn::tensor::Device;

use crate::{Processor, Profile};

/// The devices met so far.
static KNOWN: RwLock<Vec<(Device, Profile)>> = RwLock::new(Vec::new());

thread_local! {
    static SIMULATED: Cell<Option<Profile>> = const { Cell::new(None) };
}

impl Profile {
    /// The profile of `device`. The first call for a GPU may wait for it, to
    /// [measure its product](Self::measure_product_bits).
    pub fn of(device: &Device) -> Self {
        let known = KNOWN.read().unwrap_or_else(PoisonError::into_inner);
        let found = known.iter().find(|(known, _)| known == device).map(|(_, profile)| *profile);
        drop(known);
        if let Some(profile) = found {
            return SIMULATED.get().unwrap_or(profile);
        }

        let device = device.clone().without_autodiff();
        let name = format!("{device:?}");
        // A recording must hold the operations as they were asked for, whatever is simulated.
        if name.starts_with("Device<Capture") {
            return Self { processor: Processor::Recorder, ..Self::CPU };
        }
        let mut profile = Self::named(&name);
        if profile.is_gpu() && profile.product_bits == f32::MANTISSA_DIGITS {
            profile.product_bits = profile.measure_product_bits(&device);
        }
        KNOWN.write().unwrap_or_else(PoisonError::into_inner).push((device, profile));
        SIMULATED.get().unwrap_or(profile)
    }

    /// The nominal profile of a device without autodiff whose `Debug` form is `name`.
    ///
    /// Burn has no query for a device's kind, and naming a back end's type would compile it in.
    pub fn named(name: &str) -> Self {
        let Self { flops, elements, .. } = Self::CPU;
        let parts: Vec<_> = name.split(|it: char| !it.is_alphanumeric()).skip(1).collect();
        match parts[..] {
            ["Flex" | "NdArray", ..] => Self::CPU,
            ["Cube" | "LibTorch", "Cpu", ..] => {
                Self { processor: Processor::ThreadPool, ..Self::CPU }
            }
            // Whether TF32 is used depends on the shapes, so no one measurement can rule it out.
            ["Cube" | "LibTorch", "Cuda", ..] => Self::CUDA,
            // A software adapter.
            ["Cube", "Wgpu", ..] if parts.contains(&"Cpu") => Self { flops, elements, ..Self::GPU },
            _ => Self::GPU,
        }
    }

    /// Runs `work` as if every device had this profile, so that a test takes a GPU's paths on a CPU.
    ///
    /// The libraries' products then round their operands to [`product_bits`](Self::product_bits), and
    /// panic on a tensor or a batch beyond the limits. Only the calling thread is affected.
    pub fn simulate<T>(self, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Profile>);
        impl Drop for Restore {
            fn drop(&mut self) {
                SIMULATED.set(self.0);
            }
        }
        let _restore = Restore(SIMULATED.replace(Some(Self { is_simulated: true, ..self })));
        work()
    }
}
