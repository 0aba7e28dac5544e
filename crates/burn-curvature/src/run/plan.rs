//! The order in which one stage of a graph runs, and running it.

use super::blocks::{Blocks, Placement};
use super::{Machine, Value, fusion, map_shared};
use crate::graph::{Binary, Graph, Id, Op, Stage};
use crate::raw;
use rustc_hash::FxHashMap as HashMap;

pub(crate) type Table = HashMap<Id, Value>;

/// What one stage hands to the next.
#[derive(Default)]
pub(crate) struct Values {
    pub whole: Table,
    /// For each block that ran, the nodes that are split.
    split: HashMap<usize, Table>,
}

struct Step {
    id: Id,
    /// For each operand, whether this is its last use, so that it may be overwritten.
    last_use: Vec<bool>,
    /// Whether to leave it to its one reader, which can compute it on the way.
    deferred: bool,
}

/// Whole nodes, then one pass over the blocks. A sum over rows is ready for the next pass.
#[derive(Default)]
struct Pass {
    whole: Vec<Step>,
    blocked: Vec<Step>,
}

pub(crate) struct Plan {
    passes: Vec<Pass>,
    /// The nodes that are outputs or that a later stage reads.
    kept: Vec<bool>,
    /// The inputs that this stage needs bound.
    pub inputs: Vec<Id>,
}

impl Plan {
    /// Plans the nodes of `stage` that `outputs` depend on.
    pub fn new(graph: &Graph, blocks: &Blocks, outputs: &[Id], stage: Stage) -> Self {
        let needed = graph.needed_for(outputs);
        let ours = |id: Id| graph.nodes[id].stage == stage;
        let mut plan =
            Self { passes: Vec::new(), kept: vec![false; needed.len()], inputs: Vec::new() };
        for &id in outputs {
            plan.kept[id] = true;
        }

        // The first pass in which each node's value can be read.
        let mut ready = vec![0; needed.len()];
        for (id, node) in graph.nodes.iter().enumerate().filter(|(id, _)| needed[*id]) {
            if node.stage > stage {
                node.inputs.iter().for_each(|&input| plan.kept[input] = true);
            } else if ours(id) && matches!(node.op, Op::Input(_)) {
                plan.inputs.push(id);
            } else if ours(id) {
                let pass = node.inputs.iter().map(|&input| ready[input]).max().unwrap_or(0);
                ready[id] = pass + usize::from(blocks.placement(id) == Placement::Summed);
                plan.passes.resize_with(plan.passes.len().max(pass + 1), Pass::default);
                let Pass { whole, blocked } = &mut plan.passes[pass];
                let steps = if blocks.placement(id) == Placement::Whole { whole } else { blocked };
                steps.push(Step { id, last_use: vec![false; node.inputs.len()], deferred: false });
            }
        }

        let readers = fusion::sole_readers(graph, plan.nodes());
        for steps in plan.passes.iter_mut().flat_map(|pass| [&mut pass.whole, &mut pass.blocked]) {
            for index in 0..steps.len() {
                let id = steps[index].id;
                let is_here = |reader| steps.binary_search_by_key(&reader, |step| step.id).is_ok();
                steps[index].deferred = !plan.kept[id] && readers[id].is_some_and(is_here);
            }
        }

        let mut used_later = plan.kept.clone();
        for Pass { whole, blocked } in plan.passes.iter_mut().rev() {
            for step in whole.iter_mut().chain(blocked).rev() {
                for (position, &input) in graph.nodes[step.id].inputs.iter().enumerate().rev() {
                    step.last_use[position] = !std::mem::replace(&mut used_later[input], true);
                }
            }
        }
        plan
    }

    /// Whether it passes over the blocks more than once.
    pub fn revisits_blocks(&self) -> bool {
        self.passes.iter().filter(|pass| !pass.blocked.is_empty()).count() > 1
    }

    #[cfg(all(test, feature = "flex"))]
    pub fn defers(&self, id: Id) -> bool {
        self.steps().any(|step| step.id == id && step.deferred)
    }

    /// The nodes that it computes.
    pub fn nodes(&self) -> impl Iterator<Item = Id> {
        self.steps().map(|step| step.id)
    }

    fn steps(&self) -> impl Iterator<Item = &Step> {
        self.passes.iter().flat_map(|pass| pass.whole.iter().chain(&pass.blocked))
    }
}

/// A plan's surroundings.
#[derive(Clone, Copy)]
pub(crate) struct Run<'a> {
    pub graph: &'a Graph,
    pub blocks: &'a Blocks,
    pub machine: &'a Machine,
    /// The results of the earlier stages.
    pub earlier: &'a [&'a Values],
    /// The blocks to run. If some are left out, sums over rows are scaled up to estimate the whole.
    pub chosen: &'a [usize],
}

