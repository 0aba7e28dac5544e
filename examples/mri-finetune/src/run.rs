//! The whole job: inputs, splits, every fit on every back end, outputs.

use std::{fs, path::Path, time::Instant};

use anyhow::{Context, Result, ensure};

use crate::model::Network;
use crate::predict::likeliest;
use crate::report::Saved;
use crate::train::{Features, Fold, Trained};
use crate::{Args, Card, Confusion, Method, Prediction, Report, Run, SavedModel, Stage, Trunk};
use crate::{inputs, load_checkpoint, progress, sources};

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

    let (classes, synthetic) = (&dataset.classes, dataset.synthetic);
    let preprocessing = dataset.preprocessing.clone();
    let card = Card { classes: classes.clone(), preprocessing, synthetic };
    let mut report = Report::new(args, &dataset);
    // Phantoms stand in without being asked for, so their model never replaces a real one.
    let is_real = |saved: SavedModel| !saved.card.synthetic;
    let keep = synthetic && SavedModel::load(&args.model_path(), &devices[0].1).is_ok_and(is_real);
    let to_save = (!keep).then(|| to_save(&plan));
    for (backend, device) in devices {
        let started = Instant::now();
        let (trunk, layers) = Trunk::cut(load_checkpoint(&weights, &device)?, args.unfreeze.into());
        let features = Features::extract(&trunk, layers, &dataset)?;
        println!("{backend}: the frozen layers took {:.1} s.", started.elapsed().as_secs_f64());

        let (mut model, mut failed) = (None, Vec::new());
        for (index, (split, seed)) in splits.iter().enumerate() {
            let mut fold = Fold::new(&features, split, args.work, *seed);
            for &(stage, method) in &plan {
                if failed.contains(&(stage, method)) {
                    continue;
                }
                let title = format!("{backend}, split {}: {stage}, {method}", index + 1);
                let Trained { top, scores, training } =
                    match fold.train(stage, method, &progress::bar(&title, 0)) {
                        Ok(trained) => trained,
                        Err(error) => {
                            // Its other splits go too: a mean over the lucky ones would flatter it.
                            println!("{title} failed, and is left out: {error:#}");
                            failed.push((stage, method));
                            report.withdraw(backend, stage, method);
                            continue;
                        }
                    };
                let test = || split.test.iter().map(|&row| &dataset.samples[row]).zip(&scores);
                let pairs = test().map(|(sample, scores)| (sample.label, likeliest(scores)));
                let confusion = Confusion::new(classes.len(), pairs);
                report.runs.push(Run::new(backend, stage, method, index, confusion, training));

                if let (None, Some(top)) =
                    (&report.model, top.filter(|_| to_save == Some((stage, method))))
                {
                    let network = Network { trunk: trunk.clone(), top };
                    model = Some(SavedModel { card: card.clone(), network });
                    let test_predictions = test()
                        .map(|(it, scores)| Prediction::new(&it.path, scores, classes))
                        .collect();
                    report.model = Some(Saved { stage, optimizer: method, test_predictions });
                }
            }
        }

        // Now, so that a failing GPU does not cost the CPU's results.
        ensure!(!report.runs.is_empty(), "every optimizer failed");
        if let Some(model) = model {
            model.save(&args.model_path())?;
        }
        report.save(&args.out)?;
    }
    if report.model.is_none() && args.model_path().exists() {
        println!("{} is from an earlier run, and stays.", args.model_path().display());
    }
    Ok(report)
}

/// Whose model is saved, from the first back end and split. Test images have no say in it.
fn to_save(plan: &[(Stage, Method)]) -> (Stage, Method) {
    let rank =
        |(stage, method): &(Stage, Method)| (*stage != Stage::Finetune, *method != Method::Nystrom);
    plan.iter().copied().min_by_key(rank).expect("a plan is never empty")
}

/// Fails now rather than after minutes of training.
fn check_writable(folder: &Path) -> Result<()> {
    let probe = fs::create_dir_all(folder).and_then(|()| tempfile::tempfile_in(folder));
    probe.map(drop).with_context(|| format!("cannot write to {}", folder.display()))
}
