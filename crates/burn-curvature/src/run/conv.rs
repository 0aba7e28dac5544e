//! Convolutions, in each of their three roles.
//!
//! On a CPU, a convolution in one or two dimensions is one matrix product with the image's patches. Burn's
//! own CPU kernels multiply image by image, and for the weight's gradient channel by channel, which
//! leaves the matrices too narrow to be fast.

use super::{Machine, flex};
use crate::graph::{ConvRole, Window};
use crate::raw::{self, Raw};
use burn::backend::ops::{ConvOptions, ConvTransposeOptions, FloatTensorOps, ModuleOps};
use burn::backend::{Dispatch as B, TensorMetadata};
use burn::tensor::Slice;
use std::array::from_fn;
use std::ops::Range;

/// Patches are made for as many images at a time as fill the cache or give this many patches.
const PATCH_ROWS: usize = 512;

impl Machine {
    pub(super) fn conv(
        &self,
        role: ConvRole,
        window: &Window,
        a: Raw,
        b: Raw,
        shape: &[usize],
    ) -> Raw {
        let (input, kernel, output) = match role {
            ConvRole::Output => (raw::dims(&a), raw::dims(&b), shape.to_vec()),
            ConvRole::Input => (shape.to_vec(), raw::dims(&b), raw::dims(&a)),
            ConvRole::Weight => (raw::dims(&a), shape.to_vec(), raw::dims(&b)),
        };
        // The part of the padded input that no window reaches. Only a transposed convolution's
        // `padding_out` can make it as long as a stride.
        let uncovered = |axis: usize| {
            let (before, after) = window.padding[axis];
            let covered =
                (output[axis + 2] - 1) * window.stride[axis] + span(window, &kernel[2..], axis);
            before + input[axis + 2] + after - covered
        };
        let by_patches = self.profile.runs_on_caller()
            && window.groups == 1
            && (0..window.stride.len()).all(|axis| uncovered(axis) < window.stride[axis])
            && !raw::is_autodiff(&a)
            && !raw::is_autodiff(&b);
        if by_patches && window.stride.len() == 1 {
            // A signal is an image of one row.
            let row = |shape: &[usize]| [shape[0], shape[1], 1, shape[2]];
            let [a, b] = [a, b].map(|x| raw::reshape(x.clone(), &row(&x.shape())));
            let window = Window {
                stride: vec![1, window.stride[0]],
                padding: vec![(0, 0), window.padding[0]],
                dilation: vec![1, window.dilation[0]],
                groups: 1,
            };
            return raw::reshape(self.conv(role, &window, a, b, &row(shape)), shape);
        } else if by_patches && window.stride.len() == 2 {
            match role {
                ConvRole::Output => return self.output_from_patches(window, a, b, shape),
                ConvRole::Weight => return self.weight_from_patches(window, a, b, shape),
                ConvRole::Input => {
                    if let Some(reversed) = reversed(window, &kernel[2..]) {
                        let weight = B::float_flip(B::float_swap_dims(b, 0, 1), &[2, 3]);
                        return self.output_from_patches(&reversed, a, weight, shape);
                    }
                }
            }
        }

        // Burn's backward convolutions take the tensor that they compute, for its shape.
        let dtype = a.dtype();
        let like = || raw::zeros(shape, dtype, &self.device);
        macro_rules! conv {
            ($output:ident, $input:ident, $weight:ident, $transposed:ident) => {{
                let (stride, groups) = (from_fn(|axis| window.stride[axis]), window.groups);
                let (padding, dilation) =
                    (from_fn(|axis| window.padding[axis]), from_fn(|axis| window.dilation[axis]));
                let options = ConvOptions { stride, padding, dilation, groups };
                let product = |a, b| match (role, options.clone()) {
                    (ConvRole::Output, options) => B::$output(a, b, None, options),
                    (ConvRole::Weight, options) => B::$weight(a, like(), b, options),
                    (ConvRole::Input, options) if options.is_asymmetric() => {
                        B::$input(like(), b, a, options)
                    }
                    (ConvRole::Input, options) => {
                        let padding = options.padding_begin();
                        let padding_out = from_fn(uncovered);
                        B::$transposed(
                            a,
                            b,
                            None,
                            ConvTransposeOptions { stride, padding, padding_out, dilation, groups },
                        )
                    }
                };
                self.profile.bilinear(a, b, product)
            }};
        }
        match window.stride.len() {
            1 => conv!(conv1d, conv1d_x_backward, conv1d_weight_backward, conv_transpose1d),
            2 => conv!(conv2d, conv2d_x_backward, conv2d_weight_backward, conv_transpose2d),
            _ => conv!(conv3d, conv3d_x_backward, conv3d_weight_backward, conv_transpose3d),
        }
    }

