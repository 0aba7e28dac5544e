//! Tests of the short examples.

mod kernel_head;
mod swap;
