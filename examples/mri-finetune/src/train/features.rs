//! What the frozen layers make of every image: computed once, and shared by all splits and fits.

use anyhow::{Context, Result};
use burn::prelude::*;

use super::spill::Spill;
use crate::model::{Layer, Signal, pool};
use crate::{Dataset, Trunk};

/// The inputs and targets of both stages, by row of the [`Dataset`].
pub struct Features {
    /// The layers after the trunk, as pretrained.
    pub layers: Vec<Layer>,
    /// The number of classes.
    pub classes: usize,
    /// Where the tensors are.
    pub device: Device,
    /// The main signal and the shortcut, of the image and of its mirror.
    views: [[Spill; 2]; 2],
    pooled: Tensor<2>,
    labels: Vec<usize>,
}

impl Features {
    /// Runs `dataset` through `trunk`, and on through the pretrained `layers`.
    pub fn extract(trunk: &Trunk, layers: Vec<Layer>, dataset: &Dataset) -> Result<Self> {
        let advice = || format!("cannot keep feature maps in {}", std::env::temp_dir().display());
        let spills = || anyhow::Ok([Spill::new()?, Spill::new()?]);
        let mut views = [spills().with_context(advice)?, spills().with_context(advice)?];
        let mut pooled = Vec::new();
        trunk.run(
            &dataset.images(),
            &dataset.preprocessing,
            |signals| Ok((pool(&layers, signals.clone()), signals)),
            |(features, signals)| {
                pooled.push(features);
                for (spills, Signal { main, shortcut }) in views.iter_mut().zip(signals) {
                    for (spill, maps) in spills.iter_mut().zip([main].into_iter().chain(shortcut)) {
                        spill.append(maps).with_context(advice)?;
                    }
                }
                Ok(())
            },
        )?;
        let pooled = Tensor::cat(pooled, 0);
        let labels = dataset.samples.iter().map(|sample| sample.label).collect();
        let (classes, device) = (dataset.classes.len(), pooled.device());
        Ok(Self { layers, classes, device, views, pooled, labels })
    }

    /// The trunk's output for these images and for their mirrors.
    pub fn views(&self, rows: &[usize]) -> [Signal; 2] {
        self.views.each_ref().map(|[main, shortcut]| Signal {
            main: main.read(rows, &self.device).expect("a data set is never empty"),
            shortcut: shortcut.read(rows, &self.device),
        })
    }

    /// The pretrained network's pooled features, `[rows, features]`.
    pub fn pooled(&self, rows: &[usize]) -> Tensor<2> {
        let indices: Vec<_> = rows.iter().map(|&row| row as i32).collect();
        self.pooled.clone().select(0, Tensor::<1, Int>::from_data(&indices[..], &self.device))
    }

    /// One-hot labels, `[rows, classes]`.
    pub fn targets(&self, rows: &[usize]) -> Tensor<2> {
        let one_hot =
            |&row: &usize| (0..self.classes).map(move |class| f32::from(class == self.labels[row]));
        let values: Vec<f32> = rows.iter().flat_map(one_hot).collect();
        Tensor::from_data(TensorData::new(values, [rows.len(), self.classes]), &self.device)
    }
}
