//! Fashion-MNIST (Zalando Research): 60,000 and 10,000 grey images of clothes, in ten classes.

use anyhow::Result;
use burn::tensor::Device;

use super::files::{Files, Pinned};
use crate::networks::Samples;

const FOLDER: &str =
    "zalandoresearch/fashion-mnist/b2617bb6d3ffa2e429640350f613e3291e10b141/data/fashion";
/// The prefix of each part, and the checksums of its images and its labels.
const PARTS: [[&str; 3]; 2] = [
    [
        "train",
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
    ],
    [
        "t10k",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ],
];

/// Rows of 784 pixels from 0 to 1, with their labels.
pub(crate) fn fashion(files: &Files, device: &Device) -> Result<[Samples; 2]> {
    let load = |[part, images, labels]: [&str; 3]| {
        let read = |kind, axes: usize, sha256| {
            let name = format!("{part}-{kind}-idx{axes}-ubyte.gz");
            let path = format!("{FOLDER}/{name}");
            let content = files.read(&Pinned { name: &name, path: &path, sha256, is_text: false });
            // An IDX header is a magic number and each axis's length, of four bytes each.
            content.map(|bytes| bytes.into_iter().skip(4 + 4 * axes))
        };
        let pixels = read("images", 3, images)?.map(|pixel| f32::from(pixel) / 255.0).collect();
        let labels: Vec<i32> = read("labels", 1, labels)?.map(i32::from).collect();
        anyhow::Ok(Samples::labelled(labels.len(), pixels, labels, device))
    };
    Ok([load(PARTS[0])?, load(PARTS[1])?])
}
