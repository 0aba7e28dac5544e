//! Finding the data files in the user's folders, or downloading them.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use support::{Cache, progress, verify};
use walkdir::WalkDir;

/// Where the files are downloaded from, unless a mirror is named.
pub const HOST: &str = "https://raw.githubusercontent.com";
/// No file of the race comes near this size when unpacked.
const MAX_BYTES: u64 = 64 << 20;

/// A file at a fixed commit of a public repository.
pub(super) struct Pinned<'a> {
    /// Its name in the cache and in a user's folder, where it may also be unpacked.
    pub name: &'a str,
    /// Its address under the host.
    pub path: &'a str,
    /// The checksum of its unpacked content, with Unix line ends if it is text. Distributions pack
    /// the same content in other ways.
    pub sha256: &'a str,
    pub is_text: bool,
}

/// The flags that say where to get the data.
#[derive(clap::Args)]
pub struct Sources {
    /// Folders in which to look for the data before downloading it.
    #[arg(long, value_name = "DIR")]
    pub data: Vec<PathBuf>,
    /// Make no request; use only named or cached files.
    #[arg(long)]
    pub offline: bool,
    /// Where downloads are kept. Without it, burn-nystrom in your cache folder.
    #[arg(long, env = "BURN_NYSTROM_CACHE", value_name = "DIR")]
    pub cache: Option<PathBuf>,
    /// GitHub's raw files, or a mirror of them.
    #[arg(long, value_name = "URL", default_value = HOST)]
    pub data_url: String,
}

impl Sources {
    /// What the flags name. Downloads go under `fallback` if the user has no cache folder.
    pub fn files(&self, fallback: &Path) -> Files {
        let cache = Cache::new(self.cache.as_deref(), fallback, self.offline);
        Files { folders: self.data.clone(), cache, host: self.data_url.clone() }
    }
}

/// Where to get the data.
pub struct Files {
    /// Folders to search first, with their subfolders.
    pub folders: Vec<PathBuf>,
    /// Keeps what is downloaded.
    pub cache: Cache,
    /// [`HOST`], or a mirror of it.
    pub host: String,
}

impl Files {
    /// The checked content of `file`.
    pub(super) fn read(&self, file: &Pinned<'_>) -> Result<Vec<u8>> {
        let Pinned { name, path, .. } = *file;
        let stem = |name: &str| name.to_lowercase().trim_end_matches(".gz").to_owned();
        for folder in &self.folders {
            ensure!(folder.is_dir(), "{} is not a folder", folder.display());
            let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
            let mut paths = entries.flatten().filter(|entry| entry.file_type().is_file());
            if let Some(found) =
                paths.find(|it| stem(&it.file_name().to_string_lossy()) == stem(name))
            {
                let is_packed =
                    found.path().extension().is_some_and(|it| it.eq_ignore_ascii_case("gz"));
                let open = || file.open(&fs::read(found.path())?, is_packed);
                return open().with_context(|| {
                    format!("{} is not the race's {name}", found.path().display())
                });
            }
        }

        let url = format!("{}/{path}", self.host.trim_end_matches('/'));
        let _spinner = progress::spinner(format!("Getting {name}"));
        let open = |bytes: &[u8]| file.open(bytes, name.ends_with(".gz"));
        self.cache.read(&format!("race/{name}"), &url, open).with_context(|| {
            format!("cannot get {name}; save {HOST}/{path} under that name, and pass --data DIR")
        })
    }
}

impl Pinned<'_> {
    fn open(&self, bytes: &[u8], is_packed: bool) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        if is_packed {
            MultiGzDecoder::new(bytes).take(MAX_BYTES).read_to_end(&mut content)?;
        } else {
            content.extend(bytes);
        }
        if self.is_text {
            content.retain(|&byte| byte != b'\r');
        }
        verify(&content, self.sha256).map(|()| content)
    }
}
