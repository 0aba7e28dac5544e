//! A hand-written training loop, with Adam and with each of the two Nyström optimizers.
//!
//! `cargo run --example custom_loop -- --optimizer adam|layer-nystrom|nystrom`

use anyhow::Result;
use basics::data::{Loader, loader};
use basics::model::Model;
use basics::options::{Choice, Options};
use burn::optim::{AdamConfig, GradientsParams};
use burn_nystrom::{LayerNystromConfig, NystromConfig};
use clap::Parser;

fn with_adam(mut model: Model, loader: &Loader, epochs: usize, lr: f64) -> Result<Model> {
    let mut optimizer = AdamConfig::new().init();
    for batch in (0..epochs).flat_map(|_| loader.iter()) {
        let loss = model.loss(batch?);
        let grads = GradientsParams::from_grads(loss.backward(), &model);
        model = optimizer.step(lr, model, grads);
    }
    Ok(model)
}

fn with_layer_nystrom(mut model: Model, loader: &Loader, epochs: usize, lr: f64) -> Result<Model> {
    let mut optimizer = LayerNystromConfig::new().init();
    for batch in (0..epochs).flat_map(|_| loader.iter()) {
        let loss = model.loss(batch?);
        let grads = GradientsParams::from_grads(loss.backward(), &model);
        model = optimizer.step(lr, model, grads);
    }
    Ok(model)
}

fn with_nystrom(mut model: Model, loader: &Loader, epochs: usize, lr: f64) -> Result<Model> {
    let mut optimizer = NystromConfig::new().init();
    for batch in (0..epochs).flat_map(|_| loader.iter()) {
        let loss = optimizer.forward(&model, batch?, Model::loss);
        let grads = GradientsParams::from_grads(loss.backward(), &model);
        model = optimizer.step(lr, &model, grads)?;
    }
    println!("last step: {:#?}", optimizer.report()?);
    Ok(model)
}

fn main() -> Result<()> {
    let options = Options::parse();
    let device = options.backend.device()?;
    device.seed(0);
    let train = match options.optimizer {
        Choice::Adam => with_adam,
        Choice::LayerNystrom => with_layer_nystrom,
        Choice::Nystrom => with_nystrom,
    };
    let autodiff = device.clone().autodiff();
    let model =
        train(Model::new(&autodiff), &loader(512, 1, &autodiff), options.epochs, options.lr)?;
    println!("test accuracy: {:.3}", model.accuracy(&loader(256, 2, &device))?);
    Ok(())
}
