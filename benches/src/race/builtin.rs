//! The generated problems of the full-batch races.

use std::fmt;

use burn::tensor::Device;
use clap::ValueEnum;

use crate::dataset::Dataset;
use crate::generated::Generator;
use crate::networks::{Problem, Shape, dense};

/// The rows of a small network's data.
const ROWS: usize = 2048;

/// A generated problem. They run in this order, the quick ones first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Builtin {
    /// Logistic, 50,000×22 like ijcnn1.
    Tall,
    /// Logistic, 300×10,000.
    Wide,
    /// Logistic, 40,000×100, with under 1% of the rows positive.
    Rare,
    /// Logistic, 20,000×100, with feature scales from 0.03 to 30 that are not standardised.
    Unscaled,
    /// A tanh network that fits a smooth function.
    Regression,
    /// Logistic, 6,000×5,000 like gisette, ill-conditioned.
    Dense,
    /// Logistic, 200,000×2,000. `--full-batch` runs it on a hardware GPU only.
    Large,
    /// A small convolutional classifier.
    Cnn,
    /// For a GPU: the function of `regression` on 32,768 rows, by a 3-128-128-128-1 network.
    BigRegression,
}

/// What a [`Builtin`] consists of.
#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub(super) enum Generated {
    /// The training and test sets of a logistic regression.
    Linear([Dataset; 2]),
    Network(Problem),
}

impl Builtin {
    pub(super) fn is_linear(self) -> bool {
        !matches!(self, Self::Regression | Self::Cnn | Self::BigRegression)
    }

    /// The data. A network's is on `device`, with autodiff.
    pub(super) fn generate(self, device: &Device) -> anyhow::Result<Generated> {
        let shape = |rows, features, correlation| Generator {
            rows,
            features,
            correlation,
            bias: 0.0,
            decades: 0.0,
        };
        let device = &device.clone().autodiff();
        let generator = match self {
            Self::Dense => shape(6_000, 5_000, 0.99),
            Self::Tall => shape(50_000, 22, 0.8),
            Self::Wide => shape(300, 10_000, 0.99),
            Self::Rare => Generator { bias: -12.0, ..shape(40_000, 100, 0.9) },
            Self::Unscaled => Generator { decades: 3.0, ..shape(20_000, 100, 0.5) },
            Self::Large => shape(200_000, 2_000, 0.99),
            Self::Regression => return Ok(Generated::Network(Problem::waves(ROWS, device))),
            Self::Cnn => return Ok(Generated::Network(Problem::patterns(ROWS, device))),
            Self::BigRegression => {
                let shapes = dense(&[3, 128, 128, 128, 1], Shape::Tanh);
                let problem = Problem { shapes, ..Problem::waves(32_768, device) };
                return Ok(Generated::Network(problem));
            }
        };
        Ok(Generated::Linear(generator.generate()?))
    }
}

impl fmt::Display for Builtin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}
