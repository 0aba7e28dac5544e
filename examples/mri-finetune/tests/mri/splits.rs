//! Near-copies and splits.

use image::GrayImage;
use image::imageops::{FilterType, resize};
use mri_finetune::{Dataset, Preprocessing, Sample, Split, SplitKind, near_copies};
use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};

use crate::common::{head, variable};

fn labelled(labels: impl IntoIterator<Item = usize>) -> Dataset {
    let sample = |label| Sample { path: "".into(), label, image: GrayImage::new(1, 1).into() };
    let samples: Vec<_> = labels.into_iter().map(sample).collect();
    let classes = (0..=samples.iter().map(|it| it.label).max().unwrap()).map(|it| it.to_string());
    Dataset {
        classes: classes.collect(),
        samples,
        preprocessing: Preprocessing::default(),
        skipped: Vec::new(),
        synthetic: true,
    }
}

#[test]
fn resized_dimmed_and_mirrored_copies_are_grouped() {
    let small = resize(&head(0), 100, 120, FilterType::Lanczos3);
    let dim =
        GrayImage::from_vec(160, 160, head(0).iter().map(|it| it - it / 5).collect()).unwrap();
    let images = [
        head(0),
        head(1),
        small,
        GrayImage::new(9, 9),
        dim,
        GrayImage::new(5, 5),
        image::imageops::flip_horizontal(&head(1)),
    ];
    let cropped = images.map(|image| Preprocessing::default().crop(&image.into()));
    assert_eq!(near_copies(&cropped.each_ref()).unwrap(), [vec![0, 2, 4], vec![1, 6], vec![3, 5]]);
}

#[test]
fn copies_are_found_across_blocks_of_the_search() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let noise: Vec<_> = (0..1100)
        .map(|_| GrayImage::from_fn(32, 32, |_, _| [rng.random()].into()).into())
        .collect();
    let groups = near_copies(&noise.iter().chain(&noise).collect::<Vec<_>>()).unwrap();
    assert_eq!(groups, (0..1100).map(|first| [first, first + 1100]).collect::<Vec<_>>());
}

#[test]
fn the_published_sizes_come_out_and_the_seed_decides() {
    let dataset = labelled([0; 98].into_iter().chain([1; 155]));
    let groups = SplitKind::Random.groups(vec![(0..253).collect()]);
    let draw = |seed| Split::draw(&dataset, &groups, &mut ChaCha8Rng::seed_from_u64(seed)).unwrap();
    assert_eq!(dataset.count(draw(0).test), [30, 46]);
    assert_eq!(draw(0).train.len(), 177);
    assert!(draw(0) == draw(0) && draw(0) != draw(1));
}

#[test]
fn any_split_keeps_groups_whole_and_every_class_on_both_sides() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for _ in 0..300 {
        let (mut labels, mut groups) = (Vec::new(), Vec::<Vec<usize>>::new());
        for class in 0..rng.random_range(2..6) {
            for _ in 0..rng.random_range(2..12) {
                groups.push((labels.len()..labels.len() + rng.random_range(1..5)).collect());
                labels.resize(labels.len() + groups.last().unwrap().len(), class);
            }
        }
        let dataset = labelled(labels);
        let Split { train, test } = Split::draw(&dataset, &groups, &mut rng).unwrap();
        assert_eq!(train.len() + test.len(), dataset.samples.len());
        for group in &groups {
            assert!([&train, &test].iter().any(|side| group.iter().all(|row| side.contains(row))));
        }
        assert!(!dataset.count(train).contains(&0) && !dataset.count(test).contains(&0));
    }
}

#[test]
#[ignore = "needs MRI_DATA_DIR"]
fn the_mri_set_has_199_groups_and_splits_as_published() {
    let dataset = Dataset::read(&variable("MRI_DATA_DIR"), &[]).unwrap();
    let groups = near_copies(&dataset.images()).unwrap();
    assert!(!dataset.preprocessing.colour);
    assert_eq!((dataset.samples.len(), groups.len()), (253, 199));
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for _ in 0..100 {
        assert_eq!(dataset.count(Split::draw(&dataset, &groups, &mut rng).unwrap().test), [30, 46]);
    }
}
