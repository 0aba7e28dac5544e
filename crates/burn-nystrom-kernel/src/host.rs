//! Telling CPU back ends from the rest.

use burn::tensor::Device;

/// Whether the device's tensors are plain buffers in main memory, free or cheap to borrow.
///
/// Burn has no query for this, and naming a back end's type would compile it in. A wrong answer
/// costs only speed.
pub(crate) fn holds(device: &Device) -> bool {
    let name = format!("{device:?}");
    name.contains("Flex(") || name.contains("NdArray(")
}
