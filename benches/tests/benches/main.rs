//! The tests of the benchmark tools.

mod benchmark;
mod compare;
mod counts;
mod libsvm;
mod mini_batch;
mod published;
mod table;
