//! Races optimizers to a given loss: on mini-batches of real data, on a user's file, or on generated
//! problems.

mod arguments;
mod benchmark;
mod meeting;
mod timetable;

use std::path::{Path, PathBuf};

use anyhow::Result;
use benches::race::{Lineup, MiniBatchRace, Rates, Report};
use benches::{Dataset, Input};
use burn::tensor::Device;
use clap::Parser;

use arguments::Arguments;
use meeting::Meeting;
use timetable::{FULL_BATCH, MINI_BATCH};

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    arguments.check()?;
    let Arguments { files, test, l2, .. } = &arguments;
    let load = |(index, file): (usize, &PathBuf)| load(file, test.get(index), &arguments);
    let data = files.iter().enumerate().map(load).collect::<Result<Vec<_>>>()?;
    let tuned = arguments.tuned.iter().map(|path| Report::load(path));
    let (tuned, device) =
        (tuned.collect::<Result<Vec<_>>>()?.concat(), arguments.backend.device()?);
    let is_on_stored_rates = arguments.suite().is_some() && !arguments.retune;
    let rates = if is_on_stored_rates { Rates::stored() } else { Rates::default() };

    let mut meeting = Meeting::open(&arguments, &device)?;
    mini_batches(&mut meeting, &arguments, (tuned.clone(), rates.clone()), &device)?;
    let lineup = Lineup {
        entrants: arguments.entrants(),
        sketch_sizes: arguments.sketch_sizes,
        device,
        passes: arguments.passes,
        repeats: arguments.repeats,
        tuning_seconds: arguments.tuning_seconds(),
        tuned,
        rates,
        budget: None,
    };
    for (file, (train, test)) in files.iter().zip(&data) {
        let name = name(file);
        for &penalty in l2 {
            meeting.publish(lineup.linear(&name, (train, test.as_ref()), penalty)?)?;
        }
    }
    for problem in arguments.problems() {
        meeting.run(problem, FULL_BATCH, |budget| {
            Lineup { budget, ..lineup.clone() }.builtin(problem, l2)
        })?;
    }
    meeting.close()
}

fn mini_batches(
    meeting: &mut Meeting<'_>,
    arguments: &Arguments,
    (mut tuned, rates): (Vec<Report>, Rates),
    device: &Device,
) -> Result<()> {
    let (files, device, workloads) = (
        arguments.sources.files(&arguments.plots),
        device.clone().autodiff(),
        arguments.workloads(),
    );
    // All data comes first, so that a missing file does not end a race half-way.
    let problems = workloads.iter().map(|workload| workload.load(&files, &device));
    let problems = match problems.collect::<Result<Vec<_>>>() {
        Err(error) if arguments.may_skip_workloads() => {
            return meeting.leave_out("Leaving out the mini-batch races", &error);
        }
        problems => problems?,
    };
    if !arguments.retune {
        tuned.extend(Report::stored());
    }
    let Arguments { steps, untuned, .. } = *arguments;
    let race = MiniBatchRace { entrants: arguments.entrants(), steps, tuned, rates, untuned };
    for (workload, problem) in workloads.into_iter().zip(problems) {
        meeting
            .run(workload, MINI_BATCH, |budget| Ok(vec![race.run(workload, &problem, budget)?]))?;
    }
    meeting.sum_up_mini_batches()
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
