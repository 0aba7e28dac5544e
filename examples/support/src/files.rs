//! Writing files so that an interruption leaves the old contents or the new, never a part.

use std::{fs, io, io::Write, path::Path};

use anyhow::Context;
use serde::Serialize;

/// Writes `bytes` beside `path` and renames the result into place, creating missing folders.
pub fn write_atomic(path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let path = path.as_ref();
    replace(path, bytes.as_ref()).with_context(|| format!("cannot write {}", path.display()))
}

/// Writes `value` as indented JSON, through [`write_atomic`].
pub fn write_json(path: impl AsRef<Path>, value: &impl Serialize) -> anyhow::Result<()> {
    write_atomic(path, serde_json::to_string_pretty(value)? + "\n")
}

fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().ok_or(io::ErrorKind::IsADirectory)?;
    fs::create_dir_all(folder)?;
    // `tempfile`'s own way to create a file would make it unreadable to other users.
    let mut file = tempfile::Builder::new().make_in(folder, |name| fs::File::create_new(name))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}
