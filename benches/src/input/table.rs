//! CSV and its relatives: one sample a row, with the target in one of the columns.

use std::collections::HashMap;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::cell::{self, Cell, Decimal};
use super::heading::{Heading, unclear};
use super::records::{Record, Records};
use super::target::{Label, Labels};
use super::text::{Text, listed, quoted};
use super::{Reading, Samples};
use crate::dataset::Dataset;

/// A table whose shape is known. Its cells stay in the text until they are needed.
pub(super) struct Table<'a> {
    name: &'a str,
    records: Records<'a>,
    heading: Heading,
    rows: usize,
    /// The columns, from 0, but for those with neither a name nor a value.
    columns: Vec<usize>,
}

/// The parts that a table's columns play.
pub(super) struct Roles {
    features: Vec<usize>,
    target: usize,
}

impl<'a> Table<'a> {
    pub fn parse(text: &'a Text, has_header: Option<bool>) -> Result<Self> {
        let (name, records) = (text.name.as_str(), Records::new(&text.content));
        let heading = Heading::find(name, records, has_header)?;
        let mut table = Self { name, records, heading, rows: 0, columns: Vec::new() };

        let width = table.heading.width;
        let mut is_used: Vec<bool> = (0..width).map(|it| !table.title(it).is_empty()).collect();
        for row in table.samples() {
            let (line, cells) = (row.line, row.width());
            ensure!(
                cells <= width,
                "{name}:{line}: {cells} cells, but the table has {width} columns"
            );
            is_used.iter_mut().zip(row.cells()).for_each(|(used, cell)| *used |= !cell.is_empty());
            table.rows += 1;
        }
        ensure!(table.rows > 0, "{name} holds no samples");
        table.columns = (0..width).filter(|column| is_used[*column]).collect();
        Ok(table)
    }

    /// The columns that `reading` asks for.
    pub fn roles(&self, reading: &Reading) -> Result<Roles> {
        let ignored = reading.ignore.iter().map(|name| self.find(name));
        let ignored = ignored.collect::<Result<Vec<_>>>()?;
        let mut features = self.columns.clone();
        features.retain(|column| !ignored.contains(column) && Some(*column) != self.row_names());
        let target = match &reading.target {
            Some(name) => self.find(name)?,
            None => features.last().copied().unwrap_or_default(),
        };
        features.retain(|column| *column != target);
        ensure!(!features.is_empty(), "{} has no column left for features", self.name);

        // Above numbered columns, the target's name looks like a class of one row.
        let mut rows = self.samples();
        if let Some(first) = rows.next()
            && (self.heading.header.is_none() && reading.header.is_none())
            && Cell::of(first.cell(target)) == Cell::Word
            && !rows.any(|row| key(row.cell(target)) == key(first.cell(target)))
        {
            bail!(unclear(self.name, first.line));
        }
        Ok(Roles { features, target })
    }

    /// The columns that play the `roles` of `training`: by name if both have headers that differ,
    /// and otherwise by position.
    pub fn align(&self, training: &Self, roles: &Roles) -> Result<Roles> {
        let [ours, theirs] = [self, training].map(|table| {
            table.columns.iter().map(|column| key(table.title(*column))).collect::<Vec<_>>()
        });
        let by_name =
            ours != theirs && [self, training].iter().all(|it| it.heading.header.is_some());
        ensure!(
            by_name || ours.len() == theirs.len(),
            "{} has {} columns, but {} has {}",
            self.name,
            ours.len(),
            training.name,
            theirs.len()
        );
        let [here, there] = [&ours, &theirs].map(|keys| {
            let mut positions = HashMap::new();
            for (position, key) in keys.iter().enumerate() {
                positions.entry(key).and_modify(|twice| *twice = None).or_insert(Some(position));
            }
            positions
        });
        let counterpart = |column: &usize| {
            let mut position = training.columns.partition_point(|it| it < column);
            if by_name {
                let key = &theirs[position];
                position = there[key].and(here.get(key).copied().flatten()).with_context(|| {
                    let column = training.column(*column);
                    format!("{} has no single match for {column} of {}", self.name, training.name)
                })?;
            }
            Ok(self.columns[position])
        };
        let features = roles.features.iter().map(counterpart).collect::<Result<_>>()?;
        Ok(Roles { features, target: counterpart(&roles.target)? })
    }

