//! Tables that read well both in a terminal and as Markdown.

use std::fmt;

use comfy_table::presets::ASCII_MARKDOWN;

/// A Markdown table with aligned columns; print it with `Display`.
#[derive(Clone, Debug)]
pub struct Table(comfy_table::Table);

impl Table {
    /// A table with these column names and no rows.
    pub fn new(header: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = comfy_table::Table::new();
        table.load_style(ASCII_MARKDOWN).set_header(header.into_iter().map(escape));
        Self(table)
    }

    /// Appends a row. Cells that it lacks are blank.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl ToString>) -> &mut Self {
        self.0.add_row(cells.into_iter().map(escape));
        self
    }
}

fn escape(cell: impl ToString) -> String {
    cell.to_string().replace('|', "\\|").replace(char::is_control, " ")
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{}", self.0)
    }
}