impl Run<'_> {
    pub fn run(&self, plan: &Plan, inputs: Table) -> Values {
        let mut whole = inputs;
        let mut split: Vec<_> =
            self.chosen.iter().map(|&block| (block, Table::default())).collect();
        for pass in &plan.passes {
            for step in &pass.whole {
                let value = self.step(step, &mut whole, None);
                whole.insert(step.id, value);
            }
            if !pass.blocked.is_empty() {
                let sums = self.pass_over_blocks(&pass.blocked, &whole, &mut split);
                whole.extend(sums);
            }
        }
        whole.retain(|&id, _| plan.kept[id]);
        Values { whole, split: split.into_iter().collect() }
    }

    /// An output's value, from whichever stage computed it.
    pub fn output(&self, values: &Values, id: Id) -> Value {
        values.whole.get(&id).or_else(|| self.earlier_whole(id)).expect("outputs are kept").clone()
    }

    /// Runs `steps` on each block, and returns the totals of those that are summed.
    fn pass_over_blocks(
        &self,
        steps: &[Step],
        whole: &Table,
        split: &mut [(usize, Table)],
    ) -> Table {
        // Each thread adds up a fixed run of blocks, so that results repeat bit for bit.
        let lane = |lane: &mut [(usize, Table)]| {
            let mut sums = Table::default();
            for (block, own) in lane {
                for step in steps {
                    let value = self.step(step, own, Some((*block, whole)));
                    match self.blocks.placement(step.id) {
                        Placement::Summed => self.accumulate(&mut sums, step.id, value),
                        _ => drop(own.insert(step.id, value)),
                    }
                }
                own.shrink_to_fit();
            }
            sums
        };
        let per_lane = split.len().div_ceil(self.machine.threads());
        let mut sums = Table::default();
        for (id, value) in map_shared(split.chunks_mut(per_lane), lane).flatten() {
            self.accumulate(&mut sums, id, value);
        }

        let covered: usize = self.chosen.iter().map(|&block| self.blocks.ranges[block].len()).sum();
        if covered == self.blocks.units {
            return sums;
        }
        let factor = self.blocks.units as f64 / covered as f64;
        let scaled = |(id, sum): (Id, Value)| {
            (id, self.machine.scale(sum, factor, self.graph.nodes[id].dtype))
        };
        sums.into_iter().map(scaled).collect()
    }

    fn accumulate(&self, sums: &mut Table, id: Id, term: Value) {
        let node = &self.graph.nodes[id];
        let add = Op::Binary(Binary::Add);
        let sum = match sums.remove(&id) {
            Some(sum) => self.machine.apply(&add, vec![sum, term], &node.shape, node.dtype),
            None => term,
        };
        sums.insert(id, sum);
    }

    /// Computes one node from `own` values, in a block if one is given with this stage's whole ones.
    fn step(&self, step: &Step, own: &mut Table, block: Option<(usize, &Table)>) -> Value {
        let node = &self.graph.nodes[step.id];
        let operand = |(position, &input): (usize, &Id)| {
            let ours =
                if step.last_use[position] { own.remove(&input) } else { own.get(&input).cloned() };
            ours.unwrap_or_else(|| match block {
                None => self.earlier_whole(input).expect("operands come first").clone(),
                Some((block, whole)) => {
                    self.in_block(input, self.blocks.operand_axis(step.id, position), block, whole)
                }
            })
        };
        let operands = node.inputs.iter().enumerate().map(operand).collect();
        let apply = if step.deferred { Machine::defer } else { Machine::apply };
        match block {
            None => apply(self.machine, &node.op, operands, &node.shape, node.dtype),
            Some((block, _)) => {
                let shape = self.blocks.shape(self.graph, step.id, block);
                apply(self.machine, &node.op, operands, &shape, node.dtype)
            }
        }
    }

    /// A block's view of a value that this stage did not compute in that block.
    fn in_block(&self, id: Id, row_axis: Option<usize>, block: usize, whole: &Table) -> Value {
        let Some(value) = whole.get(&id).or_else(|| self.earlier_whole(id)) else {
            let found = self.earlier.iter().find_map(|values| values.split.get(&block)?.get(&id));
            return found.expect("operands come first").clone();
        };
        let Some(axis) = row_axis else { return value.clone() };
        let node = &self.graph.nodes[id];
        let part = self.blocks.part(block, node.shape[axis]);
        let shape = raw::resized(&node.shape, axis, part.len());
        let slice = Op::Slice(raw::slices_along(shape.len(), axis, part));
        self.machine.apply(&slice, vec![value.clone()], &shape, node.dtype)
    }

    fn earlier_whole(&self, id: Id) -> Option<&Value> {
        self.earlier.iter().find_map(|values| values.whole.get(&id))
    }
}
