//! Convolutions of large images, one strip at a time.
//!
//! A strip's patches are written with the positions innermost. Then images, filters and results are
//! matrices as they lie in memory, and the patches are multiplied while they are in the cache.

use super::buffer::{View, values_mut};
use super::number::Number;
use super::product::{WORTH_THREADS, multiplies, multiply};
use super::{Formula, spare};
use crate::graph::{ConvRole, Window};
use crate::raw::{self, Raw};
use crate::run::{Machine, even_parts, map_shared, share_out};
use burn::backend::TensorMetadata;
use burn::tensor::{DType, TensorData};
use faer::reborrow::ReborrowMut;
use faer::{Accum, MatMut, MatRef};
use std::ops::Range;

/// Fewer positions than this make too narrow a matrix.
const FEWEST_POSITIONS: usize = 128;
/// A strip's patches have about this many elements, unless they would have too few positions.
const STRIP_ELEMENTS: usize = 1 << 17;

/// Whether [`convolve`] takes these operands, given the shape of the convolution's output.
pub(crate) fn convolves(input: &Raw, other: &Raw, output: &[usize]) -> bool {
    multiplies(input, other) && raw::elements(&output[2..]) >= FEWEST_POSITIONS
}

/// The `Output` or the `Weight`, of `shape`, of a convolution in two dimensions without groups.
pub(crate) fn convolve(
    role: ConvRole,
    window: &Window,
    operands: [Raw; 2],
    shape: &[usize],
    machine: &Machine,
) -> Raw {
    let [input, other] = operands.map(|tensor| Formula::contiguous(tensor, machine));
    let (input_shape, other_shape) = (raw::dims(&input), raw::dims(&other));
    let (kernel, output) = match role {
        ConvRole::Weight => (shape, &other_shape[..]),
        _ => (&other_shape[..], shape),
    };
    let images = Images { window, input: &input_shape, kernel, output, threads: machine.threads() };
    let data = match input.dtype() {
        DType::F32 => images.run::<f32>(role, [input, other]),
        _ => images.run::<f64>(role, [input, other]),
    };
    raw::from_data(data, &machine.device)
}

/// A convolution's geometry and its three shapes.
struct Images<'a> {
    window: &'a Window,
    input: &'a [usize],
    kernel: &'a [usize],
    output: &'a [usize],
    threads: usize,
}

