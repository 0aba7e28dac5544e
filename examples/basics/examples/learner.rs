//! Burn's `Learner`, with Adam and with each of the two Nyström optimizers.
//!
//! `cargo run --example learner -- --optimizer adam|layer-nystrom|nystrom`

use anyhow::{Result, bail};
use basics::data::{Loader, StrokeBatch, loader};
use basics::model::Model;
use basics::options::{Choice, Options};
use burn::optim::AdamConfig;
use burn::train::metric::{AccuracyMetric, LossMetric};
use burn::train::{ClassificationOutput, InferenceStep, Learner, LearnerModel};
use burn::train::{LearningResult, SupervisedTraining, TrainStep};
use burn_nystrom::{Diagnostic, LayerNystromConfig, NystromConfig, NystromModel};
use clap::Parser;

fn with_adam(training: SupervisedTraining<Model>, model: Model, lr: f64) -> Result<Model> {
    let learner = Learner::new(model, AdamConfig::new().init(), lr);
    let result = training.launch(learner);
    check(&result)?;
    let model = result.model;
    Ok(model)
}

fn with_layer_nystrom(training: SupervisedTraining<Model>, model: Model, lr: f64) -> Result<Model> {
    let learner = Learner::new(model, LayerNystromConfig::new().init(), lr);
    let result = training.launch(learner);
    check(&result)?;
    let model = result.model;
    Ok(model)
}

fn with_nystrom(
    mut training: SupervisedTraining<NystromModel<Model>>,
    model: Model,
    lr: f64,
) -> Result<Model> {
    let learner = NystromConfig::new().init().into_learner(model, Model::loss, lr);
    // Optional: the optimizer's own metrics.
    for diagnostic in
        [Diagnostic::Damping, Diagnostic::Rank, Diagnostic::TopEigenvalue, Diagnostic::Products]
    {
        training = training.metric_train_numeric(learner.model().metric(diagnostic));
    }
    let result = training.launch(learner);
    check(&result)?;
    let model = result.model.into_inner();
    Ok(model)
}

fn training<M>(
    directory: &std::path::Path,
    loaders: [Loader; 2],
    epochs: usize,
) -> SupervisedTraining<M>
where
    M: LearnerModel
        + TrainStep<Input = StrokeBatch, Output = ClassificationOutput>
        + InferenceStep<Input = StrokeBatch, Output = ClassificationOutput>,
{
    let [train, valid] = loaders;
    SupervisedTraining::new(directory, train, valid)
        .metrics((AccuracyMetric::new(), LossMetric::new()))
        .with_default_checkpointers()
        .num_epochs(epochs)
        .summary()
}

fn check<M>(result: &LearningResult<M>) -> Result<()> {
    match &result.error {
        Some(error) => bail!("training stopped: {error}"),
        None => Ok(()),
    }
}

fn main() -> Result<()> {
    let Options { optimizer, backend, epochs, lr } = Options::parse();
    let device = backend.device()?;
    device.seed(0);
    let directory = tempfile::tempdir()?;
    let loaders = [loader(512, 1, &device), loader(128, 3, &device)];
    let model = Model::new(&device.clone().autodiff());
    let model = match optimizer {
        Choice::Adam => with_adam(training(directory.path(), loaders, epochs), model, lr)?,
        Choice::LayerNystrom => {
            with_layer_nystrom(training(directory.path(), loaders, epochs), model, lr)?
        }
        Choice::Nystrom => with_nystrom(training(directory.path(), loaders, epochs), model, lr)?,
    };
    println!("test accuracy: {:.3}", model.accuracy(&loader(256, 2, &device))?);
    Ok(())
}
