//! A loss as a function of the flat weights.

mod cache;
mod config;
mod curvature;
mod differences;
mod exact;
mod factory;
mod linearization;
mod passes;
mod program;
mod secants;
mod terms;

pub use cache::LossCache;
pub use config::{Matrix, Method, ObjectiveConfig};
pub use curvature::Curvature;

use crate::row_count::RowCount;
use crate::{Batch, Data, Error, Parameters, Result, batch};
use burn::module::Module;
use burn::tensor::Tensor;
use curvature::Products;
use differences::Differences;
use factory::Factory;
use passes::{Chosen, Passes, Pending};
use std::rc::Rc;
use std::sync::Arc;
use terms::{Sample, Term};

/// A model's loss on some data, as a function of its trainable parameters in one flat vector.
///
/// The loss is recorded and from then on runs as a simplified graph. One that changes from call to
/// call is refused. Random tensors that it draws are fixed by the seed: all values, gradients and
/// products belong to one function. The model is never altered.
pub struct Objective<'a> {
    parameters: Arc<Parameters>,
    weights: Tensor<1>,
    terms: Terms<'a>,
    is_random: bool,
    row_count: RowCount,
}

enum Terms<'a> {
    Resident(Box<dyn Term + 'a>),
    Streamed { passes: Box<Passes<'a>>, first: Cost, updates_statistics: bool },
}

/// The loss and its gradient at some weights. Both are still on the device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evaluation {
    /// One element.
    pub loss: Tensor<1>,
    /// Laid out by [`Objective::parameters`].
    pub gradient: Tensor<1>,
}

/// The size of one [`Objective::evaluate`], counted on the graph, so equal on every run.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cost {
    /// The rows of the data.
    pub rows: usize,
    /// Floating-point operations.
    pub flops: f64,
    /// Tensor elements read or written.
    pub elements: f64,
    /// The part of `elements` that depends on the weights. Each vector of a block product pays for
    /// that part again, while the whole block shares one read of the rest.
    pub varying: f64,
    /// The number of equal shares of the rows that [`Objective::sampled_curvature`] chooses from.
    pub parts: usize,
}

impl ObjectiveConfig {
    /// The objective `loss(model, data)`.
    pub fn init<'a, M: Module + 'a, D: Data>(
        &self,
        model: &M,
        data: &'a D,
        loss: impl Fn(&M, D::Batch) -> Tensor<1> + 'a,
    ) -> Result<Objective<'a>> {
        self.build(None, model, data, loss)
    }

    /// As [`init`](Self::init), but quicker where `cache` has seen a loss with the same operations.
    /// The loss is called once, and may differ from call to call.
    pub fn init_cached<'a, M: Module + 'a, D: Data>(
        &self,
        cache: &LossCache,
        model: &M,
        data: &'a D,
        loss: impl Fn(&M, D::Batch) -> Tensor<1> + 'a,
    ) -> Result<Objective<'a>> {
        self.build(Some(cache), model, data, loss)
    }

    fn build<'a, M: Module + 'a, D: Data>(
        &self,
        cache: Option<&LossCache>,
        model: &M,
        data: &'a D,
        loss: impl Fn(&M, D::Batch) -> Tensor<1> + 'a,
    ) -> Result<Objective<'a>> {
        if (self.method, self.matrix) == (Method::Differences, Matrix::GaussNewton) {
            return Err(Error::GaussNewtonByDifferences);
        }
        let parameters = Arc::new(Parameters::of(model, &self.group)?);
        let batch = data.batches().next().ok_or(Error::NoData)??;
        let factory = Rc::new(Factory {
            model: model.clone(),
            loss: Box::new(loss),
            parameters: parameters.clone(),
            config: self.clone(),
            row_count: Default::default(),
            is_unchecked: cache.is_none().into(),
            cache: cache.cloned().unwrap_or_default(),
            by_form: Default::default(),
        });
        if self.method == Method::Differences {
            Differences::new(factory.clone(), &batch).check()?;
        }
        if !D::RESIDENT {
            factory.find_rows(&batch)?;
        }
        let (first, row_count) = (factory.term(&batch, 0)?, factory.row_count.borrow().clone());
        let is_random = first.is_random();
        let weights = parameters.read(model);
        let terms = if D::RESIDENT {
            Terms::Resident(first)
        } else {
            let epsilon = factory.epsilon();
            let pend = move |(position, batch): (usize, Result<D::Batch>)| -> Result<Pending<'a>> {
                let (factory, batch) = (factory.clone(), batch?);
                let (rows, digest) = (factory.row_count.borrow().of(&batch), batch::digest(&batch));
                Ok(Pending { rows, digest, term: Box::new(move || factory.term(&batch, position)) })
            };
            let passes = Box::new(Passes::new(
                Box::new(move || Box::new(data.batches().enumerate().map(pend.clone()))),
                weights.clone(),
                epsilon,
            ));
            let updates_statistics = first.updates_statistics();
            Terms::Streamed { passes, first: first.cost(), updates_statistics }
        };
        Ok(Objective { weights, parameters, terms, is_random, row_count })
    }
}

