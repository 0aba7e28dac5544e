//! Streams, blocks of rows, samples and the memory budget change no result.

use crate::models::{Labelled, Mlp, ResNet, cross_entropy, labelled};
use crate::oracle::{
    Oracle, assert_agrees, assert_close, dense, device, host, indices, random, relative_error,
    seeded,
};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::{BatchNorm, BatchNormConfig, Dropout, DropoutConfig, EmbeddingConfig, LinearConfig};
use burn::tensor::{Int, Tensor};
use burn_curvature::{Error, Method, Objective, ObjectiveConfig, Operator, SpectrumConfig, Stream};
use std::cell::Cell;
use std::rc::Rc;

/// Enough rows for a CPU to cut them into blocks, and a prime, so that the blocks differ.
const MANY: usize = 30_011;

fn rows((inputs, labels): &Labelled<2>, start: usize, count: usize) -> Labelled<2> {
    (inputs.clone().narrow(0, start, count), labels.clone().narrow(0, start, count))
}

#[test]
fn batches_of_7_7_and_1_equal_one_of_15() {
    let (model, batch) = (Mlp::new(&device()), labelled([15, 4], &device()));
    let stream =
        Stream(|| [(0, 7), (7, 7), (14, 1)].map(|(start, count)| rows(&batch, start, count)));
    for method in [Method::Exact, Method::Differences] {
        let objective =
            ObjectiveConfig::new().with_method(method).init(&model, &stream, Mlp::loss).unwrap();
        assert!(Oracle::new(&model, &batch, &Mlp::loss).error_of(&objective).unwrap() < 1e-6);
        assert_eq!(objective.cost().unwrap().rows, 15);
    }
}

#[derive(Clone)]
struct Weighted {
    data: Labelled<2>,
    weight: f64,
}
burn_curvature::batch!(Weighted { data, weight });

#[test]
fn a_stream_records_once_for_each_form_of_batch() {
    let (model, data) = (Mlp::new(&device()), labelled([5, 4], &device()));
    let stream = Stream(|| [1.0, 1.0, 4.0].map(|weight| Weighted { data: data.clone(), weight }));
    let calls = Cell::new(0);
    let loss = |model: &Mlp, batch: Weighted| {
        calls.set(calls.get() + 1);
        model.loss(batch.data) * batch.weight
    };
    let streamed = dense(&Objective::new(&model, &stream, loss).unwrap());
    assert_close(streamed, dense(&Objective::new(&model, &data, Mlp::loss).unwrap()) * 2.0, 1e-14);
    // The first form is recorded twice, to see that the loss does not change.
    assert_eq!(calls.get(), 3);
}

#[test]
fn a_stream_of_results_works_until_one_is_an_error() {
    let (model, batch) = (Mlp::new(&device()), labelled([5, 4], &device()));
    let broken = Cell::new(false);
    let second = || if broken.get() { Err("the disk is gone") } else { Ok(batch.clone()) };
    let stream = Stream(|| [Ok(batch.clone()), second()]);
    let objective = Objective::new(&model, &stream, Mlp::loss).unwrap();
    assert!(Oracle::new(&model, &batch, &Mlp::loss).error_of(&objective).unwrap() < 1e-6);

    broken.set(true);
    let expected = Error::Stream { message: "the disk is gone".into() };
    assert_eq!(objective.evaluate(&objective.weights()).unwrap_err(), expected);
    assert_eq!(objective.cost().unwrap_err(), expected);
}

#[test]
fn a_stream_holds_one_batch_at_a_time() {
    #[derive(Clone)]
    struct Counted(Labelled<2>, Rc<()>);
    impl burn_curvature::Batch for Counted {
        fn map(&self, mapper: &mut burn_curvature::BatchMapper) -> Self {
            Self(self.0.map(mapper), self.1.clone())
        }
    }
    let (alive, most) = (Rc::new(()), Cell::new(0));
    let batch = |_| {
        most.set(most.get().max(Rc::strong_count(&alive) - 1));
        Counted(labelled([5, 4], &device()), alive.clone())
    };
    let stream = Stream(|| (0..20).map(batch));
    let loss = |model: &Mlp, batch: Counted| model.loss(batch.0);
    assert_eq!(
        dense(&Objective::new(&Mlp::new(&device()), &stream, loss).unwrap()).dims(),
        [43, 43]
    );
    assert_eq!(most.get(), 0, "earlier batches were alive when the next was made");
}

