//! Folders as people lay them out.

use std::fs;

use image::{Rgb, RgbImage};
use mri_finetune::{Args, Dataset, near_copies, predict, run};

use crate::common::{Workspace, assert_fails, head, save};

/// Reads a folder in which each named file holds the image with that number.
fn read(images: &[(&str, u64)], other_files: &[&str]) -> anyhow::Result<Dataset> {
    let root = tempfile::tempdir().unwrap();
    for (name, number) in images {
        save(&head(*number), root.path().join(name));
    }
    for name in other_files {
        support::write_atomic(root.path().join(name), "some text").unwrap();
    }
    Dataset::read(root.path(), &[])
}

fn sizes(dataset: &Dataset) -> Vec<(&str, usize)> {
    let counts = dataset.count(0..dataset.samples.len());
    dataset.classes.iter().map(String::as_str).zip(counts).collect()
}

#[test]
fn odd_names_and_clutter_change_nothing() {
    let images =
        [("腫瘍/a b.JPG", 0), ("腫瘍/deep/er.png", 1), ("sain é/no extension", 2), ("x.png", 3)];
    let clutter = [
        ".DS_Store",
        "腫瘍/Thumbs.db",
        "腫瘍/._a b.JPG",
        "__MACOSX/腫瘍/a.jpg",
        ".ipynb_checkpoints/a.png",
        "sain é/notes.txt",
    ];
    let dataset = read(&images, &clutter).unwrap();
    assert_eq!(sizes(&dataset), [("sain é", 1), ("腫瘍", 2)]);
    let skipped: Vec<_> = dataset.skipped.iter().map(|path| path.file_name().unwrap()).collect();
    assert_eq!(skipped, ["x.png", "notes.txt"]);
}

#[test]
fn a_table_that_starts_like_an_image_is_left_out_and_a_tga_is_read() {
    let workspace = Workspace::new(&["a", "b"], 1);
    fs::write(workspace.path("data/a/patients.csv"), "P1,63\nP2,48\n").unwrap();
    fs::write(workspace.path("data/a/weights.csv"), "BMI,age\n23,48\n").unwrap();
    head(5).save(workspace.path("data/a/5.tga")).unwrap();
    head(6).save_with_format(workspace.path("data/b/6"), image::ImageFormat::Pnm).unwrap();
    let dataset = Dataset::read(&workspace.path("data"), &[]).unwrap();
    assert_eq!((sizes(&dataset), dataset.skipped.len()), (vec![("a", 2), ("b", 2)], 2));
}

#[test]
fn the_second_copy_in_kaggles_archive_counts_once() {
    let mut images = vec![("no/1.jpg", 1), ("yes/1.jpg", 2), ("yes/twin.jpg", 2)];
    images.extend([("copy/no/1.jpg", 1), ("copy/yes/1.jpg", 2), ("copy/yes/twin.jpg", 2)]);
    assert_eq!(sizes(&read(&images, &[]).unwrap()), [("no", 1), ("yes", 2)]);
    images.push(("copy/no/only here.jpg", 3));
    assert_fails(read(&images, &[]), &["only here.jpg", "--classes"]);
    let extra = [("no/1.jpg", 1), ("yes/1.jpg", 2), ("extra/yes/2.jpg", 3)];
    assert_fails(read(&extra, &[]), &["extra", "second folder"]);
}

#[test]
fn a_folder_around_the_classes_is_entered() {
    let dataset = read(&[("archive/a/1.png", 1), ("archive/b/1.png", 2)], &["README"]).unwrap();
    assert_eq!(sizes(&dataset), [("a", 1), ("b", 1)]);
}

#[test]
fn a_stray_image_changes_no_layout_at_any_level() {
    let classes = [("outer/inner/a/1.png", 1), ("outer/inner/b/1.png", 2)];
    for stray in ["x.png", "outer/x.png", "outer/inner/x.png"] {
        let dataset = read(&[&classes[..], &[(stray, 3)]].concat(), &[]).unwrap();
        assert_eq!((sizes(&dataset), dataset.skipped.len()), (vec![("a", 1), ("b", 1)], 1));
    }
    let twice = [("a/1.png", 1), ("b/1.png", 2), ("copy/a/1.png", 1), ("copy/b/1.png", 2)];
    let dataset = read(&[&twice[..], &[("copy/x.png", 3)]].concat(), &[]).unwrap();
    assert_eq!((sizes(&dataset), dataset.skipped.len()), (vec![("a", 1), ("b", 1)], 1));

    let years = [("23/a/1.png", 1), ("23/b/1.png", 2), ("24/a/1.png", 3), ("24/b/1.png", 4)];
    assert_fails(read(&[&years[..], &[("24/x.png", 5)]].concat(), &[]), &["unclear"]);
}

#[test]
fn each_fault_names_its_file_or_folder() {
    let good = [("a/1.png", 1), ("b/1.png", 2)];
    assert_fails(read(&good, &["a/bad.jpg", "b/scan.dcm"]), &["bad.jpg", "scan.dcm"]);
    assert_fails(read(&good, &["empty/.keep"]), &["empty", "no image"]);
    assert_fails(read(&good[..1], &[]), &["at least two"]);
    let twice = [("a/first.png", 1), ("b/second.png", 1)];
    assert_fails(read(&twice, &[]), &["two labels", "first.png", "second.png"]);
    let nested =
        [("train/a/1.png", 1), ("train/b/1.png", 2), ("test/a/1.png", 3), ("test/b/1.png", 4)];
    assert_fails(read(&nested, &[]), &["unclear", "test"]);
    let flat_test = [("train/a/1.png", 1), ("train/b/1.png", 2), ("test/1.png", 3)];
    assert_fails(read(&flat_test, &[]), &["unclear", "train"]);
    assert_fails(read(&[("train/1.png", 1), ("test/1.png", 2)], &[]), &["parts of a split"]);
    let doubled =
        [("seg_train/seg_train/a/1.png", 1), ("seg_train/seg_train/b/1.png", 2), ("x/1.png", 3)];
    assert_fails(read(&doubled, &[]), &["unclear", "seg_train", "--classes"]);
}

