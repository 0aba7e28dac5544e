//! Ratios as groups of bars.

use std::path::Path;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::plot::{Canvas, FONT, colour, save_panels};

/// The share of a group's width that its bars take.
const FILLED: f64 = 0.84;

/// Groups of labelled bars, with a line at 1.
#[derive(Clone, Debug)]
pub struct BarChart {
    /// What the bars measure.
    pub title: String,
    /// The names of the groups.
    pub groups: Vec<String>,
    /// Each series' name, and its value in each group. A missing one is drawn as a dash.
    pub series: Vec<(String, Vec<Option<f64>>)>,
}

impl BarChart {
    /// Writes this chart as an SVG file.
    pub fn save(&self, path: impl AsRef<Path>) -> anyhow::Result<()> {
        let width = (60 + 28 * self.groups.len() * self.series.len().max(4)).max(720);
        save_panels(path, std::slice::from_ref(self), 1, (width as u32, 340), Self::draw)
    }

    fn draw(&self, canvas: &Canvas<'_>) -> anyhow::Result<()> {
        let values = self.series.iter().flat_map(|(_, values)| values.iter().flatten());
        let (top, right) =
            (1.1 * values.fold(1.0, |top, it| it.max(top)), self.groups.len() as f64);
        let mut chart = ChartBuilder::on(canvas)
            .caption(&self.title, (FONT, 22))
            .margin(12)
            .margin_bottom(62)
            .build_cartesian_2d(0.0..right, 0.0..top)?;
        let centred =
            |size, place| TextStyle::from((FONT, size)).pos(Pos::new(HPos::Center, place));
        for level in [0.0, 1.0] {
            chart.draw_series(LineSeries::new([(0.0, level), (right, level)], BLACK.mix(0.4)))?;
        }
        for (group, name) in self.groups.iter().enumerate() {
            let (x, y) = chart.backend_coord(&(group as f64 + 0.5, 0.0));
            canvas.draw_text(name, &centred(17, VPos::Top), (x, y + 8))?;
        }

        let (width, mut legend) = (FILLED / self.series.len() as f64, 24);
        for (index, (name, values)) in self.series.iter().enumerate() {
            let fill = colour(index).filled();
            for (group, value) in values.iter().enumerate() {
                let left = group as f64 + (1.0 - FILLED) / 2.0 + index as f64 * width;
                let height = value.unwrap_or(0.0);
                chart.draw_series([Rectangle::new([(left, 0.0), (left + width, height)], fill)])?;
                let (x, y) = chart.backend_coord(&(left + width / 2.0, height));
                let label = value.map_or("–".into(), |value| format!("{value:.1}"));
                canvas.draw_text(&label, &centred(14, VPos::Bottom), (x, y - 2))?;
            }
            let y = canvas.dim_in_pixel().1 as i32 - 26;
            canvas.draw(&Rectangle::new([(legend, y), (legend + 14, y + 14)], fill))?;
            canvas.draw_text(name, &(FONT, 17).into(), (legend + 20, y + 1))?;
            legend += 52 + 7 * name.chars().count() as i32;
        }
        Ok(())
    }
}
