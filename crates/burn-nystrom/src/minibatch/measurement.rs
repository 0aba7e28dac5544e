//! The curvature products of a step.
//!
//! They are taken while the loss function is at hand, just before each forward pass. So nothing of
//! a loss or a batch has to be kept, and a loss may borrow what it likes.

use std::ops::Range;

use burn::module::{Module, ParamGroup};
use burn::tensor::Tensor;
use burn_curvature::algebra::{self, Bundle, Mean};
use burn_curvature::{Batch, LossCache, Matrix, ObjectiveConfig};
use burn_nystrom_device::{Profile, free_memory};
use rand::{Rng, SeedableRng, rngs::ChaCha8Rng};

use super::config::NystromConfig;
use super::inventory::Inventory;
use crate::matrix::or_hessian;
use crate::sketch::Vectors;
use crate::{Error, Result, SketchSize};

/// At its peak a sketch holds this many vectors of the weights' length for each product,
const VECTORS_PER_PRODUCT: usize = 8;
/// and this many more.
const FURTHER_VECTORS: usize = 4;
/// A recorded gradient within this factor of the real one's length differs by dropout or rounding.
const SAME_SCALE: f64 = 2.0;
/// From this cosine on, one gradient is a multiple of the other: without dropout, and with it.
const PARALLEL: [f64; 2] = [0.99, 0.2];

/// What a rule wants to have measured.
pub(super) struct Request {
    /// The number of products that will do, if the settings allow as many.
    pub most: usize,
    /// Rows of about unit length, with which the probes should begin.
    pub start: Option<Bundle>,
}

/// The products of the batches so far.
#[derive(Clone)]
pub(super) struct Measurement {
    vectors: Vectors,
    objective: ObjectiveConfig,
    /// The bytes that a linearised loss may take, if there is a limit.
    room: Option<usize>,
    /// For each range of rows that fits in a buffer.
    products: Vec<(Range<usize>, Mean<2>)>,
    /// That of the recorded loss.
    gradient: Mean<1>,
    is_random: bool,
}

/// The products with the mean curvature of a step's batches.
pub(super) struct Products {
    pub vectors: Vectors,
    pub products: Bundle,
    /// For each weight, the square root of the share of its tensor's gradient that clipping left.
    pub clipping: Option<Tensor<2>>,
}

impl Measurement {
    /// Chooses the probes of the step after this many `steps`. `None` if the sketch is off.
    pub fn new(
        config: &NystromConfig,
        inventory: &Inventory,
        request: Request,
        steps: usize,
    ) -> Result<Option<Self>> {
        let parameters = &inventory.parameters;
        let (size, room) = size_and_room(config, inventory, request.most)?;
        if size == 0 {
            return Ok(None);
        }
        if cfg!(not(panic = "unwind")) && !config.insists() {
            return Err(Error::PanicsAbort);
        }
        let mut random = ChaCha8Rng::seed_from_u64(config.seed);
        random.set_stream(steps as u64);
        let ids = parameters.slots().iter().map(|slot| slot.id).collect();
        let objective = ObjectiveConfig::new()
            .with_matrix(config.matrix)
            .with_method(config.method)
            .with_group(ParamGroup::from_ids(ids))
            .with_seed(random.next_u64());
        let (shape, options) =
            ([size, parameters.dim()], (parameters.device(), parameters.dtype()));
        let vectors = match request.start {
            Some(start) if size == 1 && matches!(config.sketch.size, SketchSize::UpTo(_)) => {
                Vectors::Rows(start.narrow(0..1))
            }
            start => {
                config.sketch.probes.choose(shape, start.as_ref(), options, random.next_u64())?
            }
        };
        let products = Bundle::cuts(shape, options).into_iter().map(|rows| (rows, Mean::default()));
        let (products, gradient) = (products.collect(), Mean::default());
        Ok(Some(Self { vectors, objective, room, products, gradient, is_random: false }))
    }

    /// The products that each batch takes.
    pub fn size(&self) -> usize {
        self.vectors.count()
    }

    /// The matrix of the products so far.
    pub fn matrix(&self) -> Matrix {
        self.objective.matrix
    }