#[test]
fn named_classes_settle_an_unclear_layout_and_leave_other_folders_out() {
    let root = tempfile::tempdir().unwrap();
    for (number, name) in (0..).zip(["a/2023", "a/2024", "b/2023", "b/2024", "drafts"]) {
        save(&head(number), root.path().join(name).join("1.png"));
    }
    let read = |names: &[&str]| {
        Dataset::read(root.path(), &Vec::from_iter(names.iter().map(|&it| it.into())))
    };
    assert_fails(read(&[]), &["unclear"]);
    assert_eq!(sizes(&read(&["b", "a"]).unwrap()), [("a", 2), ("b", 2)]);
    assert_fails(read(&["a", "c"]), &["no folder \"c\""]);
}

#[test]
fn a_fixed_cameras_images_are_not_taken_for_copies() {
    let workspace = Workspace::new(&[], 0);
    for number in 0..20 {
        let mut scene = head(0);
        (0..8).for_each(|along| scene[(50 + along, 50 + number)] = [255].into());
        save(&scene, workspace.path(&format!("data/{}/{number}.png", number / 10)));
    }
    let report = run(&workspace.args("--stage head --optimizer nystrom")).unwrap();
    assert_eq!(report.runs[0].confusion.0.iter().flatten().sum::<usize>(), 6);

    // Copies of another picture are still found.
    save(&head(1), workspace.path("data/0/other.png"));
    head(1).save(workspace.path("data/0/other.jpg")).unwrap();
    let dataset = Dataset::read(&workspace.path("data"), &[]).unwrap();
    assert_eq!(dataset.copies().unwrap().0.len(), 21);
}

#[test]
fn a_recompressed_copy_under_another_label_is_named() {
    let workspace = Workspace::new(&["a", "b"], 2);
    let note = || {
        let dataset = Dataset::read(&workspace.path("data"), &[]).unwrap();
        dataset.doubtful_labels(&near_copies(&dataset.images()).unwrap())
    };
    assert_eq!(note(), None);
    let original = image::open(workspace.path("data/a/1.png")).unwrap();
    original.save(workspace.path("data/b/again.jpg")).unwrap();
    assert!(note().is_some_and(|note| note.contains("1.png and") && note.contains("again.jpg")));
}

/// The head with this number, in a colour whose grey is the same for both `classes`.
fn tinted(number: u64, class: usize) -> RgbImage {
    let (head, tint) = (head(number), [[1.0, 0.2, 0.3], [0.1, 0.66, 0.3]][class]);
    RgbImage::from_fn(head.width(), head.height(), |x, y| {
        Rgb(tint.map(|share: f32| (share * f32::from(head[(x, y)][0])) as u8))
    })
}

#[test]
fn classes_that_differ_in_colour_alone_are_told_apart() {
    let workspace = Workspace::new(&[], 0);
    for (class, name) in ["red", "green"].into_iter().enumerate() {
        fs::create_dir_all(workspace.path(&format!("data/{name}"))).unwrap();
        for number in 0..20 {
            let path = workspace.path(&format!("data/{name}/{number}.png"));
            tinted(100 * class as u64 + number, class).save(path).unwrap();
        }
    }
    let report = run(&workspace.args("--stage head --optimizer nystrom")).unwrap();
    assert!(report.runs[0].confusion.accuracy() > 0.8, "{report}");
    let args = Args { predict: vec![workspace.path("data/red")], ..workspace.args("") };
    assert!(predict(&args).unwrap().iter().filter(|it| it.class == "red").count() > 16);
}

#[test]
fn a_coloured_image_among_grey_ones_is_made_grey_unless_it_is_a_class() {
    let workspace = Workspace::new(&["a", "b"], 6);
    tinted(0, 0).save(workspace.path("data/a/tinted.png")).unwrap();
    let dataset = Dataset::read(&workspace.path("data"), &[]).unwrap();
    assert!(!dataset.preprocessing.colour);
    assert!(dataset.images().iter().all(|image| image.as_luma8().is_some()));

    fs::create_dir(workspace.path("data/rare")).unwrap();
    fs::rename(workspace.path("data/a/tinted.png"), workspace.path("data/rare/1.png")).unwrap();
    assert!(Dataset::read(&workspace.path("data"), &[]).unwrap().preprocessing.colour);
}

#[test]
fn a_named_folder_that_is_wrong_never_falls_back_to_phantoms() {
    let workspace = Workspace::new(&["a", "b"], 3);
    save(&head(0), workspace.path("data/lonely/1.png"));
    assert_fails(run(&workspace.args("")), &["lonely", "too small"]);
    fs::remove_dir_all(workspace.path("data")).unwrap();
    assert_fails(run(&workspace.args("")), &["data", "not a folder"]);
    assert!(!workspace.path("out").exists());
}
