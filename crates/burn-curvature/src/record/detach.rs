//! Finding what `detach` has cut off.
//!
//! It leaves no operation in a trace. But each path from a tensor to the output has its mirror image
//! in Burn's backward pass, unless it was cut, so counting the paths in both shows the cuts.

use super::{Trace, marker, primitive, recorded_id};
use crate::raw::Raw;
use burn::backend::ir::{
    BaseOperationIr, FloatOperationIr, NumericOperationIr, OperationIr, TensorId,
};
use burn::tensor::Tensor;
use std::collections::{HashMap, HashSet};

/// How many of a tensor's paths to the output are cut.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detached {
    Nowhere,
    Partly,
    Wholly,
}

/// A backward pass at the end of a trace.
pub(crate) struct Probe {
    output: TensorId,
    /// The first tensor after the forward pass, and a factor of every gradient.
    seed: TensorId,
    /// Each leaf, and its gradient if it got one.
    leaves: Vec<(TensorId, Option<TensorId>)>,
}

impl Probe {
    /// Records the backward pass from `output` to `leaves`, if all are on a tape.
    pub fn record<const D: usize>(output: Tensor<D>, leaves: &[Raw]) -> Option<Self> {
        let id = recorded_id(&output.clone().into_dispatch())?;
        let (marked, seed) = marker::mark(output);
        let gradients = primitive::backward(&marked.into_dispatch(), leaves);
        let leaves = leaves.iter().zip(gradients).map(|(leaf, it)| Some((recorded_id(leaf)?, it)));
        Some(Self { output: id, seed: recorded_id(&seed)?, leaves: leaves.collect::<Option<_>>()? })
    }

    /// Takes the backward pass out of the trace, and tells what it showed of each leaf.
    pub fn finish(self, trace: &mut Trace) -> Vec<Detached> {
        let operations = &mut trace.operations;
        let start = operations.iter().position(|it| it.outputs().any(|out| out.id == self.seed));
        let backward = operations.split_off(start.expect("the seed was made on the tape"));
        let (all, live) = (paths_to(self.output, operations), paths_from(self.seed, &backward));
        let count = |paths: &Paths, id| paths.get(&id).copied().unwrap_or(0.0);
        let judge = |&(leaf, gradient): &(TensorId, Option<TensorId>)| match gradient {
            None if count(&all, leaf) > 0.0 => Detached::Wholly,
            Some(it) if count(&live, it) < count(&all, leaf) * (1.0 - 1e-12) => Detached::Partly,
            _ => Detached::Nowhere,
        };
        self.leaves.iter().map(judge).collect()
    }
}

/// Each skip connection doubles a count, so they outgrow the integers.
type Paths = HashMap<TensorId, f64>;

/// The paths from each tensor to `output` that a gradient should take.
fn paths_to(output: TensorId, operations: &[OperationIr]) -> Paths {
    use {FloatOperationIr::*, NumericOperationIr::*, OperationIr::*};
    let (mut paths, mut exponents) = (Paths::from([(output, 1.0)]), HashSet::new());
    for operation in operations.iter().rev() {
        let Some(out) = operation.outputs().next() else { continue };
        let Some(mut count) = paths.get(&out.id).copied() else { continue };
        let inputs = || operation.inputs().filter(|it| it.dtype.is_float()).map(|it| it.id);
        let is_exponent = exponents.contains(&out.id);
        match operation {
            _ if is_flat(operation) => continue,
            // Its backward pass adds up the windows one by one, and reads the sum twice for each.
            BaseFloat(BaseOperationIr::Unfold(op)) => {
                count *= (out.shape[op.dim] as f64).exp2() - 1.0
            }
            // Its backward pass has one term for zeros and one for the rest.
            NumericFloat(_, CumProd(_)) => count *= 2.0,
            // A softmax detaches the maximum that it subtracts, on which its value does not depend.
            NumericFloat(_, MaxDim(_)) if is_exponent => continue,
            Float(_, Exp(_)) => exponents.extend(inputs()),
            NumericFloat(_, Sub(_) | Neg(_)) | BaseFloat(BaseOperationIr::MaskFill(_))
                if is_exponent =>
            {
                exponents.extend(inputs())
            }
            _ => {}
        }
        inputs().for_each(|input| *paths.entry(input).or_default() += count);
    }
    paths
}

/// Whether its derivative is zero, so that a cut there changes nothing.
fn is_flat(operation: &OperationIr) -> bool {
    use {FloatOperationIr::*, NumericOperationIr::*, OperationIr::*};
    match operation {
        Float(_, Round(_) | Floor(_) | Ceil(_) | Trunc(_)) | NumericFloat(_, Sign(_)) => true,
        NumericFloat(_, MulScalar(op)) => op.rhs.elem::<f64>() == 0.0,
        _ => false,
    }
}

/// The paths from `seed` to each tensor.
fn paths_from(seed: TensorId, operations: &[OperationIr]) -> Paths {
    let mut paths = Paths::from([(seed, 1.0)]);
    for operation in operations.iter().filter(|operation| !is_flat(operation)) {
        let count: f64 = operation.inputs().filter_map(|input| paths.get(&input.id)).sum();
        if count > 0.0 {
            paths.extend(operation.outputs().map(|out| (out.id, count)));
        }
    }
    paths
}
