//! A cache of files that are fetched once and checked against their SHA-256 at every use.

use std::path::{Path, PathBuf};
use std::{fs, io::ErrorKind, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig};

use crate::progress;

/// No file that this project needs comes near this size.
const MAX_BYTES: u64 = 128 << 20;
/// How long a server may stay silent before a download fails.
const PATIENCE: Duration = Duration::from_secs(20);
/// The wait before the second attempt. Each later one is twice the last, or what the server asks.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// The attempts at a server that fails, or hangs up.
const ATTEMPTS: u32 = 3;
/// How long to wait for a server that says to come back. Hugging Face counts requests over five minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(6 * 60);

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
            .http_status_as_error(false)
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

/// A failed attempt.
struct Failure {
    error: ureq::Error,
    /// How soon to come back, if the server says to. It is zero if it does not say when.
    come_back: Option<Duration>,
}

impl From<ureq::Error> for Failure {
    fn from(error: ureq::Error) -> Self {
        Self { error, come_back: None }
    }
}

fn fetch(agent: &Agent, url: &str) -> Result<Vec<u8>> {
    let (mut failures, mut pause, mut waited) = (0, FIRST_PAUSE, Duration::ZERO);
    loop {
        let Failure { error, come_back } = match attempt(agent, url) {
            Ok(bytes) => return Ok(bytes),
            Err(failure) => failure,
        };
        if let Some(asked) = come_back {
            let wait = asked.max(pause);
            waited = waited.saturating_add(wait);
            ensure!(
                waited <= LONGEST_WAIT,
                "the server is busy ({error}); try again in {} s",
                wait.as_secs()
            );
            progress::wait(&format!("The server is busy ({error})"), wait);
        } else {
            failures += 1;
            if failures == ATTEMPTS || !may_pass(&error) {
                return Err(error.into());
            }
            thread::sleep(pause);
        }
        pause *= 2;
    }
}

fn attempt(agent: &Agent, url: &str) -> Result<Vec<u8>, Failure> {
    let response = agent.get(url).call()?;
    let status = response.status().as_u16();
    if status < 400 {
        return Ok(response.into_body().into_with_config().limit(MAX_BYTES).read_to_vec()?);
    }
    let asked = response.headers().get("retry-after");
    let seconds = asked.and_then(|value| value.to_str().ok()?.parse().ok());
    let come_back = (status == 429 || asked.is_some() && matches!(status, 403 | 500..))
        .then(|| Duration::from_secs(seconds.unwrap_or(0)));
    Err(Failure { error: ureq::Error::StatusCode(status), come_back })
}

/// Whether the server was reached, and failed or hung up. Being offline must fail at once.
fn may_pass(error: &ureq::Error) -> bool {
    use ErrorKind::{ConnectionAborted, ConnectionReset, UnexpectedEof};
    match error {
        ureq::Error::StatusCode(status) => *status >= 500,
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
