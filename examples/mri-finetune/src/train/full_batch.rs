//! The full-batch optimizers.

use std::ops::ControlFlow;

use anyhow::Result;
use benches::baselines::{self, Baseline, Progress};
use burn_curvature::Stream;
use burn_nystrom::MinimizerConfig;
use rand::{SeedableRng, rngs::ChaCha8Rng, seq::IndexedRandom};

use super::problem::{Anchored, BLOCK, Probe, Problem};
use super::watch::{Training, Watch};
use super::{Fold, Method};

/// The head's fit ends within this share of the way from the first loss to the minimum.
const GAP: f64 = 1e-5;
/// Or after this many steps.
const MAX_STEPS: usize = 1000;
/// Fine-tuning sketches the Hessian on an eighth of the images, and at most this many. On all of
/// them, a short run could not afford a sketch.
const MAX_SAMPLE: usize = 32;

/// Fine-tunes with the default optimizer and no settings but a budget.
pub fn finetune(
    fold: &Fold<'_>,
    model: Anchored,
    mut watch: Watch<'_>,
) -> Result<(Anchored, Training)> {
    // The first block stays in memory; a larger training set streams the rest from disk.
    let (resident, rest) = fold.train.split_at(BLOCK.min(fold.train.len()));
    let batch = |rows| model.batch(fold.features, rows);
    let resident = batch(resident);
    let data = Stream(|| [resident.clone()].into_iter().chain(rest.chunks(BLOCK).map(batch)));

    let mut rng = ChaCha8Rng::seed_from_u64(fold.seed);
    let size = fold.train.len().div_ceil(8).min(MAX_SAMPLE);
    let sample: Vec<_> = fold.train.sample(&mut rng, size).copied().collect();
    let sample = model.batch(fold.features, &sample);

    let solution = MinimizerConfig::new()
        .with_budget(Some(fold.work))
        .with_seed(fold.seed)
        .init()
        .observe(|step| {
            watch.advance(step.counts.work, fold.work);
            watch.record(|| step.loss);
            ControlFlow::Continue(())
        })
        .minimize_with_sample(model.clone(), &data, &sample, Anchored::loss)?;
    Ok((solution.model, watch.stop(solution.loss, solution.counts.products)))
}

/// The least loss that the head can reach.
pub fn minimum(fold: &Fold<'_>, model: Probe) -> Result<f64> {
    let batch = model.batch(fold.features, fold.train);
    let config = MinimizerConfig::new().with_tolerance(1e-4);
    Ok(config.init().minimize(model, &batch, Probe::loss)?.loss)
}

/// Fits the head until its loss is all but `minimum`, so that times compare like with like.
pub fn head(
    fold: &Fold<'_>,
    method: Method,
    model: Probe,
    minimum: f64,
    mut watch: Watch<'_>,
) -> Result<(Probe, Training)> {
    let batch = model.batch(fold.features, fold.train);
    let mut loss = (fold.features.classes as f64).ln();
    let (goal, mut steps, mut products) = (minimum + GAP * (loss - minimum), 0, 0);
    let observer = &mut |progress: Progress| {
        (loss, steps, products) = (progress.loss, steps + 1, progress.products);
        watch.advance(steps as f64, MAX_STEPS as f64);
        watch.record(|| loss);
        if loss <= goal || steps == MAX_STEPS {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    };

    let model = match Solver::of(method) {
        Solver::Baseline(baseline) => baseline.minimize(model, &batch, Probe::loss, observer)?,
        Solver::Ours(config) => {
            baselines::minimize(&config.with_seed(fold.seed), model, &batch, Probe::loss, observer)?
        }
    };
    Ok((model, watch.stop(loss, products)))
}

enum Solver {
    Baseline(Baseline),
    Ours(Box<MinimizerConfig>),
}

impl Solver {
    fn of(method: Method) -> Self {
        let ours = |config| Self::Ours(Box::new(config));
        match method {
            Method::Newton => Self::Baseline(Baseline::Newton),
            Method::Gd => Self::Baseline(Baseline::GradientDescent),
            Method::Lbfgs => Self::Baseline(Baseline::Lbfgs(100)),
            Method::Ngd => ours(MinimizerConfig::ngd()),
            Method::Ngd1 => ours(MinimizerConfig::ngd1()),
            Method::Ngd2 => ours(MinimizerConfig::ngd2()),
            Method::Nystrom => ours(MinimizerConfig::new()),
            _ => unreachable!("{method} is no full-batch optimizer"),
        }
    }
}
