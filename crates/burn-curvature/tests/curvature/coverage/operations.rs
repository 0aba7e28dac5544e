//! Burn's differentiable float operations, and the discrete ones around them.

use super::{Case, cases};
use crate::oracle::{indices, random};
use burn::nn::pool::MaxPool2dConfig;
use burn::tensor::IndexingUpdateOp::{self, Add, Assign, Max, Min, Mul};
use burn::tensor::activation::*;
use burn::tensor::module::{attention, layer_norm};
use burn::tensor::ops::{GridSampleOptions, PadMode};
use burn::tensor::{DType, Int, Tensor, s};

fn scatter(x: Tensor<2>, values: Tensor<2>, update: IndexingUpdateOp) -> Tensor<2> {
    let at = Tensor::from_ints([[0, 2], [3, 1], [2, 3]], &x.device());
    x.scatter(1, at, values, update)
}

fn select_assign(x: Tensor<2>, values: Tensor<2>, update: IndexingUpdateOp) -> Tensor<2> {
    let at = Tensor::from_ints([3, 1], &x.device());
    x.select_assign(1, at, values, update)
}

fn scatter_nd(x: Tensor<2>, values: Tensor<2>, update: IndexingUpdateOp) -> Tensor<2> {
    let at = Tensor::<2, Int>::from_ints([[2], [0]], &x.device());
    x.scatter_nd(at, values, update)
}

/// Values that are off the autodiff graph, for which Burn records its fused operations.
fn plain<const D: usize>(shape: [usize; D], seed: u64, like: &Tensor<4>) -> Tensor<D> {
    random(shape, seed, &like.device().without_autodiff())
}

