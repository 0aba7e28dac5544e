//! A table of times, with a row for each entry point and a column for each input.

use std::fmt;

use anyhow::{Context, Result};
use benches::Timing;
use burn::tensor::Device;
use support::Table;

/// Warm runs stop at this count, or once they have taken this many seconds.
const REPEATS: usize = 9;
const SECONDS: f64 = 0.3;

pub struct Sheet {
    pub device: Device,
    only: String,
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Sheet {
    pub fn new(title: impl ToString, device: &Device, only: &str) -> Self {
        let header = vec![title.to_string()];
        Self { device: device.clone(), only: only.to_owned(), header, rows: Vec::new() }
    }

    pub fn start_column(&mut self, name: impl ToString) {
        self.header.push(name.to_string());
    }

    /// Whether the row `name` was asked for.
    pub fn wants(&self, name: &str) -> bool {
        name.contains(&self.only)
    }

    /// Times `work` for the row `name` and the last column.
    pub fn time<T, E: Into<anyhow::Error>>(
        &mut self,
        name: &str,
        work: impl FnMut() -> Result<T, E>,
    ) -> Result<()> {
        if !self.wants(name) {
            return Ok(());
        }
        let column = self.header.len() - 1;
        let timing = Timing::of(&self.device, REPEATS, SECONDS, work)
            .with_context(|| format!("{name} on {}", self.header[column]))?;
        let row = self.rows.iter().position(|row| row[0] == name).unwrap_or_else(|| {
            self.rows.push(vec![name.to_owned()]);
            self.rows.len() - 1
        });
        self.rows[row].resize(column, String::new());
        let [warm, first] = [timing.median(), timing.first].map(milliseconds);
        self.rows[row].push(format!("{warm} / {first}"));
        Ok(())
    }
}

/// With at least two significant digits.
fn milliseconds(seconds: f64) -> String {
    let decimals = (-2.0 - seconds.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{:.decimals$}", seconds * 1e3)
}

impl fmt::Display for Sheet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.rows.is_empty() {
            return Ok(());
        }
        let mut table = Table::new(&self.header);
        for row in &self.rows {
            table.row(row);
        }
        writeln!(formatter, "{table}")
    }
}
