//! Labelled, cropped images.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use image::DynamicImage;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use super::faults::{list, refuse};
use super::{Preprocessing, colour, folder::list_classes, load_images, near_copies, phantom};

/// So many near-copies are believed to be copies, however small their class.
const FEW_COPIES: usize = 4;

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
    /// Reads a folder that holds one folder of images for each class: those `named`, or all.
    pub fn read(root: &Path, named: &[String]) -> Result<Self> {
        let listing = list_classes(root, named)?;
        let (labels, paths): (Vec<_>, Vec<_>) = (listing.classes.values().enumerate())
            .flat_map(|(label, files)| files.iter().map(move |file| (label, file.clone())))
            .unzip();
        let mut preprocessing = Preprocessing::default();
        let images = load_images(&paths, &mut preprocessing)?;
        let mut rest = &images[..];
        let mut by_class =
            listing.classes.values().filter_map(|files| rest.split_off(..files.len()));
        preprocessing.colour = by_class.any(colour::matters);
        let images = images.into_iter().map(|image| preprocessing.recolour(image));
        let samples: Vec<_> = (paths.into_iter().zip(labels).zip(images))
            .map(|((path, label), image)| Sample { path, label, image })
            .collect();
        let pairs = two_labels(&samples, &identical(&samples, 0..samples.len()));
        refuse("the same image is under two labels; remove one of each pair", &pairs)?;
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

    /// The groups of samples that are copies of one picture, and a class if it has look-alikes.
    ///
    /// Where most of a class are near-copies of one another, they are alike by nature, as a fixed
    /// camera's images are. Among those, only identical ones count as copies.
    pub fn copies(&self) -> Result<(Vec<Vec<usize>>, Option<&str>)> {
        let sizes = self.count(0..self.samples.len());
        let is_most = |(&part, &all): (&usize, &usize)| part > FEW_COPIES && 2 * part > all;
        let (mut groups, mut uniform) = (Vec::new(), None);
        for group in near_copies(&self.images())? {
            if let Some(class) = self.count(group.clone()).iter().zip(&sizes).position(is_most) {
                uniform = Some(&self.classes[class][..]);
                groups.extend(identical(&self.samples, group));
            } else {
                groups.push(group);
            }
        }
        Ok((groups, uniform))
    }

    /// A note that names two files of each of the `groups` of near-copies that has several labels.
    pub fn doubtful_labels(&self, groups: &[Vec<usize>]) -> Option<String> {
        let pairs = two_labels(&self.samples, groups);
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

/// Partitions `rows` by their pixels.
fn identical(samples: &[Sample], rows: impl IntoIterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    for row in rows {
        groups.entry(samples[row].image.as_bytes()).or_default().push(row);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_unstable();
    groups
}

/// Two files of each group that has one picture under several labels.
fn two_labels(samples: &[Sample], groups: &[Vec<usize>]) -> Vec<String> {
    let pair = |group: &Vec<usize>| {
        let members = || group.iter().map(|&row| &samples[row]);
        members().find(|it| it.label != samples[group[0]].label)?;
        let members: Vec<_> = members().map(|it| (it, colour::Mean::of(&it.image))).collect();
        members.iter().find_map(|(first, mean)| {
            let (other, _) =
                members.iter().find(|it| it.0.label != first.label && it.1.agrees(mean))?;
            Some(format!("{} and {}", first.path.display(), other.path.display()))
        })
    };
    groups.iter().filter_map(pair).collect()
}
