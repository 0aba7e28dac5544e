//! The real data of the mini-batch race: three public sets, each as training and validation rows.

mod covertype;
mod fashion;
mod files;
mod shakespeare;

pub(crate) use covertype::covertype;
pub(crate) use fashion::fashion;
pub use files::{Files, HOST, Sources};
pub(crate) use shakespeare::{CHARACTERS, WORDS, characters, words};
