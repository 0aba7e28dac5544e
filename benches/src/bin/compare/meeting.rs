//! The races of one call, and where their results go.

use std::fmt::Display;

use anyhow::Result;
use benches::race::{Budget, MiniBatchTable, Overview, Report};
use burn::tensor::Device;
use support::{adapter_name, progress};

use crate::arguments::Arguments;
use crate::benchmark::Benchmark;

/// The reports so far, those of mini-batch races first.
pub struct Meeting<'a> {
    arguments: &'a Arguments,
    adapter: Option<String>,
    reports: Vec<Report>,
    benchmark: Option<Benchmark>,
}

impl<'a> Meeting<'a> {
    pub fn open(arguments: &'a Arguments, device: &Device) -> Result<Self> {
        let adapter = adapter_name(device);
        let start = |suite| Benchmark::start(arguments, suite, adapter.as_deref());
        let benchmark = arguments.suite().map(start).transpose()?;
        if let (Some(name), None) = (&adapter, &benchmark) {
            eprintln!("Racing on {name}");
        }
        Ok(Self { arguments, adapter, reports: Vec::new(), benchmark })
    }

    /// Publishes the reports of a `race`. In the benchmark it gets a budget, by its `weight`.
    pub fn run(
        &mut self,
        name: impl Display,
        weight: f64,
        race: impl FnOnce(Option<Budget>) -> Result<Vec<Report>>,
    ) -> Result<()> {
        let reports = match &mut self.benchmark {
            Some(benchmark) => benchmark.run(&name.to_string(), weight, |it| race(Some(it)))?,
            None => Some(race(None)?),
        };
        reports.into_iter().flatten().try_for_each(|report| self.publish(report))
    }

    /// Prints `report` and writes all files, so that an interruption loses only the race under way.
    pub fn publish(&mut self, report: Report) -> Result<()> {
        let is_mini_batch = report.pacemaker.is_some();
        let table =
            if is_mini_batch { MiniBatchTable(&report).to_string() } else { report.to_string() };
        self.print(&table)?;
        if let Some(conditions) = &report.conditions {
            self.print(&format!("{conditions}\n"))?;
        }
        self.reports.push(Report { adapter: self.adapter.clone(), ..report });

        let Arguments { json, plots, .. } = self.arguments;
        json.iter().try_for_each(|path| Report::save(path, &self.reports))?;
        let first = self.reports.partition_point(|report| report.pacemaker.is_some());
        match is_mini_batch {
            true => Overview(&self.reports).plot(plots),
            false => Report::plot(plots, &self.reports[first..]),
        }
    }

    /// Prints the mini-batch races side by side, before any other has run.
    pub fn sum_up_mini_batches(&mut self) -> Result<()> {
        match self.reports.len() {
            0 | 1 => Ok(()),
            _ => self.print(&Overview(&self.reports).to_string()),
        }
    }

    /// Says `what` does not run, because of which `error`.
    pub fn leave_out(&mut self, what: &str, error: &anyhow::Error) -> Result<()> {
        match &mut self.benchmark {
            Some(benchmark) => return benchmark.explain(what, error),
            None => eprintln!("{what}: {error:#}"),
        }
        Ok(())
    }

    pub fn close(self) -> Result<()> {
        progress::note(format_args!("The plots are in {}", self.arguments.plots.display()));
        self.benchmark.map_or(Ok(()), Benchmark::finish)
    }

    fn print(&mut self, text: &str) -> Result<()> {
        progress::suspend(|| println!("{text}"));
        self.benchmark.iter_mut().try_for_each(|benchmark| benchmark.record(text))
    }
}
