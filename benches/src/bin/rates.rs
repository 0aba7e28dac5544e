//! Finds the rates on which the GPU benchmark starts.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use benches::race::{Rates, Suite};
use benches::real::Sources;
use clap::Parser;
use support::{Backend, write_json};

/// Finds each entrant's best rate on short runs of every race of the GPU benchmark.
#[derive(Parser)]
struct Arguments {
    /// The JSON file to complete: races that it has are kept. `compare` is built with
    /// benches/rates.json.
    file: PathBuf,
    /// Where to compute.
    #[arg(long, default_value_t = Backend::Cpu)]
    backend: Backend,
    #[command(flatten)]
    sources: Sources,
}

fn main() -> Result<()> {
    let Arguments { file, backend, sources } = Arguments::parse();
    let (device, files) = (backend.device()?, sources.files("target".as_ref()));
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&file)?)?);
    let mut rates: Rates = match file.exists() {
        true => read().with_context(|| format!("cannot read the rates in {}", file.display()))?,
        false => Rates::default(),
    };
    for suite in [Suite::QUICK, Suite::FULL] {
        for &workload in suite.workloads {
            if rates.of(&workload.to_string()).is_empty() {
                eprintln!("Searching on {workload}");
                let problem = workload.load(&files, &device.clone().autodiff())?;
                rates.search_workload(workload, &problem)?;
                write_json(&file, &rates)?;
            }
        }
        for &problem in suite.problems {
            if rates.of(&Rates::name(problem)).is_empty() {
                eprintln!("Searching on {problem}");
                rates.search_problem(problem, &device)?;
                write_json(&file, &rates)?;
            }
        }
    }
    Ok(())
}
