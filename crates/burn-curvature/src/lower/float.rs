//! Arithmetic, reductions, orderings and activations.

use super::discrete::{Comparison, Ranking};
use super::{EVERY_AXIS, POINTWISE, Results, Site, only};
use crate::graph::{Binary, Op, Source, Unary, Var};
use crate::raw;
use crate::{Error, Result};
use burn::backend::Dispatch as B;
use burn::backend::ir::{
    ActivationOperationIr, BinaryOpIr, FloatOperationIr, NumericOperationIr, ScalarIr, ScalarOpIr,
    TensorIr, UnaryOpIr,
};
use burn::backend::ops::{FloatTensorOps, IntTensorOps};
use std::f64::consts::FRAC_1_SQRT_2;

impl<'g> Site<'g, '_> {
    pub(super) fn numeric(&self, op: &NumericOperationIr) -> Results<'g> {
        use NumericOperationIr::*;
        use Ranking::{Largest, Smallest, Sorted, Top};
        let (shape, dtype) = (self.shape(), self.out.dtype);
        if let Some(result) = (!dtype.is_float()).then(|| self.integer_arithmetic(op)).flatten() {
            return result.into();
        }
        let flat = |input: &TensorIr| self.arg(input).reshape(&[input.shape.num_elements()]);
        let all = |input: &TensorIr| 0..input.shape.num_dims();
        let indices =
            |x: &TensorIr, axis, ranking| self.rank(self.arg(x), axis, ranking, Some(dtype));
        // Every ordering is a gather, so a tangent follows the chosen elements.
        let chosen = |x: Var<'g>, axis, ranking| x.gather(axis, self.rank(x, axis, ranking, None));
        let both = |x: &TensorIr, axis, ranking, indices: &TensorIr| {
            let indices = self.rank(self.arg(x), axis, ranking, Some(indices.dtype));
            Results(self.arg(x).gather(axis, indices), Some(indices))
        };
        let extreme = |comparison| {
            move |a: Var<'g>, b| a.elementwise(Op::Where, &[self.compare(comparison, b, a), b])
        };
        let result = match op {
            Add(op) => self.binary(Binary::Add, op),
            Sub(op) => self.binary(Binary::Sub, op),
            Mul(op) => self.binary(Binary::Mul, op),
            Div(op) => self.binary(Binary::Div, op),
            Rem(op) => self.binary(Binary::Rem, op),
            Powi(op) => self.arg(&op.lhs).binary(Binary::Pow, self.arg(&op.rhs).cast(dtype)),
            AddScalar(op) => self.binary_scalar(Binary::Add, op),
            SubScalar(op) => self.binary_scalar(Binary::Sub, op),
            MulScalar(op) => self.binary_scalar(Binary::Mul, op),
            DivScalar(op) => self.binary_scalar(Binary::Div, op),
            RemScalar(op) => self.binary_scalar(Binary::Rem, op),
            PowiScalar(op) => self.binary_scalar(Binary::Pow, op),
            Neg(op) => -self.arg(&op.input),
            Abs(op) => self.unary(Unary::Abs, op),
            Sign(op) => self.unary(Unary::Sign, op),
            Clamp(op) => self.clamp(self.arg(&op.tensor), Some(op.min), Some(op.max)),
            ClampMin(op) => self.clamp(self.arg(&op.lhs), Some(op.rhs), None),
            ClampMax(op) => self.clamp(self.arg(&op.lhs), None, Some(op.rhs)),

            Full(op) => self.builder.full(op.value, &shape, dtype),
            IntRandom(op) => self.builder.input(Source::Random(op.distribution), &shape, dtype),
            Pad(op) => {
                let (padding, mode) = (op.padding.clone(), op.mode.into());
                let pad = if dtype.is_float() { B::float_pad } else { B::int_pad };
                self.opaque("pad", EVERY_AXIS, [&op.input], move |[x]| pad(x, &padding, mode))
            }

            Sum(op) => self.arg(&op.input).sum(all(&op.input)).reshape(&shape),
            Mean(op) => self.arg(&op.input).mean(all(&op.input)).reshape(&shape),
            SumDim(op) => self.arg(&op.input).sum([op.axis]),
            SumDims(op) => self.arg(&op.input).sum(op.axes.clone()),
            MeanDim(op) => self.arg(&op.input).mean([op.axis]),
            Prod(op) => product(flat(&op.input), 0),
            ProdDim(op) => product(self.arg(&op.input), op.axis),
            CumSum(op) => {
                let axis = op.axis;
                self.linear("cumsum", only(axis), [&op.input], move |[x], _| {
                    B::float_cumsum(x, axis)
                })
            }
            CumProd(op) => scan(self.arg(&op.input), op.axis, |a, b| a * b),
            CumMin(op) => scan(self.arg(&op.input), op.axis, extreme(Comparison::LowerEqual)),
            CumMax(op) => scan(self.arg(&op.input), op.axis, extreme(Comparison::GreaterEqual)),

            Max(op) => chosen(flat(&op.input), 0, Largest),
            Min(op) => chosen(flat(&op.input), 0, Smallest),
            MaxAbs(op) => chosen(flat(&op.input).unary(Unary::Abs), 0, Largest),
            MaxDim(op) => chosen(self.arg(&op.input), op.axis, Largest),
            MinDim(op) => chosen(self.arg(&op.input), op.axis, Smallest),
            MaxAbsDim(op) => chosen(self.arg(&op.input).unary(Unary::Abs), op.axis, Largest),
            TopK(op) => chosen(self.arg(&op.input), op.axis, Top(shape[op.axis])),
            Sort(op) => chosen(self.arg(&op.input), op.dim, Sorted { descending: op.descending }),
            ArgMax(op) => indices(&op.input, op.axis, Largest),
            ArgMin(op) => indices(&op.input, op.axis, Smallest),
            ArgTopK(op) => indices(&op.input, op.axis, Top(shape[op.axis])),
            ArgSort(op) => indices(&op.input, op.dim, Sorted { descending: op.descending }),
            MaxDimWithIndices(op) => return both(&op.tensor, op.dim, Largest, &op.out_indices),
            MinDimWithIndices(op) => return both(&op.tensor, op.dim, Smallest, &op.out_indices),
            TopKWithIndices(op) => return both(&op.tensor, op.dim, Top(op.k), &op.out_indices),
            SortWithIndices(op) => {
                let order = Sorted { descending: op.descending };
                return both(&op.input, op.dim, order, &op.out_indices);
            }

            Greater(op) => self.compare_tensors(Comparison::Greater, op),
            GreaterEqual(op) => self.compare_tensors(Comparison::GreaterEqual, op),
            Lower(op) => self.compare_tensors(Comparison::Lower, op),
            LowerEqual(op) => self.compare_tensors(Comparison::LowerEqual, op),
            GreaterElem(op) => self.compare_scalar(Comparison::Greater, op),
            GreaterEqualElem(op) => self.compare_scalar(Comparison::GreaterEqual, op),
            LowerElem(op) => self.compare_scalar(Comparison::Lower, op),
            LowerEqualElem(op) => self.compare_scalar(Comparison::LowerEqual, op),
        };
        result.into()
    }

    pub(super) fn float(&self, op: &FloatOperationIr) -> Result<Var<'g>> {
        use FloatOperationIr::*;
        let dtype = self.out.dtype;
        Ok(match op {
            Exp(op) => self.unary(Unary::Exp, op),
            Log(op) => self.unary(Unary::Log, op),
            Log1p(op) => self.unary(Unary::Log1p, op),
            Erf(op) => self.unary(Unary::Erf, op),
            Sqrt(op) => self.unary(Unary::Sqrt, op),
            Recip(op) => self.unary(Unary::Recip, op),
            Cos(op) => self.unary(Unary::Cos, op),
            Cosh(op) => self.unary(Unary::Cosh, op),
            Sin(op) => self.unary(Unary::Sin, op),
            Sinh(op) => self.unary(Unary::Sinh, op),
            Tan(op) => self.unary(Unary::Tan, op),
            Tanh(op) => self.unary(Unary::Tanh, op),
            ArcCos(op) => self.unary(Unary::Acos, op),
            ArcCosh(op) => self.unary(Unary::Acosh, op),
            ArcSin(op) => self.unary(Unary::Asin, op),
            ArcSinh(op) => self.unary(Unary::Asinh, op),
            ArcTan(op) => self.unary(Unary::Atan, op),
            ArcTanh(op) => self.unary(Unary::Atanh, op),
            Round(op) => self.unary(Unary::Round, op),
            Floor(op) => self.unary(Unary::Floor, op),
            Ceil(op) => self.unary(Unary::Ceil, op),
            Trunc(op) => self.unary(Unary::Trunc, op),
            ArcTan2(op) => self.binary(Binary::Atan2, op),
            Hypot(op) => self.binary(Binary::Hypot, op),
            Powf(op) => self.binary(Binary::Pow, op),
            PowfScalar(op) => self.binary_scalar(Binary::Pow, op),
            IntoInt(op) => self.arg(&op.input).cast(dtype),
            Matmul(op) => self.arg(&op.lhs).matmul(self.arg(&op.rhs)),
            Cross(op) => {
                let roll = |x: &TensorIr, by: usize| {
                    let x = self.arg(x);
                    Var::cat(&[x.narrow(op.dim, by..3), x.narrow(op.dim, 0..by)], op.dim)
                };
                roll(&op.lhs, 1) * roll(&op.rhs, 2) - roll(&op.lhs, 2) * roll(&op.rhs, 1)
            }
            Random(op) => self.builder.input(Source::Random(op.distribution), &self.shape(), dtype),
            IsNan(op) => self.opaque("is_nan", POINTWISE, [&op.input], move |[x]| {
                B::float_is_nan(x, dtype.into())
            }),
            IsInf(op) => self.opaque("is_inf", POINTWISE, [&op.input], move |[x]| {
                B::float_is_inf(x, dtype.into())
            }),
            GridSample2d(op) => {
                let options = op.options.clone();
                self.opaque("grid_sample_2d", 1..4, [&op.tensor, &op.grid], move |[x, grid]| {
                    B::float_grid_sample_2d(x, grid, options.clone().into())
                })
            }
            Quantize(_) | Dequantize(_) => return Err(Error::Quantized),
        })
    }

    pub(super) fn activation(&self, op: &ActivationOperationIr) -> Var<'g> {
        use ActivationOperationIr::*;
        let leaky = |x: Var<'g>, slope| x.unary(Unary::Relu) - (-x).unary(Unary::Relu) * slope;
        let log_softmax = |x: Var<'g>, axis| {
            let shifted = x - x.gather(axis, self.rank(x, axis, Ranking::Largest, None));
            shifted - shifted.unary(Unary::Exp).sum([axis]).unary(Unary::Log)
        };
        match op {
            Relu(op) => self.unary(Unary::Relu, op),
            Gelu(op) => self.arg(&op.input) * normal_cdf(self.arg(&op.input)),
            Sigmoid(op) => self.unary(Unary::Sigmoid, op),
            LogSigmoid(op) => self.unary(Unary::LogSigmoid, op),
            ReluBackward(op) => self.arg(&op.rhs).elementwise(Op::Gate, &[self.arg(&op.lhs)]),
            GeluBackward(op) => {
                let x = self.arg(&op.lhs);
                let density = Unary::Erf.derivative(x * FRAC_1_SQRT_2) * (0.5 * FRAC_1_SQRT_2);
                (normal_cdf(x) + x * density) * self.arg(&op.rhs)
            }
            LogSigmoidBackward(op) => {
                Unary::LogSigmoid.derivative(self.arg(&op.lhs)) * self.arg(&op.rhs)
            }
            SigmoidBackward(op) => {
                let output = self.arg(&op.lhs);
                output * (-output + 1.0) * self.arg(&op.rhs)
            }
            LeakyRelu(op) => leaky(self.arg(&op.lhs), self.scalar(op.rhs, &op.lhs)),
            PRelu(op) => leaky(self.arg(&op.lhs), self.arg(&op.rhs)),
            HardSigmoid(op) => {
                let line = self.arg(&op.tensor) * op.alpha.elem::<f64>() + op.beta.elem::<f64>();
                self.clamp(line, Some(ScalarIr::Float(0.0)), Some(ScalarIr::Float(1.0)))
            }
            LogSoftmax(op) => log_softmax(self.arg(&op.input), op.axis),
            Softmax(op) => log_softmax(self.arg(&op.input), op.axis).unary(Unary::Exp),
            Softmin(op) => log_softmax(-self.arg(&op.input), op.axis).unary(Unary::Exp),
        }
    }

    fn unary(&self, function: Unary, op: &UnaryOpIr) -> Var<'g> {
        self.arg(&op.input).unary(function)
    }

    fn binary(&self, function: Binary, op: &BinaryOpIr) -> Var<'g> {
        self.arg(&op.lhs).binary(function, self.arg(&op.rhs))
    }

    fn binary_scalar(&self, function: Binary, op: &ScalarOpIr) -> Var<'g> {
        self.arg(&op.lhs).binary(function, self.scalar(op.rhs, &op.lhs))
    }

    fn clamp(&self, x: Var<'g>, low: Option<ScalarIr>, high: Option<ScalarIr>) -> Var<'g> {
        let bounds = [(Comparison::Greater, high), (Comparison::Lower, low)];
        bounds.into_iter().fold(x, |x, (beyond, bound)| {
            bound.map_or(x, |bound| {
                let outside = self.compare(beyond, x, self.scalar(bound, self.out));
                x.elementwise(Op::Fill(bound), &[outside])
            })
        })
    }
}

