//! Forward-mode differentiation, from graph to graph.
//!
//! A tangent is kept as `scale · factor ⊙ base`, where only `base` depends on the direction.
//! A chain of elementwise operations changes the factor alone, so however long it is, it costs each
//! direction one multiplication.

use super::{Binary, Builder, Id, Op, Real, Unary, Var};
use crate::{Error, Result};
use burn::backend::ir::ScalarIr;
use burn::tensor::IndexingUpdateOp::{Add, Assign};
use std::collections::HashMap;
use std::f64::consts::FRAC_2_SQRT_PI;

/// The tangents of `outputs`, given those of some inputs.
pub(crate) fn push_forward(
    builder: &Builder,
    seeds: &HashMap<Id, Id>,
    outputs: &[Id],
) -> Result<Vec<Id>> {
    let needed = builder.graph().needed_for(outputs);
    // `None` is a zero tangent. A missing rule matters only if its tangent reaches an output.
    let mut tangents: Vec<Result<Option<Tangent>>> = Vec::with_capacity(needed.len());
    for (id, needed) in needed.into_iter().enumerate() {
        let result = builder.var(id);
        tangents.push(match seeds.get(&id) {
            Some(&seed) => Ok(Some(builder.var(seed).into())),
            None if needed && !result.node().is_locally_constant() => {
                let inputs = result.node().inputs.clone();
                let operands = inputs.iter().map(|&input| tangents[input].clone());
                operands.collect::<Result<Vec<_>>>().and_then(|operands| rule(result, &operands))
            }
            None => Ok(None),
        });
    }
    let value = |&id: &Id| Ok(value_or_zero(tangents[id].clone()?, builder.var(id)).id);
    outputs.iter().map(value).collect()
}

#[derive(Clone, Copy)]
struct Tangent<'g> {
    base: Var<'g>,
    factor: Option<Var<'g>>,
    scale: f64,
    /// Applied last, so that a later infinite factor leaves masked elements zero and not NaN.
    mask: Option<Var<'g>>,
}

impl<'g> From<Var<'g>> for Tangent<'g> {
    fn from(base: Var<'g>) -> Self {
        Self { base, factor: None, scale: 1.0, mask: None }
    }
}

impl<'g> Tangent<'g> {
    fn times(self, factor: Var<'g>) -> Self {
        match factor.as_constant() {
            Some(number) => Self { scale: self.scale * number, ..self },
            None => Self { factor: Some(self.factor.map_or(factor, |old| old * factor)), ..self },
        }
    }

    fn plus(self, other: Self) -> Self {
        let multipliers = |t: Self| ([t.factor, t.mask].map(|var| var.map(|var| var.id)), t.scale);
        if self.base.id == other.base.id {
            Self::from(self.base).times(self.coefficient() + other.coefficient())
        } else if multipliers(self) == multipliers(other) {
            Self { base: self.base + other.base, ..self }
        } else {
            (self.value() + other.value()).into()
        }
    }

    /// All that multiplies the base.
    fn coefficient(self) -> Var<'g> {
        zeroed(self.factor.unwrap_or(self.base.compact().filled(1.0)), self.mask) * self.scale
    }

    /// A node for the whole tangent, which may still need broadcasting.
    fn value(self) -> Var<'g> {
        match self.factor {
            Some(_) => self.base * self.coefficient(),
            None => zeroed(self.base, self.mask) * self.scale,
        }
    }

    fn masked(self, mask: Var<'g>) -> Self {
        let mask = Some(mask);
        match self.factor {
            Some(factor) => Self { factor: Some(zeroed(factor, self.mask)), mask, ..self },
            None => Self { base: zeroed(self.base, self.mask), mask, ..self },
        }
    }

    /// Passes the tangent of `primal` through a linear function. A bare scale waits for a factor
    /// that it can join.
    fn through(self, primal: Var<'g>, function: impl FnOnce(Var<'g>) -> Var<'g>) -> Self {
        let waiting = if self.factor.is_some() { 1.0 } else { self.scale };
        let now = if self.factor.is_some() { self } else { Self { scale: 1.0, ..self } };
        Self { scale: waiting, ..function(now.value().expand(&primal.shape())).into() }
    }
}

/// `x` with zeros where a boolean `mask` is set, or a float one is not positive.
fn zeroed<'g>(x: Var<'g>, mask: Option<Var<'g>>) -> Var<'g> {
    mask.map_or(x, |mask| {
        let op = if mask.dtype().is_float() { Op::Gate } else { Op::Fill(ScalarIr::Float(0.0)) };
        x.elementwise(op, &[mask])
    })
}

fn value_or_zero<'g>(tangent: Option<Tangent<'g>>, primal: Var<'g>) -> Var<'g> {
    tangent.map_or_else(|| primal.filled(0.0), |tangent| tangent.value().expand(&primal.shape()))
}

