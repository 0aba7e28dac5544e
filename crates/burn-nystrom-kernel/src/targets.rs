//! What the fits need to know of the targets, besides their products with the features.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::same_count;
use crate::{Result, matrix::Matrix};

/// The most distinct rows that are kept.
const KEPT_ROWS: usize = 1024;

/// Totals over the rows of `Y`, and a sample of them for the NMF's starting point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Targets {
    pub rows: usize,
    pub squared_norm: f64,
    pub any_negative: bool,
    /// The distinct rows with the smallest hashes, and how often each occurs. Such a sample is
    /// the same for any order, blocking or sharding, and for one-hot targets it is complete.
    sample: BTreeMap<u64, (Vec<f64>, usize)>,
}

impl Targets {
    pub fn add(&mut self, values: &[f64], columns: usize) {
        for row in values.chunks_exact(columns) {
            self.rows += 1;
            self.squared_norm += row.iter().map(|value| value * value).sum::<f64>();
            self.any_negative |= row.iter().any(|&value| value < 0.0);
            self.offer(hash(row), row, 1);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.rows += other.rows;
        self.squared_norm += other.squared_norm;
        self.any_negative |= other.any_negative;
        for (&key, (row, count)) in &other.sample {
            self.offer(key, row, *count);
        }
    }

    fn offer(&mut self, key: u64, row: &[f64], count: usize) {
        let is_full = self.sample.len() >= KEPT_ROWS;
        if is_full && self.sample.last_key_value().is_some_and(|(&last, _)| key > last) {
            return;
        }
        self.sample.entry(key).or_insert_with(|| (row.to_vec(), 0)).1 += count;
        if self.sample.len() > KEPT_ROWS {
            self.sample.pop_last();
        }
    }

    /// The sampled rows, as the columns of a matrix, and their weights.
    pub fn sample(&self, columns: usize) -> (Matrix, Vec<f64>) {
        let (rows, weights): (Vec<_>, Vec<_>) =
            self.sample.values().map(|(row, count)| (row, *count as f64)).unzip();
        (Matrix::from_fn(columns, rows.len(), |column, row| rows[row][column]), weights)
    }

    pub fn check(&self, columns: usize) -> Result<()> {
        self.sample.values().try_for_each(|(row, _)| same_count("targets", columns, row.len()))
    }
}

/// A folded-multiply hash. It is spelled out because saved samples merge by it, so it must never
/// vary with the platform or a dependency's release.
fn hash(row: &[f64]) -> u64 {
    /// 2⁶⁴ divided by the golden ratio.
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |state: u64| {
        let product = u128::from(state) * u128::from(ODD);
        (product >> 64) as u64 ^ product as u64
    };
    // Adding zero turns −0 into 0.
    mix(row.iter().fold(ODD, |state, value| mix(state ^ (value + 0.0).to_bits())))
}
