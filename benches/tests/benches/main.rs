//! The tests of the benchmark tools.

mod compare;
mod counts;
mod libsvm;
mod mini_batch;
mod published;
mod table;
