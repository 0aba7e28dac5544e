//! Labelled, cropped images.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use image::DynamicImage;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rayon::prelude::*;

use super::{Preprocessing, colour, decode, folder::list_classes, phantom};
use crate::progress;

/// A message names at most this many files.
const MAX_NAMED: usize = 10;

/// One image.
#[derive(Clone, Debug)]
pub struct Sample {
    /// The file it came from.
    pub path: PathBuf,
    /// An index into [`Dataset::classes`].
    pub label: usize,
    /// Its pixels, after [`Preprocessing::crop`].
    pub image: DynamicImage,
}

/// Images of two or more classes.
#[derive(Clone, Debug)]
pub struct Dataset {
    /// The class names, sorted. Of two, the second is the positive class.
    pub classes: Vec<String>,
    /// The images, class by class.
    pub samples: Vec<Sample>,
    /// What was done to them.
    pub preprocessing: Preprocessing,
    /// Files that are not images, or are in no class folder.
    pub skipped: Vec<PathBuf>,
    /// Whether the images were generated.
    pub synthetic: bool,
}

impl Dataset {
    /// Reads a folder that holds one folder of images for each class.
    pub fn read(root: &Path) -> Result<Self> {
        let listing = list_classes(root)?;
        let (labels, paths): (Vec<_>, Vec<_>) = (listing.classes.values().enumerate())
            .flat_map(|(label, files)| files.iter().map(move |file| (label, file.clone())))
            .unzip();
        let mut preprocessing = Preprocessing::default();
        let images = load_images(&paths, &preprocessing)?;
        preprocessing.colour = colour::matters(&images);
        let images = images.into_iter().map(|image| preprocessing.recolour(image));
        let samples: Vec<_> = (paths.into_iter().zip(labels).zip(images))
            .map(|((path, label), image)| Sample { path, label, image })
            .collect();
        refuse_two_labels(&samples)?;
        let classes = listing.classes.into_keys().collect();
        Ok(Self { classes, samples, preprocessing, skipped: listing.skipped, synthetic: false })
    }

    /// Generated heads, as many with and without a lesion as the MRI set has.
    pub fn synthetic(seed: u64) -> Self {
        let preprocessing = Preprocessing { colour: false, ..Preprocessing::default() };
        let classes = vec!["no".to_owned(), "yes".to_owned()];
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut samples = Vec::new();
        for (label, count) in [98, 155].into_iter().enumerate() {
            samples.extend((0..count).map(|number| Sample {
                path: format!("synthetic/{}/{number}", classes[label]).into(),
                label,
                image: preprocessing.crop(&phantom(label == 1, &mut rng).into()),
            }));
        }
        Self { classes, samples, preprocessing, skipped: Vec::new(), synthetic: true }
    }

    /// Every sample's pixels.
    pub fn images(&self) -> Vec<&DynamicImage> {
        self.samples.iter().map(|sample| &sample.image).collect()
    }

    /// A note that names two files of each of the `groups` of near-copies that has several labels.
    pub fn doubtful_labels(&self, groups: &[Vec<usize>]) -> Option<String> {
        let pair = |group: &Vec<usize>| {
            let mut samples = group.iter().map(|&row| &self.samples[row]);
            let first = samples.next()?;
            Some(both(first, samples.find(|other| other.label != first.label)?))
        };
        let pairs: Vec<_> = groups.iter().filter_map(pair).collect();
        list("These images look like copies, but are under two labels; check them", &pairs)
    }

    /// How many of these samples each class has.
    pub fn count(&self, rows: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut counts = vec![0; self.classes.len()];
        for row in rows {
            counts[self.samples[row].label] += 1;
        }
        counts
    }
}

/// Decodes and crops files in parallel. The error names every bad file, not only the first.
pub fn load_images(paths: &[PathBuf], preprocessing: &Preprocessing) -> Result<Vec<DynamicImage>> {
    let bar = progress::bar("Reading images", paths.len());
    let (images, faults): (Vec<_>, Vec<_>) = paths.par_iter().partition_map(|path| {
        bar.inc(1);
        match decode(path) {
            Ok(image) => rayon::iter::Either::Left(preprocessing.crop(&image)),
            Err(error) => rayon::iter::Either::Right(format!("{error:#}")),
        }
    });
    refuse("mend or remove these files", &faults)?;
    Ok(images)
}

fn refuse_two_labels(samples: &[Sample]) -> Result<()> {
    let mut seen = HashMap::new();
    let mut faults = Vec::new();
    for sample in samples {
        let first = *seen.entry(sample.image.as_bytes()).or_insert(sample);
        if first.label != sample.label {
            faults.push(both(first, sample));
        }
    }
    refuse("the same image is under two labels; remove one of each pair", &faults)
}

fn both(first: &Sample, second: &Sample) -> String {
    format!("{} and {}", first.path.display(), second.path.display())
}

fn refuse(advice: &str, faults: &[String]) -> Result<()> {
    list(advice, faults).map_or(Ok(()), |message| Err(anyhow!(message)))
}

/// The advice and the first few faults, if there are any.
fn list(advice: &str, faults: &[String]) -> Option<String> {
    let mut lines = faults[..faults.len().min(MAX_NAMED)].to_vec();
    if faults.len() > MAX_NAMED {
        lines.push(format!("and {} more", faults.len() - MAX_NAMED));
    }
    (!lines.is_empty()).then(|| format!("{advice}:\n  {}", lines.join("\n  ")))
}
