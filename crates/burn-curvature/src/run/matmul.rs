//! Matrix products that a back end would leave to a single worker, or refuse.

use super::{Machine, even_parts, flex, map_shared};
use crate::raw::{self, Raw};
use burn::backend::{Dispatch as B, TensorMetadata, ops::FloatTensorOps};
use std::ops::Range;

/// A GPU gives each output element of a matrix product one worker, so a product with few outputs
/// and a sum of more than this many terms is cut into pieces that run side by side.
const LONG_SUM: usize = 4096;
const SUM_PIECE: usize = 256;
const FEW_OUTPUTS: usize = 1 << 17;

/// A CPU leaves a product with at most this many rows to one thread. From this many elements on the
/// right, that is worth mending.
const FEW_ROWS: usize = 8;
const WORTH_THREADS: usize = 1 << 19;

impl Machine {
    pub fn matmul(&self, left: Raw, right: Raw) -> Raw {
        match (raw::dims(&left).as_slice(), raw::dims(&right).as_slice()) {
            ([.., 1], _) if !self.multiplies_on_flex(&left, &right) => B::float_mul(left, right),
            (&[1, terms], &[_, columns]) if self.profile.is_gpu() && terms * columns > 0 => {
                row_times(left, right)
            }
            (&[rows, terms], &[_, 1]) if self.profile.is_gpu() && rows * terms > 0 => {
                raw::transpose(row_times(raw::transpose(right), raw::transpose(left)))
            }
            (&[rows, terms], &[_, columns])
                if self.profile.is_gpu()
                    && terms > LONG_SUM
                    && (1..=FEW_OUTPUTS).contains(&(rows * columns)) =>
            {
                in_pieces(left, right, [rows, terms, columns], self)
            }
            (&[rows, terms], &[_, columns])
                if self.threads() > 1
                    && rows <= FEW_ROWS
                    && terms * columns >= WORTH_THREADS
                    && (terms > columns || !self.multiplies_on_flex(&left, &right))
                    && !raw::is_autodiff(&left)
                    && !raw::is_autodiff(&right) =>
            {
                on_threads(&left, &right, [terms, columns], self)
            }
            _ => self.product(left, right),
        }
    }

    /// A product as it stands.
    pub(super) fn product(&self, left: Raw, right: Raw) -> Raw {
        if self.multiplies_on_flex(&left, &right) {
            return self.profile.bilinear(left, right, |a, b| flex::product(a, b, self));
        }
        let (lefts, rights) = (raw::dims(&left), raw::dims(&right));
        let batches: Vec<_> = (0..lefts.len() - 2).map(|it| lefts[it].max(rights[it])).collect();
        let parts = raw::elements(&batches).div_ceil(self.profile.most_batches);
        let Some(axis) = batches.iter().position(|&length| parts > 1 && length > 1) else {
            return self.profile.batched_matmul(left, right);
        };
        let products = even_parts(0..batches[axis], parts.min(batches[axis])).map(|range| {
            let part = |matrices: &Raw| match matrices.shape()[axis] {
                1 => matrices.clone(),
                _ => raw::narrow(matrices.clone(), axis, range.clone()),
            };
            self.product(part(&left), part(&right))
        });
        raw::cat(products.collect(), axis)
    }

    /// Whether the product goes to faer, on Flex's own buffers.
    pub(super) fn multiplies_on_flex(&self, left: &Raw, right: &Raw) -> bool {
        self.profile.is_cpu() && flex::multiplies(left, right)
    }
}

/// One `row` times a `matrix`, by elements. A GPU's product would pad the row to a whole tile, and
/// under TF32 take three times as long again.
fn row_times(row: Raw, matrix: Raw) -> Raw {
    let [terms, columns] = matrix.shape().dims();
    // The long side is the one that lies along memory: flat vectors are rows.
    if terms <= columns.min(LONG_SUM) {
        return B::float_sum_dim(B::float_mul(matrix, raw::transpose(row)), 0);
    }
    raw::transpose(row_sums(B::float_mul(raw::transpose(matrix), row)))
}

/// The sum of each row, where a long one is added up from pieces.
fn row_sums(matrix: Raw) -> Raw {
    let [rows, terms] = matrix.shape().dims();
    if terms <= LONG_SUM {
        return B::float_sum_dim(matrix, 1);
    }
    let (pieces, cut) = (terms / SUM_PIECE, terms - terms % SUM_PIECE);
    let whole = raw::reshape(raw::narrow(matrix.clone(), 1, 0..cut), &[rows, pieces, SUM_PIECE]);
    let sums = row_sums(raw::reshape(B::float_sum_dim(whole, 2), &[rows, pieces]));
    if cut == terms {
        sums
    } else {
        B::float_add(sums, row_sums(raw::narrow(matrix, 1, cut..terms)))
    }
}

/// Cuts the sum, and runs its pieces as one batch of products.
fn in_pieces(left: Raw, right: Raw, [rows, terms, columns]: [usize; 3], machine: &Machine) -> Raw {
    let fitting = machine.profile.largest_block() / 2 / (rows * columns * left.dtype().size());
    let pieces = (terms / SUM_PIECE).min(fitting).clamp(1, machine.profile.most_batches);
    // In a sum over samples `left` is a transposed view, so cut what it views.
    let (length, left) = (terms / pieces, B::float_transpose(left));
    let product = |range: Range<usize>, pieces: usize| {
        let cut = |matrix: &Raw, width: usize| {
            let part = raw::narrow(matrix.clone(), 0, range.clone());
            raw::reshape(part, &[pieces, range.len() / pieces, width])
        };
        let left = B::float_transpose(cut(&left, rows));
        let products = machine.product(left, cut(&right, columns));
        raw::reshape(B::float_sum_dim(products, 0), &[rows, columns])
    };
    match pieces * length {
        cut if cut == terms => product(0..cut, pieces),
        cut => B::float_add(product(0..cut, pieces), product(cut..terms, 1)),
    }
}

/// Gives each thread a part of the longer side of `right`.
fn on_threads(left: &Raw, right: &Raw, [terms, columns]: [usize; 2], machine: &Machine) -> Raw {
    let parts: Vec<_> = even_parts(0..terms.max(columns), machine.threads()).collect();
    let part =
        |matrix: &Raw, axis, range: &Range<usize>| raw::narrow(matrix.clone(), axis, range.clone());
    if terms > columns {
        let product = |range| machine.product(part(left, 1, range), part(right, 0, range));
        map_shared(&parts, product).reduce(B::float_add).expect("there are threads")
    } else {
        let product = |range| machine.product(left.clone(), part(right, 1, range));
        raw::cat(map_shared(&parts, product).collect(), 1)
    }
}
