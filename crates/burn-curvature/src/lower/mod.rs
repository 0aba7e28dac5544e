//! From Burn's recorded operations to the graph's.
//!
//! Float operations become graph operations, so their derivatives follow from the few rules there.
//! Work on integers and booleans has no derivative and stays as Burn's own kernels.

mod discrete;
mod float;
mod layers;
mod max_pool;
mod movement;

use crate::graph::{Builder, Id, Kernel, Op, Var};
use crate::raw::{Dims, Raw};
use crate::record::{Binding, Trace};
use crate::{Error, Result};
use burn::backend::ir::{
    FloatOperationIr, ModuleOperationIr, OperationIr, ScalarIr, TensorId, TensorIr,
};
use burn::tensor::Device;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// No axis, and every axis, as the axes that a kernel mixes.
const POINTWISE: Range<usize> = 0..0;
const EVERY_AXIS: Range<usize> = 0..usize::MAX;
/// The axes after samples and channels.
const SPATIAL: Range<usize> = 2..usize::MAX;

/// How far back a value of the backward pass has come.
#[derive(Clone, Copy, PartialEq, PartialOrd, Eq, Ord)]
pub(crate) enum Cotangent {
    OfCriterion,
    OfNetwork,
}

/// Where a trace went in the graph.
pub(crate) struct Lowered {
    /// The node of each recorded tensor.
    pub nodes: HashMap<TensorId, Id>,
    /// The nodes that the layers of the forward pass became.
    pub layers: Vec<Id>,
    /// The values given to `model_output` that the backward pass comes through.
    pub marks: Vec<Id>,
}

/// Adds the trace's operations to the graph.
pub(crate) fn lower(trace: &Trace, builder: &Builder, device: &Device) -> Result<Lowered> {
    let marked = trace.is_marked();
    let mut nodes: HashMap<TensorId, Id> = HashMap::new();
    for (tensor, source) in &trace.made_from_data {
        nodes.insert(tensor.id, builder.input(*source, &tensor.shape, tensor.dtype).id);
    }

    let mut cotangents: HashMap<TensorId, Cotangent> = HashMap::new();
    let mut in_backward = false;
    let (mut layers, mut marks) = (Vec::new(), Vec::new());
    for operation in &trace.operations {
        let Some(out) = operation.outputs().next() else { continue };
        match trace.bindings.get(&out.id).copied().filter(|_| !nodes.contains_key(&out.id)) {
            _ if matches!(operation, OperationIr::Init(_)) => continue,
            Some(Binding::Source(source)) => {
                nodes.insert(out.id, builder.input(source, &out.shape, out.dtype).id);
                continue;
            }
            Some(Binding::Marker(cotangent)) => {
                nodes.insert(out.id, builder.full(ScalarIr::Float(1.0), &out.shape, out.dtype).id);
                cotangents.insert(out.id, cotangent);
                // The criterion's marker is the last thing that the forward pass creates.
                in_backward |= cotangent == Cotangent::OfCriterion;
                continue;
            }
            None => {}
        }

        // Gauss-Newton keeps the network's Jacobian fixed: its backward pass gets no tangent from
        // the forward values that it reads.
        let reached = operation.inputs().filter_map(|input| cotangents.get(&input.id)).max();
        let begins_network = !marked && is_layer(operation);
        let reached = reached
            .filter(|_| in_backward)
            .map(|&it| if begins_network { Cotangent::OfNetwork } else { it });
        let held = (reached == Some(Cotangent::OfNetwork)).then_some(&cotangents);
        let site = Site { builder, nodes: &nodes, all_held_but: held, out, device };
        let first_new = builder.graph().nodes.len();
        let mut results = site.lower(operation)?;
        if !in_backward && is_layer(operation) {
            layers.extend((first_new..builder.graph().nodes.len()).chain([results[0]]));
        }
        match operation.inputs().find(|input| !in_backward && cotangents.contains_key(&input.id)) {
            // The backward pass reads a marker again, unless the marked value was detached.
            Some(marker) if trace.readers(marker.id) > 1 => marks.push(results[0]),
            Some(_) => results[0] = builder.var(results[0]).hold().id,
            None => {}
        }
        for (output, result) in operation.outputs().zip(results) {
            nodes.insert(output.id, result);
            cotangents.extend(reached.map(|reached| (output.id, reached)));
        }
    }
    Ok(Lowered { nodes, layers, marks })
}

