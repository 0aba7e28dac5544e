//! Every optimizer under a GPU's limits: simulated on Flex, and at real size on WGPU.

use burn::module::{Module, Param};
use burn::nn::Linear;
use burn::optim::{GradientsParams, ModuleOptimizer};
use burn::tensor::{DType, Device, Tensor};
use burn_nystrom::curvature::device::Profile;
use burn_nystrom::{
    Error, LayerNystromConfig, Method, MinimizerConfig, NystromConfig, NystromOptimizer, Outcome,
    Probes, Sketch, SketchConfig, SketchSize,
};
use faer::Col;
use support::Backend;

use crate::catalogue::{
    Logistic, Rows, Vector, column, device, gaussian, methods, observed, relative_error, tensor,
    vector, with_spectrum,
};
use crate::minibatch::{assert_close, linear};

/// Two layers of 12 by 12: 312 weights, 1248 bytes.
type Network = [Linear; 2];

/// Room for three flat vectors of a [`Network`].
fn narrow() -> Profile {
    Profile::GPU.with_largest_buffer(4000)
}

fn network() -> Network {
    [(); 2].map(|()| linear([12, 12], &device(), DType::F32))
}

fn batch(seed: u64) -> Rows {
    let inputs = tensor(&gaussian(24, 12, seed), &device(), DType::F32);
    (inputs.clone(), inputs.sin())
}

/// With its products as the device rounds them.
fn loss(layers: &Network, (inputs, targets): Rows) -> Tensor<1> {
    let profile = Profile::of(&inputs.device());
    let layer = |inputs, Linear { weight, bias }: &Linear| {
        profile.native_matmul(inputs, weight.val()) + bias.as_ref().unwrap().val().unsqueeze()
    };
    (layer(layer(inputs, &layers[0]).tanh(), &layers[1]) - targets).square().mean()
}

fn train(optimizer: &mut NystromOptimizer, model: Network, seeds: std::ops::Range<u64>) -> Network {
    seeds.fold(model, |model, seed| {
        let loss = optimizer.forward(&model, batch(seed), loss);
        optimizer.step(0.02, &model, GradientsParams::from_grads(loss.backward(), &model)).unwrap()
    })
}

fn plain_step<M: Module>(optimizer: &mut ModuleOptimizer, model: M, loss: Tensor<1>) -> M {
    let gradients = GradientsParams::from_grads(loss.backward(), &model);
    optimizer.step(0.02, model, gradients)
}

/// Both rules with sketches of ten products, and with all that a sketch can be combined with.
fn configs() -> [NystromConfig; 4] {
    let sketch = |probes| SketchConfig::new(SketchSize::Count(10), probes);
    let damped = NystromConfig::new().with_sketch(sketch(Probes::Gaussian));
    let decay = Some(burn::optim::decay::WeightDecayConfig::new(1e-3));
    let clipping = Some(burn::grad_clipping::GradientClippingConfig::Norm(0.5));
    [
        damped.clone().with_weight_decay(decay.clone()).with_grad_clipping(clipping),
        damped.with_automatic_rate(true),
        NystromConfig::nsgd().with_sketch(sketch(Probes::Columns)).with_weight_decay(decay),
        NystromConfig::nsgd().with_sketch(sketch(Probes::Gaussian)),
    ]
    .map(|config| config.with_refresh_interval(3).with_calm_refresh_interval(3))
}

#[test]
fn small_buffers_change_no_step_and_a_state_moves_in_and_out_of_them() {
    for config in configs() {
        let expected = train(&mut config.init(), network(), 0..8);
        let mut optimizer = config.init();
        let mut model = network();
        for (profile, seeds) in [(narrow(), 0..2), (narrow(), 2..5), (Profile::CPU, 5..8)] {
            if seeds.start == 2 {
                optimizer = config.init().load_record(optimizer.to_record()).unwrap();
            }
            model = profile.simulate(|| train(&mut optimizer, model, seeds));
        }
        assert!(optimizer.report().unwrap().rank > 3, "the sketch takes several buffers");
        assert_close(&model, &expected, 1e-3);
    }
}

#[test]
fn weights_that_fit_only_layer_by_layer_train_without_exact_curvature() {
    let mut optimizer = NystromConfig::new().with_refresh_interval(2).init();
    let model =
        Profile::GPU.with_largest_buffer(1200).simulate(|| train(&mut optimizer, network(), 0..4));
    assert!(matches!(optimizer.fallback(), Some(Error::NoBuffer { needed: 1248, limit: 1200 })));
    let mut layered = LayerNystromConfig::new().init();
    let step = |model, seed| {
        let loss = loss(&model, batch(seed));
        plain_step(&mut layered, model, loss)
    };
    assert_close(&model, &(0..4).fold(network(), step), 1e-3);
}

