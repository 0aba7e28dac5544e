//! A cache of files that are fetched once and checked against their SHA-256 at every use.

use std::path::{Path, PathBuf};
use std::{fs, io::ErrorKind, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

/// No file that this project needs comes near this size.
const MAX_BYTES: u64 = 128 << 20;
/// How long a server may stay silent before a download fails.
const PATIENCE: Duration = Duration::from_secs(20);
/// The waits before the second and the third attempt.
const PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// A folder of verified downloads.
pub struct Cache {
    folder: PathBuf,
    /// `None` when offline.
    agent: Option<Agent>,
}

impl Cache {
    /// The cache in `folder`, or else in the user's cache folder, or failing that under `fallback`.
    pub fn new(folder: Option<&Path>, fallback: &Path, offline: bool) -> Self {
        let default = || dirs::cache_dir().unwrap_or_else(|| fallback.into()).join("burn-nystrom");
        let folder = folder.map_or_else(default, Into::into);
        if offline { Self::offline(folder) } else { Self::online(folder, PATIENCE) }
    }

    /// A cache that fetches what it lacks, and gives up on a server that is silent for `patience`.
    pub fn online(folder: impl Into<PathBuf>, patience: Duration) -> Self {
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_resolve(Some(patience))
            .timeout_connect(Some(patience))
            .timeout_per_read(Some(patience))
            .build();
        Self { folder: folder.into(), agent: Some(config.new_agent()) }
    }

    /// A cache that makes no request.
    pub fn offline(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), agent: None }
    }

    /// Where the files are kept.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The path of the file `name`, fetched from `url` unless an intact copy is there already.
    pub fn get(&self, name: &str, url: &str, sha256: &str) -> Result<PathBuf> {
        self.read(name, url, |bytes| verify(bytes, sha256)).map(|()| self.folder.join(name))
    }

    /// What `open` makes of the file `name`. Unless it accepts a copy that is there already, the file
    /// is fetched from `url`, and kept if `open` accepts that.
    pub fn read<T>(&self, name: &str, url: &str, open: impl Fn(&[u8]) -> Result<T>) -> Result<T> {
        let path = self.folder.join(name);
        if let Some(content) = fs::read(&path).ok().and_then(|bytes| open(&bytes).ok()) {
            return Ok(content);
        }
        let agent = self.agent.as_ref().with_context(|| {
            format!("{} is missing or damaged, and --offline is set", path.display())
        })?;
        let bytes = fetch(agent, url).with_context(|| format!("cannot download {url}"))?;
        let content = open(&bytes).with_context(|| format!("{url} is not the expected file"))?;
        crate::write_atomic(&path, bytes)?;
        Ok(content)
    }
}

fn fetch(agent: &Agent, url: &str) -> Result<Vec<u8>, ureq::Error> {
    let attempt =
        || agent.get(url).call()?.into_body().into_with_config().limit(MAX_BYTES).read_to_vec();
    for pause in PAUSES {
        match attempt() {
            Err(error) if may_pass(&error) => thread::sleep(pause),
            outcome => return outcome,
        }
    }
    attempt()
}

/// Whether the server was reached, and was busy or hung up. Being offline must fail at once.
fn may_pass(error: &ureq::Error) -> bool {
    use ErrorKind::{ConnectionAborted, ConnectionReset, UnexpectedEof};
    match error {
        ureq::Error::StatusCode(status) => matches!(status, 429 | 500..),
        ureq::Error::Io(error) => {
            matches!(error.kind(), ConnectionAborted | ConnectionReset | UnexpectedEof)
        }
        _ => false,
    }
}

/// The SHA-256 of `bytes`, as `sha256sum` prints it.
pub fn checksum(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Fails unless `bytes` have the checksum `sha256`.
pub fn verify(bytes: &[u8], sha256: &str) -> Result<()> {
    let found = checksum(bytes);
    ensure!(found == sha256, "it has the checksum {found}, not {sha256}");
    Ok(())
}
