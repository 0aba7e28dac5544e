//! The reference for every test: Burn's own gradient, and its central differences in `f64`.

use burn::module::{Module, ModuleMapper, Param, ParamGroup};
use burn::optim::GradientsParams;
use burn::tensor::{DType, Device, FloatDType, Int, Tensor, TensorData};
use burn_curvature::{Batch, Error, Objective, Operator, Parameters};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use std::sync::LazyLock;

/// Flex with `f64` as its default type. That is fixed for the process, so all tests get it here.
pub fn device() -> Device {
    static DEVICE: LazyLock<Device> = LazyLock::new(|| {
        let mut device = Device::flex();
        device.configure(FloatDType::F64).expect("no test has used Flex yet");
        device.autodiff()
    });
    DEVICE.clone()
}

/// Seeded values between -1 and 1.
pub fn values(count: usize, seed: u64) -> Vec<f64> {
    let mut generator = StdRng::seed_from_u64(seed);
    (0..count).map(|_| generator.random_range(-1.0..1.0)).collect()
}

pub fn random<const D: usize>(shape: [usize; D], seed: u64, device: &Device) -> Tensor<D> {
    Tensor::from_data(TensorData::new(values(shape.iter().product(), seed), shape), device)
}

/// Seeded integers below `limit`.
pub fn indices<const D: usize>(shape: [usize; D], limit: usize, device: &Device) -> Tensor<D, Int> {
    let below = |value: f64| ((value + 1.0) / 2.0 * limit as f64) as i32;
    let values: Vec<i32> = values(shape.iter().product(), 99).into_iter().map(below).collect();
    Tensor::from_data(TensorData::new(values, shape), device)
}

/// The model with seeded weights: Burn's initialisers share one generator between all tests.
pub fn seeded<M: Module>(model: M) -> M {
    let layout = Parameters::of(&model, &ParamGroup::all()).unwrap();
    layout.write(model, random([layout.dim()], 1, layout.device()) * 0.8)
}

pub fn cast<M: Module>(model: M, dtype: DType) -> M {
    struct Cast(DType);
    impl ModuleMapper for Cast {
        fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
            param.map(|x| x.clone().cast(self.0).detach().set_require_grad(x.is_require_grad()))
        }
    }
    model.map(&mut Cast(dtype))
}

/// One number that is curved in every element of `x`, and differently in each.
pub fn curved<const D: usize>(x: Tensor<D>) -> Tensor<1> {
    let weights = random(x.dims(), 2, &x.device()).cast(x.dtype());
    (x * weights + 0.3).sin().sum()
}

pub fn host<const D: usize>(tensor: Tensor<D>) -> Vec<f64> {
    tensor.into_data().iter().collect()
}

/// ‖got − want‖ / ‖want‖.
pub fn relative_error(got: &[f64], want: &[f64]) -> f64 {
    assert_eq!(got.len(), want.len());
    let norm = |values: &mut dyn Iterator<Item = f64>| values.map(|x| x * x).sum::<f64>().sqrt();
    let size = norm(&mut want.iter().copied());
    assert!(size > 0.0, "a reference of zeros proves nothing");
    norm(&mut got.iter().zip(want).map(|(got, want)| got - want)) / size
}

#[track_caller]
pub fn assert_close<const D: usize>(got: Tensor<D>, want: Tensor<D>, tolerance: f64) {
    assert_eq!(got.dims(), want.dims());
    let error = relative_error(&host(got), &host(want));
    assert!(error <= tolerance, "relative error {error:e}");
}

/// Burn's own loss and flat gradient, as a function of the flat weights.
pub struct Oracle<'a> {
    evaluate: Box<dyn Fn(Tensor<1>) -> [Tensor<1>; 2] + 'a>,
    weights: Tensor<1>,
    /// The step of the differences.
    pub step: f64,
}

