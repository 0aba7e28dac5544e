//! 92,962 rows of UCI Covertype (Blackard, Dean and Anderson): 54 columns and seven kinds of forest.

use anyhow::Result;
use burn::tensor::Device;

use super::files::{Files, Pinned};
use crate::networks::Samples;

const FILE: Pinned<'_> = Pinned {
    name: "covertype.csv.gz",
    path: "ramp-kits/covertype/5f22bd2007aa0ff356275e59641bafa83cc307a3/data/test.csv.gz",
    sha256: "c5bc67198139ba193c3e3075052cc12c17e3f91839e37724bc4475b3915bc383",
    is_text: true,
};
/// The file has its ten measurements scaled to lie between 0 and 1. These ranges give them back
/// their metres, degrees and shades. The other columns are 0 or 1.
const RANGES: [[f32; 2]; 10] = [
    [1859.0, 3858.0],
    [0.0, 360.0],
    [0.0, 66.0],
    [0.0, 1397.0],
    [-173.0, 601.0],
    [0.0, 7117.0],
    [0.0, 254.0],
    [0.0, 254.0],
    [0.0, 254.0],
    [0.0, 7173.0],
];
/// One row in this many is for validation.
const HELD_OUT: usize = 10;

/// The rows in their original units.
pub(crate) fn covertype(files: &Files, device: &Device) -> Result<[Samples; 2]> {
    let content = files.read(&FILE)?;
    let mut parts: [(Vec<f32>, Vec<i32>); 2] = Default::default();
    for (index, row) in csv::Reader::from_reader(&content[..]).deserialize().enumerate() {
        let mut row: Vec<f32> = row?;
        let (inputs, labels) = &mut parts[usize::from(index % HELD_OUT == 0)];
        labels.extend(row.pop().map(|class| class as i32 - 1));
        for (value, [low, high]) in row.iter_mut().zip(RANGES) {
            *value = (low + *value * (high - low)).round();
        }
        inputs.extend(row);
    }
    Ok(parts.map(|(inputs, labels)| Samples::labelled(labels.len(), inputs, labels, device)))
}
