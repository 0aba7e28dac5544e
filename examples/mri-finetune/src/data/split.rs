//! Stratified splits into training and test images.

use anyhow::{Result, bail};
use clap::ValueEnum;
use rand::Rng;
use rand::seq::SliceRandom;
use serde::Serialize;

use super::Dataset;

const TEST_PERCENT: usize = 30;

/// Which images must stay on one side of a split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SplitKind {
    /// Near-copies stay together, so that no test image has a twin in training.
    Grouped,
    /// Every file goes its own way, as in the publication.
    Random,
}

impl SplitKind {
    /// The groups of samples that a split of this kind never separates, given those of near-copies.
    pub fn groups(self, copies: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
        match self {
            Self::Grouped => copies,
            Self::Random => (0..copies.concat().len()).map(|row| vec![row]).collect(),
        }
    }
}

/// Sorted indices into [`Dataset::samples`]. Every class is on both sides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    /// The images to fit on.
    pub train: Vec<usize>,
    /// The images to score on: 30% of each class, or as near as whole groups allow.
    pub test: Vec<usize>,
}

impl Split {
    /// Draws whole `groups` for the test side until each class has its share.
    pub fn draw(dataset: &Dataset, groups: &[Vec<usize>], rng: &mut impl Rng) -> Result<Self> {
        let sizes = dataset.count(0..dataset.samples.len());
        let mut train: Vec<&Vec<usize>> = groups.iter().collect();
        train.shuffle(rng);

        // Takes a group if every class that it touches stays within `limits`.
        let mut taken = vec![0; sizes.len()];
        let take = |taken: &mut Vec<usize>, group: &[usize], limits: &[usize]| {
            let counts = dataset.count(group.iter().copied());
            let fits =
                (0..sizes.len()).all(|it| counts[it] == 0 || taken[it] + counts[it] <= limits[it]);
            if fits {
                taken.iter_mut().zip(counts).for_each(|(taken, count)| *taken += count);
            }
            fits
        };

        let quotas = quotas(&sizes);
        let mut test: Vec<_> =
            train.extract_if(.., |group| take(&mut taken, group, &quotas)).collect();

        // A small class may have only groups that are larger than its quota.
        let all_but_one: Vec<_> = sizes.iter().map(|size| size - 1).collect();
        while let Some(class) = taken.iter().position(|&count| count == 0) {
            let in_class = |row: &usize| dataset.samples[*row].label == class;
            let Some(found) = train.iter().position(|group| {
                group.iter().any(in_class) && take(&mut taken, group, &all_but_one)
            }) else {
                bail!(
                    "the class folder \"{}\" is too small to split: it needs one image for \
                     training and another for testing, and has {} when near-copies count as one \
                     (they do not under --split random)",
                    dataset.classes[class],
                    groups.iter().filter(|group| group.iter().any(in_class)).count()
                );
            };
            test.push(train.remove(found));
        }
        Ok(Self { train: sorted(train), test: sorted(test) })
    }
}

/// Each class's share, rounded down; the smallest classes get what that leaves of the total.
fn quotas(sizes: &[usize]) -> Vec<usize> {
    let mut quotas: Vec<_> = sizes.iter().map(|size| size * TEST_PERCENT / 100).collect();
    let total = (sizes.iter().sum::<usize>() * TEST_PERCENT + 50) / 100;
    let spare = total - quotas.iter().sum::<usize>();
    let mut classes: Vec<_> = (0..sizes.len()).filter(|&class| sizes[class] > 1).collect();
    classes.sort_by_key(|&class| sizes[class]);
    for class in classes.into_iter().take(spare) {
        quotas[class] += 1;
    }
    quotas
}

fn sorted(groups: Vec<&Vec<usize>>) -> Vec<usize> {
    let mut rows: Vec<_> = groups.into_iter().flatten().copied().collect();
    rows.sort_unstable();
    rows
}
