//! Measures the mini-batch optimizer against Burn's Adam.

mod compare;
mod memory;
mod run;

use benches::networks::{Suite, Task};
use clap::{Parser, Subcommand, ValueEnum};
use support::Backend;

/// Measures the mini-batch optimizer against Burn's Adam.
#[derive(Parser)]
struct Arguments {
    /// The problems to run; all by default.
    #[arg(long, value_delimiter = ',')]
    task: Vec<Task>,
    /// Which version of the problems to run.
    #[arg(long, default_value = "report")]
    suite: Suite,
    /// The number of seeds of which each figure is the median.
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// The back end.
    #[arg(long, default_value = "cpu")]
    backend: Backend,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Measures peak memory on a network of 10 million parameters instead (CPU, Linux).
    Memory {
        /// Prints the peak bytes of one optimizer alone.
        #[arg(long, hide = true)]
        only: Option<usize>,
    },
}

fn main() -> anyhow::Result<()> {
    let Arguments { task, suite, seeds, backend, command } = Arguments::parse();
    match command {
        Some(Command::Memory { only: Some(index) }) => memory::measure(index),
        Some(Command::Memory { only: None }) => memory::check(),
        None => {
            let device = backend.device()?.autodiff();
            let tasks = if task.is_empty() { Task::value_variants() } else { &task };
            tasks.iter().try_for_each(|&task| compare::compare(task, suite, seeds, &device))
        }
    }
}
