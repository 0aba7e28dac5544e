//! Checking the place where a Gauss-Newton matrix splits a loss into a network and a criterion.

use super::criterion::{Action, Form, Part};
use super::{Graph, Id, Node, Op, Source, Stage, Unary};

/// A loss's forward pass. Only the paths along which a tangent can reach the loss count.
pub(crate) struct Split<'a> {
    graph: &'a Graph,
    loss: Id,
    /// For each node, whether it is on such a path.
    varies: Vec<bool>,
    /// The nodes on such paths that belong to matrix products, convolutions and the like.
    layers: Vec<Id>,
    /// For each node, whether it depends on the batch.
    sees_data: Vec<bool>,
    /// For each node, whether the loss is other than linear in it.
    is_bent: Vec<bool>,
}

impl<'a> Split<'a> {
    pub fn new(graph: &'a Graph, loss: Id, layers: &[Id]) -> Self {
        let (mut varies, mut sees_data) = (Vec::<bool>::new(), Vec::<bool>::new());
        for (id, node) in graph.nodes.iter().enumerate() {
            let (source, inputs) = (graph.source(id), || node.inputs.iter());
            let passes = !node.is_locally_constant() && inputs().any(|&input| varies[input]);
            varies.push(passes || matches!(source, Some(Source::Weight(_))));
            let passes = inputs().any(|&input| sees_data[input]);
            sees_data.push(passes || matches!(source, Some(Source::Batch(_))));
        }
        let mut split = Self { graph, loss, varies, layers: vec![], sees_data, is_bent: vec![] };
        split.varies = split.leading_to([loss]);
        split.layers = layers.iter().copied().filter(|&id| split.varies[id]).collect();
        let bends = split.nodes().filter(|(_, node)| split.bends(node));
        split.is_bent = split.leading_to(bends.flat_map(|(_, node)| split.operands(node)));
        split
    }

    /// Whether the network can be trusted to end with its last layers.
    pub fn ends_with_layers(&self) -> bool {
        // Otherwise what looks like a layer is part of the criterion or of a penalty.
        let are_layers = self.layers.iter().all(|&id| self.is_bent[id]) && !self.ends_in_a_square();
        are_layers
            && (!self.varies[self.loss]
                || self.criterion().is_some_and(|form| match form {
                    Form::Linear => self.layers.is_empty(),
                    form => form != Form::Probability,
                }))
    }

    /// Whether `marks` lie after the whole network and before a criterion.
    pub fn ends_at(&self, marks: &[Id]) -> bool {
        let network = self.leading_to(marks.iter().map(|&mark| self.unfolded(mark)));
        let is_left_out = |&id: &Id| {
            let node = &self.graph.nodes[id];
            let has = |data| self.operands(node).any(|input| self.sees_data[input] == data);
            // Weights times hidden values. A penalty or a criterion multiplies only one of the two.
            !network[id] && has(true) && has(false)
        };
        let has_criterion = marks.iter().any(|&mark| self.is_bent[self.unfolded(mark)]);
        (has_criterion || (marks.is_empty() && self.layers.is_empty()))
            && !self.layers.iter().any(is_left_out)
    }

    /// The loss as a function of the layers' results and of the weights, if it is a known one.
    fn criterion(&self) -> Option<Form> {
        let network = self.leading_to(self.layers.iter().copied());
        let mut parts: Vec<Option<Part>> = vec![None; self.varies.len()];
        let mut follows_layer = vec![false; self.varies.len()];
        self.layers.iter().for_each(|&id| follows_layer[id] = true);
        for (id, node) in self.nodes() {
            follows_layer[id] |= self.operands(node).any(|input| follows_layer[input]);
            let operands: Vec<_> = self.operands(node).filter_map(|input| parts[input]).collect();
            let part = match network[id] || operands.is_empty() {
                true => Some(Part { form: Form::Linear, root: id }),
                false => Part::after(id, &node.op, Action::of(node, &self.varies), &operands),
            };
            // Beside a network of layers, any function of the weights alone is a penalty.
            let is_penalty = !self.layers.is_empty() && !follows_layer[id] && !self.sees_data[id];
            parts[id] =
                Some(part.or(is_penalty.then_some(Part { form: Form::Complete, root: id }))?);
        }
        parts[self.loss].map(|part| part.form)
    }

    /// Whether a last layer multiplies a matrix by itself, as in rᵀ·r or Wᵀ·W.
    fn ends_in_a_square(&self) -> bool {
        let layers = || self.layers.iter().map(|&id| (id, &self.graph.nodes[id]));
        let products = || layers().filter(|(_, node)| matches!(node.op, Op::Matmul | Op::Conv(..)));
        let is_hidden = self.leading_to(products().flat_map(|(_, node)| self.operands(node)));
        products().any(|(id, node)| {
            !is_hidden[id] && self.unfolded(node.inputs[0]) == self.unfolded(node.inputs[1])
        })
    }

    /// The node before the views, scalings and sums that later operations may have been folded into.
    fn unfolded(&self, id: Id) -> Id {
        let node = &self.graph.nodes[id];
        let folds = node.op.is_view() || matches!(node.op, Op::Scale(_) | Op::Sum(_));
        if folds { self.unfolded(node.inputs[0]) } else { id }
    }

    /// Whether it is curved, or has a kink.
    fn bends(&self, node: &Node) -> bool {
        let is_choice = |input: &Node| !input.dtype.is_float() && input.stage > Stage::Data;
        matches!(node.op, Op::Unary(Unary::Relu | Unary::Abs))
            || node.inputs.iter().any(|&input| is_choice(&self.graph.nodes[input]))
            || Action::of(node, &self.varies) == Action::Curves
    }

    /// For each node, whether it is one of `ends` or has a path to one.
    fn leading_to(&self, ends: impl IntoIterator<Item = Id>) -> Vec<bool> {
        let mut leads = vec![false; self.varies.len()];
        ends.into_iter().for_each(|id| leads[id] = self.varies[id]);
        for (id, node) in self.nodes().rev() {
            if leads[id] {
                self.operands(node).for_each(|input| leads[input] = true);
            }
        }
        leads
    }

    fn nodes(&self) -> impl DoubleEndedIterator<Item = (Id, &Node)> {
        self.graph.nodes.iter().enumerate().filter(|(id, _)| self.varies[*id])
    }

    fn operands(&self, node: &Node) -> impl Iterator<Item = Id> {
        node.inputs.iter().copied().filter(|&input| self.varies[input])
    }
}
