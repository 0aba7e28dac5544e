//! The report as Markdown tables.

use std::fmt;

use support::Table;

use super::{Repeats, Report};
use crate::Method;

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let repeats = self.repeats();
        for stage in repeats.chunk_by(|a, b| a.first().stage == b.first().stage) {
            let name = stage[0].first().stage;
            let title = self.title(format_args!("Stage {name}: {}", name.description()));
            write!(formatter, "\n{title}\n\n{}", scores(stage))?;
        }

        match &self.classes[..] {
            [_, positive] => writeln!(formatter, "\nThe positive class is \"{positive}\".")?,
            _ => {
                for repeats in &repeats {
                    let title = self.title(repeats.name());
                    write!(formatter, "\n{title}\n\n{}", matrix(repeats, &self.classes))?;
                }
                writeln!(formatter, "\nPrecision, recall and F1 are means over the classes.")?;
            }
        }
        if let Some(splits @ 2..) = repeats.first().map(|repeats| repeats.0.len()) {
            writeln!(formatter, "Counts are sums over {splits} splits; the rest are means.")?;
        }
        if self.runs.iter().any(|run| run.optimizer == Method::Kernel) {
            writeln!(formatter, "The loss of `kernel` is its own: a mean squared error.")?;
        }
        Ok(())
    }
}

fn scores(stage: &[Repeats<'_>]) -> Table {
    let is_repeated = stage[0].0.len() > 1;
    let mut header = vec!["Optimizer", "Back end"];
    if stage[0].first().confusion.binary().is_some() {
        header.extend(["TP", "TN", "FP", "FN"]);
    }
    header.push(if is_repeated { "Accuracy ± s.d." } else { "Accuracy (95%)" });
    header.extend(["Precision", "Recall", "F1", "Loss", "Products", "Seconds"]);

    let mut table = Table::new(header);
    for repeats in stage {
        let first = repeats.first();
        let mut row = vec![first.optimizer.to_string(), first.backend.clone()];
        row.extend(repeats.total().binary().iter().flatten().map(usize::to_string));
        let (accuracy, deviation) = repeats.mean_and_deviation(|run| run.confusion.accuracy());
        row.push(if is_repeated {
            format!("{accuracy:.3} ± {deviation:.3}")
        } else {
            let [low, high] = first.confusion.interval();
            format!("{accuracy:.3} ({low:.2}–{high:.2})")
        });
        row.extend((0..3).map(|score| {
            format!("{:.3}", repeats.mean(|run| run.confusion.precision_recall_f1()[score]))
        }));
        row.push(format!("{:.5}", repeats.mean(|run| run.training.loss)));
        row.push(format!("{:.0}", repeats.mean(|run| run.training.products as f64)));
        row.push(format!("{:.3}", repeats.mean(|run| run.training.seconds)));
        table.row(row);
    }
    table
}

fn matrix(repeats: &Repeats<'_>, classes: &[String]) -> Table {
    let mut table = Table::new(["true ↓, predicted →".to_owned()].iter().chain(classes));
    for (class, counts) in classes.iter().zip(repeats.total().0) {
        table.row([class.clone()].into_iter().chain(counts.iter().map(usize::to_string)));
    }
    table
}
