//! What a run found: as JSON, as tables and as figures.

mod confusion;
mod figures;
mod tables;

use std::path::Path;

use anyhow::Result;
use serde::Serialize;
use support::Backend;

pub use confusion::Confusion;

use crate::train::Training;
use crate::{Args, Dataset, Method, Prediction, SplitKind, Stage};

/// The contents of `report.json`. `Display` gives the tables.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The version of this format.
    pub version: u32,
    /// Whether the images were generated.
    pub synthetic: bool,
    /// The number of images.
    pub images: usize,
    /// The class names, in the order of the confusion matrices.
    pub classes: Vec<String>,
    /// How the images were split.
    pub split_kind: SplitKind,
    /// The seed of the splits and the fits.
    pub seed: u64,
    /// Every fit, in the order in which they ran.
    pub runs: Vec<Run>,
    /// The fit whose model was saved.
    pub model: Option<Saved>,
}

/// One optimizer's result in one stage, on one split and one back end.
#[derive(Clone, Debug, Serialize)]
pub struct Run {
    /// The back end's name.
    pub backend: String,
    /// What was trained.
    pub stage: Stage,
    /// What trained it.
    pub optimizer: Method,
    /// The split's number, from 0.
    pub split: usize,
    #[serde(flatten)]
    binary: Option<Binary>,
    /// The results on the test images.
    pub confusion: Confusion,
    /// The course of the training.
    #[serde(flatten)]
    pub training: Training,
}

#[derive(Clone, Debug, Serialize)]
struct Binary {
    tp: usize,
    tn: usize,
    fp: usize,
    r#fn: usize,
}

/// Which fit `model.bpk` holds; it is from the first back end and split.
#[derive(Clone, Debug, Serialize)]
pub struct Saved {
    /// Its stage.
    pub stage: Stage,
    /// Its optimizer.
    pub optimizer: Method,
    /// What it made of each test image.
    pub test_predictions: Vec<Prediction>,
}

impl Run {
    pub(crate) fn new(
        backend: Backend,
        stage: Stage,
        optimizer: Method,
        split: usize,
        confusion: Confusion,
        training: Training,
    ) -> Self {
        let binary = confusion.binary().map(|[tp, tn, fp, r#fn]| Binary { tp, tn, fp, r#fn });
        Self { backend: backend.to_string(), stage, optimizer, split, binary, confusion, training }
    }
}

impl Report {
    pub(crate) fn new(args: &Args, dataset: &Dataset) -> Self {
        Self {
            version: 1,
            synthetic: dataset.synthetic,
            images: dataset.samples.len(),
            classes: dataset.classes.clone(),
            split_kind: args.split,
            seed: args.seed,
            runs: Vec::new(),
            model: None,
        }
    }

    /// Writes `report.json`, `confusion.svg` and `loss.svg`.
    pub(crate) fn save(&self, folder: &Path) -> Result<()> {
        support::write_json(folder.join("report.json"), self)?;
        figures::confusion(self, &folder.join("confusion.svg"))?;
        figures::loss(self, &folder.join("loss.svg"))
    }

    /// The runs that differ only in their split, with each optimizer's back ends side by side.
    fn repeats(&self) -> Vec<Repeats<'_>> {
        let mut runs: Vec<_> = self.runs.iter().collect();
        runs.sort_by_key(|run| (run.stage, run.optimizer));
        let key = |run: &Run| (run.stage, run.optimizer, run.backend.clone());
        runs.chunk_by(|a, b| key(a) == key(b)).map(|runs| Repeats(runs.to_vec())).collect()
    }

    /// A title that says so if the images are synthetic.
    fn title(&self, text: impl std::fmt::Display) -> String {
        format!("{text}{}", if self.synthetic { " (synthetic)" } else { "" })
    }
}

/// One optimizer's runs on every split; never empty.
struct Repeats<'a>(Vec<&'a Run>);

impl Repeats<'_> {
    fn first(&self) -> &Run {
        self.0[0]
    }

    fn name(&self) -> String {
        let Run { stage, optimizer, backend, .. } = self.first();
        format!("{stage}, {optimizer}, {backend}")
    }

    fn total(&self) -> Confusion {
        self.0[1..].iter().fold(self.first().confusion.clone(), |sum, run| sum.add(&run.confusion))
    }

    fn mean_and_deviation(&self, value: impl Fn(&Run) -> f64) -> (f64, f64) {
        support::mean_and_deviation(&self.0.iter().map(|run| value(run)).collect::<Vec<_>>())
    }

    fn mean(&self, value: impl Fn(&Run) -> f64) -> f64 {
        self.mean_and_deviation(value).0
    }
}
