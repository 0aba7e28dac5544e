//! An outcome is a claim, the objective is one function, and what is returned is what was reported.

use std::cell::{Cell, RefCell};

use burn::module::{Module, Param};
use burn::nn::{BatchNorm, BatchNormConfig, DropoutConfig, Linear};
use burn::tensor::activation::sigmoid;
use burn::tensor::{DType, Distribution, Tensor};
use burn_curvature::Error::StreamChanges;
use burn_nystrom::{
    Error, Matrix, Method, MinimizerConfig, Outcome, Stream, minimize, model_output,
};

use crate::catalogue::*;
use crate::minibatch::{argument, linear, spawn, values};

type Loss = fn(&Vector, ()) -> Tensor<1>;

#[test]
fn a_loss_without_a_lower_bound_is_called_unbounded() {
    let losses: [Loss; 4] = [
        |w, ()| w.val().sum(),
        |w, ()| -w.val().square().sum(),
        |w, ()| -w.val().log().sum(),
        |w, ()| w.val().slice(0..1).square() - w.val().slice(1..2).exp(),
    ];
    for (index, loss) in losses.into_iter().enumerate() {
        for dtype in [DType::F32, DType::F64] {
            let solution = minimize(vector(&[1.0, 2.0], dtype), &(), loss).unwrap();
            assert_eq!(
                solution.outcome,
                Outcome::Unbounded,
                "{index} in {dtype:?}: {}",
                solution.loss
            );
        }
    }
}

#[test]
fn no_method_claims_a_minimum_that_it_is_far_from() {
    let problem = Logistic::new(60, 6);
    for method in methods().map(|method| method.with_max_steps(200)) {
        let is_default = method.damping.is_none();
        let far = method.init().minimize(vector(&[1e5], DType::F32), &(), |w, ()| w.val().square());
        let far = far.unwrap();
        assert_eq!(far.outcome == Outcome::Converged, far.loss < 1e-10, "{method}: {far:?}");
        assert!(far.outcome == Outcome::Converged || !is_default);

        for scale in [1e-24, 1e24] {
            let loss = |w: &Vector, batch| Logistic::loss(w, batch) * scale;
            let (start, data) = (problem.start(DType::F32), problem.data(DType::F32));
            let solution = method.init().minimize(start, &data, loss).unwrap();
            let error = relative_error(&column(solution.model.val()), &problem.optimum());
            let has_converged = solution.outcome == Outcome::Converged;
            assert!(
                if has_converged { error < 3e-3 } else { !is_default },
                "{method}: {solution:?}"
            );
        }
    }
}

#[test]
fn a_start_on_a_saddle_or_a_peak_is_no_minimum() {
    let losses: [Loss; 2] = [
        |w, ()| (model_output(w.val().slice(0..1) * w.val().slice(1..2)) - 1.0).square(),
        |w, ()| (w.val().square() - 1.0).square().sum(),
    ];
    let methods =
        [methods().into(), vec![MinimizerConfig::new().with_matrix(Matrix::GaussNewton)]].concat();
    for (method, loss) in methods.iter().flat_map(|method| losses.map(|loss| (method, loss))) {
        let solution = method.init().minimize(vector(&[0.0, 0.0], DType::F32), &(), loss).unwrap();
        match method.damping {
            None => assert!(
                solution.outcome == Outcome::Converged && solution.loss < 1e-10,
                "{solution:?}"
            ),
            Some(_) => assert_eq!(solution.outcome, Outcome::Stalled),
        }
    }
}