/// GELU and its derivative are written with this, so that they share the costly `erf`.
fn normal_cdf(x: Var) -> Var {
    ((x * FRAC_1_SQRT_2).unary(Unary::Erf) + 1.0) * 0.5
}

/// The product along an axis, by halving. Unlike a rule that divides, it is right at zeros.
fn product(x: Var, axis: usize) -> Var {
    match x.shape()[axis] {
        0 => x.builder.full(ScalarIr::Float(1.0), &raw::resized(&x.shape(), axis, 1), x.dtype()),
        1 => x,
        length => {
            let half = length / 2;
            let paired = product(x.narrow(axis, 0..half) * x.narrow(axis, half..2 * half), axis);
            if length % 2 == 1 { paired * x.narrow(axis, length - 1..length) } else { paired }
        }
    }
}

/// A running `combine(earlier, later)` along an axis, in logarithmically many steps.
fn scan<'g>(mut x: Var<'g>, axis: usize, combine: impl Fn(Var<'g>, Var<'g>) -> Var<'g>) -> Var<'g> {
    let length = x.shape()[axis];
    let mut reach = 1;
    while reach < length {
        let rest = combine(x.narrow(axis, 0..length - reach), x.narrow(axis, reach..length));
        x = Var::cat(&[x.narrow(axis, 0..reach), rest], axis);
        reach *= 2;
    }
    x
}
