//! Measures the peak memory of the mini-batch optimizers beside Adam's, on the CPU under Linux.

use std::ops::ControlFlow;
use std::process::Command;

use anyhow::{Result, ensure};
use benches::Stepper;
use benches::networks::{Problem, Samples, Shape, dense};
use benches::race::Training;
use burn::module::Module;
use burn::tensor::Device;
use burn_nystrom::{LayerNystromConfig, NystromConfig, SketchConfig, SketchSize};
use clap::Parser;
use support::{Table, peak_memory};

const ROWS: usize = 64;

/// Trains large networks, each optimizer in a process of its own, and fails if a peak passes its
/// documented bound.
#[derive(Parser)]
struct Arguments {
    /// Prints the peak bytes and the parameters of this one case.
    #[arg(long, hide = true)]
    only: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
enum Network {
    /// This many hidden layers of this width.
    Dense(usize, usize),
    /// A table of this many rows and this width.
    Embedding(usize, usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Optimizer {
    Adam,
    LayerNystrom,
    ExactNystrom,
    /// The same with a sketch of this size.
    Sketch(usize),
}

/// Each network's cases, Adam's first.
fn cases() -> Vec<(Network, Optimizer)> {
    use Network::{Dense, Embedding};
    let large =
        [Dense(13, 2048), Dense(2, 7100), Embedding(390_000, 128), Embedding(3_125_000, 16)];
    let defaults = [Optimizer::Adam, Optimizer::LayerNystrom, Optimizer::ExactNystrom];
    let sized = [Optimizer::Adam].into_iter().chain([4, 8, 16].map(Optimizer::Sketch));
    let defaults = large.into_iter().flat_map(|network| defaults.map(|it| (network, it)));
    defaults.chain(sized.map(|it| (Dense(2, 3150), it))).collect()
}

/// Trains past a refresh and a sketch, and gives the number of parameters.
fn train(network: Network, optimizer: Optimizer) -> Result<usize> {
    let (shapes, width, tokens) = match network {
        Network::Dense(depth, width) => {
            (dense(&[vec![32], vec![width; depth], vec![10]].concat(), Shape::Tanh), 32, 2)
        }
        Network::Embedding(tokens, width) => {
            (vec![Shape::Embedding(tokens, width), Shape::Linear(4 * width, 10)], 4, tokens)
        }
    };
    let inputs =
        (0..ROWS * width).map(|index| (index * index * 7919 / 3 % tokens) as f32).collect();
    let labels = (0..ROWS as i32).map(|row| row % 10).collect();
    let train = Samples::labelled(ROWS, inputs, labels, &Device::flex().autodiff());
    let problem = Problem { test: train.clone(), train, shapes };

    let (stepper, steps) = match optimizer {
        Optimizer::Adam => (Stepper::adam(), 21),
        Optimizer::LayerNystrom => (Stepper::Burn(LayerNystromConfig::new().init()), 21),
        Optimizer::ExactNystrom => (Stepper::nystrom(&NystromConfig::new()), 33),
        Optimizer::Sketch(size) => {
            let config =
                NystromConfig::new().with_refresh_interval(2).with_calm_refresh_interval(2);
            let sketch = SketchConfig { size: SketchSize::Count(size), ..config.sketch };
            (Stepper::nystrom(&config.with_sketch(sketch)), 4)
        }
    };
    let training = Training { steps, rate: |_| 1e-4, batch: Some(ROWS / 2), seed: 0 };
    let go_on = |_, _: &_, _: &_| Ok(ControlFlow::Continue(()));
    let model = training.run(&problem, problem.network(0), stepper, go_on)?;
    model.map(|model| model.num_params()).ok_or_else(|| anyhow::anyhow!("training diverged"))
}

/// The peak bytes and the parameters of the case with this index.
fn measure(index: usize) -> Result<[f64; 2]> {
    let mut command = Command::new(std::env::current_exe()?);
    let output = command.args(["--only", &index.to_string()]).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn main() -> Result<()> {
    if let Some((network, optimizer)) =
        Arguments::parse().only.and_then(|it| cases().into_iter().nth(it))
    {
        let parameters = train(network, optimizer)?;
        println!("[{}, {parameters}]", peak_memory()?);
        return Ok(());
    }
    let mut table =
        Table::new(["Network", "Million parameters", "Optimizer", "Peak MB", "Bound MB"]);
    let (mut adam, mut within) = (0.0, true);
    for (index, (network, optimizer)) in cases().into_iter().enumerate() {
        let [peak, parameters] = measure(index)?;
        let bound = match optimizer {
            Optimizer::Adam => peak,
            Optimizer::LayerNystrom | Optimizer::ExactNystrom => 1.1 * adam,
            Optimizer::Sketch(size) => adam + (8 * size + 4) as f64 * 4.0 * parameters,
        };
        if optimizer == Optimizer::Adam {
            adam = peak;
        }
        within &= peak <= bound;
        let [parameters, peak, bound] =
            [parameters, peak, bound].map(|it| format!("{:.0}", it / 1e6));
        table.row([format!("{network:?}"), parameters, format!("{optimizer:?}"), peak, bound]);
    }
    println!("{table}");
    ensure!(within, "a peak passed its documented bound");
    Ok(())
}