impl<'a> Objective<'a> {
    /// The objective `loss(model, data)` with its exact Hessian over all trainable parameters.
    /// [`ObjectiveConfig`] has the other choices.
    pub fn new<M: Module + 'a, D: Data>(
        model: &M,
        data: &'a D,
        loss: impl Fn(&M, D::Batch) -> Tensor<1> + 'a,
    ) -> Result<Self> {
        ObjectiveConfig::new().init(model, data, loss)
    }

    /// The layout of the flat weights.
    pub fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// The weights that the model had when this was made.
    pub fn weights(&self) -> Tensor<1> {
        self.weights.clone()
    }

    /// The loss and its gradient at `weights`.
    pub fn evaluate(&self, weights: &Tensor<1>) -> Result<Evaluation> {
        let weights = self.parameters.adopt(weights.clone())?;
        match &self.terms {
            Terms::Resident(term) => Ok(term.evaluate(&weights)),
            Terms::Streamed { passes, .. } => {
                let [loss, gradient] = passes.mean(None, |term| {
                    let Evaluation { loss, gradient } = term.evaluate(&weights);
                    Ok([loss, gradient])
                })?;
                Ok(Evaluation { loss, gradient })
            }
        }
    }

    /// The curvature matrix at `weights`.
    pub fn curvature(&self, weights: &Tensor<1>) -> Result<Curvature<'_>> {
        self.linearize(weights, None)
    }

    /// An estimate of the curvature matrix from about `fraction` of the rows, spread evenly from a
    /// start that `seed` picks.
    ///
    /// A stream gives that share of its batches. One batch gives that share of the blocks that a
    /// CPU cuts it into, or all its rows where it is not cut: on a GPU, when it is small, and when
    /// the loss is not made of sums over rows. A shuffled stream never gives the same sample again,
    /// so there a second call for products gets [`Error::StreamChanges`].
    pub fn sampled_curvature(
        &self,
        weights: &Tensor<1>,
        fraction: f64,
        seed: u64,
    ) -> Result<Curvature<'_>> {
        if !(fraction > 0.0 && fraction <= 1.0) {
            let allowed = "above 0 and at most 1".to_owned();
            return Err(Error::OutOfRange {
                name: "the fraction of rows",
                value: fraction,
                allowed,
            });
        }
        self.linearize(weights, Some(Sample { fraction, seed }))
    }

    /// The size of one evaluation. For a stream, this passes over it to count the rows.
    pub fn cost(&self) -> Result<Cost> {
        Ok(match &self.terms {
            Terms::Resident(term) => term.cost(),
            Terms::Streamed { passes, first, .. } => {
                let (parts, rows) = passes.count()?;
                let factor = rows as f64 / first.rows as f64;
                let [flops, elements, varying] =
                    [first.flops, first.elements, first.varying].map(|count| count * factor);
                Cost { rows, flops, elements, varying, parts }
            }
        })
    }

    /// Whether calling the loss on the real model would update running statistics, as batch
    /// normalisation does in training. [`evaluate`](Self::evaluate) never does.
    pub fn updates_statistics(&self) -> bool {
        match &self.terms {
            Terms::Resident(term) => term.updates_statistics(),
            Terms::Streamed { updates_statistics, .. } => *updates_statistics,
        }
    }

    /// Whether the loss depends on random numbers, such as dropout masks. The seed has fixed them.
    pub fn is_random(&self) -> bool {
        self.is_random
    }

    /// The weight of one of the data's batches in the mean.
    pub fn rows_of(&self, batch: &impl Batch) -> usize {
        self.row_count.of(batch)
    }

    fn linearize(&self, weights: &Tensor<1>, sample: Option<Sample>) -> Result<Curvature<'_>> {
        let weights = self.parameters.adopt(weights.clone())?;
        let products = match &self.terms {
            Terms::Resident(term) => Products::Resident(term.linearize(&weights, sample)?),
            Terms::Streamed { passes, .. } => {
                let choose = |sample: Sample| Ok(Chosen::new(sample.choose(passes.count()?.0, 1)));
                let chosen = sample.map(choose).transpose()?;
                Products::Streamed { passes: &**passes, weights: weights.into(), chosen }
            }
        };
        Ok(Curvature { parameters: &self.parameters, products })
    }
}

impl std::fmt::Debug for Objective<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter
            .debug_struct("Objective")
            .field("dim", &self.parameters.dim())
            .finish_non_exhaustive()
    }
}
