//! The common activations without a branch or a call, so that loops over them vectorise.
//!
//! Each is within a few ulps, keeps NaN, and has the right limits at infinity.

use super::number::Number;
use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E};

/// A table of the first coefficients of a series.
macro_rules! coefficients {
    ($count:literal, |$n:ident, $factorial:ident| $coefficient:expr) => {{
        let (mut table, mut index, mut factorial) = ([0.0; $count], 0, 1.0);
        while index < $count {
            let ($n, $factorial) = (index as f64, factorial);
            table[index] = $coefficient;
            index += 1;
            factorial *= index as f64;
        }
        table
    }};
}

/// (eˣ − 1) / x in powers of x.
const EXP: [f64; 13] = coefficients!(13, |n, factorial| 1.0 / (factorial * (n + 1.0)));
/// atanh(x) / x in powers of x².
const ATANH: [f64; 17] = coefficients!(17, |n, _factorial| 1.0 / (2.0 * n + 1.0));
/// erf(x) / x in powers of −x².
const ERF: [f64; 11] =
    coefficients!(11, |n, factorial| FRAC_2_SQRT_PI / (factorial * (2.0 * n + 1.0)));

#[inline(always)]
fn polynomial<T: Number>(x: T, coefficients: &[f64]) -> T {
    let mut sum = T::of(coefficients[coefficients.len() - 1]);
    for &coefficient in coefficients[..coefficients.len() - 1].iter().rev() {
        sum = sum.mul_add(x, T::of(coefficient));
    }
    sum
}

/// Unlike `min`, this keeps NaN.
#[inline(always)]
fn at_most<T: Number>(x: T, limit: T) -> T {
    if x > limit { limit } else { x }
}

/// The whole number nearest to `x · factor`.
#[inline(always)]
fn nearest<T: Number>(x: T, factor: f64) -> T {
    x.mul_add(T::of(factor), T::ROUND) - T::ROUND
}

/// The whole number k and the small p with eˣ = 2ᵏ (1 + p).
#[inline(always)]
fn split_exp<T: Number>(x: T) -> (T, T) {
    let whole = nearest(x, LOG2_E);
    let rest = whole.mul_add(-T::LN_2_REST, whole.mul_add(T::of(-LN_2), x));
    (whole, rest * polynomial(rest, &EXP[..T::EXP_TERMS]))
}

#[inline(always)]
pub(super) fn exp<T: Number>(x: T) -> T {
    let (whole, small) = split_exp(at_most(x, T::EXP_LIMIT));
    // In two factors, the power reaches the subnormal floats and infinity.
    let half = nearest(whole, 0.5);
    let result = (small + T::of(1.0)) * half.power_of_two() * (whole - half).power_of_two();
    if x < -T::EXP_LIMIT { T::of(0.0) } else { result }
}

/// m / (m + 2) with m = e²ˣ − 1, which loses no digits near zero.
#[inline(always)]
pub(super) fn tanh<T: Number>(x: T) -> T {
    let (whole, small) = split_exp(at_most(x.abs(), T::of(20.0)) * T::of(2.0));
    let power = whole.power_of_two();
    let grown = power.mul_add(small, power - T::of(1.0));
    (grown / (grown + T::of(2.0))).copysign(x)
}

#[inline(always)]
pub(super) fn sigmoid<T: Number>(x: T) -> T {
    let decay = exp(-x.abs());
    (if x >= T::of(0.0) { T::of(1.0) } else { decay }) / (decay + T::of(1.0))
}

/// min(x, 0) − ln(1 + d) with d = exp(−|x|), where ln(1 + d) = 2 atanh(d / (2 + d)).
#[inline(always)]
pub(super) fn log_sigmoid<T: Number>(x: T) -> T {
    let decay = exp(-x.abs());
    let twice = decay / decay.mul_add(T::of(0.5), T::of(1.0));
    let series = polynomial(twice * twice * T::of(0.25), &ATANH[..T::ATANH_TERMS]);
    at_most(x, T::of(0.0)) - twice * series
}

/// To the precision of `f32` only: the series below one, and from there formula 7.1.26 of
/// Abramowitz and Stegun.
#[inline(always)]
pub(super) fn erf<T: Number>(x: T) -> T {
    const TAIL: [f64; 5] = [0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429];
    let (one, square) = (T::of(1.0), x * x);
    let t = one / x.abs().mul_add(T::of(0.3275911), one);
    let far = (one - t * polynomial(t, &TAIL) * exp(-square)).copysign(x);
    let near = x * polynomial(-square, &ERF);
    if square < one { near } else { far }
}
