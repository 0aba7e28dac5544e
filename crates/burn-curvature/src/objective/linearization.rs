//! Products with the curvature of one batch at one point.

use super::exact::Exact;
use crate::graph::{Id, Node, Source};
use crate::raw::{self, Raw};
use crate::run::{Sparse, Value, Values, even_parts, share_out};
use crate::{Operator, Result, Slot};
use burn::backend::Dispatch;
use burn::backend::ops::FloatTensorOps;
use burn::tensor::{DType, Device, Slice, Tensor};
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// From this many chunks for each thread on, their uneven sizes even out.
const CHUNKS_PER_THREAD: usize = 4;
/// The highest rank that every back end has.
const MOST_AXES: usize = 6;

pub(super) struct Linearization<'a> {
    pub term: &'a Exact,
    pub products: &'a [Id],
    /// What the tangents are multiplied by.
    pub factors: Values,
    pub chosen: Vec<usize>,
}

impl Linearization<'_> {
    /// Whether every tangent has room for one more axis.
    fn can_stack(&self) -> bool {
        self.term.program.graph.nodes.iter().all(|node| node.shape.len() < MOST_AXES)
    }

    /// How many chunks run at once. Each block of rows already keeps a thread busy.
    fn lanes(&self) -> usize {
        (self.term.program.machine.threads() / self.chosen.len().max(1)).max(1)
    }

    /// The most directions to carry at once.
    fn width(&self) -> usize {
        let program = &self.term.program;
        let (graph, blocks, plan) = (&program.graph, &program.blocks, &program.multiply);
        let bytes = |shape: &[usize], id: Id| raw::elements(shape) * graph.nodes[id].dtype.size();
        let (mut largest, mut total) = (1, 1);
        for id in plan.nodes().chain(plan.inputs.iter().copied()) {
            let in_block = bytes(&blocks.shape(graph, id, 0), id);
            largest = largest.max(in_block);
            if !graph.nodes[id].op.is_view() {
                // Between passes, every block holds on to its values.
                let whole = bytes(&graph.nodes[id].shape, id);
                total += (in_block * program.machine.threads()).max(if plan.revisits_blocks() {
                    whole
                } else {
                    0
                });
            }
        }
        let cap = program.machine.profile.largest_block();
        let fitting = (cap / largest).min(self.term.memory_budget / total);
        if self.can_stack() { fitting.max(1) } else { 1 }
    }

    /// Whether to run `columns` apart by the parameter that owns them. In such a chunk all other
    /// seeds are zero and that one is sparse, but a GPU or a small model gains more from few chunks.
    fn gains_from_sparsity(&self, columns: usize, owners: usize) -> bool {
        let program = &self.term.program;
        let sizes =
            program.multiply.nodes().map(|id| raw::elements(&program.graph.nodes[id].shape));
        let (calls, elements) = sizes.fold((0, 0), |(calls, sum), size| (calls + 1, sum + size));
        let profile = &program.machine.profile;
        profile.is_cpu()
            && self.can_stack()
            && columns * elements >= (owners - 1) * calls * profile.launch_elements()
    }

    /// Cuts `range` into even chunks, enough of them to fill `lanes`.
    fn chunks(
        range: Range<usize>,
        width: usize,
        lanes: usize,
    ) -> impl Iterator<Item = Range<usize>> {
        let count = range.len().div_ceil(width).next_multiple_of(lanes).min(range.len());
        even_parts(range, count)
    }

    /// Multiplies the directions chunk by chunk. `seed` gives a chunk's tangents for one slot, and
    /// direction i becomes row `rows[i]` of the result.
    fn multiply(
        &self,
        chunks: &[Range<usize>],
        rows: &[usize],
        seed: impl Fn(Range<usize>, &Slot, &Node) -> Value + Sync,
    ) -> Tensor<2> {
        let (program, slots) = (&self.term.program, self.term.parameters.slots());
        let (machine, dtype, can_stack) = (&program.machine, self.dtype(), self.can_stack());
        let earlier = [&self.factors, &self.term.prepared];
        let run = program.run(&earlier, &self.chosen);
        // Chunks are written in place as they finish, so that the result is held only once.
        let zeros = raw::full(0.into(), &[rows.len(), self.dim()], dtype, &machine.device);
        let result = Mutex::new(Some(machine.profile.admit(zeros)));
        let write = |place: [Range<usize>; 2], values: Raw| {
            let mut result = result.lock().expect("no writer has panicked");
            let slices = place.map(Slice::from);
            *result =
                result.take().map(|result| Dispatch::float_slice_assign(result, &slices, values));
        };
        let multiply = |chunk: &Range<usize>| {
            let seeds = program.bind(&program.multiply, |source, node| {
                let Source::Tangent(slot) = source else {
                    unreachable!("only seeds are of this stage")
                };
                match seed(chunk.clone(), &slots[*slot], node) {
                    Value::Stack(one) if !can_stack => Value::Plain(raw::reshape(one, &node.shape)),
                    tangents => tangents,
                }
            });
            let values = run.run(&program.multiply, seeds);
            for (&id, slot) in self.products.iter().zip(slots) {
                let Some(stack) = machine.stack(run.output(&values, id), chunk.len()) else {
                    continue;
                };
                // Flattening makes it contiguous. A back end may use the thread pool for that, which
                // under the lock could run another lane, and so wait for itself.
                let flat = raw::reshape(raw::cast(stack, dtype), &[chunk.len() * slot.range.len()]);
                let stack = raw::reshape(flat, &[chunk.len(), slot.range.len()]);
                let mut done = 0;
                for run in rows[chunk.clone()].chunk_by(|row, next| row + 1 == *next) {
                    let part = raw::narrow(stack.clone(), 0, done..done + run.len());
                    write([run[0]..run[0] + run.len(), slot.range.clone()], part);
                    done += run.len();
                }
            }
        };
        // Each lane takes the next chunk when it is free, so it has only one alive at a time.
        let next = AtomicUsize::new(0);
        let lane =
            |_| std::iter::from_fn(|| chunks.get(next.fetch_add(1, Relaxed))).for_each(multiply);
        // With enough chunks, a thread that runs all the blocks of one waits for no other.
        let are_many = chunks.len() >= CHUNKS_PER_THREAD * machine.threads();
        let is_apart = are_many && !program.multiply.revisits_blocks();
        share_out(
            0..if is_apart { machine.threads() } else { self.lanes() }.min(chunks.len()),
            lane,
        );
        Tensor::from_dispatch(result.into_inner().ok().flatten().expect("no writer has panicked"))
    }
}

