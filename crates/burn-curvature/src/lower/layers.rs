//! Burn's fused layers: linear maps, convolutions, poolings and norms, forward and backward.

use super::{Results, SPATIAL, Site};
use crate::graph::{ConvRole, Kernel, Op, Unary, Var, Window};
use crate::raw::{self, Dims, Raw};
use crate::{Error, Result};
use burn::backend::ir::{ModuleOperationIr, ScalarIr, TensorIr};
use burn::backend::ops::{InterpolateOptions, ModuleOps, UnfoldOptions};
use burn::backend::{Dispatch as B, TensorMetadata};
use burn::tensor::{DType, Device, IndexingUpdateOp};
use std::sync::Arc;

/// Reads any of Burn's six structs of convolution options.
macro_rules! window {
    ($op:expr) => {
        Window {
            stride: $op.options.stride.to_vec(),
            padding: $op.options.padding.iter().map(|padding| padding.sides()).collect(),
            dilation: $op.options.dilation.to_vec(),
            groups: $op.options.groups,
        }
    };
}

trait Padding {
    fn sides(&self) -> (usize, usize);
}

impl Padding for usize {
    fn sides(&self) -> (usize, usize) {
        (*self, *self)
    }
}

impl Padding for (usize, usize) {
    fn sides(&self) -> (usize, usize) {
        *self
    }
}

