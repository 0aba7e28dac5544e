//! Times kernel summaries in f32: beside NumPy and scikit-learn, or on a long stream.
//!
//! `RAYON_NUM_THREADS` sets the number of threads, for the peers too.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use benches::Timing;
use burn::tensor::{Device, Tensor, TensorData};
use burn_nystrom_kernel::{Bandwidth, Landmarks, LandmarksConfig, Summary, SummaryConfig};
use clap::builder::RangedU64ValueParser;
use clap::{Parser, Subcommand};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use rand_distr::StandardNormal;
use serde::Deserialize;
use support::{Backend, Table, median, peak_memory};

/// Times kernel summaries of normal inputs with one-hot targets.
#[derive(Parser)]
struct Options {
    /// The back end.
    #[arg(long, default_value_t = Backend::Cpu)]
    backend: Backend,
    /// Samples, N. For a stream, samples per chunk.
    #[arg(long, default_value_t = 100_000, value_parser = count())]
    rows: usize,
    /// Input columns.
    #[arg(long, default_value_t = 64, value_parser = count())]
    dim: usize,
    /// Landmarks, M.
    #[arg(long, default_value_t = 500, value_parser = count())]
    landmarks: usize,
    /// Target columns, P.
    #[arg(long, default_value_t = 10, value_parser = count())]
    outputs: usize,
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Time the summary of data in memory.
    Compare {
        /// A Python with NumPy and scikit-learn, to time them on the same data.
        #[arg(long)]
        python: Option<PathBuf>,
        /// Timed runs of each, after one to warm up.
        #[arg(long, default_value_t = 7, value_parser = count())]
        runs: usize,
    },
    /// Report time and peak memory for longer and longer streams.
    Stream {
        /// The streams' lengths, in chunks.
        #[arg(default_values_t = [1, 10, 100], value_parser = count())]
        chunks: Vec<usize>,
    },
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..)
}

/// A line of the peers' output.
#[derive(Deserialize)]
struct Peer {
    name: String,
    seconds: Vec<f64>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let device = options.backend.device()?;
    match &options.task {
        Task::Compare { python, runs } => compare(&options, &device, python.as_deref(), *runs),
        Task::Stream { chunks } => stream(&options, &device, chunks),
    }
}

impl Options {
    fn chunk(&self, seed: usize, device: &Device) -> (Tensor<2>, Tensor<2>) {
        let mut rng = ChaCha8Rng::seed_from_u64(seed as u64);
        let inputs: Vec<f32> =
            (0..self.rows * self.dim).map(|_| rng.sample(StandardNormal)).collect();
        let mut targets = vec![0f32; self.rows * self.outputs];
        targets.chunks_mut(self.outputs).for_each(|row| row[rng.random_range(0..row.len())] = 1.0);
        let tensor = |values, columns| {
            Tensor::from_data(TensorData::new(values, [self.rows, columns]), device)
        };
        (tensor(inputs, self.dim), tensor(targets, self.outputs))
    }

    fn prepare(&self, inputs: &Tensor<2>) -> burn_nystrom_kernel::Result<(Landmarks, Bandwidth)> {
        let landmarks = LandmarksConfig::new(self.landmarks).init(inputs)?;
        Bandwidth::nearest_landmark(inputs, &landmarks).map(|bandwidth| (landmarks, bandwidth))
    }
}

fn compare(options: &Options, device: &Device, python: Option<&Path>, runs: usize) -> Result<()> {
    let (inputs, targets) = options.chunk(0, device);
    let (landmarks, bandwidth) = options.prepare(&inputs)?;
    let config = SummaryConfig::new().with_kernel(Some(bandwidth.kernel()));
    let data = || [(inputs.clone(), targets.clone())];
    let summing = Timing::of(device, runs, f64::INFINITY, || config.stream(&landmarks, data()))?;
    let summary = config.stream(&landmarks, data())?;
    println!("{summary}\n");

    let mut table = Table::new(["Implementation", "Median (s)", "Best (s)", "Relative"]);
    let mut row = |name: &str, seconds: &[f64]| {
        let best = seconds.iter().copied().fold(f64::INFINITY, f64::min);
        let figures = [median(seconds), best, median(seconds) / summing.median()];
        table.row([name.to_owned()].into_iter().chain(figures.map(|it| format!("{it:.3}"))));
    };
    row("burn-nystrom-kernel", &summing.warm);
    if let Some(python) = python {
        for peer in peers(python, &summary, [&inputs, &targets], runs)? {
            row(&peer.name, &peer.seconds);
        }
    }
    print!("{table}");
    Ok(())
}

/// Runs the Python peers on the same data. They fail unless their results match `summary`.
fn peers(
    python: &Path,
    summary: &Summary,
    data: [&Tensor<2>; 2],
    runs: usize,
) -> Result<Vec<Peer>> {
    let folder = tempfile::tempdir()?;
    summary.save(folder.path().join("summary.json"))?;
    for (name, tensor) in ["inputs.f32", "targets.f32"].into_iter().zip(data) {
        std::fs::write(folder.path().join(name), tensor.to_data_as::<f32>().as_bytes())?;
    }
    let output = Command::new(python)
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/peers/kernel.py"))
        .arg(folder.path())
        .arg(runs.to_string())
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {}", python.display()))?;
    ensure!(output.status.success(), "the Python peers failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn stream(options: &Options, device: &Device, lengths: &[usize]) -> Result<()> {
    let (landmarks, bandwidth) = options.prepare(&options.chunk(0, device).0)?;
    let config = SummaryConfig::new().with_kernel(Some(bandwidth.kernel()));
    let mut table = Table::new(["Samples", "Seconds", "µs a sample", "Peak memory so far"]);
    for &length in lengths {
        let (start, mut generating) = (Instant::now(), Duration::ZERO);
        let chunks = (0..length).map(|seed| {
            let start = Instant::now();
            let chunk = options.chunk(seed, device);
            generating += start.elapsed();
            chunk
        });
        let samples = config.stream(&landmarks, chunks)?.samples();
        let seconds = (start.elapsed() - generating).as_secs_f64();
        table.row([
            samples.to_string(),
            format!("{seconds:.2}"),
            format!("{:.2}", seconds * 1e6 / samples as f64),
            peak_memory().map_or("unknown".into(), |bytes| format!("{} MiB", bytes >> 20)),
        ]);
    }
    print!("{table}");
    Ok(())
}
