//! Derivatives of a network by its input that stay differentiable in its weights.

use crate::fields::{self, Fields};
use crate::graph::{Builder, Id, Source, keeps_rows_apart, push_forward};
use crate::lower::lower;
use crate::raw::{self, Raw};
use crate::record::{Binding, Detached, Probe, Tape, Trace, is_stand_in, is_tracked, recorded_id};
use crate::run::Machine;
use crate::{Error, Result};
use burn::backend::ops::{FloatTensorOps, IntTensorOps};
use burn::backend::{Dispatch, TensorMetadata};
use burn::module::Module;
use burn::tensor::{DType, Tensor};
use std::collections::HashMap;

/// A network's output at some input, and its derivatives by that input.
///
/// The results are ordinary Burn tensors computed from the model's own parameters, so a loss built
/// from them has a gradient through `backward` and curvature through an
/// [`Objective`](crate::Objective). Work that derivatives share is done once.
///
/// Every axis of the input but the last counts rows, and a network that mixes rows gets
/// [`Error::MixesRows`]. Weights behind a `detach` get no gradient, while the derivatives by the
/// input remain the slopes of the output. A `detach` of only some uses of a weight, or of the input
/// alone, gets [`Error::PartlyDetached`].
///
/// ```
/// use burn::nn::LinearConfig;
/// use burn::tensor::{Device, Tensor};
/// use burn_curvature::InputDerivatives;
///
/// let device = Device::flex().autodiff();
/// let layer = LinearConfig::new(2, 1).init(&device);
/// let points = Tensor::<2>::from_floats([[0.1, 0.2], [0.3, 0.4]], &device);
///
/// let mut u = InputDerivatives::new(&layer, points, |layer, x| layer.forward(x).sin())?;
/// let laplacian = u.partial(&[0, 0])? + u.partial(&[1, 1])?;
/// let gradients = laplacian.square().mean().backward();
/// assert!(layer.weight.grad(&gradients).is_some());
/// # Ok::<(), burn_curvature::Error>(())
/// ```
pub struct InputDerivatives<const D: usize> {
    builder: Builder,
    machine: Machine,
    input: Id,
    output: Id,
    dtype: DType,
    constants: Vec<Raw>,
    /// The direction of each feature that has been asked for.
    features: HashMap<usize, Id>,
    values: HashMap<Id, Raw>,
}

impl<const D: usize> InputDerivatives<D> {
    /// Records `forward(model, input)`. A tensor from outside its arguments is an error.
    pub fn new<M: Module, const INPUT: usize>(
        model: &M,
        input: Tensor<INPUT>,
        forward: impl FnOnce(&M, Tensor<INPUT>) -> Tensor<D>,
    ) -> Result<Self> {
        let (device, input) = (input.device(), input.into_dispatch());
        let (live, nested) = (Fields::of(model), is_stand_in(model));
        // Off the autodiff graph, `detach` means nothing.
        let is_probed =
            live.tensors.iter().map(|it| &it.tensor).chain([&input]).any(raw::is_autodiff);
        // Each placeholder that may get a gradient, with its path unless it is the input.
        let mut leaves: Vec<(Raw, Option<String>)> = Vec::new();
        let recorded = Tape::record(&device, |tape| {
            let mut leaf = |tape: &mut Tape, value: &Raw, path| {
                let leaf =
                    Dispatch::float_set_require_grad(tape.constant(value.clone(), true), true);
                leaves.push((leaf.clone(), path));
                leaf
            };
            let stand_in =
                tape.stand_in(model, &live.flags, |tape, field, autodiff| {
                    match autodiff && field.tensor.dtype().is_float() {
                        true => leaf(tape, &field.tensor, Some(field.path.clone())),
                        false => tape.constant(field.tensor.clone(), autodiff),
                    }
                })?;
            // With autodiff, Burn records a fused layer as its parts, which all have rules.
            let placeholder = leaf(tape, &input, None);
            let output = forward(&stand_in, Tensor::from_dispatch(placeholder.clone()));
            let id = |tensor: &Raw| recorded_id(tensor).ok_or(Error::ForeignTensor);
            let ids = [id(&placeholder)?, id(&output.clone().into_dispatch())?];
            let leaves: Vec<Raw> = leaves.iter().map(|(leaf, _)| leaf.clone()).collect();
            Ok((ids, output.dtype(), is_probed.then(|| Probe::record(output, &leaves)).flatten()))
        });
        if nested {
            // A stand-in shared its running statistics with the stand-in made from it.
            fields::replace_tensors(model.clone(), |index, _| live.tensors[index].tensor.clone());
        }
        let (mut trace, mut constants, ([input, output], dtype, probe)) = recorded?;
        let cuts = probe.map(|probe| probe.finish(&mut trace)).unwrap_or_default();

        let builder = Builder::default();
        let nodes = lower(&trace, &builder, &device)?.nodes;
        let (input, output) = (nodes[&input], *nodes.get(&output).ok_or(Error::ForeignTensor)?);
        keeps_rows_apart(&builder.graph(), input, output)?;
        detach(&trace, &mut constants, &leaves, &cuts)?;
        let machine = Machine::new(device);
        let (features, values) = Default::default();
        Ok(Self { builder, machine, input, output, dtype, constants, features, values })
    }