impl Operator for Linearization<'_> {
    fn dim(&self) -> usize {
        self.term.parameters.dim()
    }

    fn device(&self) -> Device {
        self.term.parameters.device().clone()
    }

    fn dtype(&self) -> DType {
        self.term.parameters.dtype()
    }

    fn apply(&self, vectors: Tensor<2>) -> Result<Tensor<2>> {
        let rows: Vec<usize> = (0..vectors.dims()[0]).collect();
        let chunks: Vec<_> = Self::chunks(0..rows.len(), self.width(), self.lanes()).collect();
        let vectors = vectors.into_dispatch();
        Ok(self.multiply(&chunks, &rows, |chunk, slot, node| {
            Value::Stack(slot.extract(&raw::narrow(vectors.clone(), 0, chunk), node.dtype))
        }))
    }

    fn columns(&self, indices: &[usize]) -> Result<Tensor<2>> {
        let (machine, slots) = (&self.term.program.machine, self.term.parameters.slots());
        let owner = |index: usize| slots.partition_point(|slot| slot.range.end <= index);
        let owners: HashSet<usize> = indices.iter().map(|&index| owner(index)).collect();
        let sparse = self.gains_from_sparsity(indices.len(), owners.len());
        let mut order: Vec<usize> = (0..indices.len()).collect();
        order.sort_by_key(|&row| sparse.then(|| owner(indices[row])));
        let sorted: Vec<usize> = order.iter().map(|&row| indices[row]).collect();

        let (width, mut chunks) = (self.width(), Vec::<Range<usize>>::new());
        for group in sorted.chunk_by(|&a, &b| !sparse || owner(a) == owner(b)) {
            let start = chunks.last().map_or(0, |chunk| chunk.end);
            chunks.extend(Self::chunks(start..start + group.len(), width, self.lanes()));
        }
        Ok(self.multiply(&chunks, &order, |chunk, slot, node| {
            let local =
                |index: &usize| slot.range.contains(index).then(|| index - slot.range.start);
            let local: Vec<Option<usize>> = sorted[chunk].iter().map(local).collect();
            if local.iter().all(Option::is_none) {
                Value::Zero(node.shape.clone())
            } else if sparse {
                let local: Vec<usize> = local.into_iter().flatten().collect();
                Sparse::units(&local, &node.shape, node.dtype, machine)
            } else {
                let units = raw::one_hot(&local, slot.range.len(), node.dtype, &machine.device);
                Value::Stack(raw::reshape(units, &[&[local.len()], &node.shape[..]].concat()))
            }
        }))
    }
}
