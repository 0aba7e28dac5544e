//! Physics-informed networks for three equations whose solutions are known.
//!
//! Nyström-Newton, Burn's L-BFGS and Burn's Adam get the same loss, start and wall time.

mod equation;

use std::f64::consts::PI;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use benches::baselines::{self, Baseline, Progress};
use burn::optim::{AdamConfig, GradientsParams};
use burn::tensor::Tensor;
use burn_curvature::Matrix;
use burn_nystrom::MinimizerConfig;
use clap::{Parser, ValueEnum};
use equation::{Equation, Network};
use support::{Backend, LinePlot, Table};

/// Solves a differential equation with a small network and three optimizers.
#[derive(Parser)]
struct Arguments {
    /// What to solve.
    #[arg(long, default_value = "poisson")]
    equation: Equation,
    /// The optimizers. L-BFGS runs with 2 settings and Adam with 5, and each keeps its best.
    #[arg(long, value_delimiter = ',', default_value = "nystrom,lbfgs,adam")]
    optimizer: Vec<Optimizer>,
    /// Where to compute.
    #[arg(long, default_value = "cpu")]
    backend: Backend,
    /// The wall time of each run [default: 3 for Poisson, otherwise 60]
    #[arg(long)]
    seconds: Option<f64>,
    /// Decides the initial weights.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Where to write the plot of loss against time.
    #[arg(long, default_value = "out/pinn.svg")]
    plot: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Optimizer {
    Nystrom,
    Lbfgs,
    Adam,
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
fn adam(
    mut network: Network,
    loss: impl Fn(&Network) -> Tensor<1>,
    rate: f64,
    curve: &mut Curve,
) -> Network {
    let mut optimizer = AdamConfig::new().with_epsilon(1e-8).init();
    loop {
        let loss = loss(&network);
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
    let equation = arguments.equation;
    let seconds = arguments.seconds.unwrap_or(equation.seconds());
    ensure!(seconds > 0.0, "--seconds must be positive");
    ensure!(
        equation == Equation::Poisson || arguments.backend != Backend::Wgpu,
        "this equation needs f64, which WGPU lacks; use `--backend cpu`"
    );
    let device = arguments.backend.device()?.autodiff();
    device.seed(arguments.seed);
    let (start, points) = (equation.network(&device), equation.points(&device));
    let loss = |network: &Network, points| equation.loss(network, points);
    // A GPU compiles its kernels at their first use, which must come before any clock.
    loss(&start, points.clone()).backward();

    type Train<'a> = &'a dyn Fn(Network, &mut Curve) -> Result<Network>;
    let run = |name: String, train: Train| -> Result<_> {
        let mut curve = Curve { start: Instant::now(), seconds, points: Vec::new() };
        let network = train(start.clone(), &mut curve)?;
        let seconds = curve.start.elapsed().as_secs_f64();
        let loss: f64 = loss(&network, points.clone()).into_scalar();
        eprintln!("{name}: {loss:.2e}");
        Ok((name, network, loss, seconds, curve.points))
    };
    let runs = |optimizer| match optimizer {
        Optimizer::Nystrom => vec![run("Nyström-Newton".into(), &|network, curve| {
            let config = MinimizerConfig::new().with_matrix(Matrix::GaussNewton);
            let observer = &mut |step: Progress| curve.note(step.loss);
            baselines::minimize(
                &config.with_max_steps(usize::MAX),
                network,
                &points,
                loss,
                observer,
            )
        })],
        Optimizer::Lbfgs => Vec::from([20, 100].map(|pairs| {
            run(format!("L-BFGS, {pairs} pairs"), &|network, curve| {
                let observer = &mut |step: Progress| curve.note(step.loss);
                Baseline::Lbfgs(pairs).minimize(network, &points, loss, observer)
            })
        })),
        Optimizer::Adam => Vec::from([0.01, 0.03, 0.1, 0.3, 1.0].map(|rate| {
            run(format!("Adam, rate {rate}"), &|network, curve| {
                Ok(adam(network, |network| loss(network, points.clone()), rate, curve))
            })
        })),
    };

    let mut table = Table::new(["Best of each", "Loss", "Relative error of u", "Seconds"]);
    let widths: Vec<_> = equation.widths().iter().map(usize::to_string).collect();
    let title = format!("{equation:?} equation, {} tanh network", widths.join("-"));
    let mut plot = LinePlot::new(title, "seconds", "loss").log_y();
    for &optimizer in &arguments.optimizer {
        let runs = runs(optimizer).into_iter().collect::<Result<Vec<_>>>()?;
        let best = runs.into_iter().min_by(|a, b| a.2.abs().total_cmp(&b.2.abs()));
        let (name, network, loss, seconds, curve) = best.expect("each optimizer ran");
        let error = equation.error(&network)?;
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
