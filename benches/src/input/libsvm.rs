//! The LIBSVM text format: one sample a line, `label index:value index:value …`.

use std::collections::BTreeSet;

use anyhow::{Context, anyhow, bail, ensure};

use super::Samples;
use super::records::GLIMPSE;
use super::target::{Label, Labels};
use super::text::{Text, quoted};
use crate::dataset::Dataset;

/// A parsed LIBSVM file, still sparse.
pub(super) struct Libsvm<'a> {
    name: &'a str,
    samples: Vec<Sample>,
}

struct Sample {
    line: usize,
    label: f64,
    entries: Vec<(usize, f64)>,
}

impl<'a> Libsvm<'a> {
    /// Whether one of the first lines has nothing but pairs after its label. A word and one pair may
    /// be a table's title with the time of day.
    pub fn recognises(text: &Text) -> bool {
        let is_pair = |field: &str| {
            field
                .split_once(':')
                .is_some_and(|(index, _)| index == "qid" || index.parse::<usize>().is_ok())
        };
        let with_fields = lines(text).filter(|(.., fields)| fields.clone().next().is_some());
        with_fields.take(GLIMPSE).any(|(_, label, fields)| {
            fields.clone().all(is_pair) && (number(label).is_some() || fields.count() > 1)
        })
    }

    /// Fields may be parted by any white space; `#` starts a comment; indices may start at 0 or 1
    /// and come in any order; `qid` is ignored.
    pub fn parse(text: &'a Text) -> anyhow::Result<Self> {
        let name = &text.name;
        let samples = lines(text).map(|(line, label, fields)| {
            sample(line, label, fields).map_err(|e| anyhow!("{name}:{line}: {e}"))
        });
        let samples = samples.collect::<anyhow::Result<Vec<_>>>()?;
        ensure!(!samples.is_empty(), "{name} holds no samples");
        Ok(Self { name, samples })
    }

    /// The indices that occur, in order. The weight of any other would be 0.
    pub fn indices(&self) -> Vec<usize> {
        let mut used = BTreeSet::new();
        used.extend(self.samples.iter().flat_map(|sample| &sample.entries).map(|entry| entry.0));
        used.into_iter().collect()
    }

    /// The dense form, with a column for each of `indices`.
    pub fn dense(&self, indices: &[usize]) -> anyhow::Result<Samples> {
        let mut data = Dataset::zeros(self.samples.len(), indices.len())
            .with_context(|| format!("{} is too large", self.name))?;
        for (sample, (row, _)) in self.samples.iter().zip(data.rows_mut()) {
            for (index, value) in &sample.entries {
                if let Ok(column) = indices.binary_search(index) {
                    row[column] = *value;
                }
            }
        }
        let rows = self.samples.iter().map(|it| (it.line, Label::Number(it.label))).collect();
        Ok(Samples { data, labels: Labels { file: self.name.into(), column: None, rows } })
    }
}

/// The number, the label and the other fields of each line that has a label.
fn lines(text: &Text) -> impl Iterator<Item = (usize, &str, impl Iterator<Item = &str> + Clone)> {
    (1..).zip(text.content.lines()).filter_map(|(line, text)| {
        let text = text.trim_start_matches('\u{feff}');
        let mut fields = text.split('#').next().unwrap_or_default().split_whitespace();
        Some((line, fields.next()?, fields))
    })
}

fn sample<'a>(
    line: usize,
    label: &str,
    fields: impl Iterator<Item = &'a str>,
) -> anyhow::Result<Sample> {
    let label = number(label)
        .with_context(|| format!("the label {} is not a finite number", quoted(label)))?;
    let mut entries = fields
        .filter(|field| !field.starts_with("qid:"))
        .map(|field| {
            let entry = field.split_once(':');
            let entry =
                entry.and_then(|(index, value)| Some((index.parse().ok()?, number(value)?)));
            entry.with_context(|| {
                format!(
                    "{} is not `index:value`, with a whole index and a finite value such as 1.5",
                    quoted(field)
                )
            })
        })
        .collect::<anyhow::Result<Vec<(usize, f64)>>>()?;
    entries.sort_by_key(|entry| entry.0);
    if let Some(twice) = entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        bail!("the index {} occurs twice", twice[0].0);
    }
    Ok(Sample { line, label, entries })
}

fn number(text: &str) -> Option<f64> {
    text.parse().ok().filter(|value: &f64| value.is_finite())
}