/// Whether an unmarked network may end with it. A norm's backward pass is plain arithmetic.
fn is_layer(operation: &OperationIr) -> bool {
    match operation {
        OperationIr::Module(ModuleOperationIr::BatchNorm(_) | ModuleOperationIr::LayerNorm(_)) => {
            false
        }
        OperationIr::Module(_) | OperationIr::Float(_, FloatOperationIr::Matmul(_)) => true,
        _ => false,
    }
}

/// What lowering one operation needs.
struct Site<'g, 'a> {
    builder: &'g Builder,
    nodes: &'a HashMap<TensorId, Id>,
    all_held_but: Option<&'a HashMap<TensorId, Cotangent>>,
    /// The operation's first output.
    out: &'a TensorIr,
    device: &'a Device,
}

/// An operation's result, and its indices if it returns those too.
struct Results<'g>(Var<'g>, Option<Var<'g>>);

impl<'g> From<Var<'g>> for Results<'g> {
    fn from(result: Var<'g>) -> Self {
        Self(result, None)
    }
}

impl<'g> Site<'g, '_> {
    fn lower(&self, operation: &OperationIr) -> Result<Vec<Id>> {
        use OperationIr::*;
        let Results(result, indices) = match operation {
            BaseFloat(op) | BaseInt(op) | BaseBool(op) => self.movement(op).into(),
            NumericFloat(_, op) | NumericInt(_, op) => self.numeric(op),
            Float(_, op) => self.float(op)?.into(),
            Activation(op) => self.activation(op).into(),
            Module(op) => self.layer(op)?,
            Int(op) => self.integer(op).into(),
            Bool(op) => self.boolean(op).into(),
            Custom(op) => return Err(Error::unsupported(&op.id)),
            Distributed(_) => return Err(Error::unsupported("all_reduce")),
            Init(_) | Drop(_) => unreachable!("these compute nothing"),
        };
        Ok([Some(result), indices].into_iter().flatten().map(|var| var.id).collect())
    }

    fn arg(&self, tensor: &TensorIr) -> Var<'g> {
        let var = self.builder.var(self.nodes[&tensor.id]);
        let held = self.all_held_but.is_some_and(|moving| !moving.contains_key(&tensor.id));
        if held { var.hold() } else { var }
    }

    fn shape(&self) -> Dims {
        self.out.shape.to_vec()
    }

    /// A graph operation that gives this site's output.
    fn node(&self, op: Op, operands: &[&TensorIr]) -> Var<'g> {
        let operands: Vec<_> = operands.iter().map(|operand| self.arg(operand)).collect();
        self.builder.node(op, &operands, &self.out.shape, self.out.dtype)
    }

    /// A constant that broadcasts against `like`.
    fn scalar(&self, value: ScalarIr, like: &TensorIr) -> Var<'g> {
        self.builder.full(value, &vec![1; like.shape.num_dims()], like.dtype)
    }

    /// A kernel without a tangent rule that gives this site's output.
    fn opaque<const N: usize>(
        &self,
        name: &'static str,
        mixes: Range<usize>,
        operands: [&TensorIr; N],
        run: impl Fn([Raw; N]) -> Raw + Send + Sync + 'static,
    ) -> Var<'g> {
        self.node(kernel(name, false, mixes, move |operands, _| run(operands)), &operands)
    }

    /// A kernel that is linear in its float operands and gives this site's output.
    fn linear<const N: usize>(
        &self,
        name: &'static str,
        mixes: Range<usize>,
        operands: [&TensorIr; N],
        run: impl Fn([Raw; N], &[usize]) -> Raw + Send + Sync + 'static,
    ) -> Var<'g> {
        self.node(kernel(name, true, mixes, run), &operands)
    }
}

fn kernel<const N: usize>(
    name: &'static str,
    linear: bool,
    mixes: Range<usize>,
    run: impl Fn([Raw; N], &[usize]) -> Raw + Send + Sync + 'static,
) -> Op {
    let run = move |operands: Vec<Raw>, shape: &[usize]| {
        run(operands.try_into().expect("a kernel gets the operands it was built with"), shape)
    };
    Op::Kernel(Kernel { name, linear, mixes, run: Arc::new(run) })
}

fn only(axis: usize) -> Range<usize> {
    axis..axis + 1
}