#[test]
fn the_solution_tells_which_matrix_was_used() {
    let (problem, config) =
        (Logistic::new(60, 6), MinimizerConfig::new().with_matrix(Matrix::GaussNewton));
    let (start, data) = (problem.start(DType::F32), problem.data(DType::F32));
    for (method, matrix) in
        [(Method::Exact, Matrix::GaussNewton), (Method::Differences, Matrix::Hessian)]
    {
        let mut minimizer = config.clone().with_method(method).init();
        let solution = minimizer.minimize(start.clone(), &data, Logistic::loss).unwrap();
        assert_eq!((solution.matrix, solution.outcome), (matrix, Outcome::Converged));
    }
    // Without a mark, nothing shows where this network ends.
    let squashed = |w: &Vector, (x, y): Rows| {
        (x.matmul(w.val().unsqueeze_dim(1)).tanh() - y * 0.5).square().mean()
    };
    assert_eq!(
        config.init().minimize(start.clone(), &data, squashed).unwrap().matrix,
        Matrix::Hessian
    );
    let mut optimizer = burn_nystrom::NystromConfig::new().with_require_curvature(true).init();
    let gradients = optimizer.forward(&start, data, squashed).backward();
    optimizer
        .step(0.1, &start, burn::optim::GradientsParams::from_grads(gradients, &start))
        .unwrap();
    assert_eq!(optimizer.report().unwrap().matrix, Some(Matrix::Hessian));
}

/// Its fields are not in the order of their use.
#[derive(Module, Debug)]
struct Normalized {
    second: BatchNorm,
    first: BatchNorm,
    layers: [Linear; 3],
}

impl Normalized {
    fn new() -> Self {
        let [first, second] = [(); 2].map(|()| BatchNormConfig::new(5).init(&device()));
        let layers = [[3, 5], [5, 5], [5, 1]].map(|shape| linear(shape, &device(), DType::F32));
        Self { first, second, layers }
    }

    fn loss(&self, (x, y): Rows) -> Tensor<1> {
        let hidden = self.first.forward(self.layers[0].forward(x)).tanh();
        let hidden = self.second.forward(self.layers[1].forward(hidden)).tanh();
        (self.layers[2].forward(hidden) - y).square().mean()
    }

    fn validation(&self, (x, y): Rows) -> f64 {
        self.valid().loss((x.inner(), y.inner())).into_scalar()
    }
}

/// Rows whose inputs drift by `drift` from the first to the last.
fn table(rows: usize, drift: f64, dtype: DType) -> Rows {
    let trend = faer::Mat::from_fn(rows, 3, |i, _| 4.0 + drift * i as f64 / rows as f64);
    let x = tensor(&(gaussian(rows, 3, 5) + trend), &device(), dtype);
    (x.clone(), (x.sum_dim(1) * 0.3).sin())
}

fn part((x, y): &Rows, start: usize, length: usize) -> Rows {
    (x.clone().narrow(0, start, length), y.clone().narrow(0, start, length))
}

#[test]
fn an_observer_gets_the_model_that_would_be_returned_and_may_keep_it() {
    let (model, data) = (Normalized::new(), table(80, 0.0, DType::F32));
    let config = MinimizerConfig::new().with_max_steps(20);
    let note = |step: &burn_nystrom::Step<'_>| {
        (step.loss, step.load(model.clone()), step.load(model.valid()))
    };
    let (solution, steps) = observed(&config, (model.clone(), &data), Normalized::loss, note);
    for (loss, kept, validated) in &steps {
        assert!((kept.validation(data.clone()) / loss - 1.0).abs() < 1e-3);
        assert_eq!(values(validated), values(kept));
    }
    assert_eq!(values(&steps[19].1), values(&solution.model));
}

#[test]
#[cfg(target_os = "linux")]
fn an_observer_that_forgets_valid_leaks_no_memory() {
    if argument().is_none() {
        return drop(spawn("measure"));
    }
    let (problem, peaks) = (Logistic::new(60, 20), RefCell::new(Vec::new()));
    let start = problem.start(DType::F64);
    let config = MinimizerConfig::ngd1().with_sketch(columns(1)).with_max_steps(60);
    observed(&config, (start.clone(), &problem.data(DType::F64)), Logistic::loss, |step| {
        // Each of these holds on to 1.6 MB.
        step.load(start.clone()).val().repeat_dim(0, 10_000).square().sum();
        peaks.borrow_mut().push(support::peak_memory().unwrap());
    });
    let peaks = peaks.take();
    assert!(peaks[59] - peaks[9] < 8 << 20, "{peaks:?}");
}

