//! Recording a loss and Burn's backward pass through it, without computing anything.

mod detach;
mod marker;
mod panics;
mod primitive;
mod tape;
mod trace;

pub(crate) use detach::{Detached, Probe};
pub use marker::model_output;
pub(crate) use primitive::{is_tracked, recorded_id};
pub(crate) use tape::{Tape, is_stand_in};
pub(crate) use trace::{Binding, Trace};

use crate::algebra::repeats;
use crate::fields::{self, Fields};
use crate::graph::{Builder, Id, Source, Split};
use crate::lower::{Cotangent, Lowered, lower};
use crate::raw::{self, Raw};
use crate::{Batch, Error, Matrix, Parameters, Result, batch};
use burn::backend::Dispatch;
use burn::backend::ir::{ScalarIr, TensorId};
use burn::backend::ops::FloatTensorOps;
use burn::module::Module;
use burn::tensor::Tensor;

/// A loss and its gradient as a graph.
pub(crate) struct Recording {
    pub builder: Builder,
    pub loss: Id,
    /// One for each slot.
    pub gradients: Vec<Id>,
    pub updates_statistics: bool,
}

/// One run of a loss and its backward pass, before it is a graph.
pub(crate) struct Traced {
    trace: Trace,
    outputs: Outputs,
    /// What [`Source::Constant`] refers to.
    pub constants: Vec<Raw>,
}

/// The names of a trace's results.
#[derive(Clone, PartialEq)]
struct Outputs {
    loss: TensorId,
    gradients: Vec<Option<TensorId>>,
    statistics: Vec<TensorId>,
}

/// Equal for two runs that did the same operations, whatever the values of their tensors.
#[derive(PartialEq)]
pub(crate) struct Fingerprint(Trace, Outputs);

/// What there is to record.
pub(crate) struct Subject<'a, M, B> {
    pub model: &'a M,
    pub batch: &'a B,
    pub loss: &'a dyn Fn(&M, B) -> Tensor<1>,
    pub parameters: &'a Parameters,
    pub matrix: Matrix,
}

impl Traced {
    pub fn fingerprint(&self) -> Fingerprint {
        let (trace, mut names) = self.trace.renumbered();
        let Outputs { loss, gradients, statistics } = &self.outputs;
        let outputs = Outputs {
            loss: names.of(*loss),
            gradients: gradients.iter().map(|id| id.map(|id| names.of(id))).collect(),
            statistics: statistics.iter().map(|id| names.of(*id)).collect(),
        };
        Fingerprint(trace, outputs)
    }

    /// Whether `other` has this one's `fingerprint`, and the same tensors made from data.
    pub fn is_repeated_by(&self, fingerprint: &Fingerprint, other: &Self) -> bool {
        let data = |traced: &Self, source: &Source| {
            let Source::Constant(index) = source else { unreachable!("data is constant") };
            raw::values(traced.constants[*index].clone())
        };
        let mut sources = self.trace.made_from_data.iter().map(|(_, source)| source);
        // One with a NaN among its coefficients is not even equal to itself.
        (*fingerprint == other.fingerprint()
            && sources.all(|it| data(self, it).as_bytes() == data(other, it).as_bytes()))
            || fingerprint.ne(fingerprint)
    }

    pub fn lower(&self, parameters: &Parameters) -> Result<Recording> {
        let Self { trace, outputs, .. } = self;
        let builder = Builder::default();
        let Lowered { nodes, layers, marks } = lower(trace, &builder, parameters.device())?;
        let node = |id| nodes.get(&id).copied().ok_or(Error::ForeignTensor);
        let loss = node(outputs.loss)?;
        if trace.is_split() {
            let graph = builder.graph();
            let split = Split::new(&graph, loss, &layers);
            if !(if trace.is_marked() { split.ends_at(&marks) } else { split.ends_with_layers() }) {
                return Err(Error::UnmarkedNetwork);
            }
        }
        let gradients = outputs.gradients.iter().zip(parameters.slots());
        let gradients = gradients.map(|(gradient, slot)| match gradient {
            Some(gradient) => node(*gradient),
            None => Ok(builder.full(ScalarIr::Float(0.0), &slot.shape, slot.dtype).id),
        });
        let gradients = gradients.collect::<Result<_>>()?;

        // A statistic that is read, but not for the loss, is read to be updated.
        let updates_statistics = {
            let graph = builder.graph();
            let needed = graph.needed_for(&[loss]);
            let mut statistics = outputs.statistics.iter().map(|id| nodes[id]);
            statistics.any(|id| !needed[id] && graph.nodes.iter().any(|n| n.inputs.contains(&id)))
        };
        Ok(Recording { builder, loss, gradients, updates_statistics })
    }
}

