//! Tests of the shared plumbing.

mod download;

use std::fs;

use burn::tensor::Tensor;
use support::{Backend, LinePlot, Table, mean_and_deviation, median, write_atomic};

#[test]
fn the_cpu_back_end_computes() {
    let device = Backend::Cpu.device().unwrap();
    assert_eq!(Tensor::<1>::ones([3], &device).sum().into_scalar::<f32>(), 3.0);
    assert_eq!(Backend::Cpu.to_string(), "cpu");
}

#[test]
fn an_atomic_write_replaces_the_file_and_leaves_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("new/file");
    write_atomic(&path, "first").unwrap();
    write_atomic(&path, "second").unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "second");

    let error = write_atomic(folder.path().join("new"), "over a folder").unwrap_err();
    assert!(error.to_string().contains("new"), "{error}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn a_table_is_aligned_and_keeps_text_in_its_cell() {
    let mut table = Table::new(["name", "猫"]);
    table.row(["a|b\nc", "10"]).row(["d"]);
    let expected = "| name   | 猫 |\n|--------|----|\n| a\\|b c | 10 |\n| d      |    |\n";
    assert_eq!(table.to_string(), expected);
}

#[test]
fn a_plot_escapes_text_and_leaves_out_points_it_cannot_show() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plot.svg");
    let points = [(0.0, 1.0), (1.0, 0.0), (2.0, f64::NAN), (3.0, 1e-6)];
    let plot = LinePlot::new("<title>\u{1}", "x", "y").log_y().series("a & b", points);
    let (empty, flat) = (LinePlot::default(), LinePlot::default().series("", [(0.0, 0.0)]));
    LinePlot::save_grid(&path, &[plot, empty, flat], 2).unwrap();
    let svg = fs::read_to_string(path).unwrap();
    assert!(svg.contains("&lt;title&gt; ") && svg.contains("a &amp; b") && svg.contains("1e-6"));
    assert_eq!(svg.matches("<circle").count(), 1);
}

#[test]
fn summaries_match_their_definitions() {
    assert_eq!(median(&[3.0, 1.0, 2.0]), 2.0);
    assert_eq!(median(&[4.0, 1.0, 2.0, 3.0]), 2.5);
    assert_eq!(mean_and_deviation(&[1.0, 3.0, 5.0]), (3.0, 2.0));
}
