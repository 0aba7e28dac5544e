//! Tables that read well both in a terminal and as Markdown.

use std::fmt;

/// A Markdown table with aligned columns; print it with `Display`.
#[derive(Clone, Debug)]
pub struct Table {
    /// The header, then the body.
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A table with these column names and no rows.
    pub fn new(header: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = Self { rows: Vec::new() };
        table.row(header);
        table
    }

    /// Appends a row. Cells that it lacks are blank.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) -> &mut Self {
        let escape = |cell: String| cell.replace('|', "\\|").replace(char::is_control, " ");
        self.rows.push(cells.into_iter().map(|cell| escape(cell.to_string())).collect());
        self
    }

    fn widths(&self) -> Vec<usize> {
        let mut widths = vec![1; self.rows.iter().map(Vec::len).max().unwrap_or(0)];
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        widths
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = self.widths();
        let rule: Vec<String> = widths.iter().map(|&width| "-".repeat(width)).collect();
        for row in [&self.rows[0], &rule].into_iter().chain(&self.rows[1..]) {
            for (column, &width) in widths.iter().enumerate() {
                write!(formatter, "| {:width$} ", row.get(column).map_or("", String::as_str))?;
            }
            writeln!(formatter, "|")?;
        }
        Ok(())
    }
}
