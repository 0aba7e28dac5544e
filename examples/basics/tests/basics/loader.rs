//! One of Burn's data loaders as the data of a full-batch fit.

use basics::data::{SIDE, StrokeBatch, loader};
use burn::nn::{Initializer, Linear, LinearConfig};
use burn::tensor::{Device, Tensor};
use burn_nystrom::{Stream, minimize};

#[test]
fn a_shuffling_loader_gives_the_fit_of_all_its_rows() {
    let device = Device::flex().autodiff();
    let loader = loader(80, 1, &device);
    let model = LinearConfig::new(SIDE, 1).with_initializer(Initializer::Zeros).init(&device);
    let loss = |model: &Linear, StrokeBatch { images, targets }| {
        (model.forward(images).mean_dim(1).flatten(0, 2) - targets.float()).square().mean()
    };
    let streamed = minimize(model.clone(), &Stream(|| loader.iter()), loss).unwrap();

    let (images, targets) =
        loader.iter().map(Result::unwrap).map(|it| (it.images, it.targets)).unzip();
    let all = StrokeBatch { images: Tensor::cat(images, 0), targets: Tensor::cat(targets, 0) };
    let whole = minimize(model, &all, loss).unwrap();
    assert!(
        (streamed.loss / whole.loss - 1.0).abs() < 1e-4,
        "{} for {}",
        streamed.loss,
        whole.loss
    );
}
