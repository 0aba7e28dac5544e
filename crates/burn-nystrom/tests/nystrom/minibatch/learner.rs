//! Training under Burn's `Learner`.

use std::path::Path;
use std::sync::Arc;

use burn::data::dataloader::{DataLoader, DataLoaderBuilder, DataLoaderIterator};
use burn::data::dataloader::{Progress, batcher::Batcher};
use burn::data::dataset::InMemDataset;
use burn::lr_scheduler::module_lr_scheduler::ModuleLearningRate;
use burn::module::ParamGroup;
use burn::optim::AdamConfig;
use burn::train::{ExecutionStrategy, InferenceStep, Learner, LearnerModel, LearnerSummary};
use burn::train::{FileApplicationLoggerInstaller, metric::LossMetric};
use burn::train::{MultiDeviceOptim, RegressionOutput, SupervisedTraining, TrainOutput, TrainStep};
use burn_nystrom::{Diagnostic, NystromModel};
use support::Backend;

use super::*;

/// The item whose rows hold NaN.
const BAD: u64 = 1000;

impl TrainStep for Mlp {
    type Input = Rows;
    type Output = RegressionOutput;

    fn step(&self, rows: Rows) -> TrainOutput<RegressionOutput> {
        let item = InferenceStep::step(self, rows);
        TrainOutput::new(self, item.loss.backward(), item)
    }

    /// Caps a weight after each step, as users' overrides do. No other test comes near the cap.
    fn optimize(
        self,
        optimizer: &mut ModuleOptimizer,
        rates: ModuleLearningRate,
        grads: GradientsParams,
    ) -> Self {
        let mut model = optimizer.step(rates, self, grads);
        model.head.weight = model.head.weight.map(|it| it.clamp_max(10.0).detach().require_grad());
        model
    }
}

impl InferenceStep for Mlp {
    type Input = Rows;
    type Output = RegressionOutput;

    fn step(&self, rows: Rows) -> RegressionOutput {
        RegressionOutput::new(self.loss(rows.clone()), self.forward(rows.0), rows.1)
    }
}

/// Joins the `rows` of the seeds that are its items.
struct Join;

impl Batcher<u64, Rows> for Join {
    fn batch(&self, seeds: Vec<u64>, device: &Device) -> Rows {
        let parts = seeds.iter().map(|&seed| rows_on(seed, device, DType::F32));
        let (inputs, targets): (Vec<_>, Vec<_>) = parts.unzip();
        let factor = if seeds.contains(&BAD) { f32::NAN } else { 1.0 };
        (Tensor::cat(inputs, 0) * factor, Tensor::cat(targets, 0))
    }
}

fn loader(seeds: &[u64], batch_size: usize) -> Arc<dyn DataLoader<Rows>> {
    let builder = DataLoaderBuilder::new(Join).batch_size(batch_size).set_device(device());
    builder.build(InMemDataset::new(seeds.to_vec()))
}

/// A model that a `Learner` trains on [`Rows`].
pub trait Regressor:
    LearnerModel
    + TrainStep<Input = Rows, Output = RegressionOutput>
    + InferenceStep<Input = Rows, Output = RegressionOutput>
{
}
impl Regressor for Mlp {}
impl Regressor for NystromModel<Mlp> {}

pub fn training<M: Regressor>(
    directory: &Path,
    seeds: &[u64],
    batch_size: usize,
) -> SupervisedTraining<M> {
    training_on(directory, loader(seeds, batch_size))
}

fn training_on<M: Regressor>(
    directory: &Path,
    batches: Arc<dyn DataLoader<Rows>>,
) -> SupervisedTraining<M> {
    SupervisedTraining::new(directory, batches, loader(&[99], 1))
        .with_application_logger(None)
        .metrics((LossMetric::new(),))
}

type Training = SupervisedTraining<NystromModel<Mlp>>;

fn launch(training: Training, learner: Learner<NystromModel<Mlp>>) -> Mlp {
    let result = training.launch(learner);
    assert!(result.error.is_none(), "{:?}", result.error);
    result.model.into_inner()
}

/// Trains a new model on batches of `batch_size` of the `seeds`.
fn fit(
    config: &NystromConfig,
    seeds: &[u64],
    batch_size: usize,
    setup: impl Fn(Training) -> Training,
) -> Mlp {
    let directory = tempfile::tempdir().unwrap();
    let learner = config.init().into_learner(Mlp::new(), Mlp::loss, RATE);
    launch(setup(training(directory.path(), seeds, batch_size)), learner)
}

#[test]
fn it_takes_the_steps_of_a_hand_written_loop_and_skips_a_bad_batch() {
    for config in configs() {
        let expected = train(&mut config.init(), Mlp::new(), Mlp::loss, 0..6);
        assert_eq!(values(&fit(&config, &[0, 1, 2, BAD, 3, 4, 5], 1, |it| it)), values(&expected));
    }
}

