//! Times a gradient, one Hessian-vector product and 64 sampled Hessian columns on four models.
//!
//! `benches/peers/side_by_side.py` times PyTorch and JAX beside it, on the same shapes.

mod models;

use std::path::PathBuf;

use anyhow::Result;
use benches::Timing;
use burn::module::Module;
use burn::optim::GradientsParams;
use burn::tensor::{Distribution, Tensor};
use burn_curvature::{Objective, Operator};
use clap::Parser;
use models::{Labelled, MODELS, case};
use rand::{SeedableRng, rngs::StdRng};
use serde::Serialize;
use support::{Backend, Table, write_json};

const COLUMNS: usize = 64;

/// Times exact curvature on four models.
#[derive(Parser)]
struct Arguments {
    /// Where to compute.
    #[arg(long, default_value = "cpu")]
    backend: Backend,
    /// Also write the times to this file.
    #[arg(long)]
    json: Option<PathBuf>,
    /// The models to time.
    #[arg(long, value_delimiter = ',', value_parser = MODELS, default_values = MODELS)]
    model: Vec<String>,
    /// Timed runs after the one that warms up; the median is reported.
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    repeats: u32,
}

#[derive(Serialize)]
struct Case {
    name: String,
    /// Recording and compiling the loss, which the other times leave out.
    recording_ms: f64,
    /// These three start from the weights.
    gradient_ms: f64,
    product_ms: f64,
    columns_ms: f64,
    /// One more product at a point that is linearised already.
    further_product_ms: f64,
    /// Burn's own forward and backward pass.
    burn_gradient_ms: f64,
}

fn time<M: Module, const D: usize>(
    name: &str,
    repeats: u32,
    model: M,
    batch: Labelled<D>,
    loss: fn(&M, Labelled<D>) -> Tensor<1>,
) -> Result<Case> {
    let device = batch.0.device();
    let milliseconds = |work: &mut dyn FnMut() -> burn_curvature::Result<()>| {
        Timing::of(&device, repeats as usize, f64::INFINITY, work).map(|it| it.median() * 1e3)
    };
    let record = || Objective::new(&model, &batch, loss);
    let objective = record()?;
    let (weights, dim) = (objective.weights(), objective.parameters().dim());
    let vector = Tensor::<2>::random([1, dim], Distribution::Normal(0.0, 1.0), &weights.device());
    let mut generator = StdRng::seed_from_u64(0);
    Ok(Case {
        name: name.to_owned(),
        recording_ms: milliseconds(&mut || record().map(drop))?,
        gradient_ms: milliseconds(&mut || objective.evaluate(&weights).map(drop))?,
        product_ms: milliseconds(&mut || {
            objective.curvature(&weights)?.apply(vector.clone()).map(drop)
        })?,
        columns_ms: milliseconds(&mut || {
            let columns = rand::seq::index::sample(&mut generator, dim, COLUMNS).into_vec();
            objective.curvature(&weights)?.columns(&columns).map(drop)
        })?,
        further_product_ms: {
            let hessian = objective.curvature(&weights)?;
            milliseconds(&mut || hessian.apply(vector.clone()).map(drop))?
        },
        burn_gradient_ms: milliseconds(&mut || {
            GradientsParams::from_grads(loss(&model, batch.clone()).backward(), &model);
            Ok(())
        })?,
    })
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let device = arguments.backend.device()?.autodiff();
    let cases = arguments.model.iter().map(|name| case(name, arguments.repeats, &device));
    let cases = cases.collect::<Result<Vec<_>>>()?;

    let mut table = Table::new([
        "ms",
        "Burn's gradient",
        "recording",
        "gradient",
        "product",
        "further product",
        "64 columns",
    ]);
    for case in &cases {
        let times = [
            case.burn_gradient_ms,
            case.recording_ms,
            case.gradient_ms,
            case.product_ms,
            case.further_product_ms,
            case.columns_ms,
        ];
        table.row([case.name.clone()].into_iter().chain(times.map(|time| format!("{time:.1}"))));
    }
    println!("{table}");
    arguments.json.map_or(Ok(()), |path| write_json(path, &serde_json::json!({ "cases": cases })))
}
