//! Reading many files as one set of cropped images.

use std::path::PathBuf;

use anyhow::Result;
use image::DynamicImage;
use rayon::{iter::Either, prelude::*};
use support::progress;

use super::{Depth, Preprocessing, decode, decode::brightest_if_deep, faults::refuse};

/// Decodes and crops files in parallel. The error names every bad file, not only the first.
///
/// If the depth is unknown, it becomes that of these files.
pub fn load_images(
    paths: &[PathBuf],
    preprocessing: &mut Preprocessing,
) -> Result<Vec<DynamicImage>> {
    if preprocessing.depth == Depth::Unknown {
        let bar = progress::bar("Measuring the bit depth", paths.len());
        let paths = paths.par_iter().inspect(|_| bar.inc(1));
        // A bad file is named below, with all the others.
        let deep = paths.filter_map(|path| Some((path, brightest_if_deep(path).ok()??)));
        preprocessing.depth = Depth::holding(&deep.collect::<Vec<_>>())?;
    }
    let bar = progress::bar("Reading images", paths.len());
    let (images, faults): (Vec<_>, Vec<_>) = paths.par_iter().partition_map(|path| {
        bar.inc(1);
        match decode(path, preprocessing.depth) {
            Ok(image) => Either::Left(preprocessing.crop(&image)),
            Err(error) => Either::Right(format!("{error:#}")),
        }
    });
    refuse("remove these files, or save them again as PNG or JPEG", &faults)?;
    Ok(images)
}
