//! Versioned JSON files.

use std::io::{BufWriter, Write};
use std::path::Path;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

type Failure = Box<dyn std::error::Error>;

/// A type with a file format of its own.
pub(crate) trait Saved: Serialize + DeserializeOwned {
    /// Names the format.
    const KIND: &str;
    /// The version that is written. Every earlier one is read too.
    const VERSION: u32 = 1;

    /// Refuses a value that parsed but whose parts disagree.
    fn check(&self) -> Result<()>;
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: String,
    version: u32,
    content: T,
}

fn format_of<T: Saved>() -> String {
    format!("burn-nystrom-kernel {}", T::KIND)
}

pub(crate) fn save<T: Saved>(content: &T, path: &Path) -> Result<()> {
    in_file(path, || {
        let mut builder = tempfile::Builder::new();
        // An ordinary file's permissions, less the umask, in place of a temporary file's.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let file = builder.tempfile_in(path.parent().ok_or("not a file name")?)?;
        let mut writer = BufWriter::new(file);
        let envelope = Envelope { format: format_of::<T>(), version: T::VERSION, content };
        serde_json::to_writer(&mut writer, &envelope)?;
        writeln!(writer)?;
        let file = writer.into_inner()?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    })
}

pub(crate) fn load<T: Saved>(path: &Path) -> Result<T> {
    in_file(path, || {
        let bytes = std::fs::read(path)?;
        let expected = format_of::<T>();
        let damaged = |error| format!("not a whole {expected} file: {error}");
        // The header comes first, as another version's content need not parse.
        let Envelope::<IgnoredAny> { format, version, .. } =
            serde_json::from_slice(&bytes).map_err(damaged)?;
        if format != expected || !(1..=T::VERSION).contains(&version) {
            let found = format!("{format:?} version {version}");
            return Err(format!(
                "expected {expected:?} up to version {}, found {found}",
                T::VERSION
            )
            .into());
        }
        let Envelope::<T> { content, .. } = serde_json::from_slice(&bytes).map_err(damaged)?;
        content.check()?;
        Ok(content)
    })
}

fn in_file<T>(path: &Path, action: impl FnOnce() -> Result<T, Failure>) -> Result<T> {
    action().map_err(|reason| Error::File { path: path.into(), reason: reason.to_string() })
}
