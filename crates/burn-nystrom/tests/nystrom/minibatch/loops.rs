//! Training loops as people write them.

use std::cell::{Cell, RefCell};

use burn::module::Initializer;
use burn::nn::loss::{CrossEntropyLoss, CrossEntropyLossConfig};
use burn::nn::{Dropout, DropoutConfig, Lstm, LstmConfig, LstmState};
use burn::tensor::Int;
use burn::tensor::activation::log_softmax;
use burn_nystrom::{Error, Fixed, LayerNystromConfig};

use super::models::Normalized;
use super::*;

/// A sketch on every other step, and an error if it cannot be taken.
fn strict() -> NystromOptimizer {
    every(2, with_size(NystromConfig::new(), 6)).with_require_curvature(true).init()
}

fn descend<M: Module>(optimizer: &mut NystromOptimizer, model: &M, loss: Tensor<1>) -> M {
    optimizer.step(RATE, model, GradientsParams::from_grads(loss.backward(), model)).unwrap()
}

#[test]
fn predictions_come_back_with_the_loss_from_the_one_forward_pass() {
    let (mut optimizer, mut model) = (strict(), Mlp::new());
    let (real_passes, kept) = (Cell::new(0), RefCell::new(None));
    for seed in 0..4 {
        let expected = column(model.forward(rows(seed).0));
        let (loss, predictions) =
            optimizer.forward(&model, rows(seed), |model, (inputs, targets)| {
                real_passes.set(real_passes.get() + usize::from(inputs.device() == device()));
                let predictions = model.forward(inputs);
                kept.replace(Some(predictions.clone()));
                (squared_error(predictions.clone(), targets), predictions)
            });
        model = descend(&mut optimizer, &model, loss);
        assert_eq!(
            [column(predictions), column(kept.take().unwrap())],
            [expected.clone(), expected]
        );
    }
    assert_eq!(real_passes.get(), 4);
    assert_eq!(values(&model), values(&train(&mut strict(), Mlp::new(), Mlp::loss, 0..4)));
}

#[test]
fn a_hidden_state_is_carried_from_batch_to_batch() {
    fn loss(
        lstm: &Lstm,
        ((inputs, targets), state): (Rows, Option<LstmState<2>>),
    ) -> (Tensor<1>, LstmState<2>) {
        let (_, state) = lstm.forward(inputs.unsqueeze_dim(2), state);
        (squared_error(state.hidden.clone().sum_dim(1), targets), state)
    }
    let config = LstmConfig::new(1, 3, true).with_initializer(Initializer::Constant { value: 0.2 });
    let (mut optimizer, mut lstm, mut state) = (strict(), config.init(&device()), None);
    for seed in 0..5 {
        let expected = loss(&lstm, (rows(seed), state.clone())).1;
        let (loss, next) = optimizer.forward(&lstm, (rows(seed), state), loss);
        lstm = descend(&mut optimizer, &lstm, loss);
        assert_eq!(column(next.cell.clone()), column(expected.cell));
        state = Some(LstmState::new(next.cell.detach(), next.hidden.detach()));
    }
    assert!(optimizer.report().unwrap().rank > 0);
}

#[test]
fn a_second_network_in_the_batch_acts_as_a_frozen_part_of_the_model_and_is_never_stale() {
    fn loss(generator: &Linear, critic: &Normalized, (noise, targets): Rows) -> Tensor<1> {
        critic.loss((generator.forward(noise), targets))
    }
    // The critic's weights change from step to step, as they do in a GAN or a DQN.
    let critic = |steps| train(&mut strict(), Normalized::new(), Normalized::loss, 0..steps);
    let (mut ours, mut twin) = (strict(), strict());
    let [mut found, mut expected] = [(); 2].map(|()| linear([3, 3], &device(), DType::F32));
    for seed in 0..5 {
        let (live, alone) = (critic(seed), critic(seed));
        loss(&found, &alone, rows(seed));
        let batch = (rows(seed), Fixed(live.clone()));
        found = try_step(
            &mut ours,
            (&found, batch),
            |it, (rows, critic)| loss(it, &critic, rows),
            RATE,
        )
        .unwrap();
        assert_eq!(values(&live), values(&alone), "its statistics must move once");

        let both = (expected, critic(seed).no_grad());
        expected =
            try_step(&mut twin, (&both, rows(seed)), |it, rows| loss(&it.0, &it.1, rows), RATE)
                .unwrap()
                .0;
        let [found, expected] = [&ours, &twin].map(|it| it.report().unwrap().top_eigenvalue);
        assert!(found > 0.0 && (found / expected - 1.0).abs() < 1e-3, "{found} against {expected}");
    }
    assert_close(&found, &expected, 1e-4);
}

#[test]
fn a_teacher_in_evaluation_mode_gives_the_steps_of_its_stored_outputs() {
    let teacher = train(&mut strict(), Mlp::new(), Mlp::loss, 50..55).valid();
    let (mut ours, mut twin) = (strict(), strict());
    let (mut found, mut expected) = (Mlp::new(), Mlp::new());
    for (inputs, _) in (0..5).map(rows) {
        let distil = |student: &Mlp, (inputs, teacher): (Tensor<2>, Fixed<Mlp>)| {
            student.loss((inputs.clone(), teacher.forward(inputs).detach()))
        };
        found =
            try_step(&mut ours, (&found, (inputs.clone(), Fixed(teacher.clone()))), distil, RATE)
                .unwrap();
        let stored = (inputs.clone(), teacher.forward(inputs));
        expected = try_step(&mut twin, (&expected, stored), Mlp::loss, RATE).unwrap();
    }
    assert_close(&found, &expected, 1e-4);
}

