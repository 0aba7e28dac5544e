//! How much memory this process has used.

use anyhow::Context;

/// The most bytes that this process has had resident.
///
/// # Errors
/// On systems other than Linux.
pub fn peak_memory() -> anyhow::Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    Ok(line.context("peak memory needs Linux")?.trim_end_matches("kB").trim().parse::<u64>()?
        * 1024)
}
