//! Tests of the MRI example.

mod common;
mod depth;
mod download;
mod folders;
mod images;
mod model;
mod report;
mod runs;
mod splits;
