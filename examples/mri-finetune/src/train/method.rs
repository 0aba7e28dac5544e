//! The stages, and the optimizers that each compares.

use std::fmt;

use clap::ValueEnum;
use serde::Serialize;

/// What is trained.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// Logistic regression on the pretrained features.
    Head,
    /// The head together with the backbone's last convolutions.
    Finetune,
}

/// What trains it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Newton's method on the whole Hessian (head only).
    Newton,
    /// Gradient descent (head only).
    Gd,
    /// L-BFGS (head only).
    Lbfgs,
    /// The published Nyström gradient descent, damped by the root of the gradient's norm (head only).
    Ngd,
    /// The same, damped by the norm (head only).
    Ngd1,
    /// The same, damped by the squared norm (head only).
    Ngd2,
    /// The published mini-batch method, on sampled Hessian columns.
    Nsgd,
    /// This project's full-batch default.
    Nystrom,
    /// Burn's Adam.
    Adam,
    /// Burn's SGD, with momentum.
    Sgd,
    /// Ridge regression on a Nyström summary of a Gaussian kernel (head only).
    Kernel,
}

impl Stage {
    /// The optimizers that this stage compares.
    pub fn methods(self) -> &'static [Method] {
        match self {
            Self::Head => Method::value_variants(),
            Self::Finetune => &[Method::Nsgd, Method::Nystrom, Method::Adam, Method::Sgd],
        }
    }

    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Head => "a classifier on frozen features",
            Self::Finetune => "the backbone's last layers train too, at equal work",
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}
