//! The blocking reads of each optimizer's steps, as the `counts` program finds them on WGPU.

use std::{fs, process::Command};

use serde::Deserialize;
use tempfile::tempdir;

#[derive(Debug, Deserialize)]
struct Step {
    kind: String,
    gradients: usize,
    launches: usize,
    reads: usize,
}

/// The plain steps of `optimizer`, and those that refresh or sketch.
fn steps(optimizer: &str) -> (Vec<Step>, Vec<Step>) {
    let folder = tempdir().unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_counts"));
    command.current_dir(folder.path()).args(["--optimizer", optimizer, "--json", "out.json"]);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let json = fs::read(folder.path().join("out.json")).unwrap();
    let steps: Vec<Step> = serde_json::from_slice(&json).unwrap();
    assert!(steps.iter().all(|step| step.launches > 0), "{steps:?}");
    let (plain, others): (Vec<_>, _) = steps.into_iter().partition(|step| step.kind == "plain");
    assert!(plain.len() >= 20, "{optimizer}: {plain:?}");
    (plain, others)
}

fn check_one_read_for_each_gradient(optimizer: &str) {
    let (plain, _) = steps(optimizer);
    assert!(plain.iter().all(|step| step.reads <= step.gradients), "{optimizer}: {plain:?}");
}

#[test]
#[ignore = "needs a WGPU adapter"]
fn the_one_line_optimizer_reads_only_when_it_refreshes() {
    let (plain, refreshes) = steps("layer-nystrom");
    assert!(plain.iter().all(|step| step.reads == 0), "{plain:?}");
    assert!(refreshes.len() == 2 && refreshes.iter().all(|step| step.reads > 0), "{refreshes:?}");
}

#[test]
#[ignore = "needs a WGPU adapter"]
fn the_exact_optimizer_reads_at_most_once_a_step_between_sketches() {
    check_one_read_for_each_gradient("exact-nystrom");
    check_one_read_for_each_gradient("nsgd");
}

#[test]
#[ignore = "needs a WGPU adapter"]
fn minimize_reads_once_a_gradient_between_sketches() {
    check_one_read_for_each_gradient("minimize");
}

#[test]
#[ignore = "needs a WGPU adapter"]
fn the_automatic_rate_adds_no_read() {
    check_one_read_for_each_gradient("automatic-rate");
}
