//! The report as SVG figures.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use support::{Canvas, FONT, LinePlot};

use super::{Repeats, Report, Run};
use crate::{Method, Stage};

/// Longer class names are cut, so that they stay beside their row.
const MAX_NAME: usize = 14;

/// One matrix for each stage, optimizer and back end, summed over the splits.
pub fn confusion(report: &Report, path: &Path) -> Result<()> {
    let names: Vec<String> = report.classes.iter().map(|name| shorten(name)).collect();
    let longest = names.iter().map(|name| name.chars().count()).max().unwrap_or(0) as i32;
    let cell = (8 * longest).max(152 / names.len() as i32).max(40);
    let grid = Grid { left: 60 + 8 * longest, top: 62, cell, names };
    let size = (grid.left + grid.side() + 36, grid.top + grid.side() + 58);
    let columns = (1200 / size.0 as usize).min(4);
    let size = (size.0 as u32, size.1 as u32);
    support::save_panels(path, &report.repeats(), columns, size, |repeats, canvas| {
        grid.draw(report, repeats, canvas)
    })
}

/// Loss against time on the first split, one panel for each stage and back end.
pub fn loss(report: &Report, path: &Path) -> Result<()> {
    let runs: Vec<_> = report.runs.iter().filter(|run| run.split == 0).collect();
    let plots: Vec<_> = runs
        .chunk_by(|a, b| (a.stage, &a.backend) == (b.stage, &b.backend))
        .map(|runs| loss_panel(report, runs))
        .collect();
    LinePlot::save_grid(path, &plots, 2)
}

fn loss_panel(report: &Report, runs: &[&Run]) -> LinePlot {
    let Run { stage, backend, .. } = runs[0];
    let mut runs: Vec<_> = runs.iter().filter(|run| !run.training.curve.is_empty()).collect();
    // The optimizers that both stages have come first, and so keep their colours.
    runs.sort_by_key(|run| {
        (run.optimizer != Method::Nystrom, !Stage::Finetune.methods().contains(&run.optimizer))
    });

    let title = report.title(format_args!("{stage}, {backend}"));
    // Every fit of the head nears one minimum, so only the distance from it tells them apart.
    let (plot, floor) = if *stage == Stage::Head && runs.len() > 1 {
        let lowest = runs.iter().map(|run| run.training.loss).fold(f64::INFINITY, f64::min);
        (LinePlot::new(title, "seconds", "training loss − lowest").log_x(), lowest)
    } else {
        (LinePlot::new(title, "seconds", "training loss"), 0.0)
    };
    runs.iter().fold(plot.log_y(), |plot, run| {
        let points = run.training.curve.iter().map(|(seconds, loss)| (*seconds, loss - floor));
        plot.series(run.optimizer, points)
    })
}

/// Where a matrix lies in its panel, in pixels.
struct Grid {
    left: i32,
    top: i32,
    cell: i32,
    names: Vec<String>,
}

impl Grid {
    fn side(&self) -> i32 {
        self.cell * self.names.len() as i32
    }

    fn draw(&self, report: &Report, repeats: &Repeats<'_>, canvas: &Canvas<'_>) -> Result<()> {
        let style = |size: i32, colour: &RGBColor, anchor: HPos| {
            (FONT, size).into_font().color(colour).pos(Pos::new(anchor, VPos::Center))
        };
        let centred = |size: i32| style(size, &BLACK, HPos::Center);
        let Self { left, top, cell, .. } = *self;
        let (middle, bottom) = (left + self.side() / 2, top + self.side());

        let total = repeats.total();
        let accuracy = report.title(format_args!("accuracy {:.3}", total.accuracy()));
        canvas.draw_text(&repeats.name(), &centred(18), (middle, top - 40))?;
        canvas.draw_text(&accuracy, &centred(15), (middle, top - 18))?;
        canvas.draw_text("predicted", &centred(15), (middle, bottom + 36))?;
        let upright = centred(15).transform(FontTransform::Rotate270);
        canvas.draw_text("true", &upright, (36, top + self.side() / 2))?;

        for (row, (name, counts)) in (0..).zip(self.names.iter().zip(&total.0)) {
            let along = row * cell + cell / 2;
            canvas.draw_text(name, &style(15, &BLACK, HPos::Right), (left - 6, top + along))?;
            canvas.draw_text(name, &centred(15), (left + along, bottom + 14))?;
            for (column, &count) in (0..).zip(counts) {
                let share = count as f64 / counts.iter().sum::<usize>().max(1) as f64;
                let (x, y) = (left + column * cell, top + row * cell);
                let fill = RGBColor(0x1f, 0x4e, 0x8c).mix(0.05 + 0.95 * share).filled();
                canvas
                    .draw(&Rectangle::new([(x + 1, y + 1), (x + cell - 1, y + cell - 1)], fill))?;
                let ink = style(21, if share > 0.55 { &WHITE } else { &BLACK }, HPos::Center);
                canvas.draw_text(&count.to_string(), &ink, (x + cell / 2, y + cell / 2))?;
            }
        }
        Ok(())
    }
}

fn shorten(name: &str) -> String {
    match name.chars().count() {
        ..=MAX_NAME => name.to_owned(),
        _ => name.chars().take(MAX_NAME - 1).chain(['…']).collect(),
    }
}
