//! One elementwise operation on one tile.

use super::functions::{erf, exp, log_sigmoid, sigmoid, tanh};
use super::number::Number;
use super::vectorised;
use crate::graph::{Binary, Op, Real, Unary};
use burn::tensor::DType;

pub(super) const MOST_OPERANDS: usize = 3;

/// Makes the test for an operation and its loop from one line each. A line names the operands.
macro_rules! operations {
    ($T:ident; $(
        $op:pat $(, only $dtype:ident)? => |$($x:ident),+| $value:expr $(, $c:ident = $constant:expr)?;
    )*) => {
        /// Whether an operation with a result of this type can be a term of a formula.
        #[allow(unused_variables)]
        pub(crate) fn has_loop(op: &Op, dtype: DType) -> bool {
            match *op {
                $($op => matches!(dtype, DType::F32 | DType::F64) $(&& dtype == DType::$dtype)?,)*
                _ => false,
            }
        }

        /// Fills `result` from operands of its length. A mask is one where it is set, else zero.
        pub(super) fn run<$T: Number>(op: &Op, operands: [&[$T]; MOST_OPERANDS], result: &mut [$T]) {
            match *op {
                $($op => {
                    let [$($x,)+ ..] = operands;
                    $(let $c = $T::of($constant);)?
                    vectorised(
                        #[inline(always)]
                        move || {
                            $(let $x = &$x[..result.len()];)+
                            for index in 0..result.len() {
                                $(let $x = $x[index];)+
                                result[index] = $value;
                            }
                        },
                    )
                })*
                _ => unreachable!("it has no loop"),
            }
        }
    };
}

operations! { T;
    Op::Binary(Binary::Add) => |x, y| x + y;
    Op::Binary(Binary::Sub) => |x, y| x - y;
    Op::Binary(Binary::Mul) => |x, y| x * y;
    Op::Binary(Binary::Div) => |x, y| x / y;
    Op::Scale(Real(factor)) => |x| x * c, c = factor;
    Op::Shift(Real(term)) => |x| x + c, c = term;
    // As in Burn, a gate of NaN is open, and NaN has the sign zero.
    Op::Gate => |x, gate| if gate <= T::zero() { T::zero() } else { x };
    Op::Fill(value) => |x, mask| if mask == T::zero() { x } else { c }, c = value.elem();
    Op::Where => |x, mask, y| if mask == T::zero() { x } else { y };
    Op::Unary(Unary::Relu) => |x| if x <= T::zero() { T::zero() } else { x };
    Op::Unary(Unary::Sign) => |x| if x.abs() > T::zero() { T::one().copysign(x) } else { T::zero() };
    Op::Unary(Unary::Abs) => |x| x.abs();
    Op::Unary(Unary::Sqrt) => |x| x.sqrt();
    Op::Unary(Unary::Recip) => |x| T::one() / x;
    Op::Unary(Unary::Exp) => |x| exp(x);
    Op::Unary(Unary::Tanh) => |x| tanh(x);
    Op::Unary(Unary::Sigmoid) => |x| sigmoid(x);
    Op::Unary(Unary::LogSigmoid) => |x| log_sigmoid(x);
    Op::Unary(Unary::Erf), only F32 => |x| erf(x);
}
