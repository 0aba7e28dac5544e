//! A recording made ready to run: differentiated, cut into blocks and planned.

use super::Cost;
use crate::Result;
use crate::graph::{ConvRole, Graph, Id, Op, Source, Stage, push_forward};
use crate::raw;
use crate::record::Recording;
use crate::run::{Blocks, Machine, Plan};
use std::collections::HashMap;

/// It serves every batch of one form.
pub(super) struct Program {
    pub graph: Graph,
    pub blocks: Blocks,
    /// Those of `evaluate`, if there are no others. What `prepare` leaves whole suits any blocks.
    pub gradient_blocks: Option<Blocks>,
    pub machine: Machine,
    pub loss: Id,
    pub gradients: Vec<Id>,
    /// The gradients' tangents. A loss without them still has a gradient.
    pub products: Result<Vec<Id>>,
    /// What depends on no weight, such as a frozen backbone's output.
    pub prepare: Plan,
    pub evaluate: Plan,
    /// What the tangents are multiplied by.
    pub linearize: Plan,
    pub multiply: Plan,
    pub updates_statistics: bool,
}

impl Program {
    pub fn new(recording: Recording, rows: usize, machine: Machine) -> Self {
        let Recording { builder, loss, gradients, updates_statistics } = recording;
        let weights: Vec<_> = (builder.graph().inputs())
            .filter_map(|(id, node, source)| match source {
                Source::Weight(slot) => Some((id, *slot, node.clone())),
                _ => None,
            })
            .collect();
        let seeds: HashMap<Id, Id> = (weights.into_iter())
            .map(|(id, slot, node)| {
                (id, builder.input(Source::Tangent(slot), &node.shape, node.dtype).id)
            })
            .collect();
        let products = push_forward(&builder, &seeds, &gradients);
        let graph = builder.finish();

        let first_order = [&[loss], &gradients[..]].concat();
        let second_order = products.as_deref().unwrap_or_default();
        let all = [&first_order[..], second_order].concat();
        let blocks = Blocks::new(&graph, &all, rows, &machine);
        let gradient_blocks = blocks
            .ranges
            .is_empty()
            .then(|| Blocks::for_gradient(&graph, &first_order, rows, &machine));
        let plan = |outputs, stage| Plan::new(&graph, &blocks, outputs, stage);
        Self {
            prepare: plan(&all, Stage::Data),
            evaluate: Plan::new(
                &graph,
                gradient_blocks.as_ref().unwrap_or(&blocks),
                &first_order,
                Stage::Weights,
            ),
            linearize: plan(second_order, Stage::Weights),
            multiply: plan(second_order, Stage::Tangent),
            graph,
            blocks,
            gradient_blocks,
            machine,
            loss,
            gradients,
            products,
            updates_statistics,
        }
    }

    pub fn cost(&self, rows: usize) -> Cost {
        let shape = |id: Id| &self.graph.nodes[id].shape;
        let size = |id: Id| raw::elements(shape(id)) as f64;
        let parts = (self.blocks.ranges.len() / self.machine.threads()).max(1);
        let mut cost = Cost { rows, flops: 0.0, elements: 0.0, varying: 0.0, parts };
        for id in self.evaluate.nodes().filter(|&id| !self.graph.nodes[id].op.is_view()) {
            let inputs = &self.graph.nodes[id].inputs;
            for &tensor in inputs.iter().chain([&id]) {
                cost.elements += size(tensor);
                if self.graph.nodes[tensor].stage > Stage::Data {
                    cost.varying += size(tensor);
                }
            }
            let convolution =
                |output, weight| 2.0 * size(output) * size(weight) / shape(weight)[0] as f64;

            cost.flops += match self.graph.nodes[id].op {
                Op::Matmul => 2.0 * size(id) * shape(inputs[0])[shape(id).len() - 1] as f64,
                Op::Conv(ConvRole::Output, _) => convolution(id, inputs[1]),
                Op::Conv(ConvRole::Input, _) => convolution(inputs[0], inputs[1]),
                Op::Conv(ConvRole::Weight, _) => convolution(inputs[1], id),
                _ => size(id).max(size(inputs[0])),
            };
        }
        cost
    }
}