/// The tangent of `result` from those of its operands.
fn rule<'g>(result: Var<'g>, tangents: &[Option<Tangent<'g>>]) -> Result<Option<Tangent<'g>>> {
    if tangents.iter().all(Option::is_none) {
        return Ok(None);
    }
    let (op, shape, x) = (result.op(), result.shape(), result.operand(0));
    let operand = |position| result.operand(position);
    let each = |term: &dyn Fn(usize, Tangent<'g>) -> Tangent<'g>| {
        let terms = tangents.iter().enumerate();
        terms.filter_map(|(at, tangent)| Some(term(at, (*tangent)?))).reduce(Tangent::plus)
    };
    let first = tangents[0];
    Ok(match &op {
        // Elementwise, with a derivative.
        Op::Shift(_) | Op::Expand => first,
        Op::Scale(Real(factor)) => each(&|_, t| t.times(x.filled(*factor))),
        Op::Power(Real(power)) => each(&|_, t| t.times(x.power(power - 1.0) * *power)),
        Op::Unary(Unary::Relu) => each(&|_, t| t.masked(result)),
        Op::Unary(function) => each(&|_, t| t.times(derivative(*function, x, result))),
        Op::Binary(function) => each(&|at, t| t.times(partial(*function, at, result))),

        // Selection.
        Op::Gate | Op::Fill(_) => first.map(|t| t.masked(operand(1))),

        // Bilinear.
        Op::Matmul | Op::Conv(..) => each(&|at, tangent| {
            tangent.through(operand(at), |tangent| {
                let [a, b] = if at == 0 { [tangent, operand(1)] } else { [x, tangent] };
                if op == Op::Matmul { a.matmul(b) } else { a.apply(op.clone(), &[b], &shape) }
            })
        }),

        // Linear in one operand.
        Op::Cast => first.map(|t| t.value().cast(result.dtype()).into()),
        Op::Reshape => each(&|_, t| t.through(x, |t| t.reshape(&shape))),
        Op::Permute(axes) => each(&|_, t| t.through(x, |t| t.permute(axes))),
        Op::Sum(axes) => each(&|_, t| t.through(x, |t| t.sum(axes.clone()))),

        Op::Kernel(kernel) if !kernel.linear => return Err(Error::unsupported(kernel.name)),
        Op::Scatter(_, update) | Op::SelectAssign(_, update) if !matches!(update, Add | Assign) => {
            let name = if matches!(op, Op::Scatter(..)) { "scatter" } else { "select_assign" };
            return Err(Error::unsupported(format!("{name} with {update:?}")));
        }

        // Linear in all float operands together; indices and masks stay as they are.
        Op::Where
        | Op::Slice(_)
        | Op::SliceAssign(_)
        | Op::Cat(_)
        | Op::Gather(_)
        | Op::Scatter(..)
        | Op::Select(_)
        | Op::SelectAssign(..)
        | Op::Kernel(_) => {
            let replace = |(at, tangent): (usize, &Option<Tangent<'g>>)| match operand(at) {
                primal if primal.dtype().is_float() => value_or_zero(*tangent, primal),
                indices => indices,
            };
            let operands: Vec<_> = tangents.iter().enumerate().map(replace).collect();
            Some(result.builder.node(op.clone(), &operands, &shape, result.dtype()).into())
        }

        Op::Input(_) | Op::Full(_) | Op::Hold => None,
    })
}

impl Unary {
    /// The derivative at `x`. Burn's fused backward operations are this times a cotangent.
    pub(crate) fn derivative(self, x: Var) -> Var {
        derivative(self, x, x.unary(self))
    }
}

/// f′(x), where y = f(x).
fn derivative<'g>(function: Unary, x: Var<'g>, y: Var<'g>) -> Var<'g> {
    use Unary::*;
    let one_minus_square = |v: Var<'g>| -(v * v) + 1.0;
    match function {
        Exp => y,
        Log => x.unary(Recip),
        Log1p => (x + 1.0).unary(Recip),
        Sqrt => y.unary(Recip) * 0.5,
        Recip => -(y * y),
        Abs => x.unary(Sign),
        Erf => (-(x * x)).unary(Exp) * FRAC_2_SQRT_PI,
        Sin => x.unary(Cos),
        Cos => -x.unary(Sin),
        Tan => y * y + 1.0,
        Sinh => x.unary(Cosh),
        Cosh => x.unary(Sinh),
        Tanh => one_minus_square(y),
        Asin => one_minus_square(x).power(-0.5),
        Acos => -one_minus_square(x).power(-0.5),
        Atan => (x * x + 1.0).unary(Recip),
        Asinh => (x * x + 1.0).power(-0.5),
        Acosh => (x * x - 1.0).power(-0.5),
        Atanh => one_minus_square(x).unary(Recip),
        Relu => y.unary(Sign),
        Sigmoid => y * (-y + 1.0),
        LogSigmoid => (-x).unary(Sigmoid),
        Sign | Round | Floor | Ceil | Trunc => x.filled(0.0),
    }
}

/// The partial derivative of `result` = f(a, b) by its operand at `position`.
fn partial(function: Binary, position: usize, result: Var) -> Var {
    use Binary::*;
    let (a, b) = (result.operand(0), result.operand(1));
    match (function, position) {
        (Add, _) | (Sub | Rem, 0) => a.filled(1.0),
        (Sub, _) => a.filled(-1.0),
        (Mul, _) => result.operand(1 - position),
        (Div, 0) => b.unary(Unary::Recip),
        (Div, _) => -(result / b),
        (Rem, _) => -(a / b).unary(Unary::Floor),
        (Pow, 0) => b * a.binary(Pow, b - 1.0),
        (Pow, _) => result * a.unary(Unary::Log),
        (Atan2, 0) => b / (a * a + b * b),
        (Atan2, _) => -(a / (a * a + b * b)),
        (Hypot, _) => result.operand(position) / result,
    }
}
