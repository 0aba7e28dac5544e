//! The two objectives, each an ordinary Burn module with a loss on a batch.

use burn::module::Param;
use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use burn_curvature::Batch;

use super::Features;
use crate::model::{Head, Layer, Scaler, Signal, Top};

/// The weight of ‖head‖².
const DECAY: f64 = 0.05;
/// The weight of ‖θ − θ₀‖², which holds the backbone near its pretrained weights θ₀.
const ANCHOR: f64 = 0.15;
/// The most images whose feature maps are in memory at once.
pub const BLOCK: usize = 256;

/// A model and its loss.
pub trait Problem: Module + 'static {
    /// Inputs and one-hot targets.
    type Batch: Batch + Send + 'static;

    /// These rows of the data set as a batch.
    fn batch(&self, features: &Features, rows: &[usize]) -> Self::Batch;

    /// The mean cross-entropy on `batch`, plus the penalties.
    fn loss(&self, batch: Self::Batch) -> Tensor<1>;

    /// The loss on any number of rows, without autodiff.
    fn measure(&self, features: &Features, rows: &[usize]) -> f64 {
        let model = self.valid();
        let weighted = |rows: &[usize]| {
            model.loss(model.batch(features, rows)).into_scalar::<f64>() * rows.len() as f64
        };
        rows.chunks(BLOCK).map(weighted).sum::<f64>() / rows.len() as f64
    }
}

/// The `head` stage: cross-entropy + 0.05‖head‖² on the pretrained features.
#[derive(Module, Debug)]
pub struct Probe {
    /// Applied when a batch is made, since nothing before it trains.
    pub scaler: Scaler,
    /// What trains.
    pub head: Head,
}

impl Problem for Probe {
    type Batch = (Tensor<2>, Tensor<2>);

    fn batch(&self, features: &Features, rows: &[usize]) -> Self::Batch {
        (self.scaler.valid().forward(features.pooled(rows)), features.targets(rows))
    }

    fn loss(&self, (features, targets): Self::Batch) -> Tensor<1> {
        cross_entropy(self.head.forward(features), targets) + self.head.squared_norm() * DECAY
    }
}

/// The `finetune` stage: cross-entropy + 0.05‖head‖² + 0.15‖θ − θ₀‖².
#[derive(Module, Debug)]
pub struct Anchored {
    /// What trains.
    pub top: Top,
    /// θ₀, frozen, in the order of [`Layer::trainable`].
    pretrained: Vec<Param<Tensor<1>>>,
}

impl Anchored {
    /// Anchors the layers of `top` where they are now.
    pub fn new(top: Top) -> Self {
        let weights = top.layers.iter().flat_map(Layer::trainable);
        let pretrained = weights.map(|tensor| Param::from_tensor(tensor).no_grad()).collect();
        Self { top, pretrained }
    }

    /// ‖θ − θ₀‖².
    pub fn squared_change(&self) -> Tensor<1> {
        (self.top.layers.iter().flat_map(Layer::trainable).zip(&self.pretrained))
            .map(|(now, pretrained)| (now - pretrained.val()).square().sum())
            .reduce(Tensor::add)
            .expect("at least one layer is unfrozen")
    }
}

impl Problem for Anchored {
    type Batch = ([Signal; 2], Tensor<2>);

    fn batch(&self, features: &Features, rows: &[usize]) -> Self::Batch {
        (features.views(rows), features.targets(rows))
    }

    fn loss(&self, (views, targets): Self::Batch) -> Tensor<1> {
        cross_entropy(self.top.forward(views), targets)
            + self.top.head.squared_norm() * DECAY
            + self.squared_change() * ANCHOR
    }
}

fn cross_entropy(logits: Tensor<2>, targets: Tensor<2>) -> Tensor<1> {
    -(log_softmax(logits, 1) * targets).sum_dim(1).mean()
}