#[test]
fn a_stream_leaves_the_statistics_of_all_its_rows_and_reports_their_loss() {
    for drift in [0.0, 6.0] {
        let data = table(122, drift, DType::F32);
        let stream = Stream(|| {
            [(0, 40), (40, 40), (80, 40), (120, 2)].map(|(at, rows)| part(&data, at, rows))
        });
        let mut minimizer = MinimizerConfig::new().with_max_steps(10).init();
        let solution = minimizer.minimize(Normalized::new(), &stream, Normalized::loss).unwrap();
        let found = solution.model.validation(data.clone());
        // In training mode, one batch of all rows uses their statistics.
        let expected: f64 = solution.model.loss(data.clone()).into_scalar();
        assert!((found / expected - 1.0).abs() < 1e-3, "{found} against {expected}");
        assert!((solution.loss / found - 1.0).abs() < 1e-4, "{} against {found}", solution.loss);
    }
}

#[test]
fn dropout_is_off_and_the_loss_is_the_returned_models_in_every_precision() {
    for dtype in [DType::F32, DType::BF16, DType::F16] {
        let (x, y) = table(30, 0.0, dtype);
        let layers = [[3, 20], [20, 1]].map(|shape| linear(shape, &device(), dtype));
        let model = (layers, DropoutConfig::new(0.5).init());
        let loss = |([first, last], dropout): &([Linear; 2], burn::nn::Dropout), (x, y): Rows| {
            (last.forward(dropout.forward(first.forward(x - 4.0).tanh())) - y).square().mean()
        };
        let truth = |model: &([Linear; 2], _)| {
            loss(&model.valid(), (x.clone().inner(), y.clone().inner())).into_scalar::<f64>()
        };
        let config = MinimizerConfig::new().with_max_steps(60);
        let note = |step: &burn_nystrom::Step<'_>| (step.loss, truth(&step.load(model.clone())));
        let (solution, mut pairs) =
            observed(&config, (model.clone(), &(x.clone(), y.clone())), loss, note);
        pairs.push((solution.loss, truth(&solution.model)));
        assert!(
            pairs.iter().all(|(said, truth)| (said / truth - 1.0).abs() < 1e-3),
            "{dtype:?}: {pairs:?}"
        );
        assert!(solution.loss < 1e-2 && solution.model.1.training.is_enabled());
    }
}

#[test]
fn a_loss_that_draws_its_own_noise_is_refused() {
    let noisy: Loss = |w, ()| (w.val() + w.val().random_like(Distribution::Default)).square().sum();
    let result = minimize(Param::from_tensor(Tensor::ones([2], &device())), &(), noisy);
    assert!(matches!(result, Err(Error::RandomLoss)));
}

#[test]
fn a_shuffled_stream_is_refused_only_where_it_changes_the_objective() {
    let (data, passes) = (table(60, 0.0, DType::F32), Cell::new(0));
    let turn = || passes.replace(passes.get() + 1);
    let rolled = |shift: usize| {
        (data.0.clone().roll_dim(shift as isize, 0), data.1.clone().roll_dim(shift as isize, 0))
    };
    let batches =
        |rows: Rows| [(0, 25), (25, 25), (50, 10)].map(|(at, length)| part(&rows, at, length));
    let shuffled = Stream(|| batches(rolled(7 * turn() % 60)));
    let reordered = Stream(|| {
        let mut batches = batches(data.clone());
        batches.rotate_left(turn() % 3);
        batches
    });
    let augmented = Stream(|| batches((data.0.clone() + 0.01 * turn() as f64, data.1.clone())));

    let mut short = MinimizerConfig::new().with_max_steps(3).init();
    let refused = short.minimize(Normalized::new(), &shuffled, Normalized::loss);
    assert!(matches!(refused, Err(Error::Curvature(StreamChanges))));
    assert!(short.minimize(Normalized::new(), &reordered, Normalized::loss).is_ok());

    let loss = |model: &Linear, (x, y): Rows| (model.forward(x) - y).square().mean();
    let start = || linear([3, 1], &device(), DType::F32);
    assert!(matches!(minimize(start(), &augmented, loss), Err(Error::Curvature(StreamChanges))));
    let whole = minimize(start(), &data, loss).unwrap();
    for start in [start(), whole.model] {
        let solution = minimize(start, &shuffled, loss).unwrap();
        assert_eq!(solution.outcome, Outcome::Converged);
        assert!((solution.loss / whole.loss - 1.0).abs() < 1e-4);
    }
}

