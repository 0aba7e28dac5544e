//! Telling a criterion from the rest of a network, by the functions that it is made of.
//!
//! The criteria known here are powers and norms, exponentials, and logarithms of exponentials or of
//! probabilities, with anything piecewise linear before and between them.

use super::{Binary, Id, Node, Op, Real, Unary};
use burn::tensor::IndexingUpdateOp;

/// What an operation does to those of its operands that vary.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    /// Multiplies each element by a fixed number.
    Scales,
    /// Another piecewise linear function of each element.
    Shifts,
    Moves,
    Adds,
    Curves,
}

impl Action {
    pub fn of(node: &Node, varies: &[bool]) -> Self {
        use {Binary::*, IndexingUpdateOp as Update};
        let is_alone = node.inputs.iter().filter(|&&input| varies[input]).count() == 1;
        match &node.op {
            Op::Scale(_) | Op::Cast | Op::Expand => Self::Scales,
            Op::Binary(Mul) if is_alone => Self::Scales,
            Op::Binary(Div) if !varies[node.inputs[1]] => Self::Scales,
            Op::Shift(_) | Op::Fill(_) | Op::Unary(Unary::Relu | Unary::Abs) => Self::Shifts,
            Op::Binary(Add | Sub) | Op::Where if is_alone => Self::Shifts,
            Op::Binary(Rem) if !varies[node.inputs[1]] => Self::Shifts,
            Op::Reshape | Op::Permute(_) | Op::Slice(_) | Op::SliceAssign(_) => Self::Moves,
            Op::Cat(_) | Op::Gather(_) | Op::Select(_) | Op::Where => Self::Moves,
            Op::Sum(_) | Op::Binary(Add | Sub) => Self::Adds,
            Op::Scatter(_, Update::Add | Update::Assign) => Self::Adds,
            Op::SelectAssign(_, Update::Add | Update::Assign) => Self::Adds,
            Op::Matmul | Op::Conv(..) if is_alone => Self::Adds,
            Op::Kernel(kernel) if kernel.linear => Self::Adds,
            _ => Self::Curves,
        }
    }
}

/// A value as a function of the network's outputs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// Piecewise linear.
    Linear,
    /// A multiple of a power or of a norm, of this degree.
    Power(f64),
    /// A sum of powers of at least this degree, and of a constant. Only a root may follow.
    Powers(f64),
    /// A sum of exponentials.
    Exponentials,
    /// A sigmoid or a softmax, which is an activation unless a logarithm follows.
    Probability,
    /// Terms of a loss. Nothing curved may follow.
    Complete,
}

/// A value inside a criterion.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub form: Form,
    /// The earliest node that this is an elementwise function of. It tells a square from a product.
    pub root: Id,
}

impl Part {
    /// The result of the node `id` on its varying `operands`, if a known criterion does that.
    pub fn after(id: Id, op: &Op, action: Action, operands: &[Self]) -> Option<Self> {
        use Form::*;
        let mut forms = operands.iter().map(|operand| operand.form);
        let (Self { form, root }, fresh) = (operands[0], |form| Self { form, root: id });
        match action {
            Action::Scales => Some(operands[0]),
            // The distance of an activation from a target.
            Action::Shifts if *op == Op::Unary(Unary::Abs) && form != Linear => None,
            Action::Shifts => Some(Self { form: form.shifted(), root }),
            Action::Moves if operands.len() == 1 => Some(fresh(form)),
            Action::Adds if form == Probability => None,
            Action::Moves | Action::Adds => forms.try_fold(form, Form::beside).map(fresh),
            Action::Curves => {
                let is_square = operands.iter().all(|operand| operand.root == root);
                let form = curved(op, &forms.collect::<Vec<_>>(), is_square)?;
                let is_power = matches!(op, Op::Binary(Binary::Mul));
                Some(if is_power { Self { form, root } } else { fresh(form) })
            }
        }
    }
}

impl Form {
    fn shifted(self) -> Self {
        if let Self::Power(degree) = self { Self::Powers(degree) } else { self }
    }

    /// The form of a value that holds both.
    fn beside(self, other: Self) -> Option<Self> {
        match (self.shifted(), other.shifted()) {
            (Self::Powers(first), Self::Powers(second)) => Some(Self::Powers(first.min(second))),
            (first, second) if first == second => Some(first),
            (Self::Probability, _) | (_, Self::Probability) => None,
            _ => Some(Self::Complete),
        }
    }

    fn degree(self) -> Option<f64> {
        match self {
            Self::Linear => Some(1.0),
            Self::Power(degree) => Some(degree),
            _ => None,
        }
    }

    fn raised(self, exponent: f64) -> Option<Self> {
        let degree = match self {
            Self::Powers(degree) if exponent < 1.0 => degree,
            _ => self.degree()?,
        };
        // An exponent such as ⅓ may have been rounded to `f32`.
        (degree * exponent > 1.0 - 1e-6).then_some(Self::Power(degree * exponent))
    }
}

fn curved(op: &Op, operands: &[Form], is_square: bool) -> Option<Form> {
    use {Form::*, Unary::*};
    match (op, operands) {
        (Op::Binary(Binary::Mul), [a, b]) if is_square => Some(Power(a.degree()? + b.degree()?)),
        (Op::Power(Real(exponent)), [base]) => base.raised(*exponent),
        (Op::Unary(Sqrt), [base]) => base.raised(0.5),
        (Op::Binary(Binary::Hypot), [Linear] | [Linear, Linear]) => Some(Power(1.0)),
        (Op::Unary(Exp | Cosh), [Linear]) => Some(Exponentials),
        (Op::Unary(Sigmoid), [Linear]) => Some(Probability),
        (Op::Unary(Recip) | Op::Binary(Binary::Div), [Exponentials]) => Some(Probability),
        (Op::Binary(Binary::Div), [Exponentials, Exponentials]) => Some(Probability),
        (Op::Unary(Log | Log1p), [Exponentials | Probability]) => Some(Complete),
        (Op::Unary(LogSigmoid), [Linear]) => Some(Complete),
        _ => None,
    }
}
