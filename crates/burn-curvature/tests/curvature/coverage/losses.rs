//! The losses of `burn::nn`.

use super::{Case, cases};
use crate::oracle::indices;
use burn::nn::loss::Reduction::Mean;
use burn::nn::loss::*;
use burn::tensor::activation::{log_softmax, sigmoid, softmax};
use burn::tensor::{Int, Tensor};

/// A class below `classes` for each row of `like`.
fn labels<const D: usize>(like: &Tensor<D>, classes: usize) -> Tensor<1, Int> {
    indices([like.dims()[0]], classes, &like.device())
}

fn signs(like: &Tensor<1>) -> Tensor<1> {
    (labels(like, 2) * 2 - 1).float()
}

fn cross_entropy(config: CrossEntropyLossConfig, x: Tensor<2>) -> Tensor<1> {
    config.init(&x.device()).forward(x.clone(), labels(&x, 3))
}

fn binary(config: BinaryCrossEntropyLossConfig, x: Tensor<1>) -> Tensor<1> {
    config.init(&x.device()).forward(x.clone(), labels(&x, 2))
}

/// Targets for two sequences of four steps, and the lengths of both.
fn alignment<const D: usize>(like: &Tensor<D>) -> (Tensor<2, Int>, [Tensor<1, Int>; 2]) {
    let device = like.device();
    let lengths = [[4, 3], [2, 1]].map(|lengths| Tensor::from_ints(lengths, &device));
    (Tensor::from_ints([[1, 2], [2, 1]], &device), lengths)
}

pub fn all() -> Vec<Case> {
    cases! {
        "CrossEntropyLoss": |x: [6, 3]| cross_entropy(CrossEntropyLossConfig::new(), x);
        "CrossEntropyLoss, weighted and padded": |x: [6, 3]| {
            let weighted = CrossEntropyLossConfig::new().with_weights(Some(vec![1.0, 2.0, 0.5]));
            cross_entropy(weighted.with_pad_tokens(Some(vec![1])), x)
        };
        "CrossEntropyLoss, smoothed": |x: [6, 3]| cross_entropy(CrossEntropyLossConfig::new().with_smoothing(Some(0.1)), x);
        "CrossEntropyLoss on probabilities": |x: [6, 3]| cross_entropy(CrossEntropyLossConfig::new().with_logits(false), softmax(x, 1));
        "BinaryCrossEntropyLoss": |x: [6]| binary(BinaryCrossEntropyLossConfig::new(), sigmoid(x));
        "BinaryCrossEntropyLoss on logits": |x: [6]| {
            let weighted = BinaryCrossEntropyLossConfig::new().with_weights(Some(vec![1.0, 2.0]));
            binary(weighted.with_logits(true).with_smoothing(Some(0.1)), x)
        };
        "CosineEmbeddingLoss": |x: [6, 3], y: [6, 3]| CosineEmbeddingLossConfig::new().init().forward(x.clone(), y, labels(&x, 2) * 2 - 1);
        "GaussianNLLLoss": |x: [6], y: [6], z: [6]| GaussianNLLLossConfig::new().init().forward(x, y, z.exp(), Mean);
        "HingeEmbeddingLoss": |x: [6]| HingeEmbeddingLossConfig::new().init().forward(x.clone() * 2.0, signs(&x), Mean);
        "HuberLoss": |x: [6], y: [6]| HuberLossConfig::new(0.5).init().forward(x, y, Mean);
        "KLDivLoss": |x: [4, 3], y: [4, 3]| KLDivLossConfig::new().init().forward(log_softmax(x, 1), softmax(y, 1), Mean);
        "LpLoss": |x: [6], y: [6]| LpLossConfig::new(2.5).init().forward(x, y, Mean);
        "MarginRankingLoss": |x: [6], y: [6]| MarginRankingLossConfig::new().init().forward(x.clone(), y, signs(&x), Mean);
        "MseLoss": |x: [6], y: [6]| MseLoss::new().forward(x, y, Mean);
        "MultiMarginLoss": |x: [6, 3]| MultiMarginLossConfig::new().init().forward(x.clone(), labels(&x, 3), Mean);
        "SmoothL1Loss": |x: [6], y: [6]| SmoothL1LossConfig::new().init().forward(x * 2.0, y);
        "SoftMarginLoss": |x: [6]| SoftMarginLoss::new().forward(x.clone(), signs(&x), Mean);
        "TripletMarginLoss": |x: [4, 3], y: [4, 3], z: [4, 3]| TripletMarginLossConfig::new().init().forward(x, y, z, Mean);
        "PoissonNllLoss": |x: [6]| PoissonNllLossConfig::new().init().forward(x.clone(), labels(&x, 4).float(), Mean);
        "CTCLoss": |x: [4, 2, 3]| {
            let (targets, [steps, lengths]) = alignment(&x);
            CTCLossConfig::new().init().forward(log_softmax(x, 2), targets, steps, lengths)
        };
        "RNNTLoss": |x: [2, 4, 3, 3]| {
            let (targets, [steps, lengths]) = alignment(&x);
            RNNTLossConfig::new().init().forward(x, targets, steps, lengths)
        };
    }
}
