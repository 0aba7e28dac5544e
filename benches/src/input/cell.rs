//! What one cell of a table holds.

use anyhow::{Result, bail};
use clap::ValueEnum;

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

/// What stands before a number's decimals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Decimal {
    /// 1.5
    Point,
    /// 1,5
    Comma,
}

impl Decimal {
    fn mark(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }

    /// Whether `text` is a number with this mark where it cannot set off thousands.
    pub(super) fn is_shown_by(self, text: &str) -> bool {
        text.trim_start_matches(['+', '-']).split_once(self.mark()).is_some_and(|(whole, rest)| {
            let is_grouped = rest.len() == 3 && (1..=3).contains(&whole.len()) && whole != "0";
            !is_grouped && Cell::of(text).number().is_some()
        })
    }
}

/// The number in a cell, or `None` for a word. `decimal` is the table's mark, if that is known.
///
/// # Errors
/// If the value is missing, or a mark in it might set off thousands.
pub(super) fn value(text: &str, decimal: Option<Decimal>) -> Result<Option<f64>> {
    let is_foreign = |it: char| ['.', ','].contains(&it) && Some(it) != decimal.map(Decimal::mark);
    match Cell::of(text) {
        Cell::Missing if text.is_empty() => {
            bail!("the value is missing; fill it in or drop the row")
        }
        Cell::Missing => {
            bail!("{} is a missing or infinite value; fill it in or drop the row", quoted(text))
        }
        Cell::Number(_) if text.contains(is_foreign) => bail!(
            "the mark in {} may set off thousands; save numbers without those, and name the decimal mark with `--decimal point` or `--decimal comma`",
            quoted(text)
        ),
        cell => Ok(cell.number()),
    }
}
