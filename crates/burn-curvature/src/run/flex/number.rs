//! The two float types, as the loops need them.

use burn::tensor::Element;
use faer::traits::ComplexField;
use faer::traits::num_traits::Float;
use faer::traits::pulp::bytemuck::Pod;

pub(super) trait Number: Float + ComplexField + Element + Pod {
    /// Adding this rounds to a whole number, and leaves that number in the low bits.
    const ROUND: Self;
    /// What ln 2 exceeds its nearest float by.
    const LN_2_REST: Self;
    /// Beyond this on either side, the exponential is zero or infinite.
    const EXP_LIMIT: Self;
    /// The terms after which the series of eˣ − 1 is exact to rounding, for |x| ≤ ½ ln 2.
    const EXP_TERMS: usize;
    /// Likewise for atanh, up to ⅓.
    const ATANH_TERMS: usize;

    fn of(value: f64) -> Self;

    /// 2 to the power of this whole number, which must give a normal float.
    fn power_of_two(self) -> Self;
}

macro_rules! number {
    ($float:ident, rest: $rest:expr, limit: $limit:expr, exp: $exp:expr, atanh: $atanh:expr) => {
        impl Number for $float {
            const ROUND: Self = (3_u64 << ($float::MANTISSA_DIGITS - 2)) as Self;
            const LN_2_REST: Self = $rest;
            const EXP_LIMIT: Self = $limit;
            const EXP_TERMS: usize = $exp;
            const ATANH_TERMS: usize = $atanh;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn power_of_two(self) -> Self {
                let exponent = (self + Self::ROUND).to_bits() << ($float::MANTISSA_DIGITS - 1);
                Self::from_bits(exponent.wrapping_add(Self::to_bits(1.0)))
            }
        }
    };
}
number!(f32, rest: -1.904_654_3e-9, limit: 105.0, exp: 7, atanh: 8);
number!(f64, rest: 2.319_046_813_846_299_6e-17, limit: 746.0, exp: 13, atanh: 17);