impl<'g> Site<'g, '_> {
    pub(super) fn layer(&self, op: &ModuleOperationIr) -> Result<Results<'g>> {
        use ConvRole::{Input, Output, Weight};
        use ModuleOperationIr::*;
        let shape = self.shape();
        macro_rules! conv {
            ($role:expr, $op:ident, $first:ident, $second:ident) => {
                self.node(Op::Conv($role, window!($op)), &[&$op.$first, &$op.$second])
            };
        }
        // A pooling that is linear. Backward, it is told the shape of the forward input.
        macro_rules! pool {
            ($op:ident.x, $function:ident($($setting:ident),*)) => {{
                $(let $setting = $op.$setting;)*
                let run = move |[x]: [Raw; 1], _: &[usize]| B::$function(x, $($setting),*);
                self.linear(stringify!($function), SPATIAL, [&$op.x], run)
            }};
            ($op:ident.grad, $function:ident($($setting:ident),*)) => {{
                $(let $setting = $op.$setting;)*
                self.linear(stringify!($function), SPATIAL, [&$op.grad], move |[grad], shape| {
                    B::$function(zeros_like(&grad, shape), grad, $($setting),*)
                })
            }};
        }
        macro_rules! max_pool {
            ($op:ident, $function:ident, $dtype:expr) => {{
                let (size, stride, padding) = ($op.kernel_size, $op.stride, $op.padding);
                let (dilation, ceil, dtype): (_, _, DType) = ($op.dilation, $op.ceil_mode, $dtype);
                return Ok(self.max_pool(&$op.x, dtype, move |x| {
                    let pooled =
                        B::$function(x, size, stride, padding, dilation, ceil, dtype.into());
                    (pooled.output, pooled.indices)
                }));
            }};
        }
        let int = || self.device.settings().int_dtype.into();
        let is_global = |pooled: &TensorIr| raw::elements(&pooled.shape[2..]) == 1;
        let result = match op {
            Linear(op) => {
                let product = self.arg(&op.x).rows().matmul(self.arg(&op.weight));
                self.with_bias(product, &op.bias).reshape(&shape)
            }
            LinearXBackward(op) => {
                let transposed = self.arg(&op.weight).swap(0, 1);
                self.arg(&op.output_grad).rows().matmul(transposed).reshape(&shape)
            }
            LinearWeightBackward(op) => {
                self.arg(&op.x).rows().swap(0, 1).matmul(self.arg(&op.output_grad).rows())
            }
            LinearBiasBackward(op) => self.arg(&op.output_grad).rows().sum([0]).reshape(&shape),

            Embedding(op) => {
                let indices = flat(self.arg(&op.indices));
                let rows = [indices.shape()[0], op.weights.shape[1]];
                self.arg(&op.weights).apply(Op::Select(0), &[indices], &rows).reshape(&shape)
            }
            EmbeddingBackward(op) => {
                let operands = [flat(self.arg(&op.indices)), self.arg(&op.out_grad).rows()];
                self.zeros().apply(Op::SelectAssign(0, IndexingUpdateOp::Add), &operands, &shape)
            }

            Conv1d(op) => self.with_bias(conv!(Output, op, x, weight), &op.bias),
            Conv2d(op) => self.with_bias(conv!(Output, op, x, weight), &op.bias),
            Conv3d(op) => self.with_bias(conv!(Output, op, x, weight), &op.bias),
            ConvTranspose1d(op) => self.with_bias(conv!(Input, op, x, weight), &op.bias),
            ConvTranspose2d(op) => self.with_bias(conv!(Input, op, x, weight), &op.bias),
            ConvTranspose3d(op) => self.with_bias(conv!(Input, op, x, weight), &op.bias),
            Conv1dXBackward(op) => conv!(Input, op, output_grad, weight),
            Conv2dXBackward(op) => conv!(Input, op, output_grad, weight),
            Conv3dXBackward(op) => conv!(Input, op, output_grad, weight),
            Conv1dWeightBackward(op) => conv!(Weight, op, x, output_grad),
            Conv2dWeightBackward(op) => conv!(Weight, op, x, output_grad),
            Conv3dWeightBackward(op) => conv!(Weight, op, x, output_grad),
            ConvTranspose1dWeightBackward(op) => conv!(Weight, op, output_grad, x),
            ConvTranspose2dWeightBackward(op) => conv!(Weight, op, output_grad, x),
            ConvTranspose3dWeightBackward(op) => conv!(Weight, op, output_grad, x),
            Conv1dBiasBackward(op) => self.channel_sums(&op.output_grad),
            Conv2dBiasBackward(op) => self.channel_sums(&op.output_grad),
            Conv3dBiasBackward(op) => self.channel_sums(&op.output_grad),
            ConvTranspose1dBiasBackward(op) => self.channel_sums(&op.output_grad),
            ConvTranspose2dBiasBackward(op) => self.channel_sums(&op.output_grad),
            ConvTranspose3dBiasBackward(op) => self.channel_sums(&op.output_grad),

            AdaptiveAvgPool2d(op) if is_global(&op.out) => self.arg(&op.x).mean(2..4),
            AdaptiveAvgPool2dBackward(op) if is_global(&op.grad) => {
                (self.arg(&op.grad) / raw::elements(&shape[2..]) as f64).expand(&shape)
            }
            AdaptiveAvgPool1d(op) => pool!(op.x, adaptive_avg_pool1d(output_size)),
            AdaptiveAvgPool2d(op) => pool!(op.x, adaptive_avg_pool2d(output_size)),
            AdaptiveAvgPool3d(op) => pool!(op.x, adaptive_avg_pool3d(output_size)),
            AdaptiveAvgPool1dBackward(op) => pool!(op.grad, adaptive_avg_pool1d_backward()),
            AdaptiveAvgPool2dBackward(op) => pool!(op.grad, adaptive_avg_pool2d_backward()),
            AdaptiveAvgPool3dBackward(op) => pool!(op.grad, adaptive_avg_pool3d_backward()),
            AvgPool1d(op) => {
                pool!(op.x, avg_pool1d(kernel_size, stride, padding, count_include_pad, ceil_mode))
            }
            AvgPool2d(op) => {
                pool!(op.x, avg_pool2d(kernel_size, stride, padding, count_include_pad, ceil_mode))
            }
            AvgPool1dBackward(op) => pool!(
                op.grad,
                avg_pool1d_backward(kernel_size, stride, padding, count_include_pad, ceil_mode)
            ),
            AvgPool2dBackward(op) => pool!(
                op.grad,
                avg_pool2d_backward(kernel_size, stride, padding, count_include_pad, ceil_mode)
            ),
            MaxPool1d(op) => max_pool!(op, max_pool1d_with_indices, int()),
            MaxPool2d(op) => max_pool!(op, max_pool2d_with_indices, int()),
            MaxPool1dWithIndices(op) => {
                max_pool!(op, max_pool1d_with_indices, op.out_indices.dtype)
            }
            MaxPool2dWithIndices(op) => {
                max_pool!(op, max_pool2d_with_indices, op.out_indices.dtype)
            }
            MaxPool1dWithIndicesBackward(op) => self.unpool(&op.grad, &op.indices),
            MaxPool2dWithIndicesBackward(op) => self.unpool(&op.grad, &op.indices),

            Interpolate(op) => {
                let (size, options) =
                    (op.output_size, InterpolateOptions::from(op.options.clone()));
                self.linear("interpolate", SPATIAL, [&op.x], move |[x], _| {
                    B::interpolate(x, size, options.clone())
                })
            }
            InterpolateBackward(op) => {
                let (size, options) =
                    (op.output_size, InterpolateOptions::from(op.options.clone()));
                self.linear("interpolate_backward", SPATIAL, [&op.grad], move |[grad], shape| {
                    B::interpolate_backward(zeros_like(&grad, shape), grad, size, options.clone())
                })
            }
            Unfold4d(op) => {
                let (size, options) = (op.kernel_size, &op.options);
                let options = UnfoldOptions::new(options.stride, options.padding, options.dilation);
                self.linear("unfold4d", 1..usize::MAX, [&op.x], move |[x], _| {
                    B::unfold4d(x, size, options.clone())
                })
            }

            BatchNorm(op) => {
                let channels = |values: &TensorIr| per_channel(self.arg(values), shape.len());
                let deviation =
                    (channels(&op.variance) + op.epsilon.elem::<f64>()).unary(Unary::Sqrt);
                let centred = self.arg(&op.x) - channels(&op.mean);
                centred * (channels(&op.gamma) / deviation) + channels(&op.beta)
            }
            LayerNorm(op) => {
                let x = self.arg(&op.input).rows();
                let centred = x - x.mean([1]);
                let variance = (centred * centred).mean([1]) + op.epsilon.elem::<f64>();
                let gain = per_channel(self.arg(&op.gamma), 2);
                self.with_bias(centred / variance.unary(Unary::Sqrt) * gain, &op.beta)
                    .reshape(&shape)
            }

            // With autodiff, Burn records attention as its parts; this is the form without.
            Attention(op) => {
                let (masked, options) = (op.mask.is_some(), op.options.clone());
                let operands = [&op.query, &op.key, &op.value];
                self.variadic(
                    "attention",
                    operands,
                    [&op.mask, &op.attn_bias],
                    move |[q, k, v], rest| {
                        let mask = if masked { rest.next() } else { None };
                        B::attention(q, k, v, mask, rest.next(), options.clone().into())
                    },
                )
            }
            DeformableConv2d(op) => {
                let (masked, options) = (op.mask.is_some(), op.options.clone());
                let operands = [&op.x, &op.offset, &op.weight];
                self.variadic(
                    "deform_conv2d",
                    operands,
                    [&op.mask, &op.bias],
                    move |[x, at, w], rest| {
                        let mask = if masked { rest.next() } else { None };
                        B::deform_conv2d(x, at, w, mask, rest.next(), options.clone().into())
                    },
                )
            }
            DeformableConv2dBackward(_) => return Err(Error::unsupported("deform_conv2d")),
            CtcLoss(_) | CtcLossBackward(_) => return Err(Error::unsupported("ctc_loss")),
        };
        Ok(result.into())
    }

    pub(super) fn zeros(&self) -> Var<'g> {
        self.builder.full(ScalarIr::Float(0.0), &self.shape(), self.out.dtype)
    }

    fn with_bias(&self, x: Var<'g>, bias: &Option<TensorIr>) -> Var<'g> {
        bias.as_ref().map_or(x, |bias| x + per_channel(self.arg(bias), x.rank()))
    }

    fn channel_sums(&self, input: &TensorIr) -> Var<'g> {
        let others = (0..input.shape.num_dims()).filter(|&axis| axis != 1);
        self.arg(input).sum(others).reshape(&self.shape())
    }

    /// A kernel without a tangent rule, with three operands and then those that are present.
    fn variadic(
        &self,
        name: &'static str,
        operands: [&TensorIr; 3],
        optional: [&Option<TensorIr>; 2],
        run: impl Fn([Raw; 3], &mut dyn Iterator<Item = Raw>) -> Raw + Send + Sync + 'static,
    ) -> Var<'g> {
        let run = Arc::new(move |operands: Vec<Raw>, _: &[usize]| {
            let mut operands = operands.into_iter();
            run([(); 3].map(|()| operands.next().expect("three are required")), &mut operands)
        });
        let operands: Vec<_> = operands.into_iter().chain(optional.into_iter().flatten()).collect();
        self.node(Op::Kernel(Kernel { name, linear: false, mixes: 0..usize::MAX, run }), &operands)
    }
}

fn flat(x: Var) -> Var {
    x.reshape(&[raw::elements(&x.shape())])
}

/// A vector laid along axis 1 of `rank` axes.
fn per_channel(values: Var, rank: usize) -> Var {
    let ones: Dims = vec![1; rank];
    values.reshape(&raw::resized(&ones, 1, raw::elements(&values.shape())))
}

fn zeros_like(tensor: &Raw, shape: &[usize]) -> Raw {
    raw::zeros(shape, tensor.dtype(), &Device::new(tensor.device()))
}
