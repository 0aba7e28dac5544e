//! The LIBSVM text format: one sample a line, `label index:value index:value …`.

use std::{fs, ops::Range, path::Path};

use anyhow::{Context, anyhow, bail, ensure};

use crate::dataset::Dataset;

/// A parsed LIBSVM file, still sparse.
#[derive(Clone, Debug)]
pub struct Libsvm {
    name: String,
    samples: Vec<Sample>,
}

#[derive(Clone, Debug)]
struct Sample {
    line: usize,
    label: f64,
    entries: Vec<(usize, f64)>,
}

impl Libsvm {
    /// Reads a UTF-8 file. Fields may be parted by any white space and lines by any line ending;
    /// `#` starts a comment; indices may start at 0 or 1 and come in any order; `qid` is ignored.
    ///
    /// # Errors
    /// With the file and line of the first fault.
    pub fn read(path: impl AsRef<Path>) -> anyhow::Result<Self> {
        let name = path.as_ref().display().to_string();
        let bytes = fs::read(path).with_context(|| format!("cannot read {name}"))?;
        ensure!(!bytes.contains(&0), "{name} is not UTF-8 text; unpack it, or save it as UTF-8");
        Self::parse(name, &String::from_utf8_lossy(&bytes))
    }

    /// As [`read`](Self::read), from text that errors will call `name`.
    ///
    /// # Errors
    /// With the name and line of the first fault.
    pub fn parse(name: impl Into<String>, text: &str) -> anyhow::Result<Self> {
        let (name, mut samples) = (name.into(), Vec::new());
        let lines = text.lines().flat_map(|line| line.split('\r'));
        for (line, text) in (1..).zip(lines) {
            let text = text.trim_start_matches('\u{feff}');
            let mut fields = text.split('#').next().unwrap_or_default().split_whitespace();
            if let Some(label) = fields.next() {
                samples
                    .push(sample(line, label, fields).map_err(|e| anyhow!("{name}:{line}: {e}"))?);
            }
        }
        ensure!(!samples.is_empty(), "{name} holds no samples");
        Ok(Self { name, samples })
    }

    /// The dense form, with the columns and classes of `training` (which may be this file). The
    /// larger label is the positive class. Columns that `training` lacks are dropped, since their
    /// weights would be 0.
    ///
    /// # Errors
    /// Unless there are exactly two classes, or if the dense form would not fit in memory.
    pub fn dense(&self, training: &Self) -> anyhow::Result<Dataset> {
        let (indices, [negative, positive]) = (training.indices(), training.classes()?);
        let mut dataset = Dataset::zeros(self.samples.len(), indices.len())
            .with_context(|| format!("{} is too large", self.name))?;
        for (sample, (row, sign)) in self.samples.iter().zip(dataset.rows_mut()) {
            let Sample { line, label, entries } = sample;
            ensure!(
                [negative, positive].contains(label),
                "{}:{line}: the label {label} is neither of the training labels, {negative} and {positive}",
                self.name
            );
            *sign = if *label == positive { 1.0 } else { -1.0 };
            for (index, value) in entries.iter().filter(|(index, _)| indices.contains(index)) {
                row[index - indices.start] = *value;
            }
        }
        Ok(dataset)
    }

    fn indices(&self) -> Range<usize> {
        let used = self.samples.iter().flat_map(|sample| &sample.entries).map(|entry| entry.0);
        used.fold(1..1, |range, index| {
            range.start.min(index)..range.end.max(index.saturating_add(1))
        })
    }

    fn classes(&self) -> anyhow::Result<[f64; 2]> {
        let (name, first) = (&self.name, self.samples[0].label);
        let mut others = self.samples.iter().filter(|sample| sample.label != first);
        let Some(second) = others.next().map(|sample| sample.label) else {
            bail!("{name}: every label is {first}, but two classes are needed");
        };
        if let Some(Sample { line, label, .. }) = others.find(|sample| sample.label != second) {
            bail!(
                "{name}:{line}: a third label, {label}, after {first} and {second}; two classes are needed"
            );
        }
        Ok([first.min(second), first.max(second)])
    }
}

fn sample<'a>(
    line: usize,
    label: &str,
    fields: impl Iterator<Item = &'a str>,
) -> anyhow::Result<Sample> {
    let label =
        number(label).with_context(|| format!("the label {label:?} is not a finite number"))?;
    let mut entries = fields
        .filter(|field| !field.starts_with("qid:"))
        .map(|field| {
            let entry = field.split_once(':');
            let entry = entry.and_then(|(index, value)| Some((index.parse().ok()?, number(value)?)));
            entry.with_context(|| {
                format!("{field:?} is not `index:value`, with a whole index and a finite value such as 1.5")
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