#[test]
fn mini_batch_optimizers_descend_as_far_under_tf32() {
    let held_out = |model: Network| loss(&model, batch(1000)).into_scalar::<f64>();
    let layered = || {
        let mut optimizer = LayerNystromConfig::new().init();
        (0..60).fold(network(), |model, seed| {
            let loss = loss(&model, batch(seed));
            plain_step(&mut optimizer, model, loss)
        })
    };
    let [damped, _, nsgd, _] = configs();
    let runs: [&dyn Fn() -> Network; 3] =
        [&layered, &|| train(&mut damped.init(), network(), 0..60), &|| {
            train(&mut nsgd.init(), network(), 0..60)
        }];
    for run in runs {
        let (found, expected) = (held_out(Profile::CUDA.simulate(run)), held_out(run()));
        assert!(expected < 0.7 * held_out(network()), "{expected}");
        assert!((found / expected - 1.0).abs() < 0.05, "{found}, not {expected}");
    }
}

#[test]
fn each_full_batch_method_finds_the_optimum_in_small_buffers_under_tf32() {
    let problem = Logistic::new(40, 80);
    let (data, optimum) = (problem.data(DType::F32), problem.optimum());
    // The data fills a buffer, which holds 40 of the 50 columns or of the 100 pairs.
    let profile = Profile::CUDA.with_largest_buffer(40 * 80 * 4);
    for config in methods() {
        let run = || config.init().minimize(problem.start(DType::F32), &data, Logistic::loss);
        let solution = profile.simulate(run).unwrap();
        assert_eq!(solution.outcome, Outcome::Converged, "{config:?}");
        let error = relative_error(&column(solution.model.val()), &optimum);
        assert!(error < 1e-3, "{config:?}: {error:e}");
    }
}

/// Least squares with an exact fit, on columns whose scales fall by this `factor`.
fn least_squares(dim: usize, factor: f64) -> (Vector, Rows) {
    let scales = Col::from_fn(dim, |j| factor.powf(-(j as f64) / dim as f64));
    let features =
        gaussian(2 * dim, dim, 0) * scales.as_diagonal() * gaussian(dim, dim, 1).qr().compute_Q();
    let targets = &features * gaussian(dim, 1, 2);
    let data = [&features, &targets].map(|it| tensor(it, &device(), DType::F32));
    (vector(&vec![0.0; dim], DType::F32), data.into())
}

fn squares(weights: &Vector, (features, targets): Rows) -> Tensor<1> {
    let profile = Profile::of(&features.device());
    (profile.native_matmul(features, weights.val().unsqueeze_dim(1)) - targets).square().mean()
}

/// TF32's own products would level off near 1e-7.
#[test]
fn under_tf32_converged_means_what_it_does_on_a_cpu() {
    let (start, data) = least_squares(30, 100.0);
    let run = |method| {
        let config = MinimizerConfig::new().with_method(method);
        let solution =
            Profile::CUDA.simulate(|| config.init().minimize(start.clone(), &data, squares));
        let solution = solution.unwrap();
        (solution.outcome, squares(&solution.model, data.clone()).into_scalar::<f64>())
    };
    let (outcome, loss) = run(Method::Exact);
    assert!(outcome == Outcome::Converged && loss < 1e-11, "{outcome:?} at {loss:e}");
    // Differences run the loss on the device's own products.
    let (outcome, loss) = run(Method::Differences);
    assert!(outcome == Outcome::Stalled && loss < 1e-4, "{outcome:?} at {loss:e}");
}

#[test]
fn a_gpu_takes_larger_sketches_and_ends_at_the_same_loss() {
    let problem = Logistic::new(1000, 300);
    let data = problem.data(DType::F32);
    let run = || {
        let start = (problem.start(DType::F32), &data);
        let (solution, ranks) =
            observed(&MinimizerConfig::new(), start, Logistic::loss, |it| it.rank);
        (solution.loss, ranks.into_iter().find(|rank| *rank > 0).unwrap_or(0))
    };
    let ((on_cpu, small), (on_gpu, large)) = (run(), Profile::GPU.simulate(run));
    assert!(large >= 64 && large > 2 * small, "{large} against {small}");
    assert!((on_gpu / on_cpu - 1.0).abs() < 1e-5, "{on_gpu} against {on_cpu}");
}

#[test]
fn on_a_gpu_the_dense_matrix_learns_from_the_trials_own_read() {
    let run = || {
        let config = MinimizerConfig::new().with_max_steps(400);
        let note = |step: &burn_nystrom::Step<'_>| step.damping == 0.0 && step.step > 200;
        let (solution, dense) = observed(&config, (network(), &batch(0)), loss, note);
        assert!(dense.iter().filter(|it| **it).count() > 100, "the dense matrix has taken over");
        solution.loss
    };
    let (on_cpu, on_gpu) = (run(), narrow().simulate(run));
    assert!(on_gpu < 30.0 * on_cpu, "{on_gpu:e} against {on_cpu:e}");
}