    pub fn dense(&self, roles: &Roles, decimal: Option<Decimal>) -> Result<Samples> {
        let (name, Roles { features, target }) = (self.name, roles);
        let mut data = Dataset::zeros(self.rows, features.len())
            .with_context(|| format!("{name} is too large"))?;
        let decimal = decimal.or_else(|| self.decimal(roles));
        let mut labels = Vec::with_capacity(self.rows);
        for (row, (values, _)) in self.samples().zip(data.rows_mut()) {
            let fault =
                |column, cause| anyhow!("{name}:{}: {}: {cause}", row.line, self.column(column));
            let read =
                |column| cell::value(row.cell(column), decimal).map_err(|it| fault(column, it));
            for (value, &column) in values.iter_mut().zip(features) {
                *value = read(column)?.ok_or_else(|| {
                    let (word, number) = (quoted(row.cell(column)), column + 1);
                    let ways = format!("`--ignore {number}` leaves the column out, and `--target {number}` predicts it");
                    fault(column, anyhow!("{word} is not a plain number; {ways}"))
                })?;
            }
            let label = match read(*target)? {
                Some(number) => Label::Number(number),
                None => Label::word(row.cell(*target)).map_err(|it| fault(*target, it))?,
            };
            labels.push((row.line, label));
        }
        let labels = Labels { file: name.into(), column: Some(self.column(*target)), rows: labels };
        Ok(Samples { data, labels })
    }

    /// The decimal mark, if the table shows it.
    fn decimal(&self, Roles { features, target }: &Roles) -> Option<Decimal> {
        let is_shown = |decimal: &Decimal| {
            let columns = features.iter().chain([target]);
            self.samples().any(|row| columns.clone().any(|it| decimal.is_shown_by(row.cell(*it))))
        };
        let usual = (!self.records.has_semicolons()).then_some(Decimal::Point);
        [Decimal::Comma, Decimal::Point].into_iter().find(is_shown).or(usual)
    }

    /// How the text was read.
    pub fn form(&self, roles: &Roles) -> String {
        let header = match &self.heading.header {
            Some(header) => format!("the header on line {}", header.line),
            None => "no header".into(),
        };
        let mut form = format!("parted by {}, with {header}", self.records.separator_name);
        if let Some(title) = self.records.iter().take(self.heading.titles).last() {
            form += &format!("; skipped a title that ends on line {}", title.line);
        }
        if let Some(column) = self.row_names().filter(|column| *column != roles.target) {
            form += &format!("; left out {}, which has no name", self.column(column));
        }
        form
    }

    fn samples(&self) -> impl Iterator<Item = Record> + use<'a> {
        self.records.iter().skip(self.heading.titles + usize::from(self.heading.header.is_some()))
    }

    /// A first column that the header does not name, where pandas and R put the rows' numbers.
    fn row_names(&self) -> Option<usize> {
        let first = self.columns[0];
        (self.heading.header.is_some() && self.title(first).is_empty()).then_some(first)
    }

    fn title(&self, column: usize) -> &str {
        self.heading.header.as_ref().map_or("", |header| header.cell(column))
    }

    /// What messages call `column`.
    fn column(&self, column: usize) -> String {
        match self.title(column) {
            "" => format!("column {}", column + 1),
            title => format!("column {} ({})", column + 1, quoted(title)),
        }
    }

    /// The column with this name, or failing that with this number.
    fn find(&self, wanted: &str) -> Result<usize> {
        let (name, columns, sought) = (self.name, self.columns.iter().copied(), key(wanted));
        let mut named = columns.clone().filter(|column| key(self.title(*column)) == sought);
        let numbered = columns.clone().find(|column| wanted.parse() == Ok(column + 1));
        match (named.next(), named.next(), numbered) {
            (Some(first), Some(second), _) => bail!(
                "{name}: columns {} and {} are both called {wanted:?}; give the number",
                first + 1,
                second + 1
            ),
            (Some(column), ..) | (None, _, Some(column)) => Ok(column),
            _ if self.heading.header.is_none() => bail!(
                "{name} has no column {wanted:?}; give a number from 1 to {}, or `--header yes` if it has a header",
                self.heading.width
            ),
            _ => bail!(
                "{name} has no column {wanted:?}; it has {}",
                listed(columns.map(|column| quoted(self.title(column))))
            ),
        }
    }
}

/// A name without its letter case, and with any spaces as one underscore.
fn key(title: &str) -> String {
    title.split_whitespace().collect::<Vec<_>>().join("_").to_lowercase()
}
