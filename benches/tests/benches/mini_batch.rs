//! The mini-batch race, as a user runs it.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{env, fs};

use benches::networks::Workload;
use benches::race::{Entrant, Report, Rule, Schedule, Settings};
use benches::real::Files;
use burn::tensor::Device;
use burn_curvature::Batch;
use support::Cache;
use support::loopback::{Reply, Server};
use tempfile::tempdir;

use crate::compare::compare;

/// The reports and the tables of a run that succeeds.
fn race(folder: &Path, arguments: &str) -> (Vec<Report>, String) {
    let output = compare(folder, arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    (Report::load(&folder.join("out.json")).unwrap(), String::from_utf8(output.stdout).unwrap())
}

fn schedules(report: &Report) -> Vec<Schedule> {
    let schedule = |settings| match settings {
        Settings::Scheduled(schedule) => schedule,
        other => panic!("{other:?} has no schedule"),
    };
    report.runs.iter().map(|run| schedule(run.configuration)).collect()
}

#[test]
fn every_entrant_is_tuned_and_timed_to_the_loss_at_which_adam_ends() {
    let folder = tempdir().unwrap();
    let arguments = "--workload waves --steps 40 --untuned \
        --optimizer layer-nystrom,layer-no-sketch,exact-nystrom,muon,sgd";
    let (reports, tables) = race(folder.path(), arguments);
    let (report, target) = (&reports[0], reports[0].target.unwrap());
    let names: Vec<&str> = report.runs.iter().map(|run| run.optimizer.as_str()).collect();
    assert_eq!(names, ["adam", "layer-nystrom", "layer-no-sketch", "exact-nystrom", "muon", "sgd"]);
    for (run, schedule) in report.runs.iter().zip(schedules(report)) {
        assert_eq!(run.seconds_to_target.is_some(), run.final_gap.unwrap() <= target, "{run:?}");
        assert!(run.seconds_to_target.is_some() || schedule.steps == 80, "{run:?}");
        assert!(tables.contains(&run.settings));
    }
    assert!(report.runs[0].gradients <= 40.0 && report.runs[1].gradients < 40.0);

    let swaps: Vec<_> =
        report.untuned.iter().map(|it| (&*it.optimizer, it.constant_rate)).collect();
    assert_eq!(
        swaps,
        [("adam", false), ("layer-nystrom", false), ("adam", true), ("layer-nystrom", true)]
    );
    assert!(report.untuned[1].training_loss < report.untuned[0].training_loss);
    assert!(fs::read_to_string(folder.path().join("mini-batch.svg")).unwrap().contains("muon"));

    assert!(report.equal_time.iter().map(|stint| &stint.optimizer).eq(names));
    assert_eq!(report.equal_time[0].loss, Some(target));
    assert!(tables.contains("in equal time"));
}

#[test]
fn the_physics_informed_network_learns_its_equation() {
    let folder = tempdir().unwrap();
    let (reports, _) = race(folder.path(), "--workload poisson --steps 150 --optimizer adam");
    // The right-hand side has a mean square of 2.1.
    assert!(reports[0].target.unwrap() < 0.2, "{:?}", reports[0].target);
}

#[test]
fn a_stored_schedule_keeps_its_rate_and_is_lengthened_until_it_gets_there() {
    let (folder, arguments) =
        (tempdir().unwrap(), "--workload waves --steps 40 --optimizer layer-nystrom");
    let (mut reports, _) = race(folder.path(), arguments);
    let ours = schedules(&reports[0])[1];
    let hasty = Schedule { rule: Rule::LayerNystrom, rate: 0.9 * ours.rate, steps: 2 };
    reports[0].runs[1].configuration = Settings::Scheduled(hasty);
    Report::save(&folder.path().join("tuned.json"), &reports).unwrap();

    let (again, _) = race(folder.path(), &format!("{arguments} --tuned tuned.json"));
    let lengthened = schedules(&again[0])[1];
    assert_eq!((again[0].target, lengthened.rate), (reports[0].target, hasty.rate));
    assert!(lengthened.steps > 2 && again[0].runs[1].seconds_to_target.is_some());
}

#[test]
fn every_default_entrant_has_a_stored_schedule_on_every_real_workload() {
    let stored = Report::stored();
    for workload in Workload::real() {
        let name = format!("{workload}, {} steps", workload.batch_and_steps().1);
        let report = stored.iter().find(|report| report.problem == name).unwrap();
        assert_eq!(schedules(report).len(), report.runs.len());
        for entrant in Entrant::DEFAULT.into_iter().filter(|entrant| entrant.rule().is_some()) {
            assert!(report.runs.iter().any(|run| run.optimizer == entrant.to_string()), "{name}");
        }
    }
}

#[test]
fn data_that_is_missing_or_wrong_is_named_and_not_kept() {
    let folder = tempdir().unwrap();
    fs::create_dir(folder.path().join("data")).unwrap();
    fs::write(folder.path().join("data/Shakespeare.TXT"), "To be").unwrap();
    let server = Server::start(|path| match path.contains("char-rnn") {
        true => Reply::Body(b"or not".into()),
        false => Reply::NotFound,
    });
    for (arguments, expected, requests) in [
        ("--workload lstm --offline", ["shakespeare.txt", "--data DIR"], 0),
        ("--workload lstm --data data", ["Shakespeare.TXT", "checksum"], 0),
        ("--workload lstm --data gone", ["gone", "not a folder"], 0),
        ("--workload words", ["char-rnn", "checksum"], 1),
        ("--mini-batch", ["train-images-idx3-ubyte.gz", "404"], 2),
    ] {
        let arguments = format!("{arguments} --cache cache --data-url {}", server.url);
        let output = compare(folder.path(), &arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && expected.iter().all(|it| message.contains(it)),
            "{message}"
        );
        assert_eq!(server.requests().len(), requests);
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

/// The folders of Fashion-MNIST, Covertype and Shakespeare.
fn real_folders() -> [PathBuf; 3] {
    ["FASHION_MNIST_DIR", "TABULAR_DATA_DIR", "TEXT_DATA_DIR"]
        .map(|it| env::var(it).unwrap().into())
}

#[test]
#[ignore = "needs FASHION_MNIST_DIR, TABULAR_DATA_DIR and TEXT_DATA_DIR"]
fn the_real_data_is_downloaded_once_and_every_network_learns_it() {
    use std::ops::ControlFlow::Continue;

    let [fashion, tabular, text] = real_folders();
    let server = Server::start(move |path| {
        let file = match path.rsplit('/').next().unwrap() {
            "test.csv.gz" => tabular.join("covertype.csv.gz"),
            "input.txt" => text.join("shakespeare.txt"),
            name => fashion.join(name),
        };
        Reply::Body(fs::read(file).unwrap())
    });
    let folder = tempdir().unwrap();
    let cache = Cache::new(Some(folder.path()), folder.path(), false);
    let files = Files { folders: Vec::new(), cache, host: server.url.clone() };
    let rows = [60_000, 60_000, 60_000, 83_665, 33_461, 33_461];
    for (index, workload) in Workload::real().enumerate() {
        let problem = workload.load(&files, &Device::flex().autodiff()).unwrap();
        assert!(rows.get(index).is_none_or(|rows| *rows == problem.train.rows()), "{workload}");

        let start = problem.network(0);
        let before = start.judge(&problem.test, 200).unwrap().loss;
        let stepper = benches::Stepper::Burn(burn_nystrom::LayerNystromConfig::new().init());
        let training =
            benches::race::Training { steps: 100, rate: |_| 0.004, batch: Some(32), seed: 0 };
        let end = training.run(&problem, start, stepper, |_, _, _| Ok(Continue(())));
        let after = end.unwrap().unwrap().judge(&problem.test, 200).unwrap().loss;
        assert!(after < 0.9 * before, "{workload}: from {before} to {after}");
    }
    assert_eq!(server.requests().len(), 6);
}

#[test]
#[ignore = "needs FASHION_MNIST_DIR, TABULAR_DATA_DIR and TEXT_DATA_DIR"]
fn the_real_table_gives_the_same_race_unpacked_and_with_other_line_ends() {
    let (folder, [_, tabular, _]) = (tempdir().unwrap(), real_folders());
    let (packed, mut text) = (fs::read(tabular.join("covertype.csv.gz")).unwrap(), String::new());
    flate2::read::GzDecoder::new(&packed[..]).read_to_string(&mut text).unwrap();
    for (name, content) in
        [("a/covertype.csv.gz", packed), ("b/Covertype.CSV", text.replace('\n', "\r\n").into())]
    {
        support::write_atomic(folder.path().join(name), content).unwrap();
    }
    let [packed, unpacked] = ["a", "b"].map(|data| {
        let arguments =
            format!("--workload tabular --steps 8 --optimizer adam --offline --data {data}");
        race(folder.path(), &arguments).0[0].target.unwrap()
    });
    assert_eq!(packed, unpacked);
}
