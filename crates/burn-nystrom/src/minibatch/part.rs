//! What an update rule gets and gives.

use burn::tensor::Tensor;
use burn_curvature::algebra;

use super::config::NystromConfig;
use super::inventory::Inventory;
use super::measurement::Products;
use super::report::{Figures, Unread};
use crate::LayerNystromConfig;
use crate::block::Block;
use crate::layer::Rule;

/// The surroundings of a step.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub config: &'a NystromConfig,
    /// The part of `config` that acts on one tensor.
    pub layer: &'a LayerNystromConfig,
    pub inventory: &'a Inventory,
    /// This step, counted from 1.
    pub step: usize,
}

impl Context<'_> {
    /// The layer rule for the parameter at `position`.
    pub fn rule(&self, position: usize, rate: f64) -> Rule<'_> {
        Rule {
            config: self.layer,
            rate,
            is_vector: self.inventory.shapes[position][1] == 1,
            zero: &self.inventory.zero,
        }
    }

    /// One row from a block for each parameter.
    pub fn join<B: Block>(&self, blocks: impl Iterator<Item = Option<B>>) -> Tensor<2> {
        self.inventory.join(blocks.map(|block| Some(block?.into_tensor(&self.inventory.zero))))
    }

    /// A row with these `values`, where the parameters are.
    pub fn row(&self, values: impl Iterator<Item = f64>) -> Tensor<2> {
        algebra::row(values.collect(), &self.inventory.zero)
    }
}

/// A tensor that the loss used.
pub(super) struct Part<B: Block> {
    pub weights: Tensor<2>,
    /// Clipped, and with the L2 penalty.
    pub gradient: B,
    /// Its mean square.
    pub power: B::Value,
    pub rate: f64,
}

/// What a rule steps on.
pub(super) struct Evidence<B: Block> {
    /// For each parameter; `None` if the loss did not use it.
    pub parts: Vec<Option<Part<B>>>,
    /// The largest of their rates.
    pub rate: f64,
    /// The rule reads it before it changes anything, with any numbers that it needs itself.
    pub unread: Unread,
    /// `Some` if the rule had asked for a sketch, with the products if they could be taken.
    pub products: Option<Option<Products>>,
}

/// A rule's step.
pub(super) struct Proposal<B> {
    /// What to subtract from each parameter that has a part.
    pub steps: Vec<Option<B>>,
    pub figures: Figures,
    /// The factor by which the rule has changed all rates.
    pub rate_factor: f64,
    pub damping: f64,
    pub rank: usize,
    pub top_eigenvalue: f64,
}
