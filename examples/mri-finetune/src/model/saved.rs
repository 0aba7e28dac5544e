//! The trained model's file: a Burnpack of the whole network, with a description in its metadata.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use burn::prelude::*;
use burn::store::burn_pack::Reader;
use burn::store::{BurnpackStore, ModuleSnapshot};
use burn::tensor::{Bytes, activation::softmax};
use image::DynamicImage;
use serde::{Deserialize, Serialize};

use super::{Head, Network, ResNet, Scaler, Top, Trunk};
use crate::{Preprocessing, guard::guarded};

const VERSION_KEY: &str = "mri-finetune.version";
const VERSION: &str = "2";
/// Format 1 lacks only [`Preprocessing::depth`].
const READABLE: [&str; 2] = ["1", VERSION];
const CARD_KEY: &str = "mri-finetune.card";
const SHAPE_KEY: &str = "mri-finetune.shape";

/// What a user of the network must know besides its weights.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    /// The class names, in the order of the logits.
    pub classes: Vec<String>,
    /// How images were prepared in training.
    pub preprocessing: Preprocessing,
    /// Whether it was trained on generated images.
    pub synthetic: bool,
}

/// A trained classifier that needs no other file.
#[derive(Clone, Debug)]
pub struct SavedModel {
    /// Its description.
    pub card: Card,
    /// Its weights.
    pub network: Network,
}

/// The sizes that the tensors' shapes follow from.
#[derive(Serialize, Deserialize)]
struct Architecture {
    width: usize,
    unfrozen: usize,
}

impl SavedModel {
    /// Writes the model atomically.
    pub fn save(&self, path: &Path) -> Result<()> {
        let Network { trunk, top } = &self.network;
        let architecture = Architecture { width: trunk.width(), unfrozen: top.layers.len() };
        let mut store = BurnpackStore::from_bytes(None)
            .metadata(VERSION_KEY, VERSION)
            .metadata(CARD_KEY, serde_json::to_string(&self.card)?)
            .metadata(SHAPE_KEY, serde_json::to_string(&architecture)?);
        self.network.save_into(&mut store)?;
        support::write_atomic(path, &store.get_bytes()?[..])
    }

    /// Reads a model that [`save`](Self::save) wrote.
    pub fn load(path: &Path, device: &Device) -> Result<Self> {
        guarded(|| Self::read(path, device))
            .with_context(|| format!("cannot load the model {}", path.display()))
    }

    /// Each class's probability for each image, cropped with this model's preprocessing.
    pub fn probabilities(&self, images: &[&DynamicImage]) -> Result<Vec<Vec<f32>>> {
        let Network { trunk, top } = &self.network;
        let side = u32::from(self.card.preprocessing.size);
        ensure!(
            images.iter().all(|image| (image.width(), image.height()) == (side, side)),
            "the images must be {side}×{side}, as the model's `Preprocessing::crop` makes them"
        );
        let mut rows = Vec::new();
        trunk.run(
            images,
            &self.card.preprocessing,
            |views| Ok(softmax(top.forward(views), 1).try_into_vec_as::<f32>()?),
            |values| {
                ensure!(
                    values.iter().all(|it| it.is_finite()),
                    "the model is damaged: it gives NaN"
                );
                rows.extend(values.chunks(self.card.classes.len()).map(Vec::from));
                Ok(())
            },
        )?;
        Ok(rows)
    }

    fn read(path: &Path, device: &Device) -> Result<Self> {
        const FOREIGN: &str = "it is damaged, or was not saved by this example";
        let bytes = Bytes::from_bytes_vec(fs::read(path)?);
        let reader = Reader::from_bytes(bytes.clone()).context(FOREIGN)?;
        let entry = |key: &str| reader.metadata().get(key).context(FOREIGN);
        let version = entry(VERSION_KEY)?;
        ensure!(
            READABLE.contains(&&version[..]),
            "it has format {version}, and this build reads up to {VERSION}"
        );
        let card: Card = serde_json::from_str(entry(CARD_KEY)?).context(FOREIGN)?;
        let Architecture { width, unfrozen } =
            serde_json::from_str(entry(SHAPE_KEY)?).context(FOREIGN)?;
        let sizes = [card.preprocessing.size, card.preprocessing.crop_size];
        ensure!(
            // The file must be large enough for a network of that width.
            (1..=bytes.len().isqrt() / 32).contains(&width)
                && unfrozen <= Trunk::LAYERS
                && card.classes.len() > 1
                && card.preprocessing.depth.is_valid()
                && sizes.iter().all(|size| (1..=1024).contains(size)),
            FOREIGN
        );

        let blank = |_: &str, shape: &[usize]| Ok(TensorData::zeros::<f32, _>(shape.to_vec()));
        let (trunk, layers) = Trunk::cut(ResNet::assemble(width, device, blank)?, unfrozen);
        // `layer3` has four times the stem's channels, and each is pooled in two ways.
        let features = 8 * width;
        let scaler = Scaler::fit(Tensor::zeros([1, features], device));
        let head = Head::zeros(features, card.classes.len(), device);
        let mut network = Network { trunk, top: Top { layers, scaler, head } };
        network.load_from(&mut BurnpackStore::from_bytes(Some(bytes))).context(FOREIGN)?;
        Ok(Self { card, network })
    }
}