/// The eigenvalues span 1e5, so TF32's own products would lose the small ones and the damping's sign.
#[test]
fn a_sketch_in_several_buffers_under_tf32_solves_as_on_a_cpu() {
    let spectrum: Vec<f64> = (0..60).map(|i| if i < 6 { 0.1f64.powi(i) } else { 0.0 }).collect();
    let matrix = tensor(&with_spectrum(&spectrum, 0), &Device::flex(), DType::F32);
    let solve = |profile: Profile, size| {
        // The matrix itself is the caller's, and larger than the buffers.
        let operator = Outside(matrix.clone());
        profile.simulate(|| {
            let config = SketchConfig::new(SketchSize::Count(size), Probes::Gaussian);
            let sketch = config.sketch(&operator, &Sketch::default(), 0).unwrap();
            let top = sketch.basis().unwrap().clone().narrow(0, 0, 1).squeeze_dim::<1>(0);
            let gain: f64 = sketch.solve(top.clone(), 2e-4).dot(top).into_scalar();
            (gain, Col::from_fn(4, |i| sketch.eigenvalues()[i] / spectrum[i]))
        })
    };
    for size in [12, 60] {
        let (gain, ratios) = solve(Profile::CUDA.with_largest_buffer(1000), size);
        assert!((gain - 1.0).abs() < 1e-2, "{size}: {gain}");
        assert!(relative_error(&ratios, &Col::ones(4)) < 1e-2, "{size}: {ratios:?}");
    }
}

/// A matrix that multiplies by Flex's own product, whatever is simulated.
struct Outside(Tensor<2>);

impl burn_curvature::Operator for Outside {
    fn dim(&self) -> usize {
        self.0.dims()[0]
    }

    fn device(&self) -> Device {
        self.0.device()
    }

    fn dtype(&self) -> DType {
        self.0.dtype()
    }

    fn apply(&self, vectors: Tensor<2>) -> burn_curvature::Result<Tensor<2>> {
        Ok(vectors.matmul(self.0.clone()))
    }
}

/// A layer of which eight copies pass WebGPU's 128 MiB, and a batch for it.
fn wide(side: usize) -> (Linear, Rows) {
    let device = Backend::Wgpu.device().unwrap().autodiff();
    let draw = |rows, seed| tensor(&gaussian(rows, side, seed), &device, DType::F32);
    let weight = Param::from_tensor((draw(side, 0) * 0.02).detach());
    let bias = Some(Param::from_tensor(Tensor::zeros([side], &device)));
    (Linear { weight, bias }, (draw(4, 1), draw(4, 2)))
}

fn wide_loss(layer: &Linear, (inputs, targets): Rows) -> Tensor<1> {
    (layer.forward(inputs) - targets).square().mean()
}

fn assert_descends(run: impl FnOnce(Linear, &Rows) -> Linear) {
    let (model, batch) = wide(2100);
    let before: f64 = wide_loss(&model, batch.clone()).into_scalar();
    let after: f64 = wide_loss(&run(model, &batch), batch).into_scalar();
    assert!(after < 0.99 * before, "from {before} to {after}");
}

#[test]
#[ignore = "needs a WGPU adapter, and minutes on a software one"]
fn at_real_size_the_one_line_optimizer_steps() {
    assert_descends(|model, batch| {
        let gradients =
            GradientsParams::from_grads(wide_loss(&model, batch.clone()).backward(), &model);
        LayerNystromConfig::new().init().step(1e-4, model, gradients)
    });
}

/// Ten secant pairs take two buffers for their steps and two for their changes.
#[test]
#[ignore = "needs a WGPU adapter, and minutes on a software one"]
fn at_real_size_minimize_steps() {
    assert_descends(|model, batch| {
        let solution =
            MinimizerConfig::new().with_max_steps(2).init().minimize(model, batch, wide_loss);
        solution.unwrap().model
    });
}

/// The default would take its first sketch only at step 32. Eight columns are one more than fit in a
/// buffer.
#[test]
#[ignore = "needs a WGPU adapter, and minutes on a software one"]
fn at_real_size_the_default_and_nsgd_step_with_a_sketch() {
    let default = NystromConfig::new().with_refresh_interval(1);
    let columns = SketchConfig::new(SketchSize::Count(8), Probes::Columns);
    let nsgd = NystromConfig::nsgd().with_sketch(columns);
    for (config, rate, products) in [(default, 1e-4, 1), (nsgd, 1.0, 8)] {
        assert_descends(|model, batch| {
            let mut optimizer = config.init();
            let loss = optimizer.forward(&model, batch.clone(), wide_loss);
            let gradients = GradientsParams::from_grads(loss.backward(), &model);
            let model = optimizer.step(rate, &model, gradients).unwrap();
            assert_eq!(optimizer.report().unwrap().products, products);
            model
        });
    }
}
