//! Races optimizers to a given loss: on mini-batches of real data, on a user's file, or on generated
//! problems.

mod arguments;

use std::path::{Path, PathBuf};

use anyhow::Result;
use benches::race::{Lineup, MiniBatchRace, MiniBatchTable, Overview, Report};
use benches::{Dataset, Input};
use burn::tensor::Device;
use clap::Parser;

use arguments::Arguments;

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    arguments.check()?;
    let Arguments { files, test, l2, .. } = &arguments;
    let load = |(index, file): (usize, &PathBuf)| load(file, test.get(index), &arguments);
    let data = files.iter().enumerate().map(load).collect::<Result<Vec<_>>>()?;
    let tuned = arguments.tuned.iter().map(|path| Report::load(path));
    let (tuned, device) =
        (tuned.collect::<Result<Vec<_>>>()?.concat(), arguments.backend.device()?);

    let mut reports = mini_batches(&arguments, tuned.clone(), &device)?;
    let lineup = Lineup {
        entrants: arguments.optimizer.clone(),
        sketch_sizes: arguments.sketch_sizes,
        device,
        passes: arguments.passes,
        repeats: arguments.repeats,
        tuning_seconds: arguments.tuning_seconds,
        tuned,
    };
    let first = reports.len();
    let mut publish = |report: Report| {
        println!("{report}");
        reports.push(report);
        save(&arguments, &reports)?;
        Report::plot(&arguments.plots, &reports[first..])
    };
    for (file, (train, test)) in files.iter().zip(&data) {
        let name = name(file);
        for &penalty in l2 {
            publish(lineup.linear(&name, (train, test.as_ref()), penalty)?)?;
        }
    }
    for problem in arguments.problems() {
        lineup.builtin(problem, l2)?.into_iter().try_for_each(&mut publish)?;
    }
    eprintln!("The plots are in {}", arguments.plots.display());
    Ok(())
}

fn mini_batches(
    arguments: &Arguments,
    mut tuned: Vec<Report>,
    device: &Device,
) -> Result<Vec<Report>> {
    let (files, device, workloads) =
        (arguments.files(), device.clone().autodiff(), arguments.workloads());
    // All data comes first, so that a missing file does not end a race half-way.
    let problems = workloads.iter().map(|workload| workload.load(&files, &device));
    let problems = match problems.collect::<Result<Vec<_>>>() {
        Err(error) if arguments.may_skip_workloads() => {
            eprintln!("Leaving out the mini-batch races: {error:#}");
            return Ok(Vec::new());
        }
        problems => problems?,
    };
    if !arguments.retune {
        tuned.extend(Report::stored());
    }
    let Arguments { steps, untuned, .. } = *arguments;
    let race = MiniBatchRace { entrants: arguments.optimizer.clone(), steps, tuned, untuned };
    let mut reports = Vec::new();
    for (workload, problem) in workloads.into_iter().zip(problems) {
        let report = race.run(workload, &problem)?;
        println!("{}", MiniBatchTable(&report));
        reports.push(report);
        save(arguments, &reports)?;
        Overview(&reports).plot(&arguments.plots)?;
    }
    if reports.len() > 1 {
        println!("{}", Overview(&reports));
    }
    Ok(reports)
}

/// Called after each race, so that an interruption loses only the one under way.
fn save(arguments: &Arguments, reports: &[Report]) -> Result<()> {
    arguments.json.iter().try_for_each(|path| Report::save(path, reports))
}

/// The file's name without its extension, or its two if it is gzipped.
fn name(file: &Path) -> String {
    let is_packed = file.extension().is_some_and(|it| it.eq_ignore_ascii_case("gz"));
    let unpacked = if is_packed { &file.with_extension("") } else { file };
    unpacked.file_stem().unwrap_or_default().to_string_lossy().into()
}

fn load(
    train: &Path,
    test: Option<&PathBuf>,
    arguments: &Arguments,
) -> Result<(Dataset, Option<Dataset>)> {
    let Input { train, test, summary } =
        arguments.reading.read(train, test.map(PathBuf::as_path))?;
    eprintln!("{summary}");
    if arguments.raw {
        return Ok((train, test));
    }
    let scaling = train.scaling();
    Ok((train.scaled(&scaling)?, test.map(|test| test.scaled(&scaling)).transpose()?))
}
