//! Counts the kernel launches, uploads and blocking reads of each optimizer's steps on WGPU.

mod steps;
mod tally;

use std::path::PathBuf;

use anyhow::Result;
use benches::networks::{Problem, Shape, dense};
use clap::{Parser, ValueEnum, builder::RangedU64ValueParser};
use support::{Backend, Table, write_json};

use steps::{Kind, Optimizer, Step};
use tally::{Tally, Traffic};

const ROWS: usize = 64;

/// Counts the kernel launches, uploads and blocking reads of each optimizer's steps on WGPU.
///
/// A step includes the forward and the backward pass of a 3-WIDTH-WIDTH-1 tanh network. Nothing is
/// timed, so a software adapter will do.
#[derive(Parser)]
struct Arguments {
    /// The optimizers [default: all]
    #[arg(long, value_delimiter = ',')]
    optimizer: Vec<Optimizer>,
    /// The units of each hidden layer.
    #[arg(long, default_value_t = 48, value_parser = RangedU64ValueParser::<usize>::new().range(1..=4096))]
    width: usize,
    /// Write each step's counts as a JSON array.
    #[arg(long, value_name = "OUT")]
    json: Option<PathBuf>,
}

fn main() -> Result<()> {
    let Arguments { optimizer: named, width, json } = Arguments::parse();
    let device = Backend::Wgpu.device()?;
    let tally = Tally::new(&device)?;
    let shapes = dense(&[3, width, width, 1], Shape::Tanh);
    let problem = Problem { shapes, ..Problem::waves(ROWS, &device.autodiff()) };

    let mut table = Table::new(["optimizer", "step", "gradients", "launches", "uploads", "reads"]);
    let mut all = Vec::new();
    for &optimizer in if named.is_empty() { Optimizer::value_variants() } else { &named } {
        let steps = optimizer.count(&problem, &tally)?;
        for kind in Kind::ALL {
            let alike: Vec<&Step> = steps.iter().filter(|step| step.kind == kind).collect();
            if !alike.is_empty() {
                table.row(
                    [optimizer.to_string(), kind.to_string()].into_iter().chain(means(&alike)),
                );
            }
        }
        all.extend(steps);
    }
    println!("For each gradient:\n\n{table}");
    json.iter().try_for_each(|path| write_json(path, &all))
}

/// The gradients of `steps`, and the launches, uploads and reads for each.
fn means(steps: &[&Step]) -> [String; 4] {
    let gradients: usize = steps.iter().map(|step| step.gradients).sum();
    let mean = |count: fn(Traffic) -> usize| {
        let sum: usize = steps.iter().map(|step| count(step.traffic)).sum();
        format!("{:.1}", sum as f64 / gradients as f64)
    };
    [gradients.to_string(), mean(|it| it.launches), mean(|it| it.uploads), mean(|it| it.reads)]
}
