//! Tests of `burn-nystrom-device`.

mod lookup;
mod product;
mod random;
