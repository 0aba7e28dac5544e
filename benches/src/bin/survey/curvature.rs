//! The entry points of `burn-curvature`.

use anyhow::{Ok, Result};
use burn::nn::{Linear, LinearConfig};
use burn::optim::GradientsParams;
use burn::tensor::{Distribution, Tensor};
use burn_curvature::{Error, SpectrumConfig, Stream};
use burn_curvature::{InputDerivatives, Matrix, Method, Objective, ObjectiveConfig, Operator};

use crate::networks::{Network, Workload};
use crate::{Size, sheet::Sheet};

pub fn products(sheet: &mut Sheet, Workload { model, batch }: &Workload) -> Result<()> {
    sheet.time("Burn's gradient", || {
        Ok(GradientsParams::from_grads(model.loss(batch.clone()).backward(), model))
    })?;
    sheet.time("`Objective::new`", || Objective::new(model, batch, Network::loss))?;
    let objective = Objective::new(model, batch, Network::loss)?;
    let (weights, dim) = (objective.weights(), objective.parameters().dim());
    sheet.time("`evaluate`", || objective.evaluate(&weights))?;
    sheet.time("`curvature`", || objective.curvature(&weights))?;

    let hessian = objective.curvature(&weights)?;
    let vectors = Tensor::<2>::random([8, dim], Distribution::Normal(0.0, 1.0), &sheet.device);
    let vector = vectors.clone().narrow(0, 0, 1);
    let spread: Vec<usize> = (0..8).map(|part| (2 * part + 1) * dim / 16).collect();
    sheet.time("`apply`, 1 vector", || hessian.apply(vector.clone()))?;
    sheet.time("`apply`, 8 vectors", || hessian.apply(vectors.clone()))?;
    sheet.time("`columns`, 8", || hessian.columns(&spread))?;
    let spectrum = SpectrumConfig::new().with_products(8);
    sheet.time("`eigenpairs`, 8 products", || spectrum.eigenpairs(&hessian, 1))?;
    sheet.time("`trace`, 8 products", || spectrum.trace(&hessian))?;
    sheet.time("`diagonal`, 8 products", || spectrum.diagonal(&hessian))?;
    drop(hessian);

    for (name, config) in [
        ("Gauss-Newton, 1 vector", ObjectiveConfig::new().with_matrix(Matrix::GaussNewton)),
        ("Differences, 1 vector", ObjectiveConfig::new().with_method(Method::Differences)),
    ] {
        let timed = (|| {
            let objective = config.init(model, batch, Network::loss)?;
            let matrix = objective.curvature(&weights)?;
            sheet.time(name, || matrix.apply(vector.clone()))
        })();
        // A network that the method refuses has an empty cell.
        if let Err(error) = timed {
            match error.downcast_ref() {
                Some(Error::NotSmooth | Error::UnmarkedNetwork) => {}
                _ => return Err(error),
            }
        }
    }
    let stream = Stream(|| std::iter::repeat_n(batch.clone(), 4));
    let streamed = Objective::new(model, &stream, Network::loss)?;
    sheet.time("`evaluate`, `Stream` of 4", || streamed.evaluate(&weights))
}

pub fn input_derivatives(sheet: &mut Sheet, size: Size) -> Result<()> {
    let (rows, width) = size.pick((100, 16), (10_000, 64));
    sheet.start_column(format!("{rows} points, 3-{width}-{width}-{width}-1"));
    let device = sheet.device.clone().autodiff();
    let layer = |pair: &[usize]| LinearConfig::new(pair[0], pair[1]).init(&device);
    let model: Vec<Linear> = [3, width, width, width, 1].windows(2).map(layer).collect();
    let points = Tensor::<2>::random([rows, 3], Distribution::Default, &device);
    let forward = |model: &Vec<Linear>, x| model.iter().fold(x, |x, it| it.forward(x).tanh());
    let laplacian = |model: &Vec<Linear>, points| {
        let mut u = InputDerivatives::new(model, points, forward).expect("tanh has a rule");
        let terms = (0..3).map(|axis| u.partial(&[axis, axis]).expect("there are three axes"));
        terms.reduce(Tensor::add).expect("there are terms").square().mean()
    };

    sheet.time("Burn's gradient of the output", || {
        Ok(forward(&model, points.clone()).square().mean().backward())
    })?;
    sheet.time("Burn's gradient of the Laplacian", || {
        Ok(laplacian(&model, points.clone()).backward())
    })?;
    let objective = Objective::new(&model, &points, laplacian)?;
    sheet.time("`evaluate` of the Laplacian", || objective.evaluate(&objective.weights()))
}
