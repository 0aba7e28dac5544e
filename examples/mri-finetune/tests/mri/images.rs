//! Decoding and cropping single images.

use std::fs;

use image::{DynamicImage, GrayImage, ImageBuffer, ImageFormat, Luma, Rgba};
use mri_finetune::{Depth, Preprocessing, decode};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::common::{assert_fails, fixture, head};

/// The picture in the `ramp-*` fixtures, which Pillow and tifffile wrote.
fn ramp() -> GrayImage {
    GrayImage::from_fn(24, 16, |x, y| [(40 + 4 * x + 6 * y) as u8].into())
}

fn encode(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = std::io::Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn decode_bytes(bytes: &[u8]) -> anyhow::Result<GrayImage> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("scan é.JPG");
    fs::write(&path, bytes).unwrap();
    decode(&path, Depth::Unknown).map(DynamicImage::into_luma8)
}

#[test]
fn every_form_of_one_picture_decodes_alike() {
    let grey = DynamicImage::from(ramp());
    let deep = |white: u32| {
        let sample = |x, y| Luma([(u32::from(ramp()[(x, y)].0[0]) * white / 255) as u16]);
        ImageBuffer::from_fn(24, 16, sample)
    };
    let file = |name| fs::read(fixture(name)).unwrap();
    for (name, bytes) in [
        ("grey", encode(ramp(), ImageFormat::Png)),
        ("rgb", encode(grey.to_rgb8(), ImageFormat::Bmp)),
        ("alpha", encode(grey.to_rgba8(), ImageFormat::WebP)),
        ("gif", encode(grey.to_rgba8(), ImageFormat::Gif)),
        ("rgb, 16 bits", encode(grey.to_rgb16(), ImageFormat::Tiff)),
        ("16 bits", encode(deep(0xffff), ImageFormat::Png)),
        ("12 bits in 16", encode(deep(0xfff), ImageFormat::Tiff)),
        ("8 bits in 16", encode(deep(0xff), ImageFormat::Png)),
        ("data after the end", [encode(ramp(), ImageFormat::Jpeg), vec![0xff, 0xda, 1]].concat()),
        ("palette", file("ramp-palette.png")),
        ("cmyk jpeg", file("ramp-cmyk.jpg")),
        ("cmyk tiff", file("ramp-cmyk.tiff")),
        ("rotated", file("ramp-rotated.jpg")),
        ("rotated webp", file("ramp-rotated.webp")),
        ("bigtiff", file("ramp-big.tiff")),
        ("pnm", encode(grey.to_rgb8(), ImageFormat::Pnm)),
        ("qoi", encode(grey.to_rgb8(), ImageFormat::Qoi)),
        ("ico", encode(grey.to_rgba8(), ImageFormat::Ico)),
        ("farbfeld", encode(grey.to_rgba16(), ImageFormat::Farbfeld)),
    ] {
        let image = decode_bytes(&bytes).unwrap_or_else(|error| panic!("{name}: {error:#}"));
        assert_eq!(image.dimensions(), (24, 16), "{name}");
        let error = image.iter().zip(ramp().iter()).map(|(a, b)| a.abs_diff(*b)).max().unwrap();
        assert!(error <= 3, "{name} is off by {error}");
    }
}

#[test]
fn transparency_is_black_whatever_it_hides_but_white_behind_a_dark_drawing() {
    for (ink, expected) in [(200u8, [0, 200]), (0, [255, 0])] {
        let image = ImageBuffer::from_fn(2, 1, |x, _| Rgba([ink, ink, ink, 255 * x as u8]));
        assert_eq!(decode_bytes(&encode(image, ImageFormat::Png)).unwrap().into_raw(), expected);
    }
}

#[test]
fn a_coloured_mark_does_not_hide_a_dark_drawing() {
    let pixel = |x, _| {
        Rgba([[255u8, 0, 0, 255], [0; 4]].get(x as usize).copied().unwrap_or([0, 0, 0, 255]))
    };
    let image = decode_bytes(&encode(ImageBuffer::from_fn(9, 1, pixel), ImageFormat::Png)).unwrap();
    assert_eq!(image.into_raw()[1..3], [255, 0]);
}

#[test]
fn a_corrupt_or_oversized_file_is_named() {
    assert_fails(decode_bytes(b""), &["scan é.JPG", "not a JPEG"]);
    assert_fails(decode_bytes(b"<html>404</html>"), &["scan é.JPG", "not a JPEG"]);
    assert_fails(decode_bytes(b"\0\0\0 ftypavif"), &["scan é.JPG", "Avif", "not supported"]);
    for format in [ImageFormat::Jpeg, ImageFormat::Png] {
        let bytes = encode(head(0), format);
        assert_fails(decode_bytes(&bytes[..bytes.len() / 2]), &["scan é.JPG"]);
    }

    let mut bitmap = encode(ramp(), ImageFormat::Bmp);
    bitmap[18..26].copy_from_slice(&[10_000u32.to_le_bytes(), 6_000u32.to_le_bytes()].concat());
    assert_fails(decode_bytes(&bitmap), &["scan é.JPG", "10000×6000", "50 megapixels"]);
    let ribbon = encode(GrayImage::new(100_000, 1), ImageFormat::Png);
    assert_fails(decode_bytes(&ribbon), &["scan é.JPG", "100000×1", "a side"]);
}

#[test]
fn a_file_cut_anywhere_is_refused_or_whole() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for format in [ImageFormat::Jpeg, ImageFormat::Png, ImageFormat::Tiff, ImageFormat::Bmp] {
        let bytes = encode(ramp(), format);
        let whole = decode_bytes(&bytes).unwrap();
        for _ in 0..40 {
            let cut = decode_bytes(&bytes[..rng.random_range(0..bytes.len())]);
            assert!(cut.ok().is_none_or(|image| image == whole), "{format:?}");
        }
    }
}

#[test]
fn a_file_that_the_decoder_panics_on_is_named() {
    let bytes = fs::read(fixture("ramp-tiled-planar.tiff")).unwrap();
    assert_fails(decode_bytes(&bytes), &["scan é.JPG", "cannot handle"]);
}

#[test]
fn a_file_damaged_anywhere_is_read_or_named() {
    use ImageFormat::*;
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for format in [Jpeg, Png, Tiff, Bmp, Gif, WebP, Pnm, Qoi] {
        let whole = encode(DynamicImage::from(ramp()).into_rgb8(), format);
        for _ in 0..100 {
            let mut bytes = whole.clone();
            bytes[rng.random_range(0..whole.len())] = rng.random();
            match decode_bytes(&bytes) {
                Ok(image) => assert!(!image.is_empty()),
                refused => assert_fails(refused, &["scan é.JPG"]),
            }
        }
    }
}

#[test]
fn the_crop_drops_the_dark_border_and_survives_blank_images() {
    let crop = |image: GrayImage| Preprocessing::default().crop(&image.into()).into_luma8();
    let inside = |x, y| (50..150).contains(&x) && (20..200).contains(&y);
    let block = GrayImage::from_fn(224, 224, |x, y| [if inside(x, y) { 200 } else { 10 }].into());
    assert_eq!(crop(block), GrayImage::from_pixel(128, 128, [200].into()));
    let lamp =
        GrayImage::from_fn(224, 224, |x, y| [if x < 30 && y < 30 { 255 } else { 30 }].into());
    assert_eq!(crop(lamp)[(100, 100)].0, [30]);
    assert_eq!(crop(GrayImage::new(300, 200)), GrayImage::new(128, 128));
    assert_eq!(crop(GrayImage::new(1, 1)), GrayImage::new(128, 128));
}
