//! A file as text, whether or not it is gzipped.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::bufread::MultiGzDecoder;

use crate::dataset::{free_memory, require_memory};

const GZIP: [u8; 2] = [0x1f, 0x8b];
/// The memory that parsing may take for each byte of the text, and for each line.
const PER_BYTE: u64 = 8;
const PER_LINE: u128 = 128;

/// The content of a file, with `\n` for every line ending, and the name that messages give it.
pub(super) struct Text {
    pub name: String,
    pub content: String,
}

impl Text {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let content = content(path).with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, content })
    }
}

fn content(path: &Path) -> Result<String> {
    let bytes = bytes(path)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!text.contains('\0'), "it is not UTF-8 text; unpack it, or save it as CSV in UTF-8");
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let lines = text.lines().count();
    require_memory(lines as u128 * PER_LINE, format_args!("{lines} lines"))?;
    Ok(text)
}

fn bytes(path: &Path) -> Result<Vec<u8>> {
    let limit = free_memory() / PER_BYTE;
    let check = |length: u64| {
        ensure!(length <= limit, "it holds over {limit} bytes, an eighth of the free memory");
        Ok(())
    };
    let file = File::open(path)?;
    check(file.metadata()?.len())?;
    let mut file = BufReader::new(file);
    let reader: Box<dyn Read> = match file.fill_buf()?.starts_with(&GZIP) {
        true => Box::new(MultiGzDecoder::new(file)),
        false => Box::new(file),
    };
    let mut bytes = Vec::new();
    check(reader.take(limit + 1).read_to_end(&mut bytes)? as u64)?;
    Ok(bytes)
}

/// A user's words for a message: in quotes, escaped, and cut short.
pub(super) fn quoted(words: &str) -> String {
    match words.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &words[..end]),
        None => format!("{words:?}"),
    }
}

/// The first few `items`, for a message.
pub(super) fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    const SHOWN: usize = 12;
    let rest = if items.len() > SHOWN { ", …" } else { "" };
    items.take(SHOWN).collect::<Vec<_>>().join(", ") + rest
}
