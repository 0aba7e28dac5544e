//! The layers and activations of `burn::nn`.

use super::{Case, case, cases};
use crate::oracle::{curved, device, indices, random};
use burn::module::Module;
use burn::nn::activation::*;
use burn::nn::attention::*;
use burn::nn::conv::*;
use burn::nn::interpolate::*;
use burn::nn::pool::*;
use burn::nn::transformer::*;
use burn::nn::*;
use burn::tensor::{Bool, Tensor};

/// `"name": Type = config, |layer, x: [2, 3]| expression;` for each case. One enum holds all the
/// layers, so that the code under test is compiled once.
macro_rules! layers {
    ($($type:ident { $($name:literal: $config:expr, |$layer:ident $(, $input:ident: $shape:tt)*| $body:expr;)+ })*) => {
        #[derive(Module, Debug)]
        #[allow(clippy::large_enum_variant, reason = "Burn has no `Module` for `Box`")]
        pub enum Layer {
            Identity(Identity),
            $($type($type)),*
        }

        pub fn with_weights() -> Vec<Case> {
            vec![$($(
                case($name, &[$(&$shape),*], Layer::$type($config.init(&device())), |layer, _inputs| {
                    let Layer::$type($layer) = layer else { unreachable!() };
                    $(let $input = _inputs.take($shape);)*
                    curved($body)
                }),
            )+)*]
        }
    };
}

impl Layer {
    pub fn none() -> Self {
        Self::Identity(Identity::new())
    }
}

/// Masks the last position of the first of two sequences of four.
fn padding(like: &Tensor<3>) -> Tensor<2, Bool> {
    Tensor::from_data([[false, false, false, true], [false; 4]], &like.device())
}

fn causal(like: &Tensor<3>) -> Tensor<3, Bool> {
    generate_autoregressive_mask(2, 4, &like.device())
}

