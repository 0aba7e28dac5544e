//! Elementwise operations that have not run yet, gathered to run in one pass over memory.

use super::buffer::{self, View, holds, values_mut};
use super::number::Number;
use super::operations::MOST_OPERANDS;
use super::spare;
use super::tiles::{Tiles, add_tile};
use super::walk::Walk;
use crate::graph::Op;
use crate::raw::{self, Dims, Raw};
use crate::run::{Machine, share_out};
use burn::backend::TensorMetadata;
use burn::tensor::{DType, TensorData};

/// A longer formula is run at once: it keeps its tensors alive, and its tiles would leave the cache.
const MOST_TERMS: usize = 16;
/// From this many elements on, a result is shared out among the threads.
const WORTH_THREADS: usize = 1 << 18;

#[derive(Clone)]
pub(super) enum Term {
    /// Boxed because it takes hundreds of bytes, and terms move from formula to formula.
    Tensor(Box<Raw>),
    /// What the result's buffer holds before it is overwritten.
    Overwritten,
    /// An operation, and how many terms back each of its operands is.
    Operation(Op, [usize; MOST_OPERANDS]),
}

#[derive(Clone)]
pub(crate) struct Formula {
    /// Operands come before their operation, and the result is last.
    terms: Vec<Term>,
    /// The tensors broadcast to this, which may have more leading axes than they do.
    pub shape: Dims,
    pub dtype: DType,
}

impl Formula {
    /// Whether the tensor can be a term, beside floats of this type.
    pub fn reads(tensor: &Raw, dtype: DType) -> bool {
        (tensor.dtype() == dtype || tensor.dtype().is_bool()) && holds(tensor)
    }

    /// The tensor's own values.
    pub fn of(tensor: Raw) -> Self {
        let (shape, dtype) = (raw::dims(&tensor), tensor.dtype());
        Self { shape, dtype, terms: vec![Term::Tensor(tensor.into())] }
    }

    /// The same values in row-major order, copied only if they lie otherwise.
    pub fn contiguous(tensor: Raw, machine: &Machine) -> Raw {
        if View::new(&tensor).is_contiguous() { tensor } else { Self::of(tensor).evaluate(machine) }
    }

    /// Whether [`Self::contiguous`] is faster than Flex, whose own copy is good for transposes only.
    pub fn copies(tensor: &Raw) -> bool {
        tensor.dtype().is_float() && holds(tensor) && {
            let view = View::new(tensor);
            !view.walk(view.shape).is_transpose()
        }
    }

    pub fn new(op: &Op, operands: impl Iterator<Item = Self>, shape: Dims, dtype: DType) -> Self {
        let (mut terms, mut ends) = (Vec::with_capacity(4), [0; MOST_OPERANDS]);
        for (operand, end) in operands.zip(&mut ends) {
            terms.extend(operand.terms);
            *end = terms.len() - 1;
        }
        terms.push(Term::Operation(op.clone(), ends.map(|end| terms.len() - end)));
        Self { terms, shape, dtype }
    }

    pub fn is_full(&self) -> bool {
        self.terms.len() >= MOST_TERMS
    }

    /// The values, in row-major order.
    pub fn evaluate(self, machine: &Machine) -> Raw {
        let data = match self.dtype {
            DType::F32 => self.values::<f32>(machine.threads()),
            _ => self.values::<f64>(machine.threads()),
        };
        raw::from_data(data, &machine.device)
    }

    /// The values added up along each axis that has length one in `shape`.
    pub fn sum(self, shape: &[usize], machine: &Machine) -> Raw {
        let data = match self.dtype {
            DType::F32 => self.sums::<f32>(shape),
            _ => self.sums::<f64>(shape),
        };
        raw::from_data(data, &machine.device)
    }

    fn values<T: Number>(mut self, threads: usize) -> TensorData {
        let spent = |term: &&mut Term| match term {
            Term::Tensor(tensor) => buffer::can_overwrite::<T>(tensor, &self.shape),
            _ => false,
        };
        let spent = self.terms.iter_mut().find(spent);
        let mut data = match spent.map(|term| std::mem::replace(term, Term::Overwritten)) {
            Some(Term::Tensor(tensor)) => buffer::into_data(*tensor),
            _ => spare::take::<T>(&self.shape),
        };
        let fill = |start: usize, piece: &mut [T]| {
            self.with_tiles(|tiles| {
                let length = tiles.length;
                for (index, tile) in piece.chunks_mut(length).enumerate() {
                    tiles.write(start + index * length, tile);
                }
            });
        };
        let values = values_mut(&mut data);
        if threads > 1 && values.len() >= WORTH_THREADS {
            let length = values.len().div_ceil(threads);
            let pieces = values.chunks_mut(length).enumerate();
            share_out(pieces, |(index, piece)| fill(index * length, piece));
        } else {
            fill(0, values);
        }
        self.recycle::<T>();
        data
    }

    fn sums<T: Number>(self, shape: &[usize]) -> TensorData {
        let mut data = spare::take::<T>(shape);
        let (sums, walk) = (values_mut::<T>(&mut data), Walk::row_major(&self.shape, shape));
        sums.fill(T::zero());
        self.with_tiles(|tiles| {
            let (count, length) = (raw::elements(&self.shape), tiles.length);
            for start in (0..count).step_by(length) {
                add_tile(sums, &walk, start, tiles.read(start, length.min(count - start)));
            }
        });
        self.recycle::<T>();
        data
    }

    fn with_tiles<T: Number>(&self, work: impl FnOnce(&mut Tiles<T>)) {
        let mut scratch = spare::take::<T>(&[Tiles::<T>::scratch_for(MOST_TERMS * MOST_OPERANDS)]);
        work(&mut Tiles::new(&self.terms, &self.shape, values_mut(&mut scratch)));
        spare::keep(scratch);
    }

    fn recycle<T: Number>(self) {
        for term in self.terms {
            if let Term::Tensor(tensor) = term {
                spare::recycle::<T>(*tensor);
            }
        }
    }
}