    /// Takes in one batch, on its own device. Each counts the same, as it does in the gradient.
    pub fn add<M: Module, B: Batch>(
        &mut self,
        cache: &LossCache,
        model: &M,
        batch: &B,
        loss: &dyn Fn(&M, B) -> Tensor<1>,
    ) -> Result<()> {
        let mut config = self.objective.clone();
        config.memory_budget = config.memory_budget.min(self.room.unwrap_or(usize::MAX) / 2);
        let (objective, matrix) =
            or_hessian(config, |it| it.init_cached(cache, model, batch, loss))?;
        (self.objective.matrix, self.objective.seed) =
            (matrix, self.objective.seed.wrapping_add(1));
        let weights = objective.weights();
        if let Some(room) = self.room {
            let needed = objective.cost()?.varying as usize * weights.dtype().size();
            if needed > room {
                return Err(Error::NoRoom { needed, room });
            }
        }
        self.is_random |= objective.is_random();
        self.gradient.add(objective.evaluate(&weights)?.gradient, 1);
        let products = self.vectors.multiply(&objective.curvature(&weights)?)?;
        for (rows, mean) in &mut self.products {
            mean.add(products.narrow(rows.clone()).into_tensor(), 1);
        }
        Ok(())
    }

    /// The products, fitted to the step's gradients `before` and `after` clipping. Waits for the
    /// device.
    ///
    /// A loop may scale its loss after the optimizer has seen it, and clipping acts as a smaller loss
    /// would. The curvature must follow, or the sketch would damp the step by as much again.
    pub fn finish(
        self,
        config: &NystromConfig,
        inventory: &Inventory,
        before: &[Option<Tensor<2>>],
        after: &[Option<Tensor<2>>],
    ) -> Result<Products> {
        let device = inventory.parameters.device();
        let products = self.products.into_iter().filter_map(|(_, mean)| mean.finish());
        let products = Bundle::from_pieces(products.map(|it| it.to_device(device)).collect());
        let (mut products, recorded) =
            products.zip(self.gradient.finish()).expect("a step has a batch");

        let recorded = recorded.to_device(device).unsqueeze();
        let real = inventory.join(before.iter().cloned());
        let sums = [&recorded, &real].map(|other| algebra::inner_products(&recorded, other));
        let clipped = config.grad_clipping.iter().flat_map(|_| after);
        let squares = before.iter().chain(clipped).map(|matrix| match matrix {
            Some(matrix) => matrix.clone().square().sum().unsqueeze(),
            None => inventory.zero.clone(),
        });
        let values = algebra::read(Tensor::cat(sums.into_iter().chain(squares).collect(), 0))?;
        let (sums, squares) = values.split_at(2);
        let (before, after) = squares.split_at(before.len());

        let ratio = |above: f64, below: f64| {
            Some((above / below).sqrt()).filter(|ratio| ratio.is_normal()).unwrap_or(1.0)
        };
        let real = before.iter().sum();
        let (scale, cosine) = (ratio(real, sums[0]), sums[1] / (real * sums[0]).sqrt());
        if cosine >= PARALLEL[usize::from(self.is_random)]
            && !(SAME_SCALE.recip()..=SAME_SCALE).contains(&scale)
        {
            products = products.map(|rows| rows * scale);
        }
        if let Some(decay) = &config.weight_decay {
            products = self.vectors.shift(products, decay.penalty.into());
        }
        let clipping = config
            .grad_clipping
            .as_ref()
            .map(|_| inventory.spread(after.iter().zip(before).map(|(a, b)| ratio(*a, *b).sqrt())));
        Ok(Products { vectors: self.vectors, products, clipping })
    }
}

/// Whether the settings and the memory allow a product.
pub(super) fn has_room(config: &NystromConfig, inventory: &Inventory) -> bool {
    size_and_room(config, inventory, 1).is_ok_and(|(size, _)| size > 0)
}

/// The number of products and, if the curvature may be left out, the bytes left for the loss's own values.
fn size_and_room(
    config: &NystromConfig,
    inventory: &Inventory,
    most: usize,
) -> Result<(usize, Option<usize>)> {
    let (sketch, parameters) = (config.sketch, &inventory.parameters);
    let (dim, dtype) = (parameters.dim(), parameters.dtype());
    let size = sketch.products(dim, dtype)?;
    let SketchSize::UpTo(1..) = sketch.size else { return Ok((size, None)) };

    let spare = (!config.insists()).then(|| {
        // No back end tells how much of a GPU's memory is free.
        let free = Profile::of(parameters.device()).is_cpu().then(free_memory).flatten();
        free.map_or(config.spare_memory, |free| (free / 2).try_into().unwrap_or(usize::MAX))
    });
    let (needed, limit) = (dim * dtype.size(), Profile::of(parameters.device()).largest_buffer);
    if spare.is_some() && needed > limit {
        return Err(Error::NoBuffer { needed, limit });
    }
    let bytes = |size: usize| (VECTORS_PER_PRODUCT * size + FURTHER_VECTORS) * dim * dtype.size();
    let room = spare.map_or(usize::MAX, |it| it.min(config.spare_memory)).min(sketch.memory_budget);
    match (1..=size.min(most)).rfind(|&size| bytes(size) <= room) {
        Some(size) => Ok((size, spare)),
        None => Err(Error::NoRoom { needed: bytes(1), room }),
    }
}