pub fn all() -> Vec<Case> {
    cases! {
        "add, sub, mul, div": |x: [3, 4], y: [1, 4], z: [3, 1]| (x.clone() + y.clone()) * z.clone() - x / (y + 2.0) - z;
        "with scalars": |x: [3, 4]| (1.5 - x.clone() * 2.0) / 3.0 + 2.0 / (-x + 2.0);
        "remainder": |x: [3, 4], y: [3, 4]| (x.clone() * 5.0).remainder(y + 1.5) + x.remainder_scalar(0.3);
        "fmod": |x: [3, 4], y: [3, 4]| (x.clone() * 5.0).fmod(y + 1.5) + x.fmod_scalar(0.3);
        "powf": |x: [3, 4], y: [3, 4]| (x + 1.0).powf(y);
        "powi": |x: [3, 4]| x.clone().powi(indices([3, 4], 4, &x.device()).float());
        "powers": |x: [3, 4]| [0.0, 1.0, 2.0, 3.0, 4.0, -1.0, -2.0, 0.5, 1.7].map(|p| (x.clone() + 1.5).powf_scalar(p)).into_iter().reduce(|a, b| a + b).unwrap();
        "exp, log, log1p": |x: [3, 4]| x.clone().exp() + (x.clone() + 1.0).log() * x.log1p();
        "sqrt, recip, abs, erf": |x: [3, 4]| (x.clone() + 1.0).sqrt().recip() + x.clone().abs() * x.erf();
        "sin, cos, tan": |x: [3, 4]| x.clone().sin() + x.clone().cos() * x.tan();
        "sinh, cosh, tanh": |x: [3, 4]| x.clone().sinh() + x.clone().cosh() * (x * 2.0).tanh();
        "asin, acos, atan": |x: [3, 4]| x.clone().asin() + x.clone().acos() * x.atan();
        "asinh, acosh, atanh": |x: [3, 4]| x.clone().asinh() + (x.clone() + 2.0).acosh() * x.atanh();
        "atan2, hypot": |x: [3, 4], y: [3, 4]| x.clone().atan2(y.clone()) + x.hypot(y);
        "round, floor, ceil, trunc, sign": |x: [3, 4]| {
            let y = x.clone() * 4.0;
            x * (y.clone().round() + y.clone().floor() * y.clone().ceil() + y.clone().trunc() + y.sign())
        };
        "clamp": |x: [3, 4]| x.clone().clamp(-0.3, 0.4) + x.clone().clamp_min(0.1) * x.clamp_max(-0.1);
        "max_pair, min_pair": |x: [3, 4], y: [3, 4]| x.clone().max_pair(y.clone()) + x.min_pair(y) * 2.0;
        "softmax, softmin, quiet_softmax": |x: [3, 4]| softmax(x.clone(), 0) + softmin(x.clone(), 1) + quiet_softmax(x, 1);
        "cast": |x: [3, 4]| x.clone().cast(DType::F64) * (x * 4.0).int().float();

        "matmul": |x: [3, 4], y: [4, 2]| x.matmul(y);
        "matmul, batched": |x: [2, 1, 3, 4], y: [1, 3, 4, 2], z: [1, 1, 2, 3]| x.matmul(y).matmul(z);
        "matmul, outer": |x: [3, 1], y: [1, 4]| x.matmul(y);
        "dot, cov": |x: [4], y: [5, 3]| x.clone().dot(x.sin()) * y.cov(0, 1).sum();
        "cross": |x: [2, 3], y: [2, 3]| x.cross(y, 1);
        "attention": |q: [2, 2, 3, 4], k: [2, 2, 5, 4], v: [2, 2, 5, 3]| attention(q, k, v, None, None, Default::default());
        "grid_sample_2d": |x: [2, 2, 4, 4], grid: [2, 3, 2, 2]| x.grid_sample_2d(grid, GridSampleOptions::default());

        "sum, mean": |x: [2, 3, 4]| x.clone().sum() * x.mean();
        "sum and mean along axes": |x: [2, 3, 4]| x.clone().sum_dim(1) * x.clone().mean_dim(2) + x.sum_dims(&[0, 2]);
        "var": |x: [3, 4]| x.clone().var(1) + x.var_bias(0);
        "prod": |x: [3, 5]| (x.clone() + 1.0).prod() + x.prod_dim(1).flatten(0, 1);
        "cumsum, cumprod": |x: [3, 5]| x.clone().cumsum(0) + (x + 1.0).cumprod(1);
        "cummin, cummax": |x: [3, 5]| x.clone().cummin(1) + x.cummax(0);
        "max, min, max_abs": |x: [3, 4]| x.clone().max() * x.clone().min() + x.max_abs();
        "max and min along an axis": |x: [3, 4]| x.clone().max_dim(0) * x.clone().min_dim(1) + x.max_abs_dim(1);
        "max_dim_with_indices": |x: [3, 4]| {
            let (largest, at) = x.clone().max_dim_with_indices(1);
            largest * at.float() + x.min_dim_with_indices(1).0
        };
        "sort": |x: [3, 4]| x.clone().sort(1) + x.clone().sort_descending_with_indices(0).0 * x.argsort(1).float();
        "topk": |x: [3, 5]| x.clone().topk(2, 1) * x.clone().topk_with_indices(2, 1).0 + x.argtopk(2, 1).float();
        "median": |x: [3, 5]| x.median(1);

        "reshape, permute, flip": |x: [2, 3, 4]| x.permute([2, 0, 1]).flip([0, 2]).reshape([6, 4]).transpose();
        "expand, repeat": |x: [1, 3]| x.clone().expand([2, 4, 3]) * x.repeat_dim(0, 2).repeat_dim(0, 2).unsqueeze();
        "slice": |x: [4, 5]| x.clone().slice(s![1..3, ..;2]) * x.slice(s![..;-2, -3..]);
        "slice_assign, slice_fill": |x: [4, 5], y: [2, 3]| x.slice_assign(s![1..3, ..;2], y.sin()).slice_fill(s![0, ..], 1.0);
        "cat, stack, chunk": |x: [2, 3], y: [2, 1]| Tensor::stack::<3>(Tensor::cat(vec![x, y], 1).chunk(2, 1), 0);
        "roll, triu": |x: [4, 4]| x.roll_dim(1, 1).triu(0);
        "pad": |x: [3, 4]| {
            let pad = |mode| x.clone().pad((1, 2, 1, 0), mode);
            pad(PadMode::Constant(0.5)) * pad(PadMode::Reflect) + pad(PadMode::Edge)
        };
        "unfold": |x: [2, 7]| x.unfold::<3, _>(1, 3, 2);
        "six axes": |x: [2, 1, 2, 2, 1, 3], y: [1, 2, 2, 1, 2, 3]| (x * y).sum_dim(3).swap_dims(0, 5);

        "mask_fill, mask_where": |x: [3, 4], y: [3, 4]| x.clone().mask_fill(y.clone().lower_elem(0.0), 2.0).mask_where(x.greater(y.clone()), y);
        "gather": |x: [2, 3, 4]| x.clone().gather(2, indices([2, 3, 5], 4, &x.device())).gather(1, indices([2, 2, 5], 3, &x.device()));
        "select, take": |x: [3, 4]| x.clone().select(1, indices([6], 4, &x.device())).take::<2, 3>(0, indices([2, 2], 3, &x.device()));
        "gather_nd": |x: [3, 4]| x.clone().gather_nd::<2, 1>(indices([5, 2], 3, &x.device()));
        "scatter": |x: [3, 4], y: [3, 2]| scatter(x.clone(), y.clone(), Add) * scatter(x, y, Assign);
        "select_assign": |x: [3, 4], y: [3, 2]| select_assign(x.clone(), y.clone(), Add) * select_assign(x, y, Assign);
        "scatter_nd": |x: [3, 4], y: [2, 4]| scatter_nd(x.clone(), y.clone(), Add) * scatter_nd(x, y, Assign);
        "scatter with Mul": |x: [3, 4], y: [3, 2]| scatter(x, y, Mul);
        "scatter with Min or Max": |x: [3, 4], y: [3, 2]| scatter(x.clone(), y.clone(), Min) * scatter(x, y, Max);
        "select_assign with Mul": |x: [3, 4], y: [3, 2]| select_assign(x, y, Mul);
        "select_assign with Min or Max": |x: [3, 4], y: [3, 2]| select_assign(x.clone(), y.clone(), Min) * select_assign(x, y, Max);
        "scatter_nd with Mul": |x: [3, 4], y: [2, 4]| scatter_nd(x, y, Mul);
        "scatter_nd with Min or Max": |x: [3, 4], y: [2, 4]| scatter_nd(x.clone(), y.clone(), Min) * scatter_nd(x, y, Max);
        "one_hot": |x: [3, 4]| x.clone().argmax(1).flatten::<1>(0, 1).one_hot::<2>(4).float() * x;

        "integers": |x: [3, 4]| {
            let (a, b) = (indices([3, 4], 9, &x.device()), x.clone().argmin(1) + 1);
            let mixed = (a.clone() * b.clone() - 7).abs().remainder(b.clone() + 2) + a.clone() / b;
            let bits = a.clone().bitwise_xor_scalar(5).bitwise_and(a.clone().bitwise_left_shift_scalar(1));
            let ordered = a.clone().sort(1).cummax(0).clamp(2, 6) + a.clone().cumsum(1) - a.clone().max_dim(0);
            x * (mixed + bits + ordered + a.clone().sum_dim(1) - a.min().unsqueeze()).float() * 0.1
        };
        "booleans": |x: [3, 4]| {
            let (high, low) = (x.clone().greater_equal_elem(0.2), x.clone().lower_equal_elem(-0.3));
            let any = high.clone().any_dim(1).float() + low.clone().all().float().unsqueeze();
            let odd = x.clone().is_nan().bool_or(x.clone().is_inf()).bool_xor(high.clone()).bool_not();
            let at = indices([3, 4], 4, &x.device());
            let odd = odd.gather(1, at.clone()).scatter(1, at, low.clone(), Add).bool_not();
            x * (odd.bool_and(high.not_equal(low)).float() + any)
        };
        "fused operations off the autodiff graph": |x: [2, 2, 3, 4]| {
            let [q, k, v] = [5, 6, 7].map(|seed| plain([2, 2, 3, 4], seed, &x));
            let attended = attention(q.clone(), k.clone(), v.clone(), None, None, Default::default());
            let normalised = layer_norm(softmax(attended, 3), plain([4], 8, &x), None, 1e-5);
            let activated = leaky_relu(q, 0.1) + hard_sigmoid(k.clone() * 4.0, 0.2, 0.5) + softmin(k, 2);
            let pooled = MaxPool2dConfig::new([1, 2]).with_strides([1, 1]).init().forward(v.pad((1, 0, 0, 0), PadMode::Reflect));
            x * (normalised + activated + pooled)
        };
    }
}
