//! Whether a file's labels are classes or values.

use std::{cmp::Ordering, fmt};

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;

use super::Samples;
use super::text::{listed, quoted};
use crate::{Dataset, Model};

/// The most classes.
const MOST_CLASSES: usize = 1000;
/// The most whole numbers that are taken for classes unasked.
const FEW: usize = 30;

/// What to make of the labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Prediction {
    /// Classes: logistic regression for two, softmax regression for more.
    Classification,
    /// Values: least squares.
    Regression,
}

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub(super) enum Label {
    /// Always finite.
    Number(f64),
    /// In lower case.
    Word(String),
}

impl Label {
    pub fn word(text: &str) -> Result<Self> {
        // Either would merge classes or swallow rows unseen.
        ensure!(
            !text.contains('\u{fffd}'),
            "{} is not UTF-8; save the file as UTF-8",
            quoted(text)
        );
        ensure!(!text.contains('\n'), "{} has a line break; is a quote left open?", quoted(text));
        Ok(Self::Word(text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()))
    }

    fn is_word(&self) -> bool {
        matches!(self, Self::Word(_))
    }

    fn order(&self, other: &Self) -> Ordering {
        self.partial_cmp(other).expect("numbers are finite")
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Word(word) => f.write_str(&quoted(word)),
        }
    }
}

/// A file's labels, each with its line.
pub(super) struct Labels {
    pub file: String,
    /// In a table, what messages call their column.
    pub column: Option<String>,
    pub rows: Vec<(usize, Label)>,
}

impl Labels {
    /// Where the label of `line` stands.
    fn place(&self, line: usize) -> String {
        let column = self.column.as_ref().map(|column| format!(": {column}"));
        format!("{}:{line}{}", self.file, column.unwrap_or_default())
    }

    fn name(&self) -> &str {
        self.column.as_deref().unwrap_or("the label")
    }
}

/// What is predicted, as the training file has it.
pub(super) struct Target {
    name: String,
    prediction: Prediction,
    /// The distinct labels in order, each with its number of rows.
    distinct: Vec<(Label, usize)>,
}

impl Target {
    /// Unless `asked`, words, any two numbers and a few whole numbers that repeat are classes.
    pub fn decide(labels: &Labels, asked: Option<Prediction>) -> Result<Self> {
        let (file, name) = (&labels.file, labels.name());
        let mut sorted: Vec<&Label> = labels.rows.iter().map(|row| &row.1).collect();
        sorted.sort_unstable_by(|a, b| a.order(b));
        let distinct: Vec<_> =
            sorted.chunk_by(|a, b| a == b).map(|same| (same[0].clone(), same.len())).collect();
        let (count, rows) = (distinct.len(), sorted.len());
        ensure!(
            count > 1,
            "{file}: {name} is always {}; two classes or values are needed",
            sorted[0]
        );

        let words = sorted.iter().filter(|label| label.is_word()).count();
        let repeats = count == 2 || 2 * count <= rows;
        let is_whole = |label: &&Label| matches!(label, Label::Number(it) if it.fract() == 0.0);
        let prediction = match asked {
            Some(asked) => asked,
            None if words == 0 => {
                match count == 2 || count <= FEW && repeats && sorted.iter().all(is_whole) {
                    true => Prediction::Classification,
                    false => Prediction::Regression,
                }
            }
            None => {
                let advice = "if they are classes, say `--task classification`";
                let mut odd = labels.rows.iter().filter(|it| it.1.is_word() == (2 * words < rows));
                if let Some((line, label)) = odd.next() {
                    bail!(
                        "{}: the label {label} mixes words with numbers; {advice}",
                        labels.place(*line)
                    );
                }
                ensure!(
                    repeats,
                    "{file}: {name} has {count} different words in {rows} rows, such as {}; {advice}, or else name another `--target`",
                    sorted[0]
                );
                Prediction::Classification
            }
        };
        ensure!(
            prediction == Prediction::Regression || count <= MOST_CLASSES,
            "{file}: {name} has {count} classes, and the most is {MOST_CLASSES}"
        );
        Ok(Self { name: name.into(), prediction, distinct })
    }

    fn model(&self) -> Model {
        match (self.prediction, self.distinct.len()) {
            (Prediction::Regression, _) => Model::LeastSquares,
            (_, 2) => Model::Logistic,
            _ => Model::Softmax,
        }
    }

    /// The data with its labels as the model takes them. Of two classes, the later is positive.
    pub fn encode(&self, Samples { mut data, labels }: Samples) -> Result<Dataset> {
        let model = self.model();
        for ((_, code), (line, label)) in data.rows_mut().zip(&labels.rows) {
            let class = || self.distinct.binary_search_by(|class| class.0.order(label));
            *code = match (model, label) {
                (Model::LeastSquares, Label::Number(value)) => *value,
                (Model::LeastSquares, _) => {
                    bail!(
                        "{}: {label} is not a number, which regression needs",
                        labels.place(*line)
                    )
                }
                _ => match class() {
                    Ok(class) if model == Model::Logistic => [-1.0, 1.0][class],
                    Ok(class) => class as f64,
                    Err(_) => bail!(
                        "{}: the label {label} is none of the training labels, {}",
                        labels.place(*line),
                        listed(self.distinct.iter().map(|class| class.0.to_string()))
                    ),
                },
            };
        }
        data.for_model(model, if model == Model::Softmax { self.distinct.len() } else { 1 })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, count) = (&self.name, self.distinct.len());
        let (least, greatest) = (&self.distinct[0].0, &self.distinct[count - 1].0);
        let method = match self.model() {
            Model::Logistic => "Logistic regression",
            Model::Softmax => "Softmax regression",
            Model::LeastSquares => {
                return write!(
                    f,
                    "Least squares on {name}: {count} values from {least} to {greatest}. \
                     If they are classes, say `--task classification`."
                );
            }
        };
        let classes = listed(self.distinct.iter().map(|(class, rows)| format!("{class} ×{rows}")));
        write!(f, "{method} on {name}: {count} classes, {classes}.")?;
        match greatest.is_word() {
            true => Ok(()),
            false => write!(f, " If they are values, say `--task regression`."),
        }
    }
}
