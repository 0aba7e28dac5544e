//! How many of a 16-bit file's bits are in use.
//!
//! Scanners and converters store 8- to 14-bit values in 16-bit files, which would read as black. One
//! file cannot tell a dark picture from a shallow one, so a data set has one depth.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use image::DynamicImage;
use serde::{Deserialize, Serialize};

use super::faults::refuse;

/// The depths in which images are made.
const BITS: [u8; 5] = [8, 10, 12, 14, 16];
/// An image is refused if more than this share of its values lie beyond white.
const CLIPPED_SHARE: f64 = 0.01;

/// Which value of a 16-bit file is white.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Depth {
    /// No 16-bit file has been seen.
    Unknown,
    /// The largest value of this many bits.
    Bits(u8),
    /// As for a model in format 1: each plain grey file has the least of 8, 12, 14 and 16 bits that
    /// holds it, and all other files have 16.
    OfEachFile,
}

impl Depth {
    /// The least depth that holds all these 16-bit files, given the [`brightest`] value of each.
    pub(super) fn holding(files: &[(&PathBuf, u16)]) -> Result<Self> {
        let mut depths: Vec<u8> = files.iter().map(|&(_, value)| least(&BITS, value)).collect();
        depths.sort_unstable();
        let Some(&deepest) = depths.last() else { return Ok(Self::Unknown) };
        // Four more bits would leave most images 16 levels of grey.
        let usual = depths[depths.len() * 3 / 4];
        let too_deep = files.iter().filter(|&&(_, value)| least(&BITS, value) >= usual + 4);
        let faults = too_deep.map(|(path, value)| format!("{} reaches {value}", path.display()));
        let advice = format!(
            "most 16-bit files hold {usual}-bit values, and would be black beside these; \
             rescale or remove them"
        );
        refuse(&advice, &faults.collect::<Vec<_>>())?;
        Ok(Self::Bits(deepest))
    }

    /// Whether images can have this depth.
    pub(crate) fn is_valid(self) -> bool {
        !matches!(self, Self::Bits(bits) if !BITS.contains(&bits))
    }

    /// Stretches a 16-bit image to its type's whole range. Other images span theirs already.
    pub(super) fn stretch(self, image: &mut DynamicImage) -> Result<()> {
        let channels = usize::from(image.color().channel_count());
        let bits = match (self, &*image) {
            (Self::OfEachFile, DynamicImage::ImageLuma16(_)) => {
                least(&[8, 12, 14, 16], brightest(image))
            }
            (Self::OfEachFile, _) => return Ok(()),
            (_, DynamicImage::ImageRgb32F(values)) => return check_floats(values),
            (_, DynamicImage::ImageRgba32F(values)) => return check_floats(values),
            (Self::Unknown, _) => least(&BITS, brightest(image)),
            (Self::Bits(bits), _) => bits,
        };
        let white = white(bits);
        ensure!(
            are_few(visible(image).map(|value| value > white)),
            "its values reach {}, and the model was trained on {bits}-bit images; rescale it",
            brightest(image)
        );
        let has_alpha = image.has_alpha();
        let values: &mut [u16] = match image {
            DynamicImage::ImageLuma16(values) => values,
            DynamicImage::ImageLumaA16(values) => values,
            DynamicImage::ImageRgb16(values) => values,
            DynamicImage::ImageRgba16(values) => values,
            _ => return Ok(()),
        };
        // Opaque is 65,535 to some writers, and the depth's white to others.
        let alpha_is_full = has_alpha && values.chunks(channels).any(|it| it[channels - 1] > white);
        for pixel in values.chunks_mut(channels) {
            for value in &mut pixel[..channels - usize::from(alpha_is_full)] {
                *value = (u32::from(white.min(*value)) * 0xffff / u32::from(white)) as u16;
            }
        }
        Ok(())
    }
}

/// The largest value of a 16-bit image that shows, and 0 for other images.
pub fn brightest(image: &DynamicImage) -> u16 {
    visible(image).max().unwrap_or(0)
}

/// A 16-bit image's values, without alpha and without those that it hides.
fn visible(image: &DynamicImage) -> impl Iterator<Item = u16> {
    let values = image.as_flat_samples_u16().map_or(&[][..], |flat| flat.samples);
    let channels = usize::from(image.color().channel_count());
    let colours = channels - usize::from(image.has_alpha());
    let shown = values.chunks(channels).filter(move |pixel| pixel.get(colours) != Some(&0));
    shown.flat_map(move |pixel| &pixel[..colours]).copied()
}

fn check_floats(values: &[f32]) -> Result<()> {
    let beyond = values.iter().map(|value| !(-0.01..=1.01).contains(value));
    ensure!(are_few(beyond), "its floating-point values do not lie between 0 and 1; rescale it");
    Ok(())
}

fn are_few(clipped: impl Iterator<Item = bool>) -> bool {
    let (count, all) = clipped.fold((0, 0), |(count, all), it| (count + u32::from(it), all + 1));
    f64::from(count) <= CLIPPED_SHARE * f64::from(all)
}

fn white(bits: u8) -> u16 {
    u16::MAX >> (16 - bits)
}

/// The first of `depths` that holds `value`.
fn least(depths: &[u8], value: u16) -> u8 {
    depths.iter().copied().find(|&bits| value <= white(bits)).unwrap_or(16)
}
