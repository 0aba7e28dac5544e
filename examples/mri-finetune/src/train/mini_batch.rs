//! The mini-batch optimizers, in one hand-written loop.

use anyhow::Result;
use benches::Stepper;
use burn::lr_scheduler::module_lr_scheduler::ModuleLrScheduler;
use burn::module::ParamGroup;
use burn_nystrom::{NystromConfig, Probes, SketchConfig, SketchSize};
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
            let sketch = SketchConfig::new(SketchSize::Count(plan.columns), Probes::Columns);
            let config = NystromConfig::nsgd().with_sketch(sketch).with_seed(fold.seed);
            (Stepper::nystrom(&config.with_refresh_interval(steps_per_epoch)), [0.3, 0.15])
        }
        Method::Adam => (Stepper::adam(), [0.01, 0.0012]),
        Method::Sgd => (Stepper::sgd(), [0.08, 0.04]),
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
            model = optimizer.step(rates, model, batch, P::loss)?;
            let taken = optimizer.products()?;
            products += taken;

            let passes = 1 + plan.product_work * taken;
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
