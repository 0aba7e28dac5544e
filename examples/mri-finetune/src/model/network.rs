//! The classifier: a frozen trunk, then the layers and head that train.

use anyhow::Result;
use burn::module::Param;
use burn::prelude::*;
use image::DynamicImage;
use rayon::prelude::*;
use support::progress;

use super::{Layer, ResNet, Signal};
use crate::Preprocessing;

/// Images that one thread runs through the trunk at a time.
const CHUNK: usize = 8;

/// The whole classifier.
#[derive(Module, Debug)]
pub struct Network {
    /// The part that never changes.
    pub trunk: Trunk,
    /// The part that trains.
    pub top: Top,
}

/// The frozen front of the backbone.
#[derive(Module, Debug)]
pub struct Trunk {
    resnet: ResNet,
}

/// The backbone's last layers, and the head on their pooled output.
#[derive(Module, Debug)]
pub struct Top {
    /// The layers after the trunk.
    pub layers: Vec<Layer>,
    /// Standardises the pooled features.
    pub scaler: Scaler,
    /// Classifies them.
    pub head: Head,
}

/// A fixed shift and scale for each feature.
#[derive(Module, Debug)]
pub struct Scaler {
    mean: Param<Tensor<2>>,
    deviation: Param<Tensor<2>>,
}

/// Logistic regression: one logit for two classes, otherwise one for each class.
#[derive(Module, Debug)]
pub struct Head {
    weight: Param<Tensor<2>>,
    bias: Param<Tensor<2>>,
}

impl Trunk {
    /// The backbone ends with PyTorch's `layer3`, whose features suit scans better than `layer4`'s.
    pub const LAYERS: usize = 12;

    /// Cuts the backbone into a trunk and its last `unfrozen` layers.
    pub fn cut(mut resnet: ResNet, unfrozen: usize) -> (Self, Vec<Layer>) {
        resnet.layers.truncate(Self::LAYERS);
        let layers = resnet.layers.split_off(Self::LAYERS - unfrozen);
        (Self { resnet }, layers)
    }

    /// The stem's number of channels.
    pub fn width(&self) -> usize {
        self.resnet.width()
    }

    /// Runs every image and its mirror through the trunk and then `finish`, a few images at a time
    /// on every core, and hands the results to `collect` in order.
    pub fn run<T: Send>(
        &self,
        images: &[&DynamicImage],
        preprocessing: &Preprocessing,
        finish: impl Fn([Signal; 2]) -> Result<T> + Sync,
        mut collect: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let device = &self.devices()[0];
        let bar = progress::bar("Running the frozen layers", images.len());
        for round in images.chunks(2 * CHUNK * rayon::current_num_threads()) {
            let results = round.par_chunks(CHUNK).map(|chunk| {
                let input = preprocessing.tensor(chunk, device);
                finish([input.clone(), input.flip([3])].map(|view| self.resnet.forward(view)))
            });
            results.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(&mut collect)?;
            bar.inc(round.len() as u64);
        }
        Ok(())
    }
}

impl Top {
    /// `[images, classes]` logits from the trunk's output for each image and its mirror.
    pub fn forward(&self, views: [Signal; 2]) -> Tensor<2> {
        self.head.forward(self.scaler.forward(pool(&self.layers, views)))
    }
}

/// Runs `layers`, concatenates each channel's average and maximum, and averages the two views.
pub fn pool(layers: &[Layer], views: [Signal; 2]) -> Tensor<2> {
    let [image, mirror] = views.map(|view| {
        let maps: Tensor<3> = view.through(layers).main.flatten(2, 3);
        let pooled = [maps.clone().mean_dim(2), maps.max_dim(2)];
        Tensor::<2>::cat(pooled.map(|it| it.squeeze_dim(2)).into(), 1)
    });
    (image + mirror) * 0.5
}

impl Scaler {
    /// Takes the statistics of `[images, features]`. A tenth of the mean deviation is added to each,
    /// so that a channel that hardly fires is not blown up.
    pub fn fit(features: Tensor<2>) -> Self {
        let (variance, mean) = features.var_mean_bias(0);
        let deviation = variance.sqrt();
        let floor = (deviation.clone().mean_dim(1) * 0.1).clamp_min(1e-6);
        let fixed = |tensor| Param::from_tensor(tensor).no_grad();
        Self { mean: fixed(mean), deviation: fixed(deviation + floor) }
    }

    /// Standardises `[images, features]`.
    pub fn forward(&self, features: Tensor<2>) -> Tensor<2> {
        (features - self.mean.val()) / self.deviation.val()
    }
}

impl Head {
    /// A head that gives every class the same probability.
    pub fn zeros(features: usize, classes: usize, device: &Device) -> Self {
        let logits = if classes == 2 { 1 } else { classes };
        let zeros = |rows: usize| Param::from_tensor(Tensor::zeros([rows, logits], device));
        Self { weight: zeros(features), bias: zeros(1) }
    }

    /// `[images, classes]` logits. Of two classes, the first has the logit 0.
    pub fn forward(&self, features: Tensor<2>) -> Tensor<2> {
        let logits = features.matmul(self.weight.val()) + self.bias.val();
        match logits.dims() {
            [_, 1] => Tensor::cat(vec![logits.zeros_like(), logits], 1),
            _ => logits,
        }
    }

    /// The sum of the squares of the weights and the bias.
    pub fn squared_norm(&self) -> Tensor<1> {
        self.weight.val().square().sum() + self.bias.val().square().sum()
    }
}
