//! Labelling new images with a saved model.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use support::Table;

use crate::data::{find_images, load_images};
use crate::{Args, Depth, SavedModel};

/// A model's verdict on one image.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Prediction {
    /// The image's path.
    pub file: String,
    /// The likeliest class.
    pub class: String,
    /// That class's probability.
    pub probability: f32,
}

impl Prediction {
    pub(crate) fn new(file: &std::path::Path, probabilities: &[f32], classes: &[String]) -> Self {
        let class = likeliest(probabilities);
        let file = file.display().to_string();
        Self { file, class: classes[class].clone(), probability: probabilities[class] }
    }

    /// One row for each prediction.
    pub fn table(predictions: &[Self]) -> Table {
        let mut table = Table::new(["Image", "Class", "Probability"]);
        for Self { file, class, probability } in predictions {
            table.row([file, class, &format!("{probability:.3}")]);
        }
        table
    }
}

/// The index of the largest score.
pub fn likeliest(scores: &[f32]) -> usize {
    (0..scores.len()).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0)
}

/// Labels the files and folders of `args.predict` with the model that a run left in `args.out`.
pub fn predict(args: &Args) -> Result<Vec<Prediction>> {
    let path = args.model_path();
    ensure!(
        path.exists(),
        "there is no model at {}; train one first, or name its folder with --out",
        path.display()
    );
    let model = SavedModel::load(&path, &args.backend.first().device()?)?;
    if model.card.synthetic {
        println!(
            "This model was trained on synthetic images; its labels mean nothing for real ones."
        );
    }

    let mut files: Vec<PathBuf> = Vec::new();
    for path in &args.predict {
        ensure!(path.exists(), "there is no file or folder {}", path.display());
        let found =
            if path.is_dir() { find_images(path, &mut Vec::new())? } else { vec![path.clone()] };
        ensure!(!found.is_empty(), "{} holds no image", path.display());
        files.extend(found);
    }
    let mut preprocessing = model.card.preprocessing.clone();
    let images = load_images(&files, &mut preprocessing)?;
    if let (Depth::Unknown, Depth::Bits(bits)) =
        (model.card.preprocessing.depth, preprocessing.depth)
    {
        println!("The model saw no 16-bit file in training. These are read as {bits}-bit values.");
    }
    let probabilities = model
        .probabilities(&images.iter().collect::<Vec<_>>())
        .with_context(|| format!("cannot predict with {}", path.display()))?;
    let rows = files.iter().zip(&probabilities);
    Ok(rows.map(|(file, row)| Prediction::new(file, row, &model.card.classes)).collect())
}
