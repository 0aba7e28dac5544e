//! Messages that name several files.

use anyhow::{Result, anyhow};

/// A message names at most this many files.
const MAX_NAMED: usize = 10;

/// Fails with the advice and the first few faults, if there are any.
pub fn refuse(advice: &str, faults: &[String]) -> Result<()> {
    list(advice, faults).map_or(Ok(()), |message| Err(anyhow!(message)))
}

/// The advice and the first few faults, if there are any.
pub fn list(advice: &str, faults: &[String]) -> Option<String> {
    let mut lines = faults[..faults.len().min(MAX_NAMED)].to_vec();
    if faults.len() > MAX_NAMED {
        lines.push(format!("and {} more", faults.len() - MAX_NAMED));
    }
    (!lines.is_empty()).then(|| format!("{advice}:\n  {}", lines.join("\n  ")))
}
