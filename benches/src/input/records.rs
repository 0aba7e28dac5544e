//! Delimited text as rows of cells, and the search for its separator.

use csv::{ReaderBuilder, StringRecord};

use super::cell::Cell;

/// The separators and their names. Of two that fit as well, the later is taken.
const SEPARATORS: [(u8, &str); 5] =
    [(b' ', "spaces"), (b',', "commas"), (b'|', "bars"), (b';', "semicolons"), (b'\t', "tabs")];
/// The number of rows from which a file's form is told.
pub(super) const GLIMPSE: usize = 100;

/// Text and its separator.
#[derive(Clone, Copy)]
pub(super) struct Records<'a> {
    text: &'a str,
    separator: u8,
    pub separator_name: &'static str,
}

/// A row that is not blank.
pub(super) struct Record {
    pub line: usize,
    cells: StringRecord,
}

impl<'a> Records<'a> {
    /// With the separator that sets the most numbers apart.
    pub fn new(text: &'a str) -> Self {
        let all =
            SEPARATORS.map(|(separator, name)| Self { text, separator, separator_name: name });
        let fit = |records: &Self| {
            let parted = records.iter().take(GLIMPSE).filter(|record| record.width() > 1);
            parted.fold((0, 0), |(numbers, rows), it| (numbers + it.numbers().count(), rows + 1))
        };
        all.into_iter().max_by_key(fit).expect("there are separators")
    }

    /// Whether spreadsheets write this separator where the comma is taken by decimals.
    pub fn has_semicolons(self) -> bool {
        self.separator == b';'
    }

    pub fn iter(self) -> impl Iterator<Item = Record> + 'a {
        let mut reader = ReaderBuilder::new();
        reader.delimiter(self.separator).has_headers(false).flexible(true);
        let records = reader.from_reader(self.text.as_bytes()).into_records().map(move |cells| {
            let mut cells = cells.expect("a flexible reader takes any text");
            // The reader's position is before the empty lines that it skipped.
            let start = cells.position().expect("a record that was read has a position");
            let rest = self.text.as_bytes()[start.byte() as usize..].iter();
            let line = start.line() as usize + rest.take_while(|byte| **byte == b'\n').count();
            if self.separator == b' ' {
                cells = cells.iter().filter(|cell| !cell.is_empty()).collect();
            }
            Record { line, cells }
        });
        records.filter(|record| record.width() > 0)
    }
}

impl Record {
    /// The cell without the spaces and quotes around it; empty past the end of the row.
    pub fn cell(&self, column: usize) -> &str {
        let padding = |it: char| it.is_whitespace() || ['"', '\u{feff}', '\u{200b}'].contains(&it);
        self.cells.get(column).unwrap_or_default().trim_matches(padding)
    }

    /// The number of cells up to the last that is not empty.
    pub fn width(&self) -> usize {
        (0..self.cells.len()).rfind(|column| !self.cell(*column).is_empty()).map_or(0, |it| it + 1)
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.width()).map(|column| self.cell(column))
    }

    pub fn numbers(&self) -> impl Iterator<Item = f64> {
        self.cells().filter_map(|cell| Cell::of(cell).number())
    }
}
