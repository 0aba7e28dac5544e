//! A whole run: its inputs, the job on each back end, and its outputs.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};

use crate::{Args, Method, Report, SavedModel, inputs, job::Job, sources};

/// Newton's method takes time cubic in the number of classes.
const MAX_NEWTON_CLASSES: usize = 8;

/// Trains as `args` say, and writes the report, the figures and the model to `args.out`.
pub fn run(args: &Args) -> Result<Report> {
    let mut plan = args.plan()?;
    let devices = inputs::devices(args.backend)?;
    let dataset = inputs::dataset(args)?;
    let splits = inputs::splits(args, &dataset)?;
    if args.optimizer.is_empty() && dataset.classes.len() > MAX_NEWTON_CLASSES {
        plan.retain(|(_, method)| *method != Method::Newton);
        println!("newton is left out: with this many classes its Hessian is too large.");
    }
    let weights = match &args.weights {
        Some(path) => path.clone(),
        None => sources::weights(&args.downloads(), &args.weights_url)?,
    };
    check_writable(&args.out)?;

    let job = Job { args, dataset: &dataset, splits: &splits, plan: &plan, weights: &weights };
    let mut report = Report::new(args, &dataset);
    // Phantoms stand in without being asked for, so their model replaces only another of theirs.
    let path = args.model_path();
    let is_synthetic = || SavedModel::load(&path, &devices[0].1).is_ok_and(|it| it.card.synthetic);
    let may_save = !dataset.synthetic || !path.exists() || is_synthetic();
    for (backend, device) in &devices {
        let (runs, best) = job.fit_all(*backend, device)?;
        report.runs.extend(runs);
        ensure!(!report.runs.is_empty(), "every optimizer failed");
        // Now, so that a failing GPU does not cost the CPU's results.
        if let Some((saved, model)) = best.filter(|_| may_save && report.model.is_none()) {
            model.save(&path)?;
            report.model = Some(saved);
        }
        report.save(&args.out)?;
    }
    if report.model.is_none() && path.exists() {
        println!("{} is from an earlier run, and stays.", path.display());
    }
    Ok(report)
}

/// Fails now rather than after minutes of training.
fn check_writable(folder: &Path) -> Result<()> {
    let probe = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    probe.map(drop).with_context(|| format!("cannot write to {}", folder.display()))
}
