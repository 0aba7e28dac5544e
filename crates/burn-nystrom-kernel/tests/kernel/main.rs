//! Tests of `burn-nystrom-kernel`.

mod checks;
mod common;
mod files;
mod fits;
mod labels;
mod landmarks;
mod module;
mod precision;
mod properties;
mod reference;
