//! The tests of the benchmark tools.

mod compare;
mod libsvm;
mod published;
