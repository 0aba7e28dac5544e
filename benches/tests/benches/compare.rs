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
    race_on(SAMPLE, arguments)
}

fn race_on(sample: &str, arguments: &str) -> (TempDir, Value) {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("a<b.txt"), sample).unwrap();
    fs::write(folder.path().join("tuned.json"), include_str!("report-v1.json")).unwrap();
    let output = compare(folder.path(), arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let json = serde_json::from_slice(&fs::read(folder.path().join("out.json")).unwrap()).unwrap();
    (folder, json)
}

/// Races every entrant on `sample` at λ = 0.1, where the optimum is the least value that `objective`
/// takes between 0 and 1.
fn check_race(sample: &str, model: &str, objective: impl Fn(f64) -> f64, test_error: (f64, f64)) {
    let names: Vec<String> = Entrant::value_variants()
        .iter()
        .filter(|it| it.races_full_batch())
        .map(Entrant::to_string)
        .collect();
    let (folder, json) = race_on(
        sample,
        &format!("a<b.txt --test a<b.txt --l2 0.1 --passes 400 --optimizer {}", names.join(",")),
    );

    let optimum = (0..100_000).map(|i| objective(f64::from(i) * 1e-5)).fold(f64::MAX, f64::min);
    assert!((json["optimum"].as_f64().unwrap() - optimum).abs() < 1e-10);
    assert_eq!(json["model"], model);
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
        assert!((number("test_error") - test_error.0).abs() < test_error.1, "{run}");
    }
    for plot in ["gap.svg", "test-error.svg"] {
        assert!(fs::read_to_string(folder.path().join(plot)).unwrap().contains("a&lt;b"));
    }
}

#[test]
fn every_entrant_races_to_the_true_optimum_of_two_classes() {
    let objective = |t: f64| (2.0 * (-t).exp().ln_1p() + t.exp().ln_1p()) / 3.0 + 0.05 * t * t;
    check_race(SAMPLE, "logistic", objective, (1.0 / 3.0, 1e-12));
}

/// Three groups, each marked by a column, in which one class has two rows and the others one each. By
/// symmetry, at the optimum a group's own class leads the others by some t, and ‖W‖² = 4t²/9.
#[test]
fn every_entrant_races_to_the_true_optimum_of_three_classes() {
    let mut sample = String::from("a,b,c,<script>\n");
    for (marks, own) in [("1,0,0", "ash"), ("0,1,0", "elm"), ("0,0,1", "oak")] {
        sample.extend(["ash", "elm", "oak", own].map(|class| format!("{marks},{class}\n")));
    }
    let objective = |t: f64| (t.exp() + 2.0).ln() - t / 2.0 + 0.05 * 4.0 / 9.0 * t * t;
    check_race(&sample, "softmax", objective, (0.5, 1e-12));
}

/// Standardised, x and y have the correlation 0.6, so the weight is 0.6/1.1. The deviation of y is 2.5.
#[test]
fn every_entrant_races_to_the_true_optimum_of_least_squares() {
    let square = |t: f64| 1.0 - 1.2 * t + t * t;
    let error = 2.5 * square(0.6 / 1.1).sqrt();
    let sample = "x;y\n1;103,5\n1;99,5\n-1;100,5\n-1;96,5\n";
    check_race(sample, "least-squares", |t| square(t) / 2.0 + 0.05 * t * t, (error, 1e-3));
}

#[test]
fn what_was_decided_is_printed_and_the_flags_overrule_it() {
    let folder = tempdir().unwrap();
    let rows = "ann,1,0.5\nbob,2,0.7\ncy,3,1.5\n".repeat(2);
    fs::write(folder.path().join("marks.csv"), format!("id,grade,hours\n{rows}")).unwrap();
    for (flags, decided, column) in [
        ("", "Least squares on column 3 (\"hours\")", "test RMSE"),
        (" --target grade", "Softmax regression on column 2 (\"grade\"): 3 classes", "test error"),
        (" --target 2 --header yes --task regression", "Least squares on column 2", "test RMSE"),
    ] {
        let arguments =
            format!("marks.csv --test marks.csv --optimizer nystrom --ignore id{flags}");
        let Output { stdout, stderr, .. } = compare(folder.path(), &arguments);
        let [table, notes] = [stdout, stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(notes.contains(decided) && table.contains(column), "{notes}{table}");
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
        ("bad.txt --target y", "are for tables"),
        ("--task regression --l2 0", "<FILE>"),
        ("--l2 0", "--l2"),
        ("--minutes 0", "--minutes"),
        ("--minutes NaN", "--minutes"),
        ("bad.txt --quick", "--quick"),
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
