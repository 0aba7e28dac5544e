//! Training loops as people write them.

use burn::lr_scheduler::module_lr_scheduler::ModuleLrScheduler;
use burn::module::{Module, ParamGroup};
use burn::nn::Linear;
use burn::optim::{MultiGradientsParams, SgdConfig};
use burn::tensor::activation::softplus;

use super::*;
use crate::minibatch::linear;

fn a_cloned_optimizer_goes_its_own_way(device: &Device) {
    let mut optimizer = LayerNystromConfig::new().init();
    let model = train(&mut optimizer, mlp(device), 0..13);
    let mut twin = optimizer.clone();
    let first = train(&mut optimizer, model.clone().fork(&model.devices()[0]), 13..25);
    assert_close(&train(&mut twin, model, 13..25), &first, 0.0);
}

fn groups_have_their_own_rates_and_optimizers(device: &Device) {
    let config = LayerNystromConfig::new();
    let (head, hidden) = (ParamGroup::from_predicate("head"), ParamGroup::from_predicate("hidden"));
    let sgd = SgdConfig::new();
    let ours_first = &mut config.init().with_group(head.clone(), sgd.build(), None);
    let sgd_first = &mut sgd.init().with_group(hidden, config.build(), None);
    assert_close(
        &train(ours_first, mlp(device), 0..12),
        &train(sgd_first, mlp(device), 0..12),
        0.0,
    );

    // The hidden layer's 16 weights come first.
    let moves = |head_rate: f64| {
        let (model, rows) = (mlp(device), rows_on(0, &device.clone().autodiff(), DType::F32));
        let gradients = GradientsParams::from_grads(model.loss(rows).backward(), &model);
        let rates = ModuleLrScheduler::new(RATE).with_group(head.clone(), head_rate).step();
        values(&config.init().step(rates, model, gradients)) - values(&mlp(device))
    };
    let even = moves(RATE);
    let expected = Col::from_fn(21, |index| even[index] * if index < 16 { 1.0 } else { 3.0 });
    assert_near(&moves(3.0 * RATE), &expected, 1e-4);
}

fn a_layer_that_rests_goes_on_as_if_it_had_not(device: &Device) {
    let device = device.clone().autodiff();
    let layers = || [(); 2].map(|()| linear([3, 4], &device, DType::F32));
    let mut optimizer = LayerNystromConfig::new().init();
    let mut model = layers();
    // The second layer sits out the first 30 steps, and the first the rest, after a reload.
    for (layer, seed) in (0..2).flat_map(|layer| (0..30).map(move |seed| (layer, seed))) {
        let loss = model[layer].forward(rows_on(seed, &device, DType::F32).0).square().mean();
        let gradients = GradientsParams::from_grads(loss.backward(), &model);
        model = optimizer.step(RATE, model, gradients);
        optimizer = LayerNystromConfig::new().init().load_record(optimizer.to_record());
    }
    assert_close(&model[1], &model[0], 0.0);
    assert!(values(&model[0]).norm_l2() < 0.8 * values(&layers()[0]).norm_l2());
}

fn a_gan_moves_its_samples_to_the_data(device: &Device) {
    let device = device.clone().autodiff();
    let noise = |seed| tensor(&gaussian(64, 2, seed), &device, DType::F32);
    let config = LayerNystromConfig::new().with_beta_1(0.5);
    let mut players = [[2, 2], [2, 2]].map(|shape| linear(shape, &device, DType::F32));
    let mut optimizers = [config.init(), config.init()];
    let score = |critic: &Linear, samples| critic.forward(samples).sum_dim(1);
    let distance = |generator: &Linear| {
        (generator.forward(noise(0)).mean_dim(0) - 2.0).square().sum().into_scalar::<f32>().sqrt()
    };
    let (first, mut least) = (distance(&players[0]), f32::INFINITY);
    for seed in 0..200 {
        let turn = seed as usize % 2;
        let fake = score(&players[1], players[0].forward(noise(seed)));
        let loss = match turn {
            0 => softplus(-fake, 1.0),
            _ => softplus(fake, 1.0) + softplus(-score(&players[1], noise(seed + 1000) + 2.0), 1.0),
        };
        let gradients = GradientsParams::from_grads(loss.mean().backward(), &players[turn]);
        players[turn] = optimizers[turn].step(0.04, players[turn].clone(), gradients);
        least = least.min(distance(&players[0]));
    }
    assert!(least < 0.25 * first, "from {first} to {least}");
}

on_every_back_end!(
    a_cloned_optimizer_goes_its_own_way,
    groups_have_their_own_rates_and_optimizers,
    a_layer_that_rests_goes_on_as_if_it_had_not,
    a_gan_moves_its_samples_to_the_data,
);

#[cfg(feature = "train")]
fn a_learner_takes_the_same_steps_and_resumes_from_its_checkpoint(device: &Device) {
    use burn::train::{ExecutionStrategy, Learner};

    let (folder, seeds) = (tempfile::tempdir().unwrap(), Vec::from_iter(0..13));
    let training = |epochs| {
        let strategy = ExecutionStrategy::SingleDevice(device.clone().autodiff());
        let training = crate::minibatch::learner::training(folder.path(), &seeds, 1);
        training
            .with_training_strategy(strategy.into())
            .with_default_checkpointers()
            .num_epochs(epochs)
    };
    let learner = || Learner::new(mlp(device), LayerNystromConfig::new().init(), RATE);
    let mut optimizer = LayerNystromConfig::new().init();
    let by_hand = train(&mut optimizer, mlp(device), 0..13);
    assert_close(&training(1).launch(learner()).model, &by_hand, 0.0);
    let resumed = training(2).checkpoint(1).launch(learner()).model;
    assert_close(&resumed, &train(&mut optimizer, by_hand, 0..13), 0.0);
}

#[cfg(feature = "train")]
on_every_back_end!(a_learner_takes_the_same_steps_and_resumes_from_its_checkpoint);

#[test]
fn gradients_from_two_devices_step_as_their_sum() {
    let devices =
        [Device::flex(), support::Backend::Ndarray.device().unwrap()].map(Device::autodiff);
    let mut optimizers = [(); 2].map(|()| LayerNystromConfig::new().init());
    let (mut shared, mut alone) = (Mlp::new(), Mlp::new());
    for seed in 0..24 {
        let gradients = devices.each_ref().map(|device| {
            let fork = shared.clone().fork(device);
            let loss = fork.loss(rows_on(seed, device, DType::F32));
            (GradientsParams::from_grads(loss.backward(), &fork), device.clone())
        });
        let gradients = MultiGradientsParams { grads: gradients.into() };
        shared = optimizers[0].step_multi(RATE, shared, gradients);
        alone = train(&mut optimizers[1], alone, seed..seed + 1);
    }
    // Twice the gradient gives the same step.
    assert_close(&shared, &alone, 1e-3);
}
