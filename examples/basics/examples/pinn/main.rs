//! A physics-informed network for −Δu = 2π²·sin πx·sin πy on the unit square, with u = 0 on its
//! edge. The solution is sin πx·sin πy.
//!
//! Nyström-Newton, Burn's L-BFGS and Burn's Adam get the same loss, start and wall time.

use std::f64::consts::PI;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use benches::baselines::{self, Baseline, Progress};
use burn::module::{Initializer, Module};
use burn::nn::{Linear, LinearConfig};
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::{Device, Tensor, TensorData};
use burn_curvature::{InputDerivatives, Matrix, model_output};
use burn_nystrom::MinimizerConfig;
use clap::Parser;
use support::{Backend, LinePlot, Table};

/// Solves a Poisson equation with a 2-20-20-1 network and three optimizers.
#[derive(Parser)]
struct Arguments {
    /// Where to compute.
    #[arg(long, default_value = "cpu")]
    backend: Backend,
    /// The wall time of each run.
    #[arg(long, default_value_t = 3.0)]
    seconds: f64,
    /// Decides the initial weights.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Where to write the plot of loss against time.
    #[arg(long, default_value = "out/pinn.svg")]
    plot: PathBuf,
}

#[derive(Module, Debug)]
struct Network {
    layers: [Linear; 3],
}

impl Network {
    fn new(device: &Device) -> Self {
        let layer = |(inputs, outputs)| {
            let initializer = Initializer::XavierNormal { gain: 1.0 };
            LinearConfig::new(inputs, outputs).with_initializer(initializer).init(device)
        };
        Self { layers: [(2, 20), (20, 20), (20, 1)].map(layer) }
    }

    fn forward(&self, points: Tensor<2>) -> Tensor<2> {
        let [first, second, last] = &self.layers;
        last.forward(second.forward(first.forward(points * 2.0 - 1.0).tanh()).tanh())
    }

    fn loss(&self, points: Points) -> Tensor<1> {
        let mut u = InputDerivatives::new(self, points.inside, Self::forward).expect("recordable");
        let mut second = |axis| u.partial(&[axis, axis]).expect("tanh has a rule");
        let residual = second(0) + second(1) + points.source;
        model_output(residual).square().mean()
            + model_output(self.forward(points.edge)).square().mean()
    }
}

#[derive(Clone)]
struct Points {
    inside: Tensor<2>,
    source: Tensor<2>,
    edge: Tensor<2>,
}
burn_curvature::batch!(Points { inside, source, edge });

/// The points of a grid with `cells` to a side that lie inside the square, and those on its edge.
fn grid(cells: usize, device: &Device) -> [Tensor<2>; 2] {
    let all = (0..=cells).flat_map(|x| (0..=cells).map(move |y| [x, y]));
    let (edge, inside): (Vec<_>, Vec<_>) =
        all.partition(|point| point.iter().any(|i| i % cells == 0));
    [inside, edge].map(|points| {
        let coordinates = points.as_flattened().iter().map(|&i| i as f32 / cells as f32);
        Tensor::from_data(TensorData::new(coordinates.collect(), [points.len(), 2]), device)
    })
}

fn solution(points: Tensor<2>) -> Tensor<2> {
    (points * PI).sin().prod_dim(1)
}

/// One optimizer's lowest loss so far, against seconds.
struct Curve {
    start: Instant,
    seconds: f64,
    points: Vec<(f64, f64)>,
}

impl Curve {
    fn note(&mut self, loss: f64) -> ControlFlow<()> {
        let now = self.start.elapsed().as_secs_f64();
        if self.points.last().is_none_or(|&(_, lowest)| loss < lowest) {
            self.points.push((now, loss));
        }
        if now < self.seconds { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}

/// Adam, with a rate that falls along a cosine to zero as the time runs out.
fn adam(mut network: Network, points: &Points, rate: f64, curve: &mut Curve) -> Network {
    let mut optimizer = AdamConfig::new().with_epsilon(1e-8).init();
    loop {
        let loss = network.loss(points.clone());
        if curve.note(loss.clone().into_scalar()).is_break() {
            return network;
        }
        let gradients = GradientsParams::from_grads(loss.backward(), &network);
        let spent = curve.start.elapsed().as_secs_f64() / curve.seconds;
        network = optimizer.step(rate * (1.0 + (PI * spent).cos()) / 2.0, network, gradients);
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    ensure!(arguments.seconds > 0.0, "--seconds must be positive");
    let device = arguments.backend.device()?.autodiff();
    device.seed(arguments.seed);
    let start = Network::new(&device);
    let [inside, edge] = grid(24, &device);
    let points = Points { source: solution(inside.clone()) * 2.0 * PI * PI, inside, edge };
    // Burn draws weights at their first use, which must come before any copy and any clock.
    start.loss(points.clone()).backward();

    type Train<'a> = &'a dyn Fn(Network, &mut Curve) -> Result<Network>;
    let run = |name: String, train: Train| -> Result<_> {
        let mut curve =
            Curve { start: Instant::now(), seconds: arguments.seconds, points: Vec::new() };
        let network = train(start.clone(), &mut curve)?;
        let seconds = curve.start.elapsed().as_secs_f64();
        let loss: f64 = network.loss(points.clone()).into_scalar();
        eprintln!("{name}: {loss:.2e}");
        Ok((name, network, loss, seconds, curve.points))
    };
    let config = MinimizerConfig::new().with_matrix(Matrix::GaussNewton).with_max_steps(usize::MAX);
    let nystrom = run("Nyström-Newton".into(), &|network, curve| {
        let observer = &mut |step: Progress| curve.note(step.loss);
        baselines::minimize(&config, network, &points, Network::loss, observer)
    });
    let lbfgs = [20, 100].map(|pairs| {
        run(format!("L-BFGS, {pairs} pairs"), &|network, curve| {
            let observer = &mut |step: Progress| curve.note(step.loss);
            Baseline::Lbfgs(pairs).minimize(network, &points, Network::loss, observer)
        })
    });
    let adam = [0.01, 0.03, 0.1, 0.3, 1.0].map(|rate| {
        run(format!("Adam, rate {rate}"), &|network, curve| Ok(adam(network, &points, rate, curve)))
    });

    let [unseen, _] = grid(101, &device);
    let mut table = Table::new(["Best of each", "Loss", "Largest error of u", "Seconds"]);
    let mut plot =
        LinePlot::new("Poisson equation, 2-20-20-1 tanh network", "seconds", "loss").log_y();
    for runs in [vec![nystrom], lbfgs.into(), adam.into()] {
        let runs = runs.into_iter().collect::<Result<Vec<_>>>()?;
        let best = runs.into_iter().min_by(|a, b| a.2.abs().total_cmp(&b.2.abs()));
        let (name, network, loss, seconds, curve) = best.expect("each optimizer ran");
        let error: f64 =
            (network.forward(unseen.clone()) - solution(unseen.clone())).max_abs().into_scalar();
        table.row([
            name.clone(),
            format!("{loss:.1e}"),
            format!("{error:.1e}"),
            format!("{seconds:.1}"),
        ]);
        plot = plot.series(name, curve);
    }
    println!("{table}");
    plot.save(&arguments.plot)?;
    println!("Wrote {}", arguments.plot.display());
    Ok(())
}
