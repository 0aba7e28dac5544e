//! Tests of the short examples.

mod api;
mod kernel_head;
mod loader;
mod swap;