fn labelled(seed: u64) -> (Tensor<2>, Tensor<1, Int>) {
    (rows(seed).0, rows(seed).0.argmax(1).squeeze_dim(1))
}

#[test]
fn a_criterion_with_class_weights_is_built_once() {
    let config = CrossEntropyLossConfig::new().with_weights(Some(vec![1.0, 5.0, 0.2]));
    let criterion: CrossEntropyLoss = config.init(&device());
    let run = |mut optimizer: NystromOptimizer,
               step: &dyn Fn(&mut _, &Linear, u64) -> Result<Linear>| {
        let start = linear([3, 3], &device(), DType::F32);
        let model = (0..40).try_fold(start, |model, seed| step(&mut optimizer, &model, seed));
        (model.unwrap(), optimizer)
    };
    let (expected, _) = run(strict(), &|optimizer, model, seed| {
        let loss = |it: &Linear, (x, y): (Tensor<2>, _)| {
            config.init(&x.device()).forward(it.forward(x), y)
        };
        try_step(optimizer, (model, labelled(seed)), loss, RATE)
    });
    let (found, _) = run(strict(), &|optimizer, model, seed| {
        let batch = (labelled(seed), Fixed(criterion.clone()));
        try_step(
            optimizer,
            (model, batch),
            |it, ((x, y), criterion)| criterion.forward(it.forward(x), y),
            RATE,
        )
    });
    assert_close(&found, &expected, 1e-5);

    // Borrowed by the closure it cannot be recorded, and the default trains all the same.
    let (borrowed, optimizer) = run(NystromConfig::new().init(), &|optimizer, model, seed| {
        try_step(
            optimizer,
            (model, labelled(seed)),
            |it, (x, y)| criterion.forward(it.forward(x), y),
            RATE,
        )
    });
    assert!(optimizer.fallback().unwrap().to_string().contains("`Fixed(module)`"));
    let mut one_line = LayerNystromConfig::new().init();
    let expected =
        (0..40).map(labelled).fold(linear([3, 3], &device(), DType::F32), |model, (x, y)| {
            let loss = criterion.forward(model.forward(x), y);
            plain_step(&mut one_line, model, loss, RATE)
        });
    assert_eq!(values(&borrowed), values(&expected));
}

#[test]
fn one_hot_or_a_logged_scalar_trains_under_dropout_and_says_why_once() {
    let Some(case) = argument() else {
        for case in ["one_hot", "logged"] {
            let notices = spawn(case);
            assert_eq!(notices.lines().count(), 1, "{notices}");
            assert!(notices.contains("without exact curvature: the loss reads a tensor's value"));
        }
        return;
    };
    let loss = |(layer, dropout): &(Linear, Dropout),
                (inputs, labels): (Tensor<2>, Tensor<1, Int>)| {
        let scores = log_softmax(layer.forward(dropout.forward(inputs)), 1);
        if case == "one_hot" {
            return -(scores * labels.one_hot::<2>(3).float()).sum_dim(1).mean();
        }
        let loss = -scores.gather(1, labels.unsqueeze_dim(1)).mean();
        println!("{}", loss.clone().into_scalar::<f32>());
        loss
    };
    device().seed(0);
    let start = (linear([3, 3], &device(), DType::F32), DropoutConfig::new(0.1).init());
    let mut optimizer = NystromConfig::new().init();
    let end = (0..150).fold(start.clone(), |model, seed| {
        try_step(&mut optimizer, (&model, labelled(seed)), loss, RATE).unwrap()
    });
    assert!(matches!(
        optimizer.fallback(),
        Some(Error::Curvature(burn_curvature::Error::ReadsValue))
    ));
    let [first, last] =
        [start, end].map(|it| loss(&it.valid(), labelled(999)).into_scalar::<f64>());
    assert!(last < first / 2.0, "from {first} to {last}");
}

#[test]
fn a_cloned_optimizer_goes_its_own_way() {
    fn assert_shareable(_: &(impl Send + Sync)) {}
    for config in configs() {
        let group = burn::module::ParamGroup::from_path("head.bias");
        let mut optimizer =
            config.init().with_group(group, burn::optim::AdamConfig::new().build(), None);
        let model = train(&mut optimizer, Mlp::new(), Mlp::loss, 0..3);
        let mut twin = optimizer.clone();
        assert_shareable(&twin);
        let first = train(&mut optimizer, model.clone().fork(&device()), Mlp::loss, 3..9);
        let mut reloaded = twin.clone().load_record(twin.to_record()).unwrap();
        for optimizer in [&mut twin, &mut reloaded] {
            let second = train(optimizer, model.clone().fork(&device()), Mlp::loss, 3..9);
            assert_eq!(values(&second), values(&first));
        }
    }
}
