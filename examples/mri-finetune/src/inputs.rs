//! What a run works on: its devices, images and splits. Each says what it chose.

use anyhow::Result;
use burn::tensor::Device;
use rand::{Rng, SeedableRng, rngs::ChaCha8Rng};
use support::Backend;

use crate::{Args, Backends, Dataset, Depth, Split, SplitKind, sources};

/// The back ends to run on, in order.
pub fn devices(choice: Backends) -> Result<Vec<(Backend, Device)>> {
    let mut devices = vec![(choice.first(), choice.first().device()?)];
    if choice == Backends::Auto {
        match support::hardware_gpu() {
            Some(gpu) => devices.push((Backend::Wgpu, gpu)),
            None => println!("No hardware GPU was found, so this runs on the CPU only."),
        }
    }
    Ok(devices)
}

/// The named folder, else the MRI set, else generated heads.
pub fn dataset(args: &Args) -> Result<Dataset> {
    let folder = match &args.data {
        Some(folder) => Ok(folder.clone()),
        None => sources::images(&args.downloads(), &args.images_url),
    };
    let dataset = match folder {
        Ok(folder) => Dataset::read(&folder, &args.classes)?,
        Err(error) => {
            println!("The MRI images cannot be had: {error:#}\n{}", sources::IMAGES_ADVICE);
            println!("Going on with synthetic head phantoms.");
            Dataset::synthetic(args.seed)
        }
    };
    if let Depth::Bits(bits) = dataset.preprocessing.depth {
        println!("The 16-bit files hold {bits}-bit values.");
    }
    if let [first, ..] = &dataset.skipped[..] {
        let (count, first) = (dataset.skipped.len(), first.display());
        println!("Files left out, as not images in a class folder: {count}, such as {first}.");
    }
    Ok(dataset)
}

/// Each split, with the seed of the fits on it.
pub fn splits(args: &Args, dataset: &Dataset) -> Result<Vec<(Split, u64)>> {
    let (copies, uniform) = dataset.copies()?;
    if let Some(class) = uniform {
        println!(
            "Most images of {class:?} look alike; among those, only identical ones are copies."
        );
    }
    if let Some(note) = dataset.doubtful_labels(&copies).filter(|_| !dataset.synthetic) {
        println!("{note}");
    }
    let groups = args.split.groups(copies);
    let mut rng = ChaCha8Rng::seed_from_u64(args.seed);
    let splits: Vec<_> = (0..args.splits)
        .map(|_| Ok((Split::draw(dataset, &groups, &mut rng)?, rng.next_u64())))
        .collect::<Result<_>>()?;

    let sizes = dataset.count(0..dataset.samples.len());
    let sizes: Vec<_> =
        sizes.iter().zip(&dataset.classes).map(|(n, name)| format!("{n} in {name:?}")).collect();
    let Split { train, test } = &splits[0].0;
    let (sizes, train, test) = (sizes.join(", "), train.len(), test.len());
    let kind = if dataset.preprocessing.colour { "Colour" } else { "Grey" };
    println!("{kind} images: {sizes}; {train} to train, {test} to test.");
    if args.split == SplitKind::Grouped {
        println!("Copies stay on one side of the split: {} groups.", groups.len());
    }
    Ok(splits)
}