    /// The output differentiated by each of `features` in turn, which index the input's last axis.
    ///
    /// For u(x, y), `&[]` is u, `&[0]` is ∂u/∂x, `&[0, 0]` is ∂²u/∂x² and `&[0, 1]` is ∂²u/∂x∂y.
    /// Each row gets its own derivative.
    pub fn partial(&mut self, features: &[usize]) -> Result<Tensor<D>> {
        let input = self.builder.var(self.input);
        let (shape, dtype) = (input.shape(), input.dtype());
        let width = shape[shape.len() - 1];
        let mut derivative = self.output;
        for &feature in features {
            Error::check_range("the feature", feature, 0..width)?;
            let direction = *self.features.entry(feature).or_insert_with(|| {
                self.constants.push(raw::one_hot(&[feature], width, dtype, &self.machine.device));
                self.builder
                    .input(Source::Constant(self.constants.len() - 1), &[1, width], dtype)
                    .reshape(&[width])
                    .expand(&shape)
                    .id
            });
            let seeds = HashMap::from([(self.input, direction)]);
            derivative = push_forward(&self.builder, &seeds, &[derivative])?[0];
        }
        Ok(Tensor::from_dispatch(raw::cast(self.compute(derivative), self.dtype)))
    }

    /// Runs what `output` still lacks, through Burn's ordinary operations.
    fn compute(&mut self, output: Id) -> Raw {
        let graph = self.builder.graph();
        for (id, needed) in graph.needed_for(&[output]).into_iter().enumerate() {
            if !needed || self.values.contains_key(&id) {
                continue;
            }
            let node = &graph.nodes[id];
            let (shape, device) = (node.shape.as_slice().into(), self.machine.device.as_dispatch());
            let value = match graph.source(id) {
                Some(Source::Constant(index)) => {
                    raw::cast(self.constants[*index].clone(), node.dtype)
                }
                Some(Source::Random(distribution)) if node.dtype.is_float() => {
                    Dispatch::float_random(shape, *distribution, device, node.dtype.into())
                }
                Some(Source::Random(distribution)) => {
                    Dispatch::int_random(shape, *distribution, device, node.dtype.into())
                }
                _ => {
                    let operands = node.inputs.iter().map(|input| self.values[input].clone());
                    self.machine.execute(&node.op, operands.collect(), &node.shape, node.dtype)
                }
            };
            self.values.insert(id, value);
        }
        self.values[&output].clone()
    }
}

/// Takes the values of the `leaves` that the network detached off the caller's autodiff graph.
fn detach(
    trace: &Trace,
    constants: &mut [Raw],
    leaves: &[(Raw, Option<String>)],
    cuts: &[Detached],
) -> Result<()> {
    let hides_weights = cuts.contains(&Detached::Wholly);
    for ((leaf, path), cut) in leaves.iter().zip(cuts) {
        let binding = recorded_id(leaf).and_then(|id| trace.bindings.get(&id));
        let Some(&Binding::Source(Source::Constant(index))) = binding else {
            unreachable!("a leaf stands for a constant")
        };
        let value = &mut constants[index];
        match cut {
            Detached::Wholly => *value = Dispatch::float_set_require_grad(value.clone(), false),
            // A cut that hides no weight can only be meant for the derivatives by the input.
            Detached::Partly if is_tracked(value) || (path.is_none() && !hides_weights) => {
                let tensor = path.as_ref().map_or("the input".into(), |path| format!("`{path}`"));
                return Err(Error::PartlyDetached { tensor });
            }
            _ => {}
        }
    }
    Ok(())
}

impl<const D: usize> std::fmt::Debug for InputDerivatives<D> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("InputDerivatives").finish_non_exhaustive()
    }
}
