//! How much main memory is left.

/// The bytes that this process can still allocate without swapping or passing its container's
/// limit. `None` on systems other than Linux.
pub fn free_memory() -> Option<u64> {
    let machine = number("/proc/meminfo", "MemAvailable:")? * 1024;
    let limit = number("/sys/fs/cgroup/memory.max", "");
    let container = limit.zip(number("/sys/fs/cgroup/memory.stat", "anon "));
    Some(container.map_or(machine, |(limit, used)| limit.saturating_sub(used).min(machine)))
}

/// The number on the first line of `file` that starts with `key`.
fn number(file: &str, key: &str) -> Option<u64> {
    let text = std::fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}
