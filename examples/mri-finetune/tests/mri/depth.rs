//! Values of 8 to 16 bits in 16-bit files.

use std::fs;

use image::{DynamicImage, GrayImage, ImageBuffer, Luma, LumaA, Rgb, Rgb32FImage, Rgba};
use mri_finetune::{Args, Dataset, Depth, Prediction, decode, predict, run};

use crate::common::{Workspace, assert_fails, fixture, head};

/// `image` with `white` for 255, in one of five ways to store it in 16 bits.
fn deep(image: &GrayImage, white: u16, layout: u64) -> DynamicImage {
    let (width, height) = image.dimensions();
    let at = |x, y| (f32::from(image[(x, y)][0]) * f32::from(white) / 255.0).round() as u16;
    let rgba = |x, y| Rgba([at(x, y), at(x, y), at(x, y), u16::MAX]);
    match layout % 5 {
        0 => ImageBuffer::from_fn(width, height, |x, y| Luma([at(x, y)])).into(),
        1 => ImageBuffer::from_fn(width, height, |x, y| Rgb([at(x, y); 3])).into(),
        2 => ImageBuffer::from_fn(width, height, |x, y| LumaA([at(x, y), u16::MAX])).into(),
        3 => ImageBuffer::from_fn(width, height, |x, y| LumaA([at(x, y), white])).into(),
        _ => ImageBuffer::from_fn(width, height, rgba).into(),
    }
}

/// A head whose brightest value in 12 bits is under 250.
fn dark() -> GrayImage {
    let mut image = head(99);
    image.iter_mut().for_each(|value| *value /= 17);
    image
}

/// Two classes of heads, one of them dark, each written as `store` makes it.
fn data_set(store: impl Fn(&GrayImage, u64) -> DynamicImage) -> Workspace {
    let workspace = Workspace::new(&[], 0);
    for (number, image) in (0..).zip((0..10).map(head).chain([dark()])) {
        let path = workspace.path(&format!("data/{}/{number}.png", number % 2));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        store(&image, number).save(path).unwrap();
    }
    workspace
}

fn read(workspace: &Workspace) -> anyhow::Result<Dataset> {
    Dataset::read(&workspace.path("data"), &[])
}

fn train(workspace: &Workspace) {
    run(&workspace.args("--stage head --optimizer nystrom")).unwrap();
}

/// The verdict on the first of `images`, when they are labelled together.
fn verdict(workspace: &Workspace, images: &[DynamicImage]) -> anyhow::Result<(String, f32)> {
    let files: Vec<_> =
        (0..images.len()).map(|it| workspace.path(&format!("new {it}.png"))).collect();
    images.iter().zip(&files).for_each(|(image, file)| image.save(file).unwrap());
    let Prediction { class, probability, .. } =
        predict(&Args { predict: files, ..workspace.args("") })?.remove(0);
    Ok((class, probability))
}

#[test]
fn every_depth_and_layout_gives_the_images_of_the_8_bit_files() {
    let plain = read(&data_set(|image, _| image.clone().into())).unwrap();
    assert_eq!(plain.preprocessing.depth, Depth::Unknown);
    for bits in [8, 10, 12, 14, 16] {
        let white = u16::MAX >> (16 - bits);
        let dataset = read(&data_set(|image, number| deep(image, white, number))).unwrap();
        assert_eq!(dataset.preprocessing.depth, Depth::Bits(bits));
        assert!(dataset.images() == plain.images(), "{bits} bits");
    }
}

#[test]
fn the_saved_model_reads_a_lone_dark_slice_at_its_own_depth_and_refuses_a_deeper_file() {
    let workspace = data_set(|image, number| deep(image, 4095, number));
    train(&workspace);
    let of = |image| verdict(&workspace, &[image]);
    assert_eq!(of(deep(&dark(), 4095, 0)).unwrap(), of(dark().into()).unwrap());
    assert_fails(of(deep(&head(0), u16::MAX, 0)), &["new 0.png", "12-bit"]);

    let (mut hot, mut white) = (deep(&head(0), 4095, 0).into_luma16(), head(0));
    (hot[(80, 80)], white[(80, 80)]) = (Luma([u16::MAX]), Luma([255]));
    assert_eq!(of(hot.into()).unwrap(), of(white.into()).unwrap());
}

#[test]
fn a_model_of_8_bit_files_gives_new_files_one_depth() {
    let workspace = data_set(|image, _| image.clone().into());
    train(&workspace);
    let slices = [deep(&dark(), 4095, 1), deep(&head(0), 4095, 0)];
    assert_eq!(
        verdict(&workspace, &slices).unwrap(),
        verdict(&workspace, &[dark().into()]).unwrap()
    );
}

#[test]
fn a_model_in_format_1_reads_each_file_as_it_did_in_training() {
    let workspace = Workspace::new(&[], 0);
    let model = fs::read(fixture("model-v1.bpk")).unwrap();
    support::write_atomic(workspace.path("out/model.bpk"), model).unwrap();
    let of = |image| verdict(&workspace, &[image, deep(&head(1), u16::MAX, 0)]).unwrap();
    assert_eq!(of(deep(&head(0), 4095, 0)), of(head(0).into()));
    assert_eq!(of(deep(&head(0), 4095, 1)), of(deep(&head(0), 4095, 1).into_rgb8().into()));
}

#[test]
fn a_file_that_would_blacken_the_others_is_named() {
    let white = |number| if number == 3 { u16::MAX } else { 4095 };
    let workspace = data_set(|image, number| deep(image, white(number), 0));
    assert_fails(read(&workspace), &["12-bit", "3.png reaches"]);
}

#[test]
fn floats_are_read_between_0_and_1_and_refused_beyond() {
    let workspace = Workspace::new(&[], 0);
    let read = |value: f32| {
        let path = workspace.path("floats.tiff");
        Rgb32FImage::from_pixel(2, 2, Rgb([value; 3])).save(&path).unwrap();
        decode(&path, Depth::Unknown).map(DynamicImage::into_bytes)
    };
    assert_eq!(read(0.2).unwrap(), [51; 4]);
    for value in [200.0, -3.0, f32::NAN] {
        assert_fails(read(value), &["floats.tiff", "between 0 and 1"]);
    }
}
