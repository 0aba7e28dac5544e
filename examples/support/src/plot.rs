//! SVG figures: a grid of panels, and the line plot that fills most of them.

use std::{ops::Range, path::Path};

use plotters::coord::Shift;
use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use crate::write_atomic;

/// The font family of every figure.
pub const FONT: &str = "sans-serif";

/// Paul Tol's "muted" colours, which colour-blind readers can tell apart, between a red and a grey.
const COLOURS: [u32; 11] = [
    0xcc3311, 0x332288, 0x44aa99, 0xddcc77, 0x88ccee, 0xaa4499, 0x117733, 0x999933, 0xcc6677,
    0x882255, 0x777777,
];

/// The colour of the series with this index.
pub(crate) fn colour(index: usize) -> RGBColor {
    let [_, red, green, blue] = COLOURS[index % COLOURS.len()].to_be_bytes();
    RGBColor(red, green, blue)
}

/// One panel's drawing area.
pub type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// Draws `panels`, `columns` to a row and `size` pixels each, and writes the figure atomically.
pub fn save_panels<P>(
    path: impl AsRef<Path>,
    panels: &[P],
    columns: usize,
    size: (u32, u32),
    draw: impl Fn(&P, &Canvas<'_>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    anyhow::ensure!(!panels.is_empty(), "{} would have no panel", path.as_ref().display());
    let columns = columns.clamp(1, panels.len());
    let rows = panels.len().div_ceil(columns);
    let mut svg = String::new();
    {
        let size = (size.0 * columns as u32, size.1 * rows as u32);
        let figure = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        figure.fill(&WHITE)?;
        for (panel, canvas) in panels.iter().zip(figure.split_evenly((rows, columns))) {
            draw(panel, &canvas)?;
        }
        figure.present()?;
    }
    // Plotters escapes markup, but XML has no way to write most control characters.
    write_atomic(path, svg.replace(|it: char| it.is_control() && it != '\n', " "))
}

/// Named curves on one pair of axes.
///
/// A curve's colour follows its position, so add curves to every panel in the same order.
#[derive(Clone, Debug, Default)]
pub struct LinePlot {
    title: String,
    labels: [String; 2],
    logarithmic: [bool; 2],
    series: Vec<(String, Vec<(f64, f64)>)>,
}

impl LinePlot {
    /// An empty plot with linear axes.
    pub fn new(title: impl ToString, x_label: impl ToString, y_label: impl ToString) -> Self {
        let labels = [x_label.to_string(), y_label.to_string()];
        Self { title: title.to_string(), labels, ..Self::default() }
    }

    /// Makes the horizontal axis logarithmic.
    pub fn log_x(mut self) -> Self {
        self.logarithmic[0] = true;
        self
    }

    /// Makes the vertical axis logarithmic.
    pub fn log_y(mut self) -> Self {
        self.logarithmic[1] = true;
        self
    }

    /// Adds a curve. Points that the axes cannot show (not finite, or not positive on a
    /// logarithmic axis) are left out.
    pub fn series(
        mut self,
        name: impl ToString,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        self.series.push((name.to_string(), points.into_iter().collect()));
        self
    }

    /// Writes this plot as an SVG file.
    pub fn save(&self, path: impl AsRef<Path>) -> anyhow::Result<()> {
        save_panels(path, std::slice::from_ref(self), 1, (800, 440), Self::draw)
    }

    /// Writes several plots as one SVG file, `columns` to a row.
    pub fn save_grid(path: impl AsRef<Path>, plots: &[Self], columns: usize) -> anyhow::Result<()> {
        save_panels(path, plots, columns, (600, 380), Self::draw)
    }

    fn visible(&self, points: &[(f64, f64)]) -> Vec<(f64, f64)> {
        let fits =
            |value: f64, axis: usize| value.is_finite() && (value > 0.0 || !self.logarithmic[axis]);
        points.iter().copied().filter(|&(x, y)| fits(x, 0) && fits(y, 1)).collect()
    }

    fn draw(&self, canvas: &Canvas<'_>) -> anyhow::Result<()> {
        let curves: Vec<_> = self.series.iter().map(|(_, points)| self.visible(points)).collect();
        let x = Axis::around(curves.iter().flatten().map(|point| point.0), self.logarithmic[0]);
        let y = Axis::around(curves.iter().flatten().map(|point| point.1), self.logarithmic[1]);
        let scientific = [x.is_scientific(), y.is_scientific()];
        // The legend stands beside the axes, where it hides no curve.
        let longest = self.series.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
        let width = canvas.dim_in_pixel().0;
        let (axes, legend) =
            canvas.split_horizontally(width - (34 + 7 * longest as u32).min(width / 2));
        let mut chart = ChartBuilder::on(&axes)
            .caption(&self.title, (FONT, 19))
            .margin(14)
            .x_label_area_size(42)
            .y_label_area_size(64)
            .build_cartesian_2d(x, y)?;
        chart
            .configure_mesh()
            .x_desc(&self.labels[0])
            .y_desc(&self.labels[1])
            .x_labels(8)
            .y_labels(8)
            .x_label_formatter(&|value| tick(*value, scientific[0]))
            .y_label_formatter(&|value| tick(*value, scientific[1]))
            .label_style((FONT, 15))
            .bold_line_style(BLACK.mix(0.1))
            .max_light_lines(0)
            .draw()?;
        for (index, ((name, _), curve)) in self.series.iter().zip(curves).enumerate() {
            let stroke = colour(index).stroke_width(2);
            // A line through one point would not show.
            if let [point] = curve[..] {
                chart.draw_series([Circle::new(point, 3, stroke.filled())])?;
            }
            chart.draw_series(LineSeries::new(curve, stroke))?;
            let y = 52 + 19 * index as i32;
            legend.draw(&PathElement::new([(0, y), (20, y)], stroke))?;
            legend.draw_text(name, &(FONT, 15).into(), (26, y - 6))?;
        }
        Ok(())
    }
}

/// A tick's label, without the noise in its last digits.
fn tick(value: f64, scientific: bool) -> String {
    let rounded: f64 = format!("{value:.5e}").parse().unwrap_or(value);
    if scientific && rounded != 0.0 { format!("{rounded:e}") } else { rounded.to_string() }
}

/// An axis whose scale is chosen at run time; plotters gives each scale a type of its own.
struct Axis {
    range: Range<f64>,
    logarithmic: bool,
}

impl Axis {
    fn around(values: impl Iterator<Item = f64> + Clone, logarithmic: bool) -> Self {
        let low = values.clone().reduce(f64::min).unwrap_or(1.0);
        let high = values.reduce(f64::max).unwrap_or(1.0);
        let range = if logarithmic {
            let margin = (high / low).powf(0.02).max(1.01);
            low / margin..high * margin
        } else {
            let margin = 0.02 * if high > low { high - low } else { high.abs().max(1.0) };
            low - margin..high + margin
        };
        Self { range, logarithmic }
    }

    fn is_scientific(&self) -> bool {
        let largest = self.range.start.abs().max(self.range.end.abs());
        let smallest = if self.logarithmic { self.range.start } else { largest };
        smallest < 1e-3 || largest >= 1e5
    }
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, pixels: (i32, i32)) -> i32 {
        let scale = |value: f64| if self.logarithmic { value.ln() } else { value };
        let linear = RangedCoordf64::from(scale(self.range.start)..scale(self.range.end));
        linear.map(&scale(*value), pixels)
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let (most, decades) = (hint.max_num_points(), (self.range.end / self.range.start).log10());
        if most == 0 || !self.logarithmic || decades < 1.0 {
            return RangedCoordf64::from(self.range()).key_points(hint);
        }
        let multiples: &[f64] = if decades < 3.0 { &[1.0, 2.0, 5.0] } else { &[1.0] };
        (self.range.start.log10().floor() as i32..=self.range.end.log10() as i32)
            .step_by((decades / most as f64).ceil() as usize)
            .flat_map(|power| multiples.iter().map(move |multiple| multiple * 10f64.powi(power)))
            .filter(|value| self.range.contains(value))
            .collect()
    }

    fn range(&self) -> Range<f64> {
        self.range.clone()
    }
}