#[test]
fn a_network_that_raw_columns_saturate_is_not_at_a_minimum() {
    let (x, y) = table(100, 0.0, DType::F32);
    let data = ((x - 4.0) * 1e4 + 5e4, y * 0.3 + 0.5);
    let weight = Param::from_tensor(Tensor::full([3, 1], 0.3, &device()));
    let loss = |model: &Linear, (x, y): Rows| (sigmoid(model.forward(x)) - y).square().mean();
    let solution =
        minimize(Linear { weight, ..linear([3, 1], &device(), DType::F32) }, &data, loss);
    let variance: f64 = data.1.clone().var(0).into_scalar();
    assert!(solution.unwrap().loss < 0.05 * variance);
}

#[test]
fn a_sample_that_lacks_a_feature_does_not_judge_the_outcome() {
    let (x, y) = table(100, 0.0, DType::F32);
    let data = (x.slice_fill([0..90, 2..3], 0.0), y);
    let loss = |model: &Linear, (x, y): Rows| (model.forward(x) - y).square().mean();
    let (start, mut minimizer) =
        (linear([3, 1], &device(), DType::F32), MinimizerConfig::new().init());
    let solution =
        minimizer.minimize_with_sample(start.clone(), &data, &part(&data, 0, 40), loss).unwrap();
    assert_eq!(solution.outcome, Outcome::Converged);
    assert!((solution.loss / minimize(start, &data, loss).unwrap().loss - 1.0).abs() < 1e-4);
}

#[test]
fn checkpointing_a_frozen_copy_and_a_tied_block_are_loaded_as_they_are_returned() {
    let device = device().gradient_checkpointing();
    let block = || (linear([3, 3], &device, DType::F32), BatchNormConfig::new(3).init(&device));
    let (student, tied) = (block(), block());
    let model = [student.valid(), student, tied.clone(), tied];
    let loss = |blocks: &[(Linear, BatchNorm); 4], (x, y): Rows| {
        let forward =
            |x, (layer, norm): &(Linear, BatchNorm)| norm.forward::<2>(layer.forward(x)).tanh();
        (blocks.iter().fold(x * 0.2, forward).sum_dim(1) - y).square().mean()
    };
    let (x, y) = table(60, 0.0, DType::F32);
    let data =
        (Tensor::from_data(x.into_data(), &device), Tensor::from_data(y.into_data(), &device));
    let stream = Stream(|| [part(&data, 0, 30), part(&data, 30, 30)]);
    let config = MinimizerConfig::new().with_max_steps(4);
    let note = |step: &burn_nystrom::Step<'_>| [step.load(model.clone()), step.load(model.valid())];
    let (solution, steps) = observed(&config, (model.clone(), &stream), loss, note);
    assert!(steps[3].iter().all(|loaded| values(loaded) == values(&solution.model)));
    assert_eq!(values(&solution.model[0]), values(&block()));
    assert!(values(&solution.model[3].1.running_var).min().unwrap() > 1e-4);
    let validation: f64 =
        loss(&solution.model.valid(), (data.0.clone().inner(), data.1.clone().inner()))
            .into_scalar();
    assert!((solution.loss / validation - 1.0).abs() < 1e-4);
    loss(&steps[3][0], data.clone()).backward();
    loss(&solution.model, data.clone()).backward();
}
