//! What the readers of saved optimizer states share.

use burn::optim::StateSource;

use crate::{Error, Result};

/// Refuses the state under `prefix` unless its entry `key` holds the format version `expected`.
pub(crate) fn check_version(
    source: &mut StateSource,
    prefix: &str,
    key: &str,
    expected: u64,
) -> Result<()> {
    let reason = match source.take_scalar(prefix, key).map(u64::try_from) {
        Some(Ok(found)) if found == expected => return Ok(()),
        Some(Ok(found)) => {
            format!("it has format version {found}, and this build reads {expected}")
        }
        _ => "another kind of optimizer saved it".into(),
    };
    Err(Error::InvalidState(reason))
}

pub(crate) fn damaged(name: &str) -> Error {
    Error::InvalidState(format!("its entry `{name}` is missing or damaged"))
}
