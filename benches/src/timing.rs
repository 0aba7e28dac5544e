//! Timing a piece of work on a device.

use std::time::Instant;

use burn::tensor::Device;

/// The seconds that runs of one piece of work took.
#[derive(Clone, Debug)]
pub struct Timing {
    /// The run that warms up.
    pub first: f64,
    /// Those after it.
    pub warm: Vec<f64>,
}

impl Timing {
    /// Runs `work` once, and then `repeats` times or until those have taken `seconds`. Each run
    /// ends when `device` has finished.
    ///
    /// # Errors
    /// If the work or the device fails.
    pub fn of<T, E: Into<anyhow::Error>>(
        device: &Device,
        repeats: usize,
        seconds: f64,
        mut work: impl FnMut() -> Result<T, E>,
    ) -> anyhow::Result<Self> {
        let mut run = || {
            let start = Instant::now();
            let _result = work().map_err(Into::into)?;
            device.sync()?;
            anyhow::Ok(start.elapsed().as_secs_f64())
        };
        let mut timing = Self { first: run()?, warm: Vec::new() };
        while timing.warm.len() < repeats && timing.warm.iter().sum::<f64>() < seconds {
            timing.warm.push(run()?);
        }
        Ok(timing)
    }

    /// The median of the warm runs.
    pub fn median(&self) -> f64 {
        support::median(&self.warm)
    }
}
