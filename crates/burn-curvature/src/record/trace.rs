//! What a run on the capture device leaves behind.

use crate::graph::Source;
use crate::lower::Cotangent;
use burn::backend::ir::{IrVisitorMut, OperationIr, TensorId, TensorIr};
use std::collections::HashMap;

/// What a placeholder stands for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Binding {
    Source(Source),
    /// A one whose product marks a place in the backward pass.
    Marker(Cotangent),
}

/// Burn's operations in the order that they ran. It holds no tensor's values.
#[derive(Clone, PartialEq)]
pub(crate) struct Trace {
    pub operations: Vec<OperationIr>,
    pub made_from_data: Vec<(TensorIr, Source)>,
    pub bindings: HashMap<TensorId, Binding>,
}

impl Trace {
    /// Whether it was recorded for a Gauss-Newton matrix.
    pub fn is_split(&self) -> bool {
        self.has_marker(Cotangent::OfCriterion)
    }

    /// Whether the loss said where its network ends.
    pub fn is_marked(&self) -> bool {
        self.has_marker(Cotangent::OfNetwork)
    }

    /// How many operations compute something from this tensor.
    pub fn readers(&self, id: TensorId) -> usize {
        let computing = self.operations.iter().filter(|it| it.outputs().next().is_some());
        computing.filter(|it| it.inputs().any(|input| input.id == id)).count()
    }

    fn has_marker(&self, cotangent: Cotangent) -> bool {
        self.bindings.values().any(|binding| *binding == Binding::Marker(cotangent))
    }

    /// The trace with its tensors numbered in their order of appearance. Burn's own numbers never
    /// repeat.
    pub(super) fn renumbered(&self) -> (Self, Names) {
        let (mut trace, mut names) = (self.clone(), Names::default());
        trace.made_from_data.iter_mut().for_each(|(tensor, _)| names.visit_tensor_mut(tensor));
        trace.operations.iter_mut().for_each(|operation| operation.visit_mut(&mut names));
        trace.bindings = self.bindings.iter().map(|(id, it)| (names.of(*id), *it)).collect();
        (trace, names)
    }
}

/// The new number of each tensor.
#[derive(Default)]
pub(super) struct Names(HashMap<TensorId, TensorId>);

impl Names {
    pub fn of(&mut self, id: TensorId) -> TensorId {
        let next = TensorId::new(self.0.len() as u64);
        *self.0.entry(id).or_insert(next)
    }
}

impl IrVisitorMut for Names {
    fn visit_tensor_mut(&mut self, tensor: &mut TensorIr) {
        tensor.id = self.of(tensor.id);
    }
}
