//! What the compiler says to a program that has forgotten something.

use std::process::Command;

/// The compiler's complaints about `program`, which may use the library that this test was built with.
fn complaints(program: &str) -> String {
    let test = std::env::current_exe().unwrap();
    let libraries = test.parent().unwrap();
    let ours = libraries.read_dir().unwrap().map(Result::unwrap).filter(|file| {
        let name = file.file_name().into_string().unwrap();
        name.starts_with("libburn_curvature-") && name.ends_with(".rlib")
    });
    let ours = ours.max_by_key(|file| file.metadata().unwrap().modified().unwrap()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("main.rs"), program).unwrap();
    let output = Command::new(std::path::Path::new(env!("CARGO")).with_file_name("rustc"))
        .current_dir(&folder)
        .args(["main.rs", "--edition=2024", "--emit=metadata", "--crate-type=lib", "-L"])
        .arg(libraries)
        .arg(format!("--extern=burn_curvature={}", ours.path().display()))
        .output()
        .unwrap();
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_struct_without_the_batch_macro_is_told_of_it() {
    for bound in ["Batch", "Data"] {
        for value in ["Digits", "(Digits, 1.0)"] {
            let complaints = complaints(&format!(
                "#[derive(Clone)] struct Digits;
                 fn train(_: impl burn_curvature::{bound}) {{}}
                 pub fn run() {{ train({value}) }}"
            ));
            assert!(complaints.contains("`burn_nystrom::batch!("), "{complaints}");
        }
    }
}
