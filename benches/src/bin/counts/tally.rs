//! Counts what reaches a WGPU device, from the calls that wgpu writes to the `log` crate.

use std::sync::{Mutex, MutexGuard};

use anyhow::{Result, anyhow, ensure};
use burn::tensor::{Device, Tensor};
use log::{LevelFilter, Log, Metadata, Record};
use serde::Serialize;

/// What was asked of the device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Traffic {
    /// Kernels that were started.
    pub launches: usize,
    /// Copies from the host: of a tensor, or of a kernel's arguments if they are not cached.
    pub uploads: usize,
    /// Times that the host waited for the device, for a tensor or for its queue to empty.
    pub reads: usize,
}

/// A device whose traffic is counted. A process can have only one.
pub struct Tally(Device);

struct Listener(Mutex<Traffic>);

static LISTENER: Listener = Listener(Mutex::new(Traffic { launches: 0, uploads: 0, reads: 0 }));

impl Tally {
    /// Starts counting, and checks the counts on work whose traffic is known.
    pub fn new(device: &Device) -> Result<Self> {
        log::set_logger(&LISTENER).map_err(|error| anyhow!("{error}"))?;
        log::set_max_level(LevelFilter::Trace);
        let tally = Self(device.clone());
        let work = || {
            Tensor::<1>::from_floats([1.0, 2.0], device).exp().try_into_vec_as::<f32>()?;
            tally.take()
        };
        // The first time, the kernel's arguments are uploaded too.
        let counted = work().and_then(|_| work())?;
        ensure!(
            counted == Traffic { launches: 1, uploads: 1, reads: 1 },
            "wgpu's log has changed: one upload, one launch and one read were counted as {counted:?}"
        );
        Ok(tally)
    }

    /// The traffic since the last call.
    pub fn take(&self) -> Result<Traffic> {
        // A launch is logged only when its batch is submitted. This wait is not the work's own.
        self.0.sync()?;
        let traffic = std::mem::take(&mut *LISTENER.traffic());
        Ok(Traffic { reads: traffic.reads.saturating_sub(1), ..traffic })
    }
}

impl Listener {
    fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.0.lock().expect("counting does not panic")
    }
}

impl Log for Listener {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("wgpu_core::")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let (line, mut traffic) = (record.args().to_string(), self.traffic());
        match line.split_once(' ').map_or((&*line, false), |(call, _)| (call, true)) {
            ("ComputePass::dispatch" | "ComputePass::dispatch_indirect", _) => {
                traffic.launches += 1;
            }
            ("Queue::write_buffer" | "Queue::create_staging_buffer", _) => traffic.uploads += 1,
            // A wait is logged twice, once with the name of its queue.
            ("Buffer::map_async" | "Queue::on_submitted_work_done", true) => traffic.reads += 1,
            _ => {}
        }
    }

    fn flush(&self) {}
}
