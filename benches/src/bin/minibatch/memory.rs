//! Peak memory beyond Adam's, on a network of 10 million parameters.

use std::process::Command;

use anyhow::{Result, ensure};
use benches::networks::{Problem, Suite, Task};
use burn::module::Module;
use burn::tensor::Device;
use burn_nystrom::{NystromConfig, SketchConfig, SketchSize};
use support::{Table, peak_memory};

use crate::run::Plan;

/// The sketch sizes m that are measured, after Adam.
const SIZES: [usize; 3] = [4, 8, 16];

/// The documented bound on the peak beyond Adam's, in vectors as long as the weights.
fn bound(size: usize) -> f64 {
    (4 * size + 10) as f64
}

fn problem() -> Problem {
    let problem = Problem::new(Task::Mlp, Suite::Report, 64, &Device::flex().autodiff());
    problem.with_hidden(&[3150, 3150])
}

/// Prints this process's peak after two sketches with optimizer `index`, where Adam is 0.
pub fn measure(index: usize) -> Result<()> {
    let nystrom = index.checked_sub(1).and_then(|index| SIZES.get(index)).map(|&size| {
        let config = NystromConfig::new().with_refresh_interval(2).with_calm_refresh_interval(2);
        config.clone().with_sketch(SketchConfig { size: SketchSize::Count(size), ..config.sketch })
    });
    Plan { nystrom, rate: 1e-4, steps: 4, batch_size: 32 }.run(&problem(), 0)?;
    println!("{}", peak_memory()?);
    Ok(())
}

/// Measures each optimizer in a process of its own, and fails if one passes the bound.
pub fn check() -> Result<()> {
    let peak = |index: usize| -> Result<f64> {
        let mut command = Command::new(std::env::current_exe()?);
        let output = command.args(["memory", "--only", &index.to_string()]).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().parse()?)
    };
    let parameters = problem().network(0).num_params();
    let adam = peak(0)?;
    let mut table = Table::new(["Optimizer", "Peak MB", "Beyond Adam, in vectors of d", "Bound"]);
    table.row(["Adam".into(), format!("{:.0}", adam / 1e6)]);
    let mut within = true;
    for (index, size) in (1..).zip(SIZES) {
        let peak = peak(index)?;
        let vectors = (peak - adam) / (parameters * size_of::<f32>()) as f64;
        within &= vectors <= bound(size);
        let figures = [peak / 1e6, vectors, bound(size)].map(|figure| format!("{figure:.0}"));
        table.row([format!("Nyström, m = {size}")].into_iter().chain(figures));
    }
    println!("d = {parameters} parameters in f32\n\n{table}");
    ensure!(within, "the peak memory passed its documented bound");
    Ok(())
}
