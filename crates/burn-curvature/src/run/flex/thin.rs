//! Products of a matrix with a few vectors, which read the matrix once and as it lies.
//!
//! These run at the speed of memory or of the cache. faer's own leave out the widest vector
//! instructions, and with more than one vector it first copies the matrix.

use super::number::Number;
use super::tiles::{LANES, total};
use super::vectorised;
use faer::{MatMut, MatRef};
use std::array::from_fn;

/// The most vectors.
const FEW: usize = 4;
/// The terms of a sum, or the rows of a combination, that are taken together. They stay in the
/// nearest caches for the next vector, and adding up by parts keeps long sums accurate.
const TERMS: usize = 2048;
const ROWS: usize = 32;

/// Sets `result` to `left · right` if one of them is a few vectors, and tells whether it did.
pub(super) fn multiply<T: Number>(
    mut result: MatMut<T>,
    left: MatRef<T>,
    right: MatRef<T>,
) -> bool {
    let is_flipped = left.nrows() > right.ncols();
    let (mut result, vectors, matrix) = match is_flipped {
        true => (result.as_mut().transpose_mut(), right.transpose(), left.transpose()),
        false => (result.as_mut(), left, right),
    };
    let ((count, terms), length) = (vectors.shape(), matrix.ncols());
    if count > FEW {
        return false;
    } else if terms >= LANES && lies_in_rows(vectors) && lies_in_rows(matrix.transpose()) {
        result.fill(T::zero());
        inner_products(result, vectors, matrix.transpose());
    } else if length >= LANES && lies_in_rows(result.as_ref()) && lies_in_rows(matrix) {
        result.fill(T::zero());
        match length {
            ..64 => combinations::<T, LANES>(result, vectors, matrix),
            _ => combinations::<T, 64>(result, vectors, matrix),
        }
    } else {
        return false;
    }
    true
}

fn lies_in_rows<T>(matrix: MatRef<T>) -> bool {
    matrix.col_stride() == 1
}

#[inline(always)]
fn row<'a, T>(matrix: MatRef<'a, T>, index: usize) -> &'a [T] {
    matrix.row(index).try_as_row_major().expect("it lies in rows").as_slice()
}

/// Adds each of the `vectors` times each of the `rows` to its place in `result`.
fn inner_products<T: Number>(mut result: MatMut<T>, vectors: MatRef<T>, rows: MatRef<T>) {
    let (count, terms) = rows.shape();
    vectorised(
        #[inline(always)]
        || {
            for part in crate::run::even_parts(0..terms, terms.div_ceil(TERMS)) {
                let cut = |matrix, index| &row(matrix, index)[part.clone()];
                for first in (0..count).step_by(4) {
                    let group = from_fn(|index| cut(rows, (first + index).min(count - 1)));
                    for vector in 0..vectors.nrows() {
                        let sums = four_sums(cut(vectors, vector), group);
                        for (place, sum) in (first..count).zip(sums) {
                            result[(vector, place)] += sum;
                        }
                    }
                }
            }
        },
    );
}

#[inline(always)]
fn four_sums<T: Number>(vector: &[T], rows: [&[T]; 4]) -> [T; 4] {
    let (whole, rest) = vector.as_chunks::<LANES>();
    let chunks: [_; 4] = from_fn(|index| &rows[index].as_chunks::<LANES>().0[..whole.len()]);
    // The last terms are read as a whole vector too, of which the leading ones count elsewhere.
    let last = |values: &[T]| *values.last_chunk::<LANES>().expect("there are enough terms");
    let (end, mut sums) = (last(vector), [[T::zero(); LANES]; 4]);
    for (sums, values) in sums.iter_mut().zip(rows) {
        let values = last(values);
        for lane in 0..LANES {
            let product = end[lane] * values[lane];
            sums[lane] = if lane as u32 >= (LANES - rest.len()) as u32 { product } else { T::zero() };
        }
    }
    for (index, factors) in whole.iter().enumerate() {
        for (sums, chunks) in sums.iter_mut().zip(chunks) {
            let values = chunks[index];
            for lane in 0..LANES {
                sums[lane] = factors[lane].mul_add(values[lane], sums[lane]);
            }
        }
    }
    [total(&sums[0]), total(&sums[1]), total(&sums[2]), total(&sums[3])]
}

/// Adds the `rows`, each times its entry in a row of `factors`, to that row of `result`. They are at
/// least `WIDTH` long, and the sums of that many columns stay in registers.
fn combinations<T: Number, const WIDTH: usize>(
    mut result: MatMut<T>,
    factors: MatRef<T>,
    rows: MatRef<T>,
) {
    let (count, length) = rows.shape();
    vectorised(
        #[inline(always)]
        || {
            for group in crate::run::even_parts(0..count, count.div_ceil(ROWS)) {
                let place = |index: usize| (group.start + index).min(count - 1);
                let values: [&[T]; ROWS] = from_fn(|index| row(rows, place(index)));
                let mut own = [[T::zero(); ROWS]; FEW];
                for (vector, own) in own.iter_mut().enumerate().take(factors.nrows()) {
                    *own = from_fn(|index| factors[(vector, place(index))]);
                }
                for done in (0..length).step_by(WIDTH) {
                    // The last strip overlaps the one before it.
                    let start = done.min(length - WIDTH);
                    for (vector, own) in own.iter().enumerate().take(factors.nrows()) {
                        let sums = strip::<T, WIDTH>(&own[..group.len()], &values, start);
                        let target = result.as_mut().row_mut(vector).try_as_row_major_mut();
                        let target = target.expect("it lies in rows").as_slice_mut();
                        let target = &mut target[start..][..WIDTH];
                        for lane in 0..WIDTH {
                            let is_new = lane as u32 >= (done - start) as u32;
                            target[lane] += if is_new { sums[lane] } else { T::zero() };
                        }
                    }
                }
            }
        },
    );
}

#[inline(always)]
fn strip<T: Number, const WIDTH: usize>(factors: &[T], rows: &[&[T]], start: usize) -> [T; WIDTH] {
    let mut sums = [T::zero(); WIDTH];
    for (&factor, values) in factors.iter().zip(rows) {
        let values = values[start..].first_chunk::<WIDTH>().expect("the strip is within the row");
        for lane in 0..WIDTH {
            sums[lane] = factor.mul_add(values[lane], sums[lane]);
        }
    }
    sums
}
