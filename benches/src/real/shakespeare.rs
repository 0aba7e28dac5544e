//! 1.1 million characters of Shakespeare, as Andrej Karpathy's char-rnn has them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use burn::tensor::Device;

use super::files::{Files, Pinned};
use crate::networks::Samples;

const FILE: Pinned<'_> = Pinned {
    name: "shakespeare.txt",
    path: "karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e/data/tinyshakespeare/input.txt",
    sha256: "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
    is_text: true,
};
/// The different characters in the text.
pub(crate) const CHARACTERS: usize = 65;
/// The size of the vocabulary. The last entry stands for all rarer words.
pub(crate) const WORDS: usize = 3000;
/// The last part of the text, one of this many, is for validation.
const HELD_OUT: usize = 25;

/// Rows of `length` characters, each labelled with the next.
pub(crate) fn characters(files: &Files, length: usize, device: &Device) -> Result<[Samples; 2]> {
    let tokens = numbered(files.read(&FILE)?.chunks(1).collect(), CHARACTERS);
    Ok(windows(&tokens, length, length, device))
}

/// Rows of `length` words and punctuation marks in lower case, labelled with the one that follows.
pub(crate) fn words(files: &Files, length: usize, device: &Device) -> Result<[Samples; 2]> {
    let text = files.read(&FILE)?.to_ascii_lowercase();
    let in_word = |byte: &u8| byte.is_ascii_alphabetic() || *byte == b'\'';
    let tokens = text.chunk_by(|a, b| in_word(a) && in_word(b));
    let tokens = numbered(tokens.filter(|it| !it[0].is_ascii_whitespace()).collect(), WORDS);
    Ok(windows(&tokens, length, 1, device))
}

/// Each token's rank by frequency, up to the last that the `vocabulary` holds.
fn numbered(tokens: Vec<&[u8]>, vocabulary: usize) -> Vec<i32> {
    let mut counts = BTreeMap::<_, usize>::new();
    tokens.iter().for_each(|token| *counts.entry(token).or_default() += 1);
    let mut ranking: Vec<_> = counts.into_iter().collect();
    ranking.sort_by_key(|&(_, count)| Reverse(count));
    let ranks: BTreeMap<_, _> = ranking.into_iter().map(|(token, _)| token).zip(0..).collect();
    tokens.iter().map(|token| ranks[token].min(vocabulary as i32 - 1)).collect()
}

/// Rows of `length` tokens, `stride` apart. Their last `stride` tokens have the next as their labels.
fn windows(tokens: &[i32], length: usize, stride: usize, device: &Device) -> [Samples; 2] {
    let parts: [&[i32]; 2] = tokens.split_at(tokens.len() - tokens.len() / HELD_OUT).into();
    parts.map(|part| {
        let rows = || part.windows(length + 1).step_by(stride);
        let inputs = rows().flat_map(|row| &row[..length]).map(|&token| token as f32).collect();
        let labels = rows().flat_map(|row| &row[length + 1 - stride..]).copied().collect();
        Samples::labelled(rows().count(), inputs, labels, device)
    })
}
