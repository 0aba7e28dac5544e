//! A confusion matrix and the scores that follow from it.

use serde::Serialize;

/// Counts of test images: one row for each true class, one column for each predicted class.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Confusion(pub Vec<Vec<usize>>);

impl Confusion {
    /// Counts pairs of true and predicted class.
    pub fn new(classes: usize, pairs: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut counts = vec![vec![0; classes]; classes];
        for (truth, predicted) in pairs {
            counts[truth][predicted] += 1;
        }
        Self(counts)
    }

    /// The share of images that were classified correctly.
    pub fn accuracy(&self) -> f64 {
        ratio((0..self.0.len()).map(|class| self.0[class][class]).sum(), self.total())
    }

    /// Wilson's 95% interval for the accuracy.
    pub fn interval(&self) -> [f64; 2] {
        const Z: f64 = 1.959964;
        let (total, accuracy) = (self.total() as f64, self.accuracy());
        let centre = total * accuracy + Z * Z / 2.0;
        let radius = Z * (total * accuracy * (1.0 - accuracy) + Z * Z / 4.0).sqrt();
        [centre - radius, centre + radius].map(|end| (end / (total + Z * Z)).clamp(0.0, 1.0))
    }

    /// Precision, recall and F1: the second class's if there are two, else the mean over classes.
    pub fn precision_recall_f1(&self) -> [f64; 3] {
        let classes = if self.0.len() == 2 { 1..2 } else { 0..self.0.len() };
        let of_class = |class: usize| {
            let hits = self.0[class][class];
            let predicted: usize = self.0.iter().map(|row| row[class]).sum();
            let actual: usize = self.0[class].iter().sum();
            [ratio(hits, predicted), ratio(hits, actual), ratio(2 * hits, predicted + actual)]
        };
        [0, 1, 2].map(|score| {
            classes.clone().map(|class| of_class(class)[score]).sum::<f64>() / classes.len() as f64
        })
    }

    /// TP, TN, FP and FN, if there are two classes. The second is the positive one.
    pub fn binary(&self) -> Option<[usize; 4]> {
        let [negative, positive] = &self.0[..] else { return None };
        Some([positive[1], negative[0], negative[1], positive[0]])
    }

    pub(super) fn add(mut self, other: &Self) -> Self {
        for (total, count) in self.0.iter_mut().flatten().zip(other.0.iter().flatten()) {
            *total += count;
        }
        self
    }

    fn total(&self) -> usize {
        self.0.iter().flatten().sum()
    }
}

/// Zero where there is nothing to count.
fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}
