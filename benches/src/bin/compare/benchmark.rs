//! The GPU benchmark: races on a time budget, and a page of Markdown that tells of them.

use std::env::consts::{ARCH, OS};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use benches::race::{Budget, Suite};
use support::{Backend, hardware_gpu, progress, write_atomic};

use crate::arguments::Arguments;
use crate::timetable::Timetable;

const LEGEND: &str = "Times are of warm runs, in f32, and end when the device has finished. A dash \
    means that the entrant did not get to the target.";

/// A benchmark under way.
pub struct Benchmark {
    timetable: Timetable,
    path: PathBuf,
    paragraphs: Vec<String>,
    failures: usize,
}

impl Benchmark {
    /// Starts the clock, and says what is about to run on which `adapter`.
    pub fn start(arguments: &Arguments, suite: Suite, adapter: Option<&str>) -> Result<Self> {
        let Arguments { backend, .. } = arguments;
        let minutes = arguments.minutes.unwrap_or(suite.minutes);
        let place = adapter.map_or(String::new(), |name| format!(" on {}", code(name)));
        let mut paragraphs = vec![
            format!("# burn-nystrom {} benchmark", env!("CARGO_PKG_VERSION")),
            format!("Back end `{backend}`{place}, under {OS} on {ARCH}, for about {minutes} min."),
        ];
        if *backend == Backend::Wgpu && hardware_gpu().is_none() {
            let warning = "**This is a software adapter. Its times say nothing about a GPU.**";
            paragraphs.push(warning.into());
        }
        if suite == Suite::QUICK {
            paragraphs.push("This is the quick form, whose races are too small for a GPU.".into());
        }
        paragraphs.push(LEGEND.into());
        println!("{}\n", paragraphs.join("\n\n"));

        let (workloads, problems) = (arguments.workloads().len(), arguments.problems().len());
        let timetable = Timetable::new(minutes, workloads, problems);
        let path = arguments.plots.join("report.md");
        let benchmark = Self { timetable, path, paragraphs, failures: 0 };
        benchmark.save_unfinished()?;
        Ok(benchmark)
    }

    /// The outcome of a `race` of this `weight`. If it fails, the page says why, and the others go on.
    pub fn run<T>(
        &mut self,
        name: &str,
        weight: f64,
        race: impl FnOnce(Budget) -> Result<T>,
    ) -> Result<Option<T>> {
        // Burn panics on most faults of a device, such as a lack of memory.
        let guarded = |budget| catch_unwind(AssertUnwindSafe(|| race(budget)));
        let outcome = self.timetable.run(name, weight, guarded).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            Err(anyhow!("{}", text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic")))
        });
        if let Err(error) = &outcome {
            self.failures += 1;
            self.explain(&format!("**{name} failed**"), error)?;
        }
        Ok(outcome.ok())
    }

    /// Prints and records `what` happened, and the `error` that caused it.
    pub fn explain(&mut self, what: &str, error: &anyhow::Error) -> Result<()> {
        let paragraph = format!("{what}: {}", code(&format!("{error:#}")));
        progress::suspend(|| println!("{paragraph}\n"));
        self.record(&paragraph)
    }

    /// Adds Markdown to the page.
    pub fn record(&mut self, text: &str) -> Result<()> {
        self.paragraphs.push(text.trim_end().into());
        self.save_unfinished()
    }

    /// Completes the page. Fails if a race did.
    pub fn finish(self) -> Result<()> {
        self.save(&format!("The races took {:.1} min.", self.timetable.budget.spent() / 60.0))?;
        let Self { timetable, path, failures, .. } = self;
        drop(timetable);
        eprintln!("The report to paste is {}", path.display());
        ensure!(failures == 0, "{failures} of the races failed");
        Ok(())
    }

    fn save_unfinished(&self) -> Result<()> {
        self.save("The benchmark did not get further.")
    }

    fn save(&self, ending: &str) -> Result<()> {
        write_atomic(&self.path, format!("{}\n\n{ending}\n", self.paragraphs.join("\n\n")))
    }
}

/// `text` as a code span, in which Markdown reads no markup.
fn code(text: &str) -> String {
    format!("`{}`", text.replace('`', "'").replace(char::is_control, " "))
}
