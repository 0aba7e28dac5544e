//! What stands above a table's rows: titles, and a header.

use anyhow::{Result, bail, ensure};

use super::cell::Cell;
use super::records::{GLIMPSE, Record, Records};

/// The top of a table.
pub(super) struct Heading {
    /// The number of records that are skipped before the header or the first row.
    pub titles: usize,
    pub header: Option<Record>,
    /// The number of columns.
    pub width: usize,
}

impl Heading {
    /// A title starts with a word and is narrower than most rows. A header has no number, unless
    /// `has_header` says otherwise.
    pub fn find(name: &str, records: Records<'_>, has_header: Option<bool>) -> Result<Self> {
        let mut top: Vec<Record> = records.iter().take(GLIMPSE).collect();
        let widths: Vec<usize> = top.iter().map(Record::width).collect();
        let popularity = |width: &usize| (widths.iter().filter(|it| *it == width).count(), *width);
        let of_rows = top.iter().filter(|record| record.numbers().next().is_some());
        let Some(width) = of_rows.map(Record::width).max_by_key(popularity) else {
            bail!("{name} holds no samples: no row with a number was found");
        };
        ensure!(
            width > 1,
            "{name} has one column; a table needs features and a target, parted by commas, semicolons or tabs"
        );

        let is_title = |record: &&Record| {
            let opening = record.cells().find(|cell| !cell.is_empty());
            record.width() < width && opening.map(Cell::of) == Some(Cell::Word)
        };
        let titles = top.iter().take_while(is_title).count();
        let first = &top[titles];
        let has_header = match has_header {
            Some(has_header) => has_header,
            None if first.numbers().next().is_none() => true,
            None if may_be_header(first, top.get(titles + 1)) => bail!(unclear(name, first.line)),
            None => false,
        };
        // With no header below it, this is a header or a row that lacks a cell.
        if let Some(short) = top[..titles].last().filter(|it| !has_header && it.width() > 1) {
            bail!(
                "{name}:{}: {} cells, but the rows below have {width}",
                short.line,
                short.width()
            );
        }
        let header = has_header.then(|| top.swap_remove(titles));
        let width = width.max(header.as_ref().map_or(0, Record::width));
        Ok(Self { titles, header, width })
    }
}

/// The message for a first `line` that could be a header or a row.
pub(super) fn unclear(name: &str, line: usize) -> String {
    format!(
        "{name}:{line}: this may be a header or a row; say which with `--header yes` or `--header no`"
    )
}

/// Whether a record with numbers has a word above a number, or counts 0, 1, 2, … as pandas does
/// for columns without names.
fn may_be_header(first: &Record, second: Option<&Record>) -> bool {
    let mut pairs = first.cells().zip(second.into_iter().flat_map(Record::cells));
    let counts = first.numbers().zip(0..).all(|(number, index)| number == f64::from(index));
    counts && first.numbers().count() > 2
        || pairs.any(|(above, below)| {
            Cell::of(above) == Cell::Word && Cell::of(below).number().is_some()
        })
}
