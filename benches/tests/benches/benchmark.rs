//! The GPU benchmark, as a user runs it, on the CPU.

use std::fs;

use benches::race::{Entrant, Rates, Report, Settings, Suite};
use tempfile::tempdir;

use crate::compare::compare;

/// Whether the run succeeded, its reports, and its page.
fn benchmark(arguments: &str) -> (bool, Vec<Report>, String) {
    let folder = tempdir().unwrap();
    let output = compare(folder.path(), arguments);
    let page = fs::read_to_string(folder.path().join("report.md"))
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    assert!(page.starts_with(String::from_utf8(output.stdout).unwrap().trim_end()), "{page}");
    (output.status.success(), Report::load(&folder.path().join("out.json")).unwrap(), page)
}

fn rate(settings: Settings) -> Option<f64> {
    match settings {
        Settings::Scheduled(schedule) => Some(schedule.rate),
        Settings::Adam(descent) | Settings::Sgd(descent) => Some(descent.rate),
        _ => None,
    }
}

#[test]
fn with_no_time_every_race_runs_on_its_stored_rates_and_the_page_says_so() {
    let (succeeded, reports, page) = benchmark("--quick --minutes 1e-12");
    assert!(succeeded && page.contains("The races took"), "{page}");
    let names: Vec<&str> = reports.iter().map(|report| &*report.problem).collect();
    assert_eq!(names, ["waves, 16 steps", "tall, λ = 1e-3", "regression"]);

    let stored = Rates::stored();
    for (report, name) in reports.iter().zip(["waves", names[1], names[2]]) {
        assert_eq!(report.runs.len(), 5);
        let cut = &report.conditions.as_ref().unwrap().search_cut_short;
        for run in &report.runs {
            let own = rate(run.configuration);
            assert!(own.is_none() || stored.of(name).iter().any(|it| rate(*it) == own), "{run:?}");
            assert_eq!(cut.contains(&run.optimizer), own.is_some(), "{run:?}");
        }
        assert!(page.contains(&format!("Time ran out in the tuning of {}.", cut.join(", "))));
    }
}

#[test]
fn with_time_enough_no_search_is_cut_short() {
    let (succeeded, reports, page) = benchmark(
        "--minutes 1e5 --workload waves --steps 48 --problem regression --passes 2 \
         --optimizer adam,layer-nystrom,nystrom",
    );
    assert!(succeeded && page.contains("Warm-up") && !page.contains("ran out"), "{page}");
    assert_eq!(reports[0].problem, "waves, 48 steps");
    assert!(reports[0].runs.iter().all(|run| run.seconds_to_target.is_some()), "{page}");
    assert!(reports[1].runs[0].seconds_to_target.is_some(), "{page}");
}

#[test]
fn with_time_enough_a_workload_has_its_full_length() {
    let (_, reports, _) = benchmark("--minutes 1e5 --workload waves --optimizer adam");
    assert_eq!(reports[0].problem, "waves, 2000 steps");
}

#[test]
fn a_race_that_fails_is_named_and_the_others_go_on() {
    let (succeeded, reports, page) = benchmark("--quick --full-batch --minutes 1e-12 --l2 1e30");
    assert!(!succeeded && page.contains("**tall failed**: `cannot race on tall"), "{page}");
    assert_eq!(reports[0].problem, "regression");
}

#[test]
fn every_entrant_with_a_rate_has_one_stored_for_every_race() {
    let stored = Rates::stored();
    for suite in [Suite::FULL, Suite::QUICK] {
        for workload in suite.workloads {
            let rules = stored.of(&workload.to_string()).iter().map(|settings| match settings {
                Settings::Scheduled(schedule) => schedule.rule,
                other => panic!("{other:?} has no schedule"),
            });
            assert!(rules.eq(Suite::ENTRANTS.into_iter().filter_map(Entrant::rule)), "{workload}");
        }
        for problem in suite.problems {
            let found = stored.of(&Rates::name(*problem));
            use Settings::{Adam, Sgd};
            assert!(matches!(found, [Adam(_), Adam(_), Sgd(_), Sgd(_)]), "{problem}");
        }
    }
}

#[test]
#[ignore = "needs a WGPU adapter"]
fn wgpu_is_named_and_its_drivers_say_nothing() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("two.txt"), "1 1:1\n1 1:1\n0 1:-1\n").unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_compare"));
    // Without it, Mesa's drivers complain once for each time that they are loaded.
    command.current_dir(folder.path()).env_remove("XDG_RUNTIME_DIR");
    let arguments = "two.txt --backend wgpu --optimizer adam --passes 1 --json out.json";
    let notes = String::from_utf8(command.args(arguments.split(' ')).output().unwrap().stderr);
    let adapter = Report::load(&folder.path().join("out.json")).unwrap().remove(0).adapter;
    let notes = notes.unwrap();
    assert!(notes.contains(&adapter.unwrap()) && !notes.contains("error"), "{notes}");
}