impl<M: Module, B: Batch> Subject<'_, M, B> {
    pub fn record(&self) -> Result<Traced> {
        tape::refuse_quantized(batch::tensors(self.batch).iter())?;
        let flags = Fields::of(self.model).flags;
        match self.trace(&flags, true) {
            // `to_device` panics on a capture tensor with autodiff, and passes one without.
            // A fixed layer in training might take such an input as a sign of inference, unseen.
            Err(Error::MovesTensor) if !batch::trains_a_layer(self.batch) => {
                let traced = self.trace(&flags, false)?;
                self.check_plain_batch(&flags, traced.trace.operations.len())?;
                Ok(traced)
            }
            traced => traced,
        }
    }

    fn trace(&self, flags: &[bool], autodiff_batch: bool) -> Result<Traced> {
        let (trace, constants, outputs) = Tape::record(self.parameters.device(), |tape| {
            let mut leaves: Vec<Option<Raw>> = vec![None; self.parameters.slots().len()];
            let model = tape.stand_in(self.model, flags, |tape, field, autodiff| {
                let trainable = raw::is_trainable(&field.tensor);
                let Some(slot) = self.parameters.position(field.id).filter(|_| trainable) else {
                    return tape.constant(raw::plain(field.tensor.clone()), autodiff);
                };
                let leaf = leaves[slot].get_or_insert_with(|| {
                    let weight = tape.placeholder(&field.tensor, true, Source::Weight(slot));
                    Dispatch::float_set_require_grad(weight, true)
                });
                leaf.clone()
            })?;
            let leaves: Vec<Raw> = leaves.into_iter().flatten().collect();

            let statistics = std::mem::take(&mut tape.statistics);
            let batch = batch::stand_in(self.batch, tape, autodiff_batch)?;

            let split = self.matrix == Matrix::GaussNewton;
            let (mut loss, markers) = marker::collect(split, || (self.loss)(&model, batch));
            if let [elements @ (0 | 2..)] = loss.dims() {
                return Err(Error::NotScalar { elements });
            }
            let id = recorded_id(&loss.clone().into_dispatch()).ok_or(Error::ForeignTensor)?;
            if split {
                for marker in &markers {
                    tape.bind(marker, Binding::Marker(Cotangent::OfNetwork));
                }
                let (marked, marker) = marker::mark(loss);
                tape.bind(&marker, Binding::Marker(Cotangent::OfCriterion));
                loss = marked;
            }
            let gradients = primitive::backward(&loss.into_dispatch(), &leaves);
            Ok(Outputs { loss: id, gradients, statistics })
        })?;
        Ok(Traced { trace, outputs, constants })
    }

    /// Checks that taking the batch off the autodiff graph left the loss as it was.
    ///
    /// Dropout and batch normalisation take such an input as a sign of inference. A layer in
    /// training that left no mark on the trace is either that case or idle, and a real forward pass
    /// with only those layers in training tells which.
    fn check_plain_batch(&self, flags: &[bool], operations: usize) -> Result<()> {
        let mut unmarked = flags.to_vec();
        for layer in (0..flags.len()).filter(|&layer| flags[layer]) {
            let mut others = flags.to_vec();
            others[layer] = false;
            unmarked[layer] = self.trace(&others, false)?.trace.operations.len() == operations;
        }
        if unmarked.contains(&true) {
            let loss = |prepare: fn(Raw) -> Raw| {
                let model = fields::with_flags(fields::copy(self.model, |_| None), &unmarked);
                (self.loss)(&model, batch::replace(self.batch, prepare))
            };
            if !repeats(loss(|tensor| tensor), loss(raw::plain))? {
                return Err(Error::MovesTensor);
            }
        }
        Ok(())
    }
}
