//! The `compare` command, as a user runs it.

use std::process::{Command, Output};
use std::{fs, path::Path};

use benches::race::{Entrant, Report, Settings};
use clap::ValueEnum;
use serde_json::Value;
use tempfile::{TempDir, tempdir};

/// Three rows at x = 1 of which two are positive, and their mirror image. The optimum is at w = (t, 0)
/// for the t that minimises (2·log(1 + e⁻ᵗ) + log(1 + eᵗ))/3 + λt²/2.
const SAMPLE: &str = "1 1:1\n1 1:1\n0 1:1\n0 1:-1\n0 1:-1\n1 1:-1\n";

pub fn compare(folder: &Path, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_compare"));
    command.current_dir(folder).args(["--json", "out.json", "--plots", ".", "--repeats", "1"]);
    command.args(arguments.split(' ')).output().unwrap()
}

fn race(arguments: &str) -> (TempDir, Value) {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("a<b.txt"), SAMPLE).unwrap();
    fs::write(folder.path().join("tuned.json"), include_str!("report-v1.json")).unwrap();
    let output = compare(folder.path(), arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let json = serde_json::from_slice(&fs::read(folder.path().join("out.json")).unwrap()).unwrap();
    (folder, json)
}

#[test]
fn every_entrant_races_to_the_true_optimum() {
    let names: Vec<String> = Entrant::value_variants()
        .iter()
        .filter(|it| it.races_full_batch())
        .map(Entrant::to_string)
        .collect();
    let (folder, json) = race(&format!(
        "a<b.txt --test a<b.txt --l2 0.1 --passes 400 --optimizer {}",
        names.join(",")
    ));

    let objective = |t: f64| (2.0 * (-t).exp().ln_1p() + t.exp().ln_1p()) / 3.0 + 0.05 * t * t;
    let optimum = (0..100_000).map(|i| objective(f64::from(i) * 1e-5)).fold(1.0, f64::min);
    assert!((json["optimum"].as_f64().unwrap() - optimum).abs() < 1e-10);
    let runs = json["runs"].as_array().unwrap();
    assert_eq!(
        runs.iter().map(|run| run["optimizer"].as_str().unwrap()).collect::<Vec<_>>(),
        names
    );
    for run in runs {
        let number = |key: &str| run[key].as_f64().unwrap_or_else(|| panic!("no {key} in {run}"));
        assert!(
            0.0 < number("seconds_to_1e-4")
                && number("seconds_to_1e-4") <= number("seconds_to_1e-6")
        );
        assert!(number("final_gap") <= 1e-6 && number("gradients") >= 1.0, "{run}");
        assert!((number("test_error") - 1.0 / 3.0).abs() < 1e-12);
    }
    for plot in ["gap.svg", "test-error.svg"] {
        assert!(fs::read_to_string(folder.path().join(plot)).unwrap().contains("a&lt;b"));
    }
}

#[test]
fn a_target_out_of_reach_is_null_and_saved_settings_are_not_tuned_again() {
    let (folder, json) = race("a<b.txt --optimizer adam --tuned tuned.json");
    let run = &json["runs"][0];
    assert_eq!(run["settings"], "rate 1.00e-6, full batch");
    assert!(run["seconds_to_1e-6"].is_null() && run["gradients"] == 2999.0);
    let again = Report::load(&folder.path().join("out.json")).unwrap();
    assert!(matches!(again[0].runs[0].configuration, Settings::Adam(_)));
}

#[test]
fn the_study_of_sketch_sizes_runs_for_each_penalty() {
    let (_, json) = race("a<b.txt --sketch-sizes --l2 0.1,1 --backend ndarray");
    assert_eq!(json[1]["runs"][0]["settings"], "m = 1% of d");
    assert_eq!(json[1]["runs"][5]["settings"], "m = 20% of d");
}

#[test]
fn a_network_is_raced_to_the_loss_at_which_adam_ends() {
    let (_, json) = race("--problem regression --optimizer adam,nystrom --passes 2");
    assert!(json["optimum"].is_null() && json["runs"][0]["seconds_to_target"].is_f64());
    assert_eq!(json["target"], json["runs"][0]["final_gap"]);
}

#[test]
fn bad_input_is_an_error_that_names_it_and_writes_nothing() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("bad.txt"), "1 1:1\n0 one:1\n").unwrap();
    for (arguments, expected) in [
        ("bad.txt", "bad.txt:2"),
        ("gone.txt", "gone.txt"),
        ("--l2 0", "--l2"),
        ("--problem tall --optimizer muon", "`muon` races only on mini-batches"),
        ("--workload waves --optimizer lbfgs", "`lbfgs` races only on full batches"),
        ("--workload waves --steps 0", "--steps"),
        ("--problem tall --untuned", "for mini-batch races"),
        ("--data gone --offline", "not a folder"),
    ] {
        let output = compare(folder.path(), arguments);
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains(expected));
    }
    assert!(!folder.path().join("out.json").exists());
}
