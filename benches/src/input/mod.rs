//! A user's files as data sets: LIBSVM text or a table, with classes or values to predict.

mod cell;
mod heading;
mod libsvm;
mod records;
mod table;
mod target;
mod text;

use std::path::Path;

use anyhow::{Result, ensure};
use clap::{Args, builder::BoolishValueParser};

use crate::dataset::Dataset;
pub use cell::Decimal;
use libsvm::Libsvm;
use table::Table;
pub use target::Prediction;
use target::{Labels, Target};
use text::Text;

/// What a file cannot say of itself.
#[derive(Args, Clone, Debug, Default)]
pub struct Reading {
    /// A table's column to predict, by its name or its number from 1 [default: the last]
    #[arg(long, value_name = "COLUMN")]
    pub target: Option<String>,
    /// A table's columns to leave out, by name or number.
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub ignore: Vec<String>,
    /// Whether a table has a header [default: if its first row has no number]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub header: Option<bool>,
    /// A table's decimal mark [default: the one that its numbers show]
    #[arg(long)]
    pub decimal: Option<Decimal>,
    /// What the target holds [default: classes if words, two numbers, or up to 30 whole numbers that repeat]
    #[arg(long)]
    pub task: Option<Prediction>,
}

/// The data of a training file and its test file, not yet standardised.
#[derive(Clone, Debug)]
pub struct Input {
    /// The training rows.
    pub train: Dataset,
    /// The test rows, with the columns and classes of the training rows.
    pub test: Option<Dataset>,
    /// All that was decided in reading them, for the user to check.
    pub summary: String,
}

/// A file's features, and the labels that have yet to join them.
struct Samples {
    data: Dataset,
    labels: Labels,
}

impl Reading {
    /// Reads the files, whose format is told from their content.
    ///
    /// # Errors
    /// With the file, line and column of a fault or an ambiguity, or if the data would not fit in
    /// memory.
    pub fn read(&self, train: &Path, test: Option<&Path>) -> Result<Input> {
        let (text, test) = (Text::read(train)?, test.map(Text::read).transpose()?);
        let (name, is_libsvm) = (&text.name, Libsvm::recognises(&text));
        let (form, train, test) = if is_libsvm {
            ensure!(
                self.target.is_none()
                    && self.ignore.is_empty()
                    && self.header.is_none()
                    && self.decimal.is_none(),
                "{name} is LIBSVM text; `--target`, `--ignore`, `--header` and `--decimal` are for tables"
            );
            let file = Libsvm::parse(&text)?;
            let indices = file.indices();
            let test = test.map(|test| Libsvm::parse(&test)?.dense(&indices));
            ("in LIBSVM form".into(), file.dense(&indices)?, test.transpose()?)
        } else {
            let table = Table::parse(&text, self.header)?;
            let roles = table.roles(self)?;
            let test = test.map(|test| {
                ensure!(
                    !Libsvm::recognises(&test),
                    "{} is LIBSVM text, but {name} is a table",
                    test.name
                );
                let test = Table::parse(&test, self.header)?;
                test.dense(&test.align(&table, &roles)?, self.decimal)
            });
            (table.form(&roles), table.dense(&roles, self.decimal)?, test.transpose()?)
        };

        let target = Target::decide(&train.labels, self.task)?;
        let [rows, columns] = train.data.shape();
        let mut summary =
            format!("{name}: {rows} rows of {} features, {form}.\n{target}", columns - 1);
        if !is_libsvm && self.target.is_none() {
            summary += " `--target` picks another column.";
        }
        let (train, test) = (target.encode(train)?, test.map(|test| target.encode(test)));
        Ok(Input { train, test: test.transpose()?, summary })
    }
}
