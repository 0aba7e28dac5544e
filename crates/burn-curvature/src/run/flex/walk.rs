//! The way through a strided buffer, in the row-major order of a shape.

use std::ops::Range;

#[derive(Clone, Copy)]
struct Axis {
    length: usize,
    stride: isize,
}

const SINGLE: Axis = Axis { length: 1, stride: 0 };

pub(super) struct Walk {
    /// Innermost first, and at least two. Neighbours that continue each other are merged.
    axes: Vec<Axis>,
    pub offset: usize,
}

/// Consecutive elements of a walk that form rows of one width.
pub(super) struct Plane {
    /// Which elements, counted from the first that was asked for.
    pub elements: Range<usize>,
    pub width: usize,
    /// The distance in the buffer between neighbours in a row.
    pub step: isize,
    first: isize,
    row_stride: isize,
}

impl Plane {
    /// Where a row starts in the buffer.
    #[inline(always)]
    pub fn start(&self, row: usize) -> usize {
        (self.first + row as isize * self.row_stride) as usize
    }
}

impl Walk {
    /// For a tensor of `own` shape and `strides` that is broadcast to `shape`.
    pub fn new(shape: &[usize], own: &[usize], strides: &[isize], offset: usize) -> Self {
        let mut own = own.iter().zip(strides).rev();
        let mut axes: Vec<Axis> = Vec::with_capacity(shape.len().max(2));
        for &length in shape.iter().rev() {
            let stride = own.next().filter(|(own, _)| **own > 1).map_or(0, |(_, &stride)| stride);
            match axes.last_mut() {
                _ if length == 1 => {}
                Some(inner) if inner.stride * inner.length as isize == stride => {
                    inner.length *= length;
                }
                _ => axes.push(Axis { length, stride }),
            }
        }
        axes.resize(axes.len().max(2), SINGLE);
        Self { axes, offset }
    }

    /// For a row-major buffer of `own` shape that is broadcast to `shape`.
    pub fn row_major(shape: &[usize], own: &[usize]) -> Self {
        let stride = |axis: usize| own[axis + 1..].iter().product::<usize>() as isize;
        Self::new(shape, own, &(0..own.len()).map(stride).collect::<Vec<_>>(), 0)
    }

    /// The distance between neighbours, if it is the same throughout.
    pub fn even_step(&self) -> Option<isize> {
        let inner = self.axes[0];
        (self.axes[1].length == 1).then_some(if inner.length == 1 { 1 } else { inner.stride })
    }

    pub fn is_contiguous(&self) -> bool {
        self.even_step() == Some(1)
    }

    /// Whether it reads each matrix across the way that it lies.
    pub fn is_transpose(&self) -> bool {
        self.axes[0].stride > 1 && self.axes[1].stride == 1
    }

    /// After this many elements the walk repeats itself.
    pub fn period(&self) -> usize {
        self.axes.iter().rev().skip_while(|axis| axis.stride == 0).map(|axis| axis.length).product()
    }

    /// Where an element lies in the buffer.
    #[inline(always)]
    pub fn place(&self, mut element: usize) -> usize {
        let mut place = self.offset as isize;
        for axis in &self.axes {
            place += (element % axis.length) as isize * axis.stride;
            element /= axis.length;
        }
        place as usize
    }

    /// Where `count` elements from `start` on begin in the buffer, if they lie one after the other.
    #[inline(always)]
    pub fn run(&self, start: usize, count: usize) -> Option<usize> {
        let Axis { length, stride } = self.axes[0];
        (stride == 1 && count <= length && start % length + count <= length)
            .then(|| self.place(start))
    }

    /// Cuts `count` elements from `start` on into planes.
    #[inline(always)]
    pub fn planes(&self, start: usize, count: usize) -> Planes<'_> {
        Planes { walk: self, start, count, done: 0, left: 0, first: 0 }
    }

    /// Fills `tile` with the elements from `start` on.
    #[inline(always)]
    pub fn read<S: Copy, T: Copy>(
        &self,
        buffer: &[S],
        start: usize,
        tile: &mut [T],
        convert: impl Fn(S) -> T,
    ) {
        for plane in self.planes(start, tile.len()) {
            let rows = tile[plane.elements.clone()].chunks_exact_mut(plane.width).enumerate();
            match plane.step {
                0 => {
                    for (row, values) in rows {
                        values.fill(convert(buffer[plane.start(row)]));
                    }
                }
                1 => {
                    for (row, values) in rows {
                        let sources = &buffer[plane.start(row)..][..values.len()];
                        for (value, &source) in values.iter_mut().zip(sources) {
                            *value = convert(source);
                        }
                    }
                }
                step => {
                    for (row, values) in rows {
                        let mut place = plane.start(row);
                        for value in values {
                            *value = convert(buffer[place]);
                            place = place.wrapping_add_signed(step);
                        }
                    }
                }
            }
        }
    }
}

pub(super) struct Planes<'a> {
    walk: &'a Walk,
    start: usize,
    count: usize,
    done: usize,
    /// How many whole planes follow along the third axis, from `first` on. They need no division.
    left: usize,
    first: isize,
}

impl Iterator for Planes<'_> {
    type Item = Plane;

    #[inline(always)]
    fn next(&mut self) -> Option<Plane> {
        let axes = &self.walk.axes;
        let (inner, middle, outer) = (axes[0], axes[1], *axes.get(2).unwrap_or(&SINGLE));
        let (wanted, area) = (self.count - self.done, inner.length * middle.length);
        if wanted == 0 {
            return None;
        }
        let (mut width, mut length) = (inner.length, area);
        if self.left > 0 && wanted >= area {
            (self.left, self.first) = (self.left - 1, self.first + outer.stride);
        } else {
            let element = self.start + self.done;
            let (column, within) = (element % width, element % area);
            self.first = self.walk.place(element) as isize;
            self.left = if within == 0 && wanted >= area {
                outer.length - 1 - element / area % outer.length
            } else {
                0
            };
            if column > 0 || wanted < width {
                width = wanted.min(width - column);
                length = width;
            } else {
                length = (area - within).min(wanted / width * width);
            }
        }
        let elements = self.done..self.done + length;
        self.done += length;
        let (step, first, row_stride) = (inner.stride, self.first, middle.stride);
        Some(Plane { elements, width, step, first, row_stride })
    }
}
