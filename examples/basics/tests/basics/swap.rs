//! The diffs that the README and the manual show are the examples' own lines.

const SOURCES: [&str; 3] = [
    include_str!("../../examples/custom_loop.rs"),
    include_str!("../../examples/learner.rs"),
    include_str!("../../src/data.rs"),
];

/// The lines of each `diff` block in the Markdown file at `path`, from the workspace's root.
fn diffs(path: &str) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(format!("{}/../../{path}", env!("CARGO_MANIFEST_DIR")));
    let lines = |block: &str| {
        block.lines().skip(1).take_while(|line| !line.starts_with("```")).map(Into::into).collect()
    };
    text.unwrap().split("```diff").skip(1).map(lines).collect()
}

/// Whether the side of `diff` without the lines marked `other` is in the function `name` of an
/// example, in order. A line that is at the top level of a source file may stand anywhere.
fn is_in(name: &str, diff: &[String], other: char) -> bool {
    let is_item = |line: &&str| SOURCES[2].lines().any(|item| item.len() > 1 && item == *line);
    let side = diff.iter().filter(|line| !line.starts_with(other));
    let side = side.map(|line| line.get(1..).unwrap_or("").trim()).filter(|line| !line.is_empty());
    let side: Vec<&str> = side.filter(|line| !is_item(line)).collect();
    SOURCES.iter().filter_map(|source| source.split_once(&format!("fn {name}("))).any(
        |(_, rest)| {
            let mut body = rest.lines().take_while(|&line| line != "}").map(str::trim);
            side.iter().all(|line| body.any(|it| it == *line))
        },
    )
}

/// Checks that each of `diffs` leads from `with_adam` to `twin`, and changes few enough lines.
fn check(diffs: &[Vec<String>], twin: &str, limit: impl Fn(&[String]) -> usize) {
    for diff in diffs {
        assert!(is_in("with_adam", diff, '+'), "no example starts from {diff:#?}");
        assert!(is_in(twin, diff, '-'), "no example arrives at {diff:#?}");
        for mark in ['+', '-'] {
            let changed = diff.iter().filter(|line| line.starts_with(mark)).count();
            assert!((1..=limit(diff)).contains(&changed), "{changed} lines change in {diff:#?}");
        }
    }
}

#[test]
fn one_line_turns_an_adam_example_into_its_layer_nystrom_twin() {
    let shown = [diffs("README.md"), diffs("docs/layer-nystrom.md")].concat();
    assert_eq!(shown.len(), 3);
    check(&shown, "with_layer_nystrom", |_| 1);
}

#[test]
fn every_diff_turns_an_adam_example_into_its_nystrom_twin() {
    let manual = diffs("docs/training.md");
    assert_eq!(manual.len(), 2);
    let limit = |diff: &[String]| if diff.concat().contains("Learner") { 5 } else { 3 };
    check(&manual, "with_nystrom", limit);
}