impl Images<'_> {
    fn run<T: Number>(&self, role: ConvRole, operands: [Raw; 2]) -> TensorData {
        let [input, other] = operands.each_ref().map(|tensor| View::new(tensor).values::<T>());
        let (count, filters) = (self.output[0], self.output[1]);
        let [taps, positions] = [&self.kernel[1..], &self.output[2..]].map(raw::elements);
        let worth_threads = raw::elements(self.output) * taps >= WORTH_THREADS;
        let per_lane = count.div_ceil(if worth_threads { self.threads } else { 1 });
        let (lanes, size) = (count.div_ceil(per_lane), positions * filters);
        let images = |lane: usize| lane * per_lane..count.min((lane + 1) * per_lane);
        let threads = self.threads / lanes;

        let data = if role == ConvRole::Weight {
            let lane = |lane| {
                let mut data = spare::take::<T>(self.kernel);
                let mut sum =
                    MatMut::from_column_major_slice_mut(values_mut(&mut data), taps, filters);
                let mut accumulate = Accum::Replace;
                self.each_strip(input, images(lane), |image, first, patches| {
                    let output = &other[image * size..][..size];
                    let output = MatRef::from_column_major_slice(output, positions, filters);
                    let output = output.subrows(first, patches.nrows());
                    multiply(sum.rb_mut(), accumulate, patches.transpose(), output, threads);
                    accumulate = Accum::Add;
                });
                data
            };
            let add = |mut sum: TensorData, mut term: TensorData| {
                super::tiles::add::<T>(values_mut(&mut sum), values_mut(&mut term));
                sum
            };
            map_shared(0..lanes, lane).reduce(add).expect("a batch has images")
        } else {
            let weight = MatRef::from_column_major_slice(other, taps, filters);
            let mut data = spare::take::<T>(self.output);
            let parts = values_mut::<T>(&mut data).chunks_mut(per_lane * size);
            share_out(parts.enumerate(), |(lane, part)| {
                self.each_strip(input, images(lane), |image, first, patches| {
                    let output = &mut part[image % per_lane * size..][..size];
                    let output = MatMut::from_column_major_slice_mut(output, positions, filters);
                    let output = output.subrows_mut(first, patches.nrows());
                    multiply(output, Accum::Replace, patches, weight, threads);
                });
            });
            data
        };
        operands.into_iter().for_each(spare::recycle::<T>);
        data
    }

    /// Gives `work` each strip's image, its first position, and a row of taps for each position.
    fn each_strip<T: Number>(
        &self,
        input: &[T],
        images: Range<usize>,
        mut work: impl FnMut(usize, usize, MatRef<T>),
    ) {
        let (taps, height, width) =
            (raw::elements(&self.kernel[1..]), self.output[2], self.output[3]);
        let most = (STRIP_ELEMENTS / taps).max(2 * FEWEST_POSITIONS);
        // A strip is whole rows, or a part of one that is too long, as that of a signal is.
        let (most_rows, parts) = (most.div_ceil(width).min(height), (width / most).max(1));
        let (area, per_channel) = (raw::elements(&self.input[2..]), taps / self.input[1]);
        let mut data = spare::take::<T>(&[taps * most_rows * width.div_ceil(parts)]);
        let strips = || {
            let rows = even_parts(0..height, height.div_ceil(most_rows));
            rows.flat_map(|rows| even_parts(0..width, parts).map(move |part| [rows.clone(), part]))
        };
        for (image, strip) in images.flat_map(|image| strips().map(move |strip| (image, strip))) {
            let positions = strip[0].len() * strip[1].len();
            let patches = &mut values_mut(&mut data)[..taps * positions];
            for tap in 0..per_channel {
                let reach = self.reach([tap / self.kernel[3], tap % self.kernel[3]], &strip);
                for channel in 0..self.input[1] {
                    let plane = &input[(image * self.input[1] + channel) * area..][..area];
                    let seen = &mut patches[(channel * per_channel + tap) * positions..];
                    self.copy(plane, &reach, strip[1].len(), &mut seen[..positions]);
                }
            }
            let patches = MatRef::from_column_major_slice(patches, positions, taps);
            work(image, strip[0].start * width + strip[1].start, patches);
        }
        spare::keep(data);
    }

    /// Where a tap meets the image and not the padding, within a `strip` of the output.
    fn reach(&self, tap: [usize; 2], strip: &[Range<usize>; 2]) -> [Reach; 2] {
        [0, 1].map(|axis| {
            let within = &strip[axis];
            let (stride, padding) = (self.window.stride[axis], self.window.padding[axis].0);
            let shift = tap[axis] * self.window.dilation[axis];
            let reaching = |padded: usize| {
                padded.saturating_sub(shift).div_ceil(stride).clamp(within.start, within.end)
            };
            let (start, end) = (reaching(padding), reaching(padding + self.input[axis + 2]));
            let first = (start * stride + shift).saturating_sub(padding);
            Reach { positions: start - within.start..end - within.start, first, stride }
        })
    }

    /// Fills `seen` with what one tap sees of one channel, in a strip of this `width`.
    fn copy<T: Number>(
        &self,
        plane: &[T],
        [rows, columns]: &[Reach; 2],
        width: usize,
        seen: &mut [T],
    ) {
        let input_width = self.input[3];
        if rows.positions.is_empty() || columns.positions.is_empty() {
            return seen.fill(T::zero());
        }
        seen[..rows.positions.start * width].fill(T::zero());
        seen[rows.positions.end * width..].fill(T::zero());
        let seen = &mut seen[rows.positions.start * width..rows.positions.end * width];
        let plane = &plane[rows.first * input_width + columns.first..];
        if (columns.stride, rows.stride * input_width) == (1, width) {
            // The rows lie as far apart in both, so one copy moves them all.
            let length = seen.len() - width + columns.positions.len();
            seen[columns.positions.start..][..length].copy_from_slice(&plane[..length]);
        } else {
            for (row, line) in seen.chunks_mut(width).zip(plane.chunks(rows.stride * input_width)) {
                let row = &mut row[columns.positions.clone()];
                if columns.stride == 1 {
                    row.copy_from_slice(&line[..row.len()]);
                } else {
                    let pixels = line.iter().step_by(columns.stride);
                    row.iter_mut().zip(pixels).for_each(|(value, &pixel)| *value = pixel);
                }
            }
        }
        for column in (0..columns.positions.start).chain(columns.positions.end..width) {
            seen[column..].iter_mut().step_by(width).for_each(|value| *value = T::zero());
        }
    }
}

/// Along one axis: the positions at which a tap meets the image, and the pixels that it meets there.
struct Reach {
    positions: Range<usize>,
    first: usize,
    stride: usize,
}
