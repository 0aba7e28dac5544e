//! What one cell of a table holds.

use anyhow::{Result, bail};

use super::text::quoted;

/// What spreadsheets, R, pandas, Weka and databases write where there is no value.
const MISSING: [&str; 17] = [
    "", "?", "-", ".", "na", "n/a", "<na>", "null", "\\n", "#n/a", "#null!", "#num!", "#ref!",
    "#name?", "#value!", "#div/0!", "missing",
];

/// A cell, before the table's decimal mark is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cell {
    /// With a point or a comma taken as its decimal mark. True is 1 and false 0.
    Number(f64),
    Word,
    /// NaN and infinity too.
    Missing,
}

impl Cell {
    pub fn of(text: &str) -> Self {
        let is = |word: &str| text.eq_ignore_ascii_case(word);
        match text.parse().or_else(|_| text.replacen(',', ".", 1).parse()) {
            Ok(number) if f64::is_finite(number) => Self::Number(number),
            Ok(_) => Self::Missing,
            Err(_) if is("true") || is("false") => Self::Number(is("true").into()),
            Err(_) if MISSING.into_iter().any(is) => Self::Missing,
            Err(_) => Self::Word,
        }
    }

    pub fn number(self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(number),
            _ => None,
        }
    }
}

/// Whether `text` is a number whose comma cannot be one that sets off thousands.
pub(super) fn has_decimal_comma(text: &str) -> bool {
    let Some((whole, fraction)) = text.trim_start_matches(['+', '-']).split_once(',') else {
        return false;
    };
    let is_grouped = fraction.len() == 3 && (1..=3).contains(&whole.len()) && whole != "0";
    !is_grouped && Cell::of(text).number().is_some()
}

/// The number in a cell of a table with or without a `decimal_comma`, or `None` for a word.
///
/// # Errors
/// If the value is missing, or a mark in it might set off thousands.
pub(super) fn value(text: &str, decimal_comma: bool) -> Result<Option<f64>> {
    match Cell::of(text) {
        Cell::Missing if text.is_empty() => {
            bail!("the value is missing; fill it in or drop the row")
        }
        Cell::Missing => {
            bail!("{} is a missing or infinite value; fill it in or drop the row", quoted(text))
        }
        Cell::Number(_) if decimal_comma && text.contains('.') => bail!(
            "{} has a point, but other numbers have a decimal comma; use one mark, and none for thousands",
            quoted(text)
        ),
        Cell::Number(_) if !decimal_comma && text.contains(',') => bail!(
            "the comma of {} may mark decimals or thousands; use a point for decimals, and nothing for thousands",
            quoted(text)
        ),
        cell => Ok(cell.number()),
    }
}
