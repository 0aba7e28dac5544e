//! From an image of any size to the network's input.

use std::ops::Range;

use burn::tensor::{Device, Tensor, TensorData};
use image::{DynamicImage, imageops::FilterType};
use serde::{Deserialize, Serialize};

use super::Depth;
use super::colour::{chroma, grey};

/// Every setting between an image file and the network. A saved model carries its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preprocessing {
    /// The depth of the values in 16-bit files.
    #[serde(default = "depth_in_format_1")]
    pub depth: Depth,
    /// The side of the square in which the crop is found.
    pub crop_size: u16,
    /// Pixels whose brightness or chroma is above this are foreground.
    pub crop_level: u8,
    /// The crop spans the rows and columns with more than this share of foreground.
    pub crop_share: f32,
    /// A crop that would keep less than this share of the image is not made: what it found is a
    /// highlight, or a small subject whose size may matter.
    pub least_crop: f32,
    /// The side of the network's input.
    pub size: u16,
    /// Whether colour is kept. If not, all three channels get the grey value.
    pub colour: bool,
    /// Each input channel's mean, for pixels from 0 to 1.
    pub mean: [f32; 3],
    /// Each input channel's standard deviation.
    pub deviation: [f32; 3],
}

fn depth_in_format_1() -> Depth {
    Depth::OfEachFile
}

impl Default for Preprocessing {
    /// A crop to the head, 128 pixels, colour, and ImageNet's statistics.
    fn default() -> Self {
        Self {
            depth: Depth::Unknown,
            crop_size: 224,
            crop_level: 40,
            crop_share: 0.05,
            least_crop: 0.25,
            size: 128,
            colour: true,
            mean: [0.485, 0.456, 0.406],
            deviation: [0.229, 0.224, 0.225],
        }
    }
}

impl Preprocessing {
    /// Crops away the dark border and resizes what is left to the network's input.
    pub fn crop(&self, image: &DynamicImage) -> DynamicImage {
        let image = resize(image, self.crop_size);
        let (pixels, luma) = (image.to_rgb8(), grey(&image));
        let is_lit = |x, y| luma[(x, y)][0].max(chroma(&pixels[(x, y)])) > self.crop_level;
        let (columns, rows) = (self.extent(is_lit), self.extent(|row, column| is_lit(column, row)));
        let (width, height) = (columns.len() as u32, rows.len() as u32);
        let is_border = (width * height) as f32 >= self.least_crop * pixels.pixels().len() as f32;
        let kept = if is_border {
            image.crop_imm(columns.start, rows.start, width, height)
        } else {
            image
        };
        self.recolour(resize(&kept, self.size))
    }

    /// Drops the colour, unless it is kept.
    pub(super) fn recolour(&self, image: DynamicImage) -> DynamicImage {
        if self.colour { image } else { grey(&image).into() }
    }

    /// Stacks cropped images as a normalised `[images, 3, size, size]` tensor.
    pub fn tensor(&self, images: &[&DynamicImage], device: &Device) -> Tensor<4> {
        let size = usize::from(self.size);
        let mut values = Vec::with_capacity(images.len() * 3 * size * size);
        for image in images.iter().map(|image| image.to_rgb8()) {
            for (channel, (mean, deviation)) in
                self.mean.into_iter().zip(self.deviation).enumerate()
            {
                let levels = image.pixels().map(|pixel| f32::from(pixel[channel]) / 255.0);
                values.extend(levels.map(|level| (level - mean) / deviation));
            }
        }
        Tensor::from_data(TensorData::new(values, [images.len(), 3, size, size]), device)
    }

    /// From the first line that has enough foreground to the last; everything if none has.
    fn extent(&self, is_foreground: impl Fn(u32, u32) -> bool) -> Range<u32> {
        let all = 0..u32::from(self.crop_size);
        let is_lit = |&line: &u32| {
            let lit = all.clone().filter(|&along| is_foreground(line, along)).count();
            lit as f32 > self.crop_share * all.len() as f32
        };
        match (all.clone().find(is_lit), all.clone().rfind(is_lit)) {
            (Some(first), Some(last)) => first..last + 1,
            _ => all,
        }
    }
}

/// Bilinear, with antialiasing.
fn resize(image: &DynamicImage, side: u16) -> DynamicImage {
    image.resize_exact(side.into(), side.into(), FilterType::Triangle)
}