#[test]
fn empty_data_is_refused() {
    let stream = Stream(Vec::<Labelled<2>>::new);
    assert_eq!(
        Objective::new(&Mlp::new(&device()), &stream, Mlp::loss).unwrap_err(),
        Error::NoData
    );
}

#[test]
fn a_tiny_memory_budget_gives_the_same_products() {
    let (model, batch) = (ResNet::new(&device()), labelled([4, 2, 6, 6], &device()));
    let objective =
        ObjectiveConfig::new().with_memory_budget(1).init(&model, &batch, ResNet::loss).unwrap();
    assert!(Oracle::new(&model, &batch, &ResNet::loss).error_of(&objective).unwrap() < 1e-6);
}

#[test]
fn large_batches_agree_whether_or_not_the_loss_mixes_rows() {
    let device = device();
    let model = seeded((Mlp::new(&device), BatchNormConfig::new(3).init(&device)));
    let batch = labelled([MANY, 4], &device);
    let check = |criterion: fn(Tensor<2>, Tensor<1, Int>) -> Tensor<1>, normalise: bool| {
        assert_agrees(&model, &batch, &|(mlp, norm), (x, y)| {
            let logits = mlp.forward(x);
            criterion(if normalise { norm.forward(logits) } else { logits }, y)
        });
    };
    check(cross_entropy, false);
    check(cross_entropy, true);
    check(|z, y| (cross_entropy(z.clone(), y) + z.square().mean().sqrt()).log(), false);
    check(|z, y| cross_entropy(z.cumsum(0) / 1e3, y), false);
    check(|z, y| cross_entropy(z.clone() * z.flip([0]), y), false);
    check(|z, _| (z.clone().transpose().matmul(z) / 1e4).sin().sum(), false);
    let weighted = |z: Tensor<2>, y| {
        let config = CrossEntropyLossConfig::new().with_weights(Some(vec![1.0, 2.0, 5.0]));
        config.init(&z.device()).forward(z, y)
    };
    check(weighted, false);
}

/// With weights this large beside the batch, the gradient runs in blocks and the products do not.
#[test]
fn a_wide_layer_on_centred_data_agrees() {
    let device = device();
    let model = seeded([(); 2].map(|()| LinearConfig::new(128, 128).init(&device)));
    assert_agrees(&model, &random([257, 128], 1, &device), &|[first, second], x| {
        let centred = x.clone() - x.mean_dim(0);
        (second.forward(first.forward(centred.clone()).tanh()) - centred).square().mean()
    });
}

#[test]
fn large_batches_of_tokens_and_images_agree() {
    let device = device();
    let model =
        seeded((EmbeddingConfig::new(11, 4).init(&device), LinearConfig::new(4, 3).init(&device)));
    assert_agrees(&model, &indices([4_001, 8], 11, &device), &|(table, head), tokens| {
        head.forward(table.forward(tokens).tanh()).mean_dim(1).sin().mean()
    });
    assert_agrees(&ResNet::new(&device), &labelled([301, 2, 6, 6], &device), &ResNet::loss);
}

#[test]
fn a_sample_of_rows_estimates_the_curvature() {
    let device = device();
    let (model, batch) = (Mlp::new(&device), labelled([10 * MANY, 4], &device));
    let stream = Stream(|| (0..10).map(|part| rows(&batch, part * MANY, MANY)));
    let vector = random([1, 43], 7, &device);
    let objectives =
        [Objective::new(&model, &batch, Mlp::loss), Objective::new(&model, &stream, Mlp::loss)];
    for objective in objectives.map(Result::unwrap) {
        let product = |fraction| {
            let curvature = objective.sampled_curvature(&objective.weights(), fraction, 0)?;
            curvature.apply(vector.clone()).map(host)
        };
        let error = relative_error(&product(0.25).unwrap(), &product(1.0).unwrap());
        // With very many threads, one batch's sample has to take every block.
        assert!(error < 0.03 && (error > 0.0 || rayon::current_num_threads() > 4), "{error}");
        assert_eq!(product(0.25), product(0.25));
        assert!(matches!(product(0.0), Err(Error::OutOfRange { .. })));
    }
}

