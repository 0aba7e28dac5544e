//! One split's fits. Each starts from the pretrained weights and a zero head.

use anyhow::{Result, ensure};
use burn::prelude::*;
use burn::tensor::activation::softmax;
use support::progress::ProgressBar;

use super::problem::{Anchored, BLOCK, Probe, Problem};
use super::watch::{Training, Watch};
use super::{Features, Method, Stage, full_batch, kernel, mini_batch};
use crate::Split;
use crate::model::{Head, Scaler, Top};

/// A fit has failed if its loss ends this many times above that of the zero head.
const DIVERGED: f64 = 10.0;

/// What the fits on one split share.
pub struct Fold<'a> {
    pub(super) features: &'a Features,
    pub(super) train: &'a [usize],
    pub(super) test: &'a [usize],
    /// The budget of the `finetune` stage.
    pub(super) work: f64,
    pub(super) seed: u64,
    start: Probe,
    /// The least loss of the `head` stage, once a fit has needed it.
    minimum: Option<f64>,
}

/// The outcome of one fit.
pub struct Trained {
    /// The trained layers and head; `None` for the kernel classifier.
    pub top: Option<Top>,
    /// For each test image, each class's probability, or the kernel classifier's response.
    pub scores: Vec<Vec<f32>>,
    /// How it went.
    pub training: Training,
}

impl<'a> Fold<'a> {
    /// Takes the features' statistics from the training images.
    pub fn new(features: &'a Features, split: &'a Split, work: u32, seed: u64) -> Self {
        let Split { train, test } = split;
        let pooled = features.pooled(train);
        let head = Head::zeros(pooled.dims()[1], features.classes, &features.device);
        let start = Probe { scaler: Scaler::fit(pooled), head };
        Self { features, train, test, work: work.into(), seed, start, minimum: None }
    }

    /// Fits on the training images, then scores the test images.
    pub fn train(&mut self, stage: Stage, method: Method, bar: &ProgressBar) -> Result<Trained> {
        let (top, scores, training) = match (stage, method) {
            (Stage::Head, Method::Kernel) => {
                let (responses, training) = kernel::train(self, &self.start, Watch::start(bar))?;
                (None, responses, training)
            }
            (Stage::Head, _) => {
                let (probe, training) = self.head(method, bar)?;
                let logits = probe.head.forward(probe.batch(self.features, self.test).0);
                (Some(self.on_pretrained(probe)), softmax(logits, 1), training)
            }
            (Stage::Finetune, _) => {
                let (top, training) = self.finetune(method, bar)?;
                let logits =
                    self.test.chunks(BLOCK).map(|rows| top.forward(self.features.views(rows)));
                let logits = Tensor::cat(logits.collect(), 0);
                (Some(top), softmax(logits, 1), training)
            }
        };
        let first = (self.features.classes as f64).ln();
        ensure!(training.loss <= DIVERGED * first, "the loss diverged to {:.1e}", training.loss);
        let scores = scores.try_into_vec_as::<f32>()?;
        let scores = scores.chunks(self.features.classes).map(Vec::from).collect();
        Ok(Trained { top, scores, training })
    }

    fn head(&mut self, method: Method, bar: &ProgressBar) -> Result<(Probe, Training)> {
        let model = self.start.clone().train();
        let (model, training) = match method {
            Method::Nsgd | Method::Adam | Method::Sgd => {
                mini_batch::train(self, Stage::Head, method, model, Watch::start(bar))?
            }
            _ => {
                let minimum = match self.minimum {
                    Some(minimum) => minimum,
                    None => full_batch::minimum(self, model.clone())?,
                };
                self.minimum = Some(minimum);
                full_batch::head(self, method, model, minimum, Watch::start(bar))?
            }
        };
        Ok((model.valid(), training))
    }

    fn finetune(&self, method: Method, bar: &ProgressBar) -> Result<(Top, Training)> {
        let model = Anchored::new(self.on_pretrained(self.start.clone())).train();
        let watch = Watch::start(bar);
        let (model, training) = match method {
            Method::Nystrom => full_batch::finetune(self, model, watch)?,
            _ => mini_batch::train(self, Stage::Finetune, method, model, watch)?,
        };
        let model = model.valid();
        let backbone_change = model.squared_change().sqrt().try_into_scalar()?;
        Ok((model.top, Training { backbone_change, ..training }))
    }

    fn on_pretrained(&self, Probe { scaler, head }: Probe) -> Top {
        Top { layers: self.features.layers.clone(), scaler, head }
    }
}
