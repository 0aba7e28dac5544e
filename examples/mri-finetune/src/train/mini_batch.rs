//! The mini-batch optimizers, in one hand-written loop.

use anyhow::Result;
use burn::lr_scheduler::module_lr_scheduler::ModuleLrScheduler;
use burn::module::ParamGroup;
use burn::optim::momentum::MomentumConfig;
use burn::optim::{AdamConfig, GradientsParams, ModuleOptimizer, SgdConfig};
use burn_nystrom::{NystromConfig, NystromOptimizer, SketchConfig, SketchSize};
use rand::{SeedableRng, rngs::ChaCha8Rng, seq::SliceRandom};

use super::problem::Problem;
use super::watch::{Training, Watch};
use super::{Fold, Method, Stage};

const BATCH: usize = 32;

/// What differs between the stages.
struct Plan {
    /// In passes over the training images.
    work: f64,
    /// What a curvature product on a batch is charged, in gradients on that batch.
    product_work: usize,
    /// How often the loss on all of them is measured for the figure.
    checks: usize,
    /// The Hessian columns in each of NSGD's sketches.
    columns: usize,
}

enum Optimizer {
    Nystrom(Box<NystromOptimizer>),
    Burn(ModuleOptimizer),
}

/// Trains until the work is spent, with rates that fall linearly to zero.
pub fn train<P: Problem>(
    fold: &Fold<'_>,
    stage: Stage,
    method: Method,
    mut model: P,
    mut watch: Watch<'_>,
) -> Result<(P, Training)> {
    let plan = match stage {
        Stage::Head => Plan { work: 100.0, product_work: 0, checks: 25, columns: 50 },
        Stage::Finetune => Plan { work: fold.work, product_work: 2, checks: 5, columns: 2 },
    };
    let mut rows = fold.train.to_vec();
    let (count, steps_per_epoch) = (rows.len() as f64, rows.len().div_ceil(BATCH));
    // On one split of the MRI set, fine-tuning ends higher with either rate halved or doubled.
    let (mut optimizer, [head_rate, backbone_rate]) = match method {
        Method::Nsgd => {
            let sketch = SketchConfig::new().with_size(SketchSize::Count(plan.columns));
            let config = NystromConfig::nsgd().with_sketch(sketch).with_seed(fold.seed);
            let optimizer = config.with_refresh_interval(steps_per_epoch).init();
            (Optimizer::Nystrom(Box::new(optimizer)), [0.3, 0.15])
        }
        Method::Adam => (Optimizer::Burn(AdamConfig::new().init()), [0.01, 0.0012]),
        Method::Sgd => {
            let momentum = MomentumConfig::new().with_dampening(0.0);
            (Optimizer::Burn(SgdConfig::new().with_momentum(Some(momentum)).init()), [0.08, 0.04])
        }
        _ => unreachable!("{method} is no mini-batch optimizer"),
    };

    let mut rng = ChaCha8Rng::seed_from_u64(fold.seed);
    let (mut work, mut checks, mut loss, mut products) = (0.0, 0, f64::NAN, 0);
    while work < plan.work {
        rows.shuffle(&mut rng);
        for rows in rows.chunks(rows.len().div_ceil(steps_per_epoch)) {
            let left = 1.0 - work / plan.work;
            let rates = ModuleLrScheduler::new(head_rate * left)
                .with_group(ParamGroup::from_predicate("layers"), backbone_rate * left)
                .step();
            let batch = model.batch(fold.features, rows);
            let mut passes = 1;
            model = match &mut optimizer {
                Optimizer::Nystrom(optimizer) => {
                    let loss = optimizer.forward(&model, batch, P::loss);
                    let gradients = GradientsParams::from_grads(loss.backward(), &model);
                    let model = optimizer.step(rates, &model, gradients)?;
                    let taken = optimizer.report()?.products;
                    products += taken;
                    passes += plan.product_work * taken;
                    model
                }
                Optimizer::Burn(optimizer) => {
                    let loss = model.loss(batch);
                    let gradients = GradientsParams::from_grads(loss.backward(), &model);
                    optimizer.step(rates, model, gradients)
                }
            };

            work += (passes * rows.len()) as f64 / count;
            watch.advance(work, plan.work);
            let due = (work / plan.work * plan.checks as f64) as usize;
            if due > checks {
                checks = due;
                fold.features.device.sync()?;
                watch.record(|| {
                    loss = model.measure(fold.features, fold.train);
                    loss
                });
            }
            if work >= plan.work {
                break;
            }
        }
    }
    Ok((model, watch.stop(loss, products)))
}
