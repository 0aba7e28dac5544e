//! ResNet-18 as a stem and a flat list of layers, so that it can be cut before any convolution.

use anyhow::Result;
use burn::module::Param;
use burn::prelude::*;
use burn::tensor::activation::relu;
use burn::tensor::module::{conv2d, max_pool2d};
use burn::tensor::ops::{ConvOptions, MaxPoolOptions};

const BATCH_NORM_EPSILON: f64 = 1e-5;

/// What flows between layers.
#[derive(Clone, Debug)]
pub struct Signal {
    /// The next convolution's input, `[images, channels, height, width]`.
    pub main: Tensor<4>,
    /// Inside a residual block, what its end will add.
    pub shortcut: Option<Tensor<4>>,
}

burn_curvature::batch!(Signal { main, shortcut });

/// The convolutional part of ResNet-18.
#[derive(Module, Debug)]
pub struct ResNet {
    stem: Convolution,
    /// Two for each residual block, four for each of PyTorch's `layer1` to `layer4`.
    pub layers: Vec<Layer>,
}

/// Half of a residual block: one 3×3 convolution.
#[derive(Module, Debug)]
pub struct Layer {
    convolution: Convolution,
    /// The shortcut's 1×1 convolution, in a layer that opens a block and halves the image.
    projection: Option<Convolution>,
}

/// A convolution and the BatchNorm after it, whose statistics are frozen.
#[derive(Module, Debug)]
struct Convolution {
    weight: Param<Tensor<4>>,
    gamma: Param<Tensor<1>>,
    beta: Param<Tensor<1>>,
    mean: Param<Tensor<1>>,
    variance: Param<Tensor<1>>,
    stride: usize,
}

impl ResNet {
    /// Builds the network, asking `source` for each tensor by its PyTorch name and shape.
    /// `width` is the stem's number of channels, 64 in the standard network.
    pub fn assemble(
        width: usize,
        device: &Device,
        mut source: impl FnMut(&str, &[usize]) -> Result<TensorData>,
    ) -> Result<Self> {
        let mut convolution =
            |name: &str, norm: &str, [inputs, outputs, kernel, stride]: [usize; 4]| {
                let weight = source(&format!("{name}.weight"), &[outputs, inputs, kernel, kernel])?;
                let mut vector = |field: &str| -> Result<Param<Tensor<1>>> {
                    Ok(Param::from_data(source(&format!("{norm}.{field}"), &[outputs])?, device))
                };
                anyhow::Ok(Convolution {
                    weight: Param::from_data(weight, device),
                    gamma: vector("weight")?,
                    beta: vector("bias")?,
                    mean: vector("running_mean")?.no_grad(),
                    variance: vector("running_var")?.no_grad(),
                    stride,
                })
            };

        let stem = convolution("conv1", "bn1", [3, width, 7, 2])?;
        let mut layers = Vec::new();
        let mut inputs = width;
        for index in 0..16 {
            let (stage, block, half) = (index / 4, index / 2 % 2, index % 2 + 1);
            let name = |part: &str| format!("layer{}.{block}.{part}", stage + 1);
            let outputs = width << stage;
            let stride = outputs / inputs;
            let (conv, norm) = (name(&format!("conv{half}")), name(&format!("bn{half}")));
            layers.push(Layer {
                convolution: convolution(&conv, &norm, [inputs, outputs, 3, stride])?,
                projection: (stride > 1)
                    .then(|| {
                        let sizes = [inputs, outputs, 1, stride];
                        convolution(&name("downsample.0"), &name("downsample.1"), sizes)
                    })
                    .transpose()?,
            });
            inputs = outputs;
        }
        Ok(Self { stem, layers })
    }

    /// The stem's number of channels.
    pub fn width(&self) -> usize {
        self.stem.weight.dims()[0]
    }

    /// Runs the stem and every layer on normalised images, `[images, 3, height, width]`.
    pub fn forward(&self, images: Tensor<4>) -> Signal {
        let window = MaxPoolOptions::new([3, 3]).with_stride([2, 2]).with_padding([1, 1]);
        // ReLU commutes with max pooling, and has a quarter of the values after it.
        let main = relu(max_pool2d(self.stem.forward(images), window));
        Signal { main, shortcut: None }.through(&self.layers)
    }
}

impl Signal {
    /// Runs `layers` in order.
    pub fn through(self, layers: &[Layer]) -> Self {
        layers.iter().fold(self, |signal, layer| layer.forward(signal))
    }
}

impl Layer {
    fn forward(&self, Signal { main, shortcut }: Signal) -> Signal {
        let output = self.convolution.forward(main.clone());
        match (shortcut, &self.projection) {
            (Some(shortcut), _) => Signal { main: relu(output + shortcut), shortcut: None },
            (None, Some(projection)) => {
                Signal { main: relu(output), shortcut: Some(projection.forward(main)) }
            }
            (None, None) => Signal { main: relu(output), shortcut: Some(main) },
        }
    }

    /// The tensors that fine-tuning changes, flattened.
    pub fn trainable(&self) -> impl Iterator<Item = Tensor<1>> {
        [&self.convolution]
            .into_iter()
            .chain(&self.projection)
            .flat_map(|it| [it.weight.val().flatten(0, 3), it.gamma.val(), it.beta.val()])
    }
}

impl Convolution {
    /// Frozen BatchNorm is affine, so it is folded into the weights and never passes over images.
    fn forward(&self, input: Tensor<4>) -> Tensor<4> {
        let [outputs, _, kernel, _] = self.weight.dims();
        let scale = self.gamma.val() / (self.variance.val() + BATCH_NORM_EPSILON).sqrt();
        let bias = self.beta.val() - self.mean.val() * scale.clone();
        let weight = self.weight.val() * scale.reshape([outputs, 1, 1, 1]);
        let options = ConvOptions::new([self.stride; 2], [kernel / 2; 2], [1, 1], 1);
        conv2d(input, weight, Some(bias), options)
    }
}
