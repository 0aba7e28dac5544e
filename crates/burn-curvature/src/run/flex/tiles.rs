//! Running a formula on tiles: runs of elements so short that all terms stay in the nearest cache.

use super::buffer::View;
use super::formula::Term;
use super::number::Number;
use super::operations::{self, MOST_OPERANDS};
use super::vectorised;
use super::walk::Walk;
use crate::graph::Op;
use crate::raw;
use burn::backend::TensorMetadata;

const TILE_BYTES: usize = 1 << 12;
/// The elements of the widest vector, and its alignment.
const LANES: usize = 16;
const VECTOR_BYTES: usize = 64;

/// Where a term's tile comes from.
enum Source<'a, T> {
    /// It lies in a tensor's buffer as it is.
    Contiguous(&'a [T]),
    /// It lies in the buffer as it is if it is within one row of the walk. Otherwise it is gathered,
    /// unless the last one to be gathered began at the same point of the walk's period.
    Strided {
        view: View<'a>,
        is_mask: bool,
        walk: Walk,
        period: usize,
        phase: Option<usize>,
    },
    Overwritten,
    Operation(&'a Op, [usize; MOST_OPERANDS]),
}

impl<'a, T: Number> Source<'a, T> {
    /// The `count` values from `start` on, if they lie one after the other in a tensor's buffer.
    fn lying(&self, start: usize, count: usize) -> Option<&'a [T]> {
        match self {
            Self::Contiguous(values) => Some(&values[start..][..count]),
            Self::Strided { view, is_mask: false, walk, .. } => {
                walk.run(start, count).map(|first| &view.buffer()[first..][..count])
            }
            _ => None,
        }
    }
}

pub(super) struct Tiles<'a, T> {
    sources: Vec<Source<'a, T>>,
    /// Each term's current tile, if it lies in a tensor's buffer.
    lying: Vec<Option<&'a [T]>>,
    /// The most elements of a tile.
    pub length: usize,
    /// Room for each term's tile.
    scratch: &'a mut [T],
}

impl<'a, T: Number> Tiles<'a, T> {
    /// The elements of scratch space that this many terms need.
    pub fn scratch_for(terms: usize) -> usize {
        terms * TILE_BYTES / size_of::<T>() + LANES
    }

    pub fn new(terms: &'a [Term], shape: &[usize], scratch: &'a mut [T]) -> Self {
        let source = |term: &'a Term| match term {
            Term::Tensor(tensor) => {
                let (view, is_mask) = (View::new(tensor), tensor.dtype().is_bool());
                match view.walk(shape) {
                    walk if walk.is_contiguous() && !is_mask => {
                        Source::Contiguous(&view.buffer()[walk.offset..])
                    }
                    walk => {
                        Source::Strided { view, is_mask, period: walk.period(), walk, phase: None }
                    }
                }
            }
            Term::Overwritten => Source::Overwritten,
            Term::Operation(op, back) => Source::Operation(op, *back),
        };
        let length = tile_length(shape, TILE_BYTES / size_of::<T>());
        let aligned = scratch.as_ptr().align_offset(VECTOR_BYTES).min(LANES);
        Self {
            sources: terms.iter().map(source).collect(),
            lying: vec![None; terms.len()],
            length,
            scratch: &mut scratch[aligned..],
        }
    }

    /// Fills `tile` with the formula's values from `start` on.
    pub fn write(&mut self, start: usize, tile: &mut [T]) {
        self.run(start, tile.len(), Some(tile));
    }

    /// `count` of the formula's values from `start` on.
    pub fn read(&mut self, start: usize, count: usize) -> &[T] {
        self.run(start, count, None);
        let (last, room) = (self.sources.len() - 1, self.length.next_multiple_of(LANES));
        self.lying[last].unwrap_or(&self.scratch[last * room..][..count])
    }

    /// Computes each term's tile in its room, but the last one in `result` if that is given.
    fn run(&mut self, start: usize, count: usize, mut result: Option<&mut [T]>) {
        let (last, room) = (self.sources.len() - 1, self.length.next_multiple_of(LANES));
        for index in 0..=last {
            let (earlier, own) = self.scratch.split_at_mut(index * room);
            let source = &mut self.sources[index];
            let direct = if index == last { result.take() } else { None };
            let is_direct = direct.is_some();
            let tile = direct.unwrap_or(&mut own[..count]);
            self.lying[index] = source.lying(start, count);
            if let Some(values) = self.lying[index] {
                if is_direct {
                    tile.copy_from_slice(values);
                }
                continue;
            }
            match source {
                Source::Contiguous(_) => unreachable!("it always lies in its buffer"),
                Source::Strided { view, is_mask, walk, period, phase } => {
                    if phase.replace(start % *period) != *phase || is_direct {
                        gather(view, *is_mask, walk, start, tile);
                    }
                }
                Source::Overwritten => {
                    if let Some(old) = &result {
                        tile.copy_from_slice(old);
                    }
                }
                Source::Operation(op, back) => {
                    let operands = back.map(|back| {
                        let term = index - back;
                        self.lying[term].unwrap_or(&earlier[term * room..][..count])
                    });
                    operations::run(op, operands, tile);
                }
            }
        }
    }
}

