//! Races optimizers to a given loss, on a LIBSVM file or on generated problems.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use benches::race::{Builtin, Entrant, Lineup, Report};
use benches::{Dataset, Libsvm};
use clap::{Parser, ValueEnum, builder::RangedU64ValueParser};
use support::{Backend, hardware_gpu};

/// Races optimizers on mean log(1 + exp(-y x'w)) + (l2/2)|w|^2 from w = 0, to a relative gap of 1e-6.
///
/// Features are standardised and a column of ones is appended. Without a file, generated problems
/// are raced.
#[derive(Parser)]
struct Arguments {
    /// Training data with two classes, in LIBSVM text form.
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Test data, to report the test error: one for each FILE.
    #[arg(long, value_name = "FILE", requires = "files")]
    test: Vec<PathBuf>,
    /// The penalty, or several.
    #[arg(long, value_delimiter = ',', default_value = "1e-3", allow_negative_numbers = true)]
    l2: Vec<f64>,
    /// Leave the features of the files as they are.
    #[arg(long, requires = "files")]
    raw: bool,
    /// The generated problems to race [default: all that suit the back end]
    #[arg(long, value_delimiter = ',', conflicts_with = "files")]
    problem: Vec<Builtin>,
    /// The entrants.
    #[arg(long, value_delimiter = ',', default_values_t = Entrant::DEFAULT)]
    optimizer: Vec<Entrant>,
    /// Race NGD1 with 1% to 20% of the Hessian's columns.
    #[arg(long, conflicts_with = "optimizer")]
    sketch_sizes: bool,
    /// Where to compute.
    #[arg(long, default_value_t = Backend::Cpu)]
    backend: Backend,
    /// The most passes over the data.
    #[arg(long, default_value_t = 3000, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    passes: usize,
    /// The most timed repeats; they stop after two seconds in all.
    #[arg(long, default_value_t = 9)]
    repeats: usize,
    /// After this long, an entrant that has yet to finish tries no further rate at full length.
    #[arg(long, default_value_t = 15.0)]
    tuning_seconds: f64,
    /// Take the settings from an earlier JSON report instead of tuning again.
    #[arg(long, value_name = "JSON")]
    tuned: Vec<PathBuf>,
    /// Write the results as JSON: an object for one race, an array for several.
    #[arg(long, value_name = "OUT")]
    json: Option<PathBuf>,
    /// The folder for the plots.
    #[arg(long, value_name = "DIR", default_value = "target/compare")]
    plots: PathBuf,
}

fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let Arguments { files, test, l2, .. } = &arguments;
    ensure!(test.is_empty() || test.len() == files.len(), "give `--test` once for each FILE");
    ensure!(l2.iter().all(|l2| *l2 > 0.0 && l2.is_finite()), "`--l2` must be positive");
    let load = |(index, file): (usize, &PathBuf)| load(file, test.get(index), arguments.raw);
    let data = files.iter().enumerate().map(load).collect::<Result<Vec<_>, _>>()?;
    let tuned = arguments.tuned.iter().map(|path| Report::load(path));
    let lineup = Lineup {
        entrants: arguments.optimizer.clone(),
        sketch_sizes: arguments.sketch_sizes,
        device: arguments.backend.device()?,
        passes: arguments.passes,
        repeats: arguments.repeats,
        tuning_seconds: arguments.tuning_seconds,
        tuned: tuned.collect::<Result<Vec<_>, _>>()?.concat(),
    };

    // Saved after each race, so that an interruption loses only the one under way.
    let mut reports = Vec::new();
    let mut publish = |report: Report| {
        println!("{report}");
        reports.push(report);
        arguments.json.iter().try_for_each(|path| Report::save(path, &reports))?;
        Report::plot(&arguments.plots, &reports)
    };
    for (file, (train, test)) in files.iter().zip(&data) {
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        for &penalty in l2 {
            publish(lineup.logistic(&name, (train, test.as_ref()), penalty)?)?;
        }
    }
    for problem in problems(&arguments) {
        lineup.builtin(problem, l2)?.into_iter().try_for_each(&mut publish)?;
    }
    eprintln!("The plots are in {}", arguments.plots.display());
    Ok(())
}

fn problems(arguments: &Arguments) -> Vec<Builtin> {
    if !arguments.files.is_empty() || !arguments.problem.is_empty() {
        return arguments.problem.clone();
    }
    let on_gpu = arguments.backend == Backend::Wgpu && hardware_gpu().is_some();
    Builtin::value_variants().iter().copied().filter(|it| on_gpu || *it != Builtin::Large).collect()
}

fn load(
    train: &Path,
    test: Option<&PathBuf>,
    raw: bool,
) -> anyhow::Result<(Dataset, Option<Dataset>)> {
    let file = Libsvm::read(train)?;
    let test = test.map(|test| Libsvm::read(test)?.dense(&file)).transpose()?;
    let train = file.dense(&file)?;
    if raw {
        return Ok((train, test));
    }
    let scaling = train.scaling();
    Ok((train.scaled(&scaling)?, test.map(|test| test.scaled(&scaling)).transpose()?))
}