layers! {
    Linear {
        "Linear": LinearConfig::new(4, 3), |l, x: [5, 4]| l.forward(x);
        "Linear, wide": LinearConfig::new(70, 66), |l, x: [65, 70]| l.forward(x) * 0.1;
        "Linear on a vector": LinearConfig::new(4, 1), |l, x: [4]| l.forward(x);
        "Linear on sequences": LinearConfig::new(4, 3).with_layout(LinearLayout::Col), |l, x: [2, 3, 4]| l.forward(x);
    }
    Embedding {
        "Embedding": EmbeddingConfig::new(6, 3), |l| l.forward(indices([2, 5], 6, &l.weight.device()));
    }
    Conv1d {
        "Conv1d": Conv1dConfig::new(2, 3, 3).with_stride(2), |l, x: [2, 2, 8]| l.forward(x);
        "Conv1d, grouped": Conv1dConfig::new(4, 2, 2).with_groups(2).with_dilation(2).with_padding(PaddingConfig1d::Explicit(1, 2)), |l, x: [2, 4, 7]| l.forward(x);
    }
    Conv2d {
        "Conv2d": Conv2dConfig::new([2, 3], [3, 2]).with_stride([2, 1]), |l, x: [2, 2, 6, 5]| l.forward(x);
        "Conv2d, padded unevenly": Conv2dConfig::new([2, 3], [2, 2]).with_padding(PaddingConfig2d::Same), |l, x: [2, 2, 4, 4]| l.forward(x);
        "Conv2d, grouped and dilated": Conv2dConfig::new([4, 6], [2, 2]).with_groups(2).with_dilation([2, 1]), |l, x: [2, 4, 5, 4]| l.forward(x);
        "Conv2d, depthwise": Conv2dConfig::new([3, 3], [3, 3]).with_groups(3).with_bias(false), |l, x: [2, 3, 4, 4]| l.forward(x);
        "Conv2d, pointwise": Conv2dConfig::new([3, 2], [1, 1]).with_stride([2, 2]), |l, x: [1, 3, 4, 4]| l.forward(x);
    }
    Conv3d {
        "Conv3d": Conv3dConfig::new([2, 3], [2, 2, 2]).with_stride([1, 2, 1]), |l, x: [2, 2, 3, 5, 3]| l.forward(x);
        "Conv3d, grouped": Conv3dConfig::new([2, 4], [2, 1, 2]).with_groups(2), |l, x: [2, 2, 3, 3, 3]| l.forward(x);
    }
    ConvTranspose1d {
        "ConvTranspose1d": ConvTranspose1dConfig::new([2, 3], 3).with_stride(2).with_padding_out(1), |l, x: [2, 2, 4]| l.forward(x);
    }
    ConvTranspose2d {
        "ConvTranspose2d": ConvTranspose2dConfig::new([2, 3], [3, 2]).with_stride([2, 2]).with_padding([1, 0]).with_padding_out([1, 0]), |l, x: [2, 2, 3, 3]| l.forward(x);
        "ConvTranspose2d, dilated": ConvTranspose2dConfig::new([4, 2], [2, 2]).with_dilation([2, 2]).with_padding_out([1, 0]), |l, x: [2, 4, 3, 3]| l.forward(x);
        "ConvTranspose2d, grouped and dilated": ConvTranspose2dConfig::new([4, 2], [2, 2]).with_groups(2).with_dilation([2, 2]).with_padding_out([1, 0]), |l, x: [2, 4, 3, 3]| l.forward(x);
    }
    ConvTranspose3d {
        "ConvTranspose3d": ConvTranspose3dConfig::new([2, 3], [2, 2, 2]).with_stride([2, 1, 1]), |l, x: [2, 2, 2, 2, 3]| l.forward(x);
    }
    DeformConv2d {
        "DeformConv2d": DeformConv2dConfig::new([2, 3], [2, 2]), |l, x: [1, 2, 3, 3], offsets: [1, 8, 2, 2]| l.forward(x, offsets, None);
    }
    BatchNorm {
        "BatchNorm": BatchNormConfig::new(3), |l, x: [4, 3, 2, 2]| l.forward(x);
        "BatchNorm, frozen": BatchNormConfig::new(3), |l, x: [4, 3]| Clone::clone(l).freeze().forward(x);
    }
    LayerNorm { "LayerNorm": LayerNormConfig::new(4), |l, x: [2, 3, 4]| l.forward(x); }
    GroupNorm { "GroupNorm": GroupNormConfig::new(2, 4), |l, x: [2, 4, 3]| l.forward(x); }
    InstanceNorm { "InstanceNorm": InstanceNormConfig::new(3), |l, x: [2, 3, 4]| l.forward(x); }
    RmsNorm { "RmsNorm": RmsNormConfig::new(4), |l, x: [2, 3, 4]| l.forward(x); }
    PRelu { "PRelu": PReluConfig::new().with_num_parameters(3), |l, x: [2, 3, 4]| l.forward(x); }
    SwiGlu { "SwiGlu": SwiGluConfig::new(4, 3), |l, x: [5, 4]| l.forward(x); }
    PositionalEncoding {
        "PositionalEncoding": PositionalEncodingConfig::new(4).with_max_sequence_size(8), |l, x: [2, 3, 4]| l.forward(x);
    }
    RotaryEncoding { "RotaryEncoding": RotaryEncodingConfig::new(8, 4), |l, x: [2, 3, 4]| l.forward(x); }
    MultiHeadAttention {
        "MultiHeadAttention": MultiHeadAttentionConfig::new(4, 2).with_dropout(0.0), |l, x: [2, 4, 4]| {
            l.forward(MhaInput::self_attn(x.clone()).mask_pad(padding(&x)).mask_attn(causal(&x))).context
        };
        "MultiHeadAttention, quiet": MultiHeadAttentionConfig::new(4, 2).with_dropout(0.0).with_quiet_softmax(true), |l, x: [2, 4, 4]| l.forward(MhaInput::self_attn(x)).context;
    }
    CrossAttention {
        "CrossAttention": CrossAttentionConfig::new(4, 3, 2, 1, 2).with_dropout(0.0), |l, x: [2, 3, 4], context: [2, 4, 3]| l.forward(x.clone(), context, Some(padding(&x)));
    }
    PositionWiseFeedForward {
        "PositionWiseFeedForward": PositionWiseFeedForwardConfig::new(4, 6).with_dropout(0.0), |l, x: [2, 3, 4]| l.forward(x);
    }
    TransformerEncoder {
        "TransformerEncoder": TransformerEncoderConfig::new(4, 6, 2, 2).with_dropout(0.0), |l, x: [2, 4, 4]| {
            l.forward(TransformerEncoderInput::new(x.clone()).mask_pad(padding(&x)).mask_attn(causal(&x)))
        };
    }
    TransformerDecoder {
        "TransformerDecoder": TransformerDecoderConfig::new(4, 6, 2, 1).with_dropout(0.0).with_norm_first(true), |l, x: [2, 4, 4], memory: [2, 4, 4]| {
            l.forward(TransformerDecoderInput::new(x.clone(), memory).target_mask_attn(causal(&x)).memory_mask_pad(padding(&x)))
        };
    }
    Rnn { "Rnn": RnnConfig::new(3, 2, true), |l, x: [2, 4, 3]| l.forward(x, None).0; }
    BiRnn { "BiRnn": BiRnnConfig::new(3, 2, true), |l, x: [2, 4, 3]| l.forward(x, None).0; }
    Gru { "Gru": GruConfig::new(3, 2, true), |l, x: [2, 4, 3]| l.forward(x, None); }
    BiGru { "BiGru": BiGruConfig::new(3, 2, true), |l, x: [2, 4, 3]| l.forward(x, None).0; }
    Lstm { "Lstm": LstmConfig::new(3, 2, true), |l, x: [2, 4, 3]| l.forward(x, None).0; }
    BiLstm { "BiLstm": BiLstmConfig::new(3, 2, true), |l, x: [2, 4, 3]| l.forward(x, None).0; }
}