/// Whole rows where they fit, so that a broadcast row is gathered only once, and whole vectors.
fn tile_length(shape: &[usize], most: usize) -> usize {
    let mut rows = (0..=shape.len()).map(|axis| raw::elements(&shape[axis..]));
    let row = rows.find(|&row| row <= most).expect("the last is one");
    if row == raw::elements(shape) {
        return row;
    }
    let unit = Some(num_integer::lcm(row, LANES)).filter(|&unit| unit <= most).unwrap_or(row);
    most / unit * unit
}

fn gather<T: Number>(view: &View, is_mask: bool, walk: &Walk, start: usize, tile: &mut [T]) {
    vectorised(
        #[inline(always)]
        || match is_mask {
            true => walk.read(view.buffer(), start, tile, |set: u8| T::of(set.into())),
            false => walk.read(view.buffer(), start, tile, |value| value),
        },
    );
}

/// Adds the elements from `start` on to the sums that `walk` leads them to.
pub(super) fn add_tile<T: Number>(sums: &mut [T], walk: &Walk, start: usize, tile: &[T]) {
    vectorised(
        #[inline(always)]
        || {
            for plane in walk.planes(start, tile.len()) {
                let rows = tile[plane.elements.clone()].chunks_exact(plane.width);
                for (row, values) in rows.enumerate() {
                    let sums = &mut sums[plane.start(row)..];
                    if plane.step == 0 {
                        sums[0] += total(values);
                    } else {
                        add(sums, values);
                    }
                }
            }
        },
    );
}

#[inline(always)]
pub(super) fn add<T: Number>(sums: &mut [T], values: &[T]) {
    for (sum, &value) in sums.iter_mut().zip(values) {
        *sum += value;
    }
}

/// The order of the additions is fixed here, so it is the same for every width of vector.
#[inline(always)]
fn total<T: Number>(values: &[T]) -> T {
    let (vectors, rest) = values.as_chunks::<LANES>();
    let mut total = T::zero();
    if !vectors.is_empty() {
        let mut lanes = [T::zero(); LANES];
        for vector in vectors {
            add(&mut lanes, vector);
        }
        total = halved::<T, 1>(&halved::<T, 2>(&halved::<T, 4>(&halved::<T, 8>(&lanes))))[0];
    }
    for &value in rest {
        total += value;
    }
    total
}

/// The sum of the two halves.
#[inline(always)]
fn halved<T: Number, const HALF: usize>(lanes: &[T]) -> [T; HALF] {
    std::array::from_fn(|lane| lanes[lane] + lanes[lane + HALF])
}
