//! A kernel classifier on the head's features, fitted from their Nyström summary.

use anyhow::Result;
use burn::tensor::Tensor;
use burn_nystrom_kernel::{LandmarksConfig, RidgeConfig, SummaryConfig};

use super::Fold;
use super::problem::{Probe, Problem};
use super::watch::{Training, Watch};

const MAX_LANDMARKS: usize = 256;
const PENALTY: f64 = 0.1;

/// Ridge regression of the one-hot labels on Gaussian kernel features. Returns the test images'
/// responses. The landmarks and the bandwidth come from the training images alone.
pub fn train(fold: &Fold<'_>, probe: &Probe, watch: Watch<'_>) -> Result<(Tensor<2>, Training)> {
    let (inputs, targets) = probe.batch(fold.features, fold.train);
    let count = (fold.train.len() / 3).clamp(1, MAX_LANDMARKS);
    let landmarks = LandmarksConfig::new(count).with_seed(fold.seed).init(&inputs)?;
    let summary = SummaryConfig::new().summarize(&landmarks, &inputs, &targets)?;
    let model = RidgeConfig::new(PENALTY).fit(&summary)?;
    let training = watch.stop(model.score(&inputs, &targets)?.mean_squared_error, 0);
    Ok((model.predict(&probe.batch(fold.features, fold.test).0)?.response, training))
}
