//! Choosing a Burn device by name.

use std::{fmt, sync::LazyLock};

use anyhow::Context;
use burn::tensor::Device;
use clap::ValueEnum;

use crate::hush::Hush;

/// WGPU's adapters, and what their drivers printed. None is opened, which would panic where there
/// is none.
static ADAPTERS: LazyLock<(Vec<Device>, String)> = LazyLock::new(|| {
    let mut hush = Hush::new();
    let adapters = cfg_select! {
        feature = "wgpu" => Device::enumerate(burn::tensor::DeviceType::Wgpu).into_vec(),
        _ => Vec::new(),
    };
    (adapters, hush.held())
});

/// A Burn back end, as named on a command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Backend {
    /// Flex, Burn's default CPU back end.
    Cpu,
    /// The older ndarray CPU back end.
    Ndarray,
    /// WGPU, on a hardware GPU if there is one and otherwise on a software adapter.
    Wgpu,
}

impl Backend {
    /// The back end's device, without autodiff.
    ///
    /// # Errors
    /// If the back end was not compiled in, or WGPU finds no adapter.
    pub fn device(self) -> anyhow::Result<Device> {
        match self {
            Self::Cpu => Ok(Device::flex()),
            #[cfg(feature = "ndarray")]
            #[allow(deprecated, reason = "Burn 0.22 still ships it, and people still use it")]
            Self::Ndarray => Ok(Device::ndarray()),
            #[cfg(not(feature = "ndarray"))]
            Self::Ndarray => anyhow::bail!("this build lacks the `ndarray` feature"),
            Self::Wgpu => {
                anyhow::ensure!(cfg!(feature = "wgpu"), "this build lacks the `wgpu` feature");
                let (adapters, messages) = &*ADAPTERS;
                let device = hardware_gpu().or_else(|| adapters.first().cloned());
                let device = device.with_context(|| {
                    let advice = "install a Vulkan, Metal or DirectX 12 driver";
                    format!("WGPU found no adapter: {advice}\n{messages}").trim_end().to_owned()
                })?;
                // Opening the device loads the drivers again.
                let _hush = Hush::new();
                device.sync()?;
                Ok(device)
            }
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}

/// A discrete GPU if WGPU finds one, else any other adapter that is not a software one.
#[cfg(feature = "wgpu")]
pub fn hardware_gpu() -> Option<Device> {
    use burn::tensor::DeviceKind;

    let discrete = Device::wgpu(DeviceKind::DiscreteGpu(0));
    let software = Device::wgpu(DeviceKind::Cpu);
    ADAPTERS.0.iter().filter(|it| **it != software).min_by_key(|it| **it != discrete).cloned()
}

/// Always `None`: this build lacks the `wgpu` feature.
#[cfg(not(feature = "wgpu"))]
pub fn hardware_gpu() -> Option<Device> {
    None
}

/// The name that the driver gives the adapter of `device`, if it has one.
pub fn adapter_name(device: &Device) -> Option<String> {
    cfg_select! {
        feature = "wgpu" => device.identity().map(|identity| identity.name),
        _ => {
            let _ = device;
            None
        }
    }
}