    fn output_from_patches(
        &self,
        window: &Window,
        input: Raw,
        weight: Raw,
        shape: &[usize],
    ) -> Raw {
        if flex::convolves(&input, &weight, shape) {
            return flex::convolve(ConvRole::Output, window, [input, weight], shape, self);
        }
        let (kernel, positions) = (raw::dims(&weight), shape[2] * shape[3]);
        let filters =
            raw::reshape(raw::move_axis(weight, 1, 3), &[kernel[0], raw::elements(&kernel[1..])]);
        let parts = self.image_groups(shape[0], positions, &kernel).map(|images| {
            let count = images.len();
            let patches = self.patches(window, &kernel, raw::narrow(input.clone(), 0, images));
            let by_channel = self.product(filters.clone(), B::float_transpose(patches));
            let by_image =
                B::float_swap_dims(raw::reshape(by_channel, &[kernel[0], count, positions]), 0, 1);
            self.reshape(by_image, &raw::resized(shape, 0, count))
        });
        raw::cat(parts.collect(), 0)
    }

    fn weight_from_patches(
        &self,
        window: &Window,
        input: Raw,
        output: Raw,
        kernel: &[usize],
    ) -> Raw {
        let shape = raw::dims(&output);
        if flex::convolves(&input, &output, &shape) {
            return flex::convolve(ConvRole::Weight, window, [input, output], kernel, self);
        }
        let positions = shape[2] * shape[3];
        let parts = self.image_groups(shape[0], positions, kernel).map(|images| {
            let flat = [kernel[0], images.len() * positions];
            let by_channel =
                B::float_swap_dims(raw::narrow(output.clone(), 0, images.clone()), 0, 1);
            let patches = self.patches(window, kernel, raw::narrow(input.clone(), 0, images));
            self.product(self.reshape(by_channel, &flat), patches)
        });
        let filters = parts.reduce(B::float_add).expect("a batch has images");
        let filters = raw::reshape(filters, &[kernel[0], kernel[2] * kernel[3], kernel[1]]);
        raw::reshape(raw::transpose(filters), kernel)
    }

    fn image_groups(
        &self,
        images: usize,
        positions: usize,
        kernel: &[usize],
    ) -> impl Iterator<Item = Range<usize>> {
        let rows = (self.profile.cache_elements / raw::elements(&kernel[1..])).max(PATCH_ROWS);
        super::even_parts(0..images, images.div_ceil(rows.div_ceil(positions)))
    }

    /// One row for each output position, holding its window with the channels innermost, so that
    /// the copies run over whole rows of the window.
    fn patches(&self, window: &Window, kernel: &[usize], images: Raw) -> Raw {
        let [count, channels, height, width] = images.shape().dims();
        let planes = raw::reshape(images, &[count, channels, height * width]);
        let mut pixels = raw::reshape(raw::transpose(planes), &[count, height, width, channels]);
        let [(top, bottom), (left, right)] = from_fn(|axis| window.padding[axis]);
        if top + bottom + left + right > 0 {
            let padded = [count, top + height + bottom, left + width + right, channels];
            let inside =
                [0..count, top..top + height, left..left + width, 0..channels].map(Slice::from);
            let zeros = raw::full(0.into(), &padded, pixels.dtype(), &self.device);
            pixels = B::float_slice_assign(zeros, &inside, pixels);
        }
        let mut taps = [Slice::full(); 6];
        for axis in 0..2 {
            pixels = B::float_unfold(
                pixels,
                axis + 1,
                span(window, &kernel[2..], axis),
                window.stride[axis],
            );
            taps[axis + 4].step = window.dilation[axis] as isize;
        }
        let windows = raw::move_axis(raw::slice(pixels, &taps), 3, 5);
        let rows = raw::elements(&windows.shape()[..3]);
        self.reshape(windows, &[rows, raw::elements(&kernel[1..])])
    }
}

/// The extent of a dilated kernel along a spatial axis.
fn span(window: &Window, kernel: &[usize], axis: usize) -> usize {
    window.dilation[axis] * (kernel[axis] - 1) + 1
}

/// The window with which the mirrored kernel leads from the output back to the input, if any does.
fn reversed(window: &Window, kernel: &[usize]) -> Option<Window> {
    let padding = window.padding.iter().enumerate().map(|(axis, &(before, after))| {
        let reach = span(window, kernel, axis) - 1;
        (window.stride[axis] == 1)
            .then_some((reach.checked_sub(before)?, reach.checked_sub(after)?))
    });
    Some(Window { padding: padding.collect::<Option<_>>()?, ..window.clone() })
}
