//! Grouping images that are resized, recompressed or mirrored copies of one another.

use anyhow::Result;
use burn::tensor::{Device, Tensor, TensorData};
use disjoint::DisjointSet;
use image::DynamicImage;
use rayon::prelude::*;

use super::{Preprocessing, colour::grey};

const THUMBNAIL: u16 = 32;
/// The usual crop can keep a grey background in one copy and drop it in another; this one drops it.
const CROP_LEVEL: u8 = 70;
const MIN_CORRELATION: f32 = 0.95;
/// Correlations are computed in square blocks of this side, so memory does not grow with pairs.
const BLOCK: usize = 1024;

/// Partitions the indices of `images`. Two images share a group if their thumbnails correlate
/// above 0.95, directly or through other images. A mirror image counts, since the network gives it
/// the same features.
pub fn near_copies(images: &[&DynamicImage]) -> Result<Vec<Vec<usize>>> {
    let blocks: Vec<Tensor<2>> = images
        .chunks(BLOCK)
        .map(|block| {
            let values = block.par_iter().flat_map_iter(|image| signature(image)).collect();
            let shape = [block.len(), usize::from(THUMBNAIL).pow(2)];
            Tensor::from_data(TensorData::new::<f32, _>(values, shape), &Device::flex())
        })
        .collect();

    let mut groups = DisjointSet::with_len(images.len());
    for (block_row, rows) in blocks.iter().enumerate() {
        for (block_column, columns) in blocks.iter().enumerate().take(block_row + 1) {
            let width = columns.dims()[0];
            let side = usize::from(THUMBNAIL);
            let mirrored = rows.clone().reshape([-1, side as i32]).flip([1]).reshape(rows.shape());
            let [direct, mirrored] =
                [rows.clone(), mirrored].map(|rows| rows.matmul(columns.clone().transpose()));
            let products = direct.max_pair(mirrored);
            for (at, correlation) in products.try_into_vec_as::<f32>()?.into_iter().enumerate() {
                if correlation > MIN_CORRELATION {
                    groups.join(block_row * BLOCK + at / width, block_column * BLOCK + at % width);
                }
            }
        }
    }
    Ok(groups.sets())
}

/// The centred thumbnail as a unit vector. Blank images have no pattern, and match each other.
fn signature(image: &DynamicImage) -> Vec<f32> {
    let tighter = Preprocessing { crop_level: CROP_LEVEL, size: THUMBNAIL, ..Default::default() };
    let thumbnail = grey(&tighter.crop(image));
    let count = thumbnail.len() as f32;
    let mean = thumbnail.iter().map(|&pixel| f32::from(pixel)).sum::<f32>() / count;
    let centred = thumbnail.iter().map(|&pixel| f32::from(pixel) - mean);
    let norm = centred.clone().map(|value| value * value).sum::<f32>().sqrt();
    centred.map(|value| if norm > 0.0 { value / norm } else { count.sqrt().recip() }).collect()
}
