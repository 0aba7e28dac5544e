//! Reading an image file, whatever its name says, as upright 8-bit grey or colour.

use std::fs::{self, File};
use std::{io::BufReader, path::Path, sync::Once};

use anyhow::{Context, Result, ensure};
use image::{
    DynamicImage, ImageDecoder, ImageFormat, ImageReader, ImageResult, RgbImage, RgbaImage,
};
use image::{hooks::register_format_detection_hook, metadata::Orientation};

use super::{Depth, colour, depth::brightest};
use crate::guard::guarded;

/// Larger images are refused before they are decoded.
const MAX_PIXELS: u64 = 50_000_000;
/// So are longer ones: resizing takes memory in proportion to the width, however low the image.
const MAX_SIDE: u32 = 1 << 16;

/// On a transparent ground, a drawing that is mostly no brighter than this would vanish against black.
const DARK: u8 = 64;

/// Image formats that the `image` crate does not know by name.
const OTHER_EXTENSIONS: [&str; 6] = ["dcm", "heic", "heif", "jp2", "jxl", "nii"];

/// Whether the file is meant to be an image, going by its name or else its content.
pub fn is_image(path: &Path) -> Result<bool> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    if ImageFormat::from_extension(&extension).is_some()
        || OTHER_EXTENSIONS.iter().any(|other| extension == *other)
    {
        return Ok(true);
    }
    let reader = reader(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(match reader.format() {
        // These signatures are so short that a table may start with one: "BMI,…" or "P1,…".
        Some(ImageFormat::Bmp | ImageFormat::Ico | ImageFormat::Pnm) => {
            guarded(|| Ok(reader.into_dimensions()?)).is_ok()
        }
        format => format.is_some(),
    })
}

/// Decodes a file by its content and applies its EXIF rotation. The result is 8-bit RGB, or 8-bit
/// grey if no pixel has a colour. Transparency becomes black, or white behind a dark drawing.
pub fn decode(path: &Path, depth: Depth) -> Result<DynamicImage> {
    let decode = || {
        let mut image = read(path)?;
        depth.stretch(&mut image)?;
        Ok(eight_bits(image))
    };
    guarded(decode).with_context(|| format!("cannot read {}", path.display()))
}

/// The brightest value of a file with 16 bits a channel. Other files are not decoded.
pub fn brightest_if_deep(path: &Path) -> Result<Option<u16>> {
    guarded(|| {
        let pixel = reader(path)?.into_decoder()?.color_type();
        let is_deep = pixel.bytes_per_pixel() == 2 * pixel.channel_count();
        is_deep.then(|| Ok(brightest(&read(path)?))).transpose()
    })
}

/// A reader that knows the file's format from its first bytes, if they tell.
fn reader(path: &Path) -> Result<ImageReader<BufReader<File>>> {
    // The `image` crate decodes BigTIFF, but does not know its signatures.
    static BIG_TIFF: Once = Once::new();
    BIG_TIFF.call_once(|| {
        register_format_detection_hook("tiff".into(), b"II+\0", None);
        register_format_detection_hook("tiff".into(), b"MM\0+", None);
    });
    let mut reader = ImageReader::open(path)?;
    // Only TGA, which has no signature, goes by its name.
    if reader.format() != Some(ImageFormat::Tga) {
        reader.clear_format();
    }
    Ok(reader.with_guessed_format()?)
}

fn read(path: &Path) -> Result<DynamicImage> {
    let reader = reader(path)?;
    let format = reader.format().context(
        "it is not a JPEG, PNG, TIFF, BMP, GIF, WebP, PNM, TGA, QOI, ICO or farbfeld image",
    )?;
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    ensure!(
        (1..=MAX_PIXELS).contains(&(u64::from(width) * u64::from(height)))
            && width.max(height) <= MAX_SIDE,
        "it has {width}×{height} pixels, and the limit is {} megapixels, or {MAX_SIDE} a side",
        MAX_PIXELS / 1_000_000
    );
    ensure!(
        format != ImageFormat::Jpeg || jpeg_is_whole(&fs::read(path)?),
        "the JPEG is cut short"
    );
    let orientation = orientation(&mut decoder)?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// Many writers start a WebP's or a PNG's EXIF with JPEG's prefix, which the decoders do not skip.
fn orientation(decoder: &mut impl ImageDecoder) -> ImageResult<Orientation> {
    let exif = decoder.exif_metadata()?.unwrap_or_default();
    let prefixed = exif.strip_prefix(b"Exif\0\0").and_then(Orientation::from_exif_chunk);
    prefixed.map_or_else(|| decoder.orientation(), Ok)
}

/// The decoder paints the missing part of a truncated JPEG grey and reports no error, so look for
/// the end marker. Whole segments are skipped first, because a thumbnail has such a marker too.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    let mut rest = &bytes[2..];
    while let &[0xff, marker @ ..=0xfe, high, low, ..] = rest
        && marker != START_OF_SCAN
    {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    rest.windows(2).any(|marker| marker == [0xff, 0xd9])
}

fn eight_bits(image: DynamicImage) -> DynamicImage {
    if image.as_luma8().is_some() {
        return image;
    }
    let pixels = if image.has_alpha() { opaque(&image.into_rgba8()) } else { image.into_rgb8() };
    let is_grey = pixels.pixels().all(|pixel| colour::chroma(pixel) == 0);
    if is_grey { colour::grey(&pixels.into()).into() } else { pixels.into() }
}

fn opaque(image: &RgbaImage) -> RgbImage {
    let visible = image.pixels().filter(|pixel| pixel[3] > 0);
    let bright = visible.clone().filter(|pixel| pixel.0[..3].iter().any(|&it| it > DARK));
    let ground = if 4 * bright.count() < visible.count() { 255.0 } else { 0.0 };
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let [colour @ .., alpha] = image[(x, y)].0.map(f32::from);
        colour.map(|value| (ground + (value - ground) * alpha / 255.0).round() as u8).into()
    })
}