impl<'a> Oracle<'a> {
    pub fn new<M: Module, B: Batch>(
        model: &'a M,
        batch: &'a B,
        loss: &'a dyn Fn(&M, B) -> Tensor<1>,
    ) -> Self {
        let layout = Parameters::of(model, &ParamGroup::all()).unwrap();
        let weights = layout.read(model);
        let evaluate = move |weights| {
            let model = layout.write(model.valid().train(), weights);
            let loss = loss(&model, batch.clone());
            let gradients = GradientsParams::from_grads(loss.backward(), &model);
            [loss.without_autodiff(), layout.gradient(&gradients)]
        };
        Self { evaluate: Box::new(evaluate), weights, step: 1e-6 }
    }

    pub fn products(&self, vectors: Tensor<2>) -> Tensor<2> {
        let product = |vector: Tensor<2>| {
            let gradient = |step: f64| {
                let [_, gradient] = (self.evaluate)(
                    self.weights.clone() + vector.clone().flatten::<1>(0, 1) * step,
                );
                gradient
            };
            (gradient(self.step) - gradient(-self.step)) / (2.0 * self.step)
        };
        Tensor::stack(vectors.iter_dim(0).map(product).collect(), 0)
    }

    /// The largest relative error of the objective's loss, gradient, products and columns.
    pub fn error_of(&self, objective: &Objective) -> Result<f64, Error> {
        let (dim, device) = (self.weights.dims()[0], self.weights.device());
        let evaluation = objective.evaluate(&self.weights)?;
        let curvature = objective.curvature(&self.weights)?;
        let vectors = random([3, dim], 3, &device);
        // Out of order, with two from every parameter.
        let slots = objective.parameters().slots().iter().rev();
        let columns: Vec<usize> = slots
            .flat_map(|slot| [slot.range.end - 1, slot.range.start + slot.range.len() / 3])
            .collect();
        let units = columns
            .iter()
            .map(|&column| Tensor::<1>::zeros([dim], &device).slice_fill(column..column + 1, 1.0));
        let probes = Tensor::cat(vec![vectors.clone(), Tensor::stack(units.collect(), 0)], 0);

        let [loss, gradient] = (self.evaluate)(self.weights.clone());
        let products = host(self.products(probes));
        // A CPU keeps one parameter's columns sparse, and runs a small model's together.
        let apart = columns.chunks(2).map(|pair| curvature.columns(pair).map(host));
        let apart = apart.collect::<Result<Vec<_>, _>>()?.concat();
        let columns = [
            host(curvature.apply(vectors.clone().narrow(0, 2, 1))?),
            host(curvature.columns(&columns)?),
        ];
        let errors = [
            relative_error(&host(evaluation.loss), &host(loss)),
            relative_error(&host(evaluation.gradient), &host(gradient)),
            relative_error(&host(curvature.apply(vectors)?), &products[..3 * dim]),
            relative_error(&columns.concat(), &products[2 * dim..]),
            relative_error(&[&columns[0][..], &apart].concat(), &products[2 * dim..]),
        ];
        Ok(errors.into_iter().max_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap())
    }
}

/// The largest relative error of the exact objective.
pub fn error<M: Module, B: Batch>(
    model: &M,
    batch: &B,
    loss: &dyn Fn(&M, B) -> Tensor<1>,
) -> Result<f64, Error> {
    Oracle::new(model, batch, loss).error_of(&Objective::new(model, batch, loss)?)
}

#[track_caller]
pub fn assert_agrees<M: Module, B: Batch>(model: &M, batch: &B, loss: &dyn Fn(&M, B) -> Tensor<1>) {
    let error = error(model, batch, loss).unwrap();
    assert!(error < 1e-6, "relative error {error:e}");
}

/// The whole matrix at the model's weights.
pub fn dense(objective: &Objective) -> Tensor<2> {
    let columns: Vec<usize> = (0..objective.parameters().dim()).collect();
    objective.curvature(&objective.weights()).unwrap().columns(&columns).unwrap()
}