#[test]
fn the_models_own_optimize_still_runs() {
    let mut model = Mlp::new();
    model.head.weight = Param::from_tensor(Tensor::full([4, 1], 20.0, &device()));
    let mut learner = NystromConfig::new().init().into_learner(model, Mlp::loss, RATE);
    let output = learner.train_step(rows(0));
    learner.optimizer_step(output.grads);
    assert_eq!(values(&learner.model().head.weight), Col::full(4, 10.0));
}

#[test]
fn metrics_hold_the_reports_of_their_epoch() {
    let config = &configs()[0];
    let directory = tempfile::tempdir().unwrap();
    let learner = config.init().into_learner(Mlp::new(), Mlp::loss, RATE);
    let names = ["Damping", "Sketch Rank", "Top Eigenvalue", "Curvature Products", "Skipped Steps"];
    let diagnostics = [
        Diagnostic::Damping,
        Diagnostic::Rank,
        Diagnostic::TopEigenvalue,
        Diagnostic::Products,
        Diagnostic::SkippedSteps,
    ];
    // Each epoch has three good steps of two batches, and a bad one.
    let mut training = training(directory.path(), &[0, 0, 1, 1, BAD, 5, 2, 2], 1);
    for diagnostic in diagnostics {
        training = training.metric_train_numeric(learner.model().metric(diagnostic));
    }
    launch(training.grads_accumulation(2).num_epochs(2), learner);

    let summary = LearnerSummary::new(directory.path(), &names).unwrap();
    let (mut optimizer, mut model) = (config.init(), Mlp::new());
    for epoch in 0..2 {
        let mut expected = [0.0, 0.0, 0.0, 0.0, 1.0];
        for seed in 0..3 {
            model = train(&mut optimizer, model, Mlp::loss, seed..seed + 1);
            let it = optimizer.report().unwrap();
            let figures = [it.damping, it.rank as f64, it.top_eigenvalue, 2.0 * it.products as f64];
            expected.iter_mut().zip(figures).for_each(|(mean, figure)| *mean += figure / 3.0);
        }
        for (name, expected) in names.into_iter().zip(expected) {
            let metric = summary.metrics.train.iter().find(|metric| metric.name == name).unwrap();
            let found = metric.entries[epoch].value;
            assert!((found / expected - 1.0).abs() < 1e-3, "{name}: {found}, not {expected}");
        }
    }
}

#[test]
fn its_checkpoints_resume_the_run_and_load_into_the_plain_model() {
    for config in configs() {
        let directory = tempfile::tempdir().unwrap();
        let run = |setup: fn(Training) -> Training| {
            let group = ParamGroup::from_path("head.bias");
            let optimizer = config.init().with_group(group, AdamConfig::new().build(), None);
            let training = training(directory.path(), &[0, 1, 2], 1).with_default_checkpointers();
            launch(
                setup(training.num_epochs(3)),
                optimizer.into_learner(Mlp::new(), Mlp::loss, RATE),
            )
        };
        let unbroken = run(|it| it);
        assert_ne!(values(&unbroken.head.bias), values(&Mlp::new().head.bias));
        let saved = Mlp::new().load_file(directory.path().join("checkpoint/model-3.bpk"));
        assert_eq!(values(&saved), values(&unbroken));
        assert_eq!(values(&run(|it| it.checkpoint(2))), values(&unbroken));
    }
}

#[test]
#[should_panic(expected = "another kind of optimizer saved it")]
fn a_checkpoint_of_adam_stops_the_run() {
    let directory = tempfile::tempdir().unwrap();
    let adam = Learner::new(Mlp::new(), AdamConfig::new().init(), RATE);
    training(directory.path(), &[0], 1).with_default_checkpointers().launch(adam);
    let resumed = training(directory.path(), &[0], 1).with_default_checkpointers().checkpoint(1);
    let learner = NystromConfig::new().init().into_learner(Mlp::new(), Mlp::loss, RATE);
    launch(resumed.num_epochs(2), learner);
}

#[test]
fn accumulation_and_several_devices_step_as_one_large_batch_does() {
    let seeds = [0, 1, 2, 3];
    for config in configs() {
        let large = fit(&config, &seeds, 4, |it| it.num_epochs(6));
        assert_close(
            &fit(&config, &seeds, 1, |it| it.num_epochs(6).grads_accumulation(4)),
            &large,
            1e-4,
        );
        for second in [Backend::Cpu, Backend::Ndarray] {
            for placement in [MultiDeviceOptim::OptimMainDevice, MultiDeviceOptim::OptimSharded] {
                let found = fit(&config, &seeds, 1, |it| {
                    let devices = vec![device(), second.device().unwrap()];
                    let strategy = ExecutionStrategy::multi(devices, placement);
                    it.num_epochs(6).grads_accumulation(2).with_training_strategy(strategy.into())
                });
                assert_close(&found, &large, 1e-4);
            }
        }
    }
}

