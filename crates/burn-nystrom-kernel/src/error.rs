//! What can go wrong, and the checks that several modules share.

use std::path::PathBuf;

/// The result of this crate's fallible functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused or failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range. The message names it.
    #[error("{0}")]
    Setting(String),
    /// Two sizes that must agree do not.
    #[error("expected {expected} {what}, found {found}")]
    Mismatch {
        /// What was counted.
        what: &'static str,
        /// The count that the other arguments call for.
        expected: usize,
        /// The count given.
        found: usize,
    },
    /// A matrix, or a whole stream, has no rows or no columns.
    #[error("the {0} are empty: at least one row and one column are needed")]
    Empty(&'static str),
    /// A row holds NaN or an infinity, or its sum overflows.
    #[error("row {row} of the {what} holds a value that is NaN, infinite or too large")]
    NotFinite {
        /// The matrix.
        what: &'static str,
        /// The row, counted from 0 at the start of the tensor or stream.
        row: usize,
    },
    /// The non-negative fit was asked of negative targets.
    #[error("the targets have negative values: use the signed fit or ridge regression")]
    NegativeTargets,
    /// A polynomial kernel would raise a negative number to a fractional power.
    #[error("u·v + offset is negative and the degree is fractional: raise the offset")]
    NegativeBase,
    /// Finite inputs gave a result that is not.
    #[error("the {0} overflowed: scale the data down, or use f64 tensors")]
    Overflow(&'static str),
    /// Things that must be combined are not alike.
    #[error("cannot combine {0}")]
    Incompatible(&'static str),
    /// The totals would not fit in [`SummaryConfig::memory_budget`](crate::SummaryConfig).
    #[error(
        "the totals need {needed} bytes, over the budget of {budget}: \
         use fewer landmarks or bandwidths, or raise `memory_budget`"
    )]
    TooLarge {
        /// Bytes that one thread needs.
        needed: usize,
        /// Bytes allowed.
        budget: usize,
    },
    /// Rounding in the summary would decide the ridge solution.
    #[error("the penalty is lost in the summary's rounding error: raise it above {minimum:.1e}")]
    IllConditioned {
        /// The size of that error.
        minimum: f64,
    },
    /// The back end failed to compute or return a tensor.
    #[error("cannot read a tensor back: {0}")]
    Device(String),
    /// A file could not be read or written, or is not one that this version saves.
    #[error("{}: {reason}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong.
        reason: String,
    },
}

/// Returns [`Error::Setting`] with the given message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Setting(format!($($message)+)));
        }
    };
}
pub(crate) use require;

pub(crate) fn same_count(what: &'static str, expected: usize, found: usize) -> Result<()> {
    if expected == found { Ok(()) } else { Err(Error::Mismatch { what, expected, found }) }
}

pub(crate) fn positive(name: &str, value: f64) -> Result<()> {
    require!(value > 0.0 && value.is_finite(), "{name} must be positive and finite, not {value}");
    Ok(())
}
