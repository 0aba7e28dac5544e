//! Every fit on every split, on one back end.

use std::{path::Path, time::Instant};

use anyhow::Result;
use burn::tensor::Device;
use support::{Backend, progress};

use crate::model::Network;
use crate::predict::likeliest;
use crate::train::{Features, Fold, Trained};
use crate::{Args, Card, Confusion, Dataset, Method, Prediction, Run, Saved, SavedModel, Split};
use crate::{Stage, Trunk, load_checkpoint};

/// A model, and what the report says of it.
type Best = (Saved, SavedModel);

/// What each back end is asked to do.
pub struct Job<'a> {
    pub args: &'a Args,
    pub dataset: &'a Dataset,
    /// Each split, with the seed of the fits on it.
    pub splits: &'a [(Split, u64)],
    pub plan: &'a [(Stage, Method)],
    pub weights: &'a Path,
}

impl Job<'_> {
    /// The runs of the optimizers that never failed, and the model to save.
    ///
    /// That one is from the first split: fine-tuned if any is, and by `nystrom` if it finished. Test
    /// images have no say in it.
    pub fn fit_all(&self, backend: Backend, device: &Device) -> Result<(Vec<Run>, Option<Best>)> {
        let (Self { args, dataset, .. }, started) = (self, Instant::now());
        let (trunk, layers) =
            Trunk::cut(load_checkpoint(self.weights, device)?, args.unfreeze.into());
        let features = Features::extract(&trunk, layers, dataset)?;
        println!("{backend}: the frozen layers took {:.1} s.", started.elapsed().as_secs_f64());

        let (mut plan, mut runs, mut tops) = (self.plan.to_vec(), Vec::new(), Vec::new());
        for (index, (split, seed)) in self.splits.iter().enumerate() {
            let mut fold = Fold::new(&features, split, args.work, *seed);
            plan.retain(|&(stage, optimizer)| {
                let title = format!("{backend}, split {}: {stage}, {optimizer}", index + 1);
                let trained = fold.train(stage, optimizer, &progress::bar(&title, 0));
                let Ok(Trained { top, scores, training }) = trained
                    .inspect_err(|error| println!("{title} failed, and is left out: {error:#}"))
                else {
                    return false;
                };
                let test = || split.test.iter().map(|&row| &dataset.samples[row]).zip(&scores);
                let pairs = test().map(|(sample, scores)| (sample.label, likeliest(scores)));
                let confusion = Confusion::new(dataset.classes.len(), pairs);
                runs.push(Run::new(backend, stage, optimizer, index, confusion, training));
                if let (0, Some(top)) = (index, top) {
                    let test_predictions = test()
                        .map(|(it, scores)| Prediction::new(&it.path, scores, &dataset.classes));
                    tops.push((
                        Saved { stage, optimizer, test_predictions: test_predictions.collect() },
                        top,
                    ));
                }
                true
            });
        }

        // An optimizer that failed loses its other splits too: a mean of the lucky ones would flatter it.
        runs.retain(|run| plan.contains(&(run.stage, run.optimizer)));
        tops.retain(|(it, _)| plan.contains(&(it.stage, it.optimizer)));
        let rank = |it: &Saved| (it.stage != Stage::Finetune, it.optimizer != Method::Nystrom);
        let best = tops.into_iter().min_by_key(|(saved, _)| rank(saved)).map(|(saved, top)| {
            let (classes, preprocessing) = (dataset.classes.clone(), dataset.preprocessing.clone());
            let card = Card { classes, preprocessing, synthetic: dataset.synthetic };
            (saved, SavedModel { card, network: Network { trunk, top } })
        });
        Ok((runs, best))
    }
}