fn resize(mode: InterpolateMode, x: Tensor<4>) -> Tensor<4> {
    Interpolate2dConfig::new().with_output_size(Some([5, 6])).with_mode(mode).init().forward(x)
}

/// A layer that draws random numbers has no oracle in training; `traps` covers that case.
pub fn without_weights() -> Vec<Case> {
    cases! {
        "Celu": |x: [3, 4]| CeluConfig::new().init().forward(x);
        "Elu": |x: [3, 4]| EluConfig::new().init().forward(x);
        "Gelu": |x: [3, 4]| Gelu::new().forward(x * 3.0);
        "Gelu, approximate": |x: [3, 4]| Gelu::new_approximate().forward(x);
        "GLU": |x: [3, 4]| GLU::new(1).forward(x);
        "HardShrink": |x: [3, 4]| HardShrinkConfig::new().init().forward(x);
        "HardSigmoid": |x: [3, 4]| HardSigmoidConfig::new().init().forward(x * 5.0);
        "HardSwish": |x: [3, 4]| HardSwish::new().forward(x * 5.0);
        "Hardtanh": |x: [3, 4]| HardtanhConfig::new().init().forward(x * 2.0);
        "LeakyRelu": |x: [3, 4]| LeakyReluConfig::new().init().forward(x);
        "LogSigmoid": |x: [3, 4]| LogSigmoid::new().forward(x);
        "Mish": |x: [3, 4]| Mish::new().forward(x);
        "Relu": |x: [3, 4]| Relu::new().forward(x);
        "Relu6": |x: [3, 4]| Relu6::new().forward(x * 10.0);
        "RRelu": |x: [3, 4]| RReluConfig::new().init().freeze().forward(x);
        "Selu": |x: [3, 4]| Selu::new().forward(x);
        "Shrink": |x: [3, 4]| ShrinkConfig::new().init().forward(x);
        "Sigmoid": |x: [3, 4]| Sigmoid::new().forward(x);
        "SiLU": |x: [3, 4]| SiLU::new().forward(x);
        "SoftShrink": |x: [3, 4]| SoftShrinkConfig::new().init().forward(x);
        "Softplus": |x: [3, 4]| SoftplusConfig::new().init().forward(x);
        "Softsign": |x: [3, 4]| Softsign::new().forward(x);
        "Tanh": |x: [3, 4]| Tanh::new().forward(x);
        "Tanhshrink": |x: [3, 4]| Tanhshrink::new().forward(x);
        "Threshold": |x: [3, 4]| ThresholdConfig::new(0.1, 2.0).init().forward(x);
        "ThresholdedRelu": |x: [3, 4]| ThresholdedReluConfig::new().init().forward(x * 3.0);
        "Identity": |x: [3, 4]| Identity::new().forward(x);
        "Dropout": |x: [3, 4]| DropoutConfig::new(0.5).init().freeze().forward(x);
        "GaussianNoise": |x: [3, 4]| GaussianNoiseConfig::new(0.5).init().freeze().forward(x);
        "LocalResponseNorm": |x: [2, 4, 3]| LocalResponseNormConfig::new(3).with_alpha(0.5).init().forward(x);
        "CosineSimilarity": |x: [3, 4], y: [3, 4]| CosineSimilarityConfig::new().init().forward(x, y);
        "PairwiseDistance": |x: [3, 4], y: [3, 4]| PairwiseDistanceConfig::new().init().forward(x, y);
        "PixelShuffle": |x: [1, 4, 2, 3]| PixelShuffleConfig::new(2).init().forward(x);
        "PixelUnshuffle": |x: [1, 2, 4, 2]| PixelUnshuffleConfig::new(2).init().forward(x);
        "Unfold4d": |x: [2, 2, 3, 4]| Unfold4dConfig::new([2, 2]).init().forward(x);
        "Fold4d": |x: [2, 8, 6]| Fold4dConfig::new([3, 4], [2, 2]).init().forward(x);
        "AdaptiveAvgPool1d": |x: [2, 3, 7]| AdaptiveAvgPool1dConfig::new(3).init().forward(x);
        "AdaptiveAvgPool2d": |x: [2, 3, 5, 4]| AdaptiveAvgPool2dConfig::new([2, 3]).init().forward(x);
        "AdaptiveAvgPool2d, global": |x: [2, 3, 5, 4]| AdaptiveAvgPool2dConfig::new([1, 1]).init().forward(x);
        "AdaptiveAvgPool3d": |x: [2, 2, 3, 4, 3]| AdaptiveAvgPool3dConfig::new([2, 2, 2]).init().forward(x);
        "AvgPool1d": |x: [2, 3, 7]| AvgPool1dConfig::new(3).with_stride(2).with_ceil_mode(true).init().forward(x);
        "AvgPool2d": |x: [2, 3, 5, 4]| {
            let padded = AvgPool2dConfig::new([3, 3]).with_padding(PaddingConfig2d::Explicit(1, 1, 1, 1));
            padded.with_count_include_pad(false).init().forward(x)
        };
        "MaxPool1d": |x: [2, 3, 7]| MaxPool1dConfig::new(3).with_stride(1).with_dilation(2).init().forward(x);
        "MaxPool2d": |x: [2, 3, 5, 6]| {
            let padded = MaxPool2dConfig::new([3, 3]).with_padding(PaddingConfig2d::Explicit(1, 1, 1, 1));
            padded.with_strides([2, 2]).init().forward(x)
        };
        "MaxPool2d with empty windows": |x: [2, 3, 4, 4]| {
            let padded = MaxPool2dConfig::new([2, 2]).with_padding(PaddingConfig2d::Explicit(2, 2, 2, 2));
            padded.init().forward(x.clone().mask_fill(x.lower_elem(0.3), f64::NEG_INFINITY)).exp()
        };
        "Interpolate1d": |x: [2, 2, 3]| {
            Interpolate1dConfig::new().with_output_size(Some(7)).with_mode(InterpolateMode::Linear).init().forward(x)
        };
        "Interpolate2d, nearest": |x: [2, 2, 3, 3]| resize(InterpolateMode::Nearest, x);
        "Interpolate2d, linear": |x: [2, 2, 3, 3]| resize(InterpolateMode::Linear, x);
        "Interpolate2d, cubic": |x: [2, 2, 3, 3]| resize(InterpolateMode::Cubic, x);

        "DeformConv2d, frozen": |x: [1, 3, 2, 2]| {
            let fixed = |shape| random(shape, 5, &x.device());
            let options = burn::tensor::ops::DeformConvOptions::new([1, 1], [0, 0], [1, 1], 1, 1);
            let (image, offsets, weight) = (fixed([1, 2, 3, 3]), fixed([1, 8, 2, 2]), fixed([3, 2, 2, 2]));
            burn::tensor::module::deform_conv2d(image, offsets, weight, None, None, options) * x
        };
    }
}
