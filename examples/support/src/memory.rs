//! How much memory this process has used, and how much is left.

use anyhow::Context;

/// The most bytes that this process has had resident.
///
/// # Errors
/// On systems other than Linux.
pub fn peak_memory() -> anyhow::Result<u64> {
    bytes("/proc/self/status", "VmHWM:").context("peak memory needs Linux")
}

/// The bytes that can be allocated without swapping, or `None` on systems other than Linux.
pub fn free_memory() -> Option<u64> {
    bytes("/proc/meminfo", "MemAvailable:")
}

fn bytes(file: &str, key: &str) -> Option<u64> {
    let text = std::fs::read_to_string(file).ok()?;
    let line = text.lines().find_map(|line| line.strip_prefix(key))?;
    Some(line.trim_end_matches("kB").trim().parse::<u64>().ok()? * 1024)
}