#[test]
fn batches_whose_gradients_burn_throws_away_do_not_count() {
    // This loader leaves out its last batch, so Burn never sees it complete.
    struct DropLast(Arc<dyn DataLoader<Rows>>);
    struct Short<'a>(Box<dyn DataLoaderIterator<Rows> + 'a>);
    impl Iterator for Short<'_> {
        type Item = <Box<dyn DataLoaderIterator<Rows>> as Iterator>::Item;
        fn next(&mut self) -> Option<Self::Item> {
            self.0.next().filter(|_| !self.0.progress().is_completed())
        }
    }
    impl DataLoaderIterator<Rows> for Short<'_> {
        fn progress(&self) -> Progress {
            self.0.progress()
        }
    }
    impl DataLoader<Rows> for DropLast {
        fn iter<'a>(&'a self) -> Box<dyn DataLoaderIterator<Rows> + 'a> {
            Box::new(Short(self.0.iter()))
        }
        fn num_items(&self) -> usize {
            self.0.num_items()
        }
        fn to_device(&self, device: &Device) -> Arc<dyn DataLoader<Rows>> {
            Arc::new(Self(self.0.to_device(device)))
        }
        fn slice(&self, start: usize, end: usize) -> Arc<dyn DataLoader<Rows>> {
            Arc::new(Self(self.0.slice(start, end)))
        }
    }

    for config in configs() {
        let directory = tempfile::tempdir().unwrap();
        let loader = Arc::new(DropLast(loader(&[0, 1, 2, 3], 1)));
        let training = training_on(directory.path(), loader).num_epochs(6).grads_accumulation(2);
        let found = launch(training, config.init().into_learner(Mlp::new(), Mlp::loss, RATE));
        assert_close(&found, &fit(&config, &[0, 1], 2, |it| it.num_epochs(6)), 1e-4);
    }
}

#[test]
fn a_cloned_learner_keeps_its_own_state() {
    let config = NystromConfig::new().with_automatic_rate(true);
    let learner = config.init().into_learner(Mlp::new(), Mlp::loss, 1.0);
    let [first, second] = [learner.clone(), learner].map(|learner| {
        let directory = tempfile::tempdir().unwrap();
        launch(training(directory.path(), &[0, 1, 2, 3], 1).num_epochs(10), learner)
    });
    assert_eq!(values(&second), values(&first));
}

#[test]
fn a_loss_that_is_a_multiple_of_the_train_steps_is_harmless() {
    let seeds = [0, 1, 2, 3, 4, 5];
    for (config, factor) in configs().iter().flat_map(|it| [(it, 1e3), (it, 1e-3)]) {
        let directory = tempfile::tempdir().unwrap();
        let loss = move |model: &Mlp, rows| model.loss(rows) * factor;
        let learner = config.init().into_learner(Mlp::new(), loss, RATE);
        let found = launch(training(directory.path(), &seeds, 1), learner);
        assert_close(&found, &fit(config, &seeds, 1, |it| it), 1e-3);
    }
}

#[test]
fn the_loss_may_be_the_models_own_output_and_the_state_a_loaded_one() {
    let (config, directory) = (&configs()[0], tempfile::tempdir().unwrap());
    let mut optimizer = config.init();
    let model = train(&mut optimizer, Mlp::new(), Mlp::loss, 0..3);
    let learner = optimizer.into_learner(model, <Mlp as InferenceStep>::step, RATE);
    let found = launch(training(directory.path(), &[3, 4, 5], 1), learner);
    assert_eq!(values(&found), values(&train(&mut config.init(), Mlp::new(), Mlp::loss, 0..6)));
}

#[test]
fn a_loss_that_moves_its_batch_does_not_set_off_the_learners_panic_hook() {
    if argument().is_none() {
        return assert_eq!(spawn("train"), "");
    }
    // An earlier recording must not have decided whose hook comes first.
    burn_nystrom::minimize(Mlp::new(), &rows(0), Mlp::loss).unwrap();
    let loss = |model: &Mlp, (inputs, targets): Rows| {
        model.loss((inputs.to_device(&model.devices()[0]), targets))
    };
    let directory = tempfile::tempdir().unwrap();
    let logger = FileApplicationLoggerInstaller::new(directory.path().join("experiment.log"));
    let training = training(directory.path(), &[0, 1, 2, 3, 4], 1)
        .with_application_logger(Some(Box::new(logger)));
    launch(
        training,
        configs()[0].clone().with_require_curvature(true).init().into_learner(
            Mlp::new(),
            loss,
            RATE,
        ),
    );
    let log = std::fs::read_to_string(directory.path().join("experiment.log")).unwrap();
    assert!(log.contains("Iteration 5") && !log.contains("PANIC"), "{log}");
}

#[test]
#[should_panic(expected = "100 steps in a row failed")]
fn a_run_of_bad_batches_stops_the_run() {
    fit(&NystromConfig::new(), &[BAD; 100], 1, |it| it);
}

#[test]
#[ignore = "needs a WGPU adapter"]
#[should_panic(expected = "distributed data-parallel training is not supported")]
fn ddp_on_wgpu_is_refused_with_the_reason() {
    let model = Mlp::on(&Backend::Wgpu.device().unwrap().autodiff(), DType::F32);
    let mut learner = NystromConfig::new().init().into_learner(model, Mlp::loss, RATE);
    // Each of DDP's workers begins so. On the CPU back ends, Burn itself refuses.
    learner.grad_sharded();
    learner.train_step(rows(0));
}