#[test]
fn a_tensor_without_rows_does_not_weigh_its_batch_wherever_it_stands() {
    use burn::module::Param;
    use burn::tensor::Tensor;

    let device = crate::oracle::device();
    let values = |length, seed| crate::oracle::random([length], seed, &device);
    let (bias, parts) = (Param::from_tensor(values(1, 0)), [values(30, 1), values(2, 2) + 5.0]);
    let loss = |bias: &Param<Tensor<1>>, targets: Tensor<1>| (targets - bias.val()).square().mean();
    let expected = crate::oracle::host(loss(&bias, Tensor::cat(parts.to_vec(), 0)))[0];
    // Two such tensors outnumber the rows' one, and one has as many elements as a batch has rows.
    let stream = Stream(|| parts.clone().map(|it| (values(2, 3), values(2, 4), it)));
    let objective = Objective::new(&bias, &stream, |bias, (_, _, it)| loss(bias, it)).unwrap();
    let found = crate::oracle::host(objective.evaluate(&objective.weights()).unwrap().loss)[0];
    assert!((found / expected - 1.0).abs() < 1e-12, "{found} against {expected}");
    assert_eq!(objective.cost().unwrap().rows, 32);
}

#[test]
fn a_stream_may_be_shuffled_only_if_its_objective_stays_the_same() {
    let (data, passes) = (labelled([12, 4], &device()), Cell::new(0));
    let stream = Stream(|| {
        let shift = passes.replace(passes.get() + 1) as i64;
        let shuffled: Labelled<2> =
            (data.0.clone().roll_dim(shift, 0), data.1.clone().roll_dim(shift, 0));
        [0, 4, 8].map(|start| rows(&shuffled, start, 4))
    });
    let (norm, dropout) = (BatchNormConfig::new(3).init(&device()), DropoutConfig::new(0.3).init());
    let model = (Mlp::new(&device()), norm, dropout);
    type Loss = fn(&(Mlp, BatchNorm, Dropout), Labelled<2>) -> Tensor<1>;
    let changing: [Loss; 3] = [
        |(mlp, norm, _), (x, y)| cross_entropy(norm.forward(mlp.forward(x)), y),
        |(mlp, _, dropout), (x, y)| mlp.loss((dropout.forward(x), y)),
        |(mlp, ..), batch| mlp.loss(batch).sqrt(),
    ];
    for loss in changing {
        let objective = Objective::new(&model, &stream, loss).unwrap();
        let hessian = objective.curvature(&objective.weights()).unwrap();
        let refusal = SpectrumConfig::new().eigenpairs(&hessian, 1).unwrap_err();
        assert_eq!(refusal, Error::StreamChanges);
        assert_eq!(objective.evaluate(&objective.weights()).unwrap_err(), Error::StreamChanges);
    }

    let objective = Objective::new(&model.0, &stream, Mlp::loss).unwrap();
    assert!(Oracle::new(&model.0, &data, &Mlp::loss).error_of(&objective).unwrap() < 1e-6);
    let sample = objective.sampled_curvature(&objective.weights(), 0.3, 0).unwrap();
    assert!(sample.columns(&[0]).is_ok());
    assert_eq!(sample.columns(&[0]).unwrap_err(), Error::StreamChanges);
}

#[test]
fn ragged_tensors_and_a_length_that_agrees_by_chance_do_not_weigh_a_batch() {
    use burn::module::Param;
    use burn::tensor::Tensor;

    let device = crate::oracle::device();
    let values = |length, seed| crate::oracle::random([length], seed, &device);
    let bias = Param::from_tensor(values(1, 0));
    let loss = |bias: &Param<Tensor<1>>,
                (first, second, rows): (Tensor<1>, Tensor<1>, Tensor<1>)| {
        (rows - bias.val() + first.mean() + second.mean()).square().mean()
    };
    for (others, rows) in [([9, 40], [4, 4]), ([7, 7], [7, 2])] {
        let batch = |it: usize| (values(others[it], 1), values(others[it], 2), values(rows[it], 3));
        let stream = Stream(|| [batch(0), batch(1)]);
        let objective = Objective::new(&bias, &stream, loss).unwrap();
        assert_eq!([0, 1].map(|it| objective.rows_of(&batch(it))), rows);
    }
}
