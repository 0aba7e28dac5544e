//! Telling colour pictures from grey ones, and making grey of them.

use image::{DynamicImage, GrayImage, Rgb};

/// A picture is in colour if more than this share of its pixels have this chroma. The tint of a
/// photographed or recompressed scan stays below that.
const PIXEL_SHARE: f64 = 0.01;
const CHROMA: u8 = 32;
/// A class is in colour if more than this share of its pictures are.
const PICTURE_SHARE: f64 = 0.25;
/// Saving a picture again moves its mean colour by less than this.
const DRIFT: f64 = 8.0;

/// How far apart a pixel's channels are.
pub fn chroma(&Rgb([red, green, blue]): &Rgb<u8>) -> u8 {
    red.max(green).max(blue) - red.min(green).min(blue)
}

/// The luma of an 8-bit picture, with the weights of JPEG.
pub fn grey(image: &DynamicImage) -> GrayImage {
    let Some(image) = image.as_rgb8() else { return image.to_luma8() };
    GrayImage::from_fn(image.width(), image.height(), |x, y| {
        let [red, green, blue] = image[(x, y)].0.map(f32::from);
        [(0.299 * red + 0.587 * green + 0.114 * blue).round() as u8].into()
    })
}

/// Whether colour is part of what one class's pictures show. Among grey scans, a few tinted or annotated
/// ones would only give away where they came from.
pub fn matters(images: &[DynamicImage]) -> bool {
    let coloured = images.iter().filter_map(DynamicImage::as_rgb8).filter(|image| {
        let strong = image.pixels().filter(|pixel| chroma(pixel) >= CHROMA).count();
        strong as f64 > PIXEL_SHARE * image.pixels().len() as f64
    });
    coloured.count() as f64 > PICTURE_SHARE * images.len() as f64
}

/// A picture's mean colour.
pub struct Mean([f64; 3]);

impl Mean {
    pub fn of(image: &DynamicImage) -> Self {
        let image = image.to_rgb8();
        let sum = |channel: usize| image.pixels().map(|it| f64::from(it[channel])).sum::<f64>();
        Self([0, 1, 2].map(|channel| sum(channel) / image.pixels().len() as f64))
    }

    /// Whether the two are as close as those of copies.
    pub fn agrees(&self, other: &Self) -> bool {
        self.0.iter().zip(other.0).all(|(own, other)| (own - other).abs() < DRIFT)
    }
}
