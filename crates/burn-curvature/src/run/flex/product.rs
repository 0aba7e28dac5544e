//! Matrix products by faer, which picks the widest vector instructions at run time.

use super::Formula;
use super::buffer::{self, View, values_mut};
use super::number::Number;
use super::spare;
use super::walk::Walk;
use crate::graph::{Binary, Op};
use crate::raw::{self, Dims, Raw};
use crate::run::{Machine, share_out};
use burn::backend::TensorMetadata;
use burn::tensor::{DType, TensorData};
use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

/// Work is shared out among threads from this many multiplications on,
pub(super) const WORTH_THREADS: usize = 1 << 22;
/// unless a part of a matrix would be narrower than this.
const NARROWEST: usize = 64;

/// Whether [`product`] takes these tensors.
pub(crate) fn multiplies(left: &Raw, right: &Raw) -> bool {
    left.dtype() == right.dtype() && buffer::holds(left) && buffer::holds(right)
}

/// The product of the last two axes. The others broadcast.
pub(crate) fn product(left: Raw, right: Raw, machine: &Machine) -> Raw {
    let (lefts, rights) = (View::new(&left).shape, View::new(&right).shape);
    if rights.ends_with(&[1, 1]) || lefts.ends_with(&[1, 1]) {
        // One side is single numbers, which scale the other.
        let shape = lefts.iter().zip(rights).map(|(left, right)| *left.max(right)).collect();
        let (dtype, factors) = (left.dtype(), [left, right].into_iter().map(Formula::of));
        return Formula::new(&Op::Binary(Binary::Mul), factors, shape, dtype).evaluate(machine);
    }
    let [left, right] = [left, right].map(|tensor| match Layout::of(&View::new(&tensor)) {
        Some(_) => tensor,
        None => Formula::of(tensor).evaluate(machine),
    });
    let data = match left.dtype() {
        DType::F32 => products::<f32>([left, right], machine.threads()),
        _ => products::<f64>([left, right], machine.threads()),
    };
    raw::from_data(data, &machine.device)
}

/// The distance between a matrix's contiguous rows, or between its contiguous columns.
#[derive(Clone, Copy)]
enum Layout {
    Rows(usize),
    Columns(usize),
}

impl Layout {
    fn of(view: &View) -> Option<Self> {
        let (&[.., rows, columns], &[.., down, across]) = (view.shape, view.strides) else {
            unreachable!("a matrix has two axes")
        };
        let apart = |(lines, stride): (usize, isize), (length, step): (usize, isize)| {
            let stride = if lines == 1 { length as isize } else { stride };
            (stride > 0 && (step == 1 || length == 1)).then_some(stride as usize)
        };
        let by_rows = apart((rows, down), (columns, across)).map(Self::Rows);
        let by_columns = apart((columns, across), (rows, down)).map(Self::Columns);
        // faer has a fast kernel for a vector only if it lies along the contiguous axis.
        if columns == 1 { by_columns.or(by_rows) } else { by_rows.or(by_columns) }
    }
}

/// One side of a batch of products.
struct Matrices<'a, T> {
    buffer: &'a [T],
    starts: Walk,
    shape: [usize; 2],
    layout: Layout,
}

impl<'a, T: Number> Matrices<'a, T> {
    fn new(view: &View<'a>, batch: &[usize]) -> Self {
        let (own, shape) = view.shape.split_last_chunk().expect("a matrix has two axes");
        Self {
            buffer: view.buffer(),
            starts: Walk::new(batch, own, &view.strides[..own.len()], view.offset),
            shape: *shape,
            layout: Layout::of(view).expect("other layouts were copied"),
        }
    }

    fn get(&self, index: usize) -> MatRef<'a, T> {
        let (values, [rows, columns]) = (&self.buffer[self.starts.place(index)..], self.shape);
        let by_columns = MatRef::from_column_major_slice_with_stride;
        match self.layout {
            Layout::Rows(stride) => by_columns(values, columns, rows, stride).transpose(),
            Layout::Columns(stride) => by_columns(values, rows, columns, stride),
        }
    }
}

fn products<T: Number>(operands: [Raw; 2], threads: usize) -> TensorData {
    let [left, right] = operands.each_ref().map(View::new);
    let rank = left.shape.len();
    let batch: Dims = (0..rank - 2).map(|axis| left.shape[axis].max(right.shape[axis])).collect();
    let [mut left, right] = [left, right].map(|view| Matrices::<T>::new(&view, &batch));
    let ([rows, terms], [_, columns]) = (left.shape, right.shape);
    let mut data = spare::take::<T>(&[&batch[..], &[rows, columns]].concat());
    let values = values_mut::<T>(&mut data);

    // Matrices that continue each other's rows and meet the same one are a single tall matrix.
    if let (Layout::Rows(stride), 1) = (left.layout, right.starts.period())
        && left.starts.even_step() == Some((rows * stride) as isize)
    {
        left.shape[0] *= raw::elements(&batch);
    }
    let (size, count) = (left.shape[0] * columns, values.len() / (left.shape[0] * columns));
    let one = |(index, values): (usize, &mut [T])| {
        let result = MatMut::from_column_major_slice_mut(values, columns, left.shape[0]);
        // faer's kernels write column-major results fastest, so this forms the transpose.
        let (left, right) = (right.get(index).transpose(), left.get(index).transpose());
        multiply(result, Accum::Replace, left, right, threads / count);
    };
    if threads > 1 && count > 1 && values.len() * terms >= WORTH_THREADS {
        share_out(values.chunks_mut(size).enumerate(), one);
    } else {
        values.chunks_mut(size).enumerate().for_each(one);
    }
    operands.into_iter().for_each(spare::recycle::<T>);
    data
}

/// Gives each thread a part of the result.
pub(super) fn multiply<T: Number>(
    result: MatMut<T>,
    accumulate: Accum,
    left: MatRef<T>,
    right: MatRef<T>,
    threads: usize,
) {
    let work = |(result, left, right)| matmul(result, accumulate, left, right, T::one(), Par::Seq);
    if !is_worth_halving((result.as_ref(), left), threads) {
        return work((result, left, right));
    }
    let mut parts = Vec::new();
    halve((result, left, right), threads, &mut parts);
    share_out(parts, work);
}

/// A result and its two factors.
type Part<'a, T> = (MatMut<'a, T>, MatRef<'a, T>, MatRef<'a, T>);

fn is_worth_halving<T>((result, left): (MatRef<T>, MatRef<T>), threads: usize) -> bool {
    let (rows, columns) = result.shape();
    threads > 1
        && rows * columns * left.ncols() >= WORTH_THREADS
        && rows.max(columns) >= 2 * NARROWEST
}

fn halve<'a, T>((result, left, right): Part<'a, T>, threads: usize, parts: &mut Vec<Part<'a, T>>) {
    if !is_worth_halving((result.as_ref(), left), threads) {
        return parts.push((result, left, right));
    }
    let (rows, columns) = result.shape();
    let (results, lefts, rights) = if rows > columns {
        let half = (rows / 2).next_multiple_of(NARROWEST);
        (result.split_at_row_mut(half), left.split_at_row(half), (right, right))
    } else {
        (result.split_at_col_mut(columns / 2), (left, left), right.split_at_col(columns / 2))
    };
    halve((results.0, lefts.0, rights.0), threads.div_ceil(2), parts);
    halve((results.1, lefts.1, rights.1), threads.div_ceil(2), parts);
}
