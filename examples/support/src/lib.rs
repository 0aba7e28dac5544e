//! Back-end choice, plots and file output shared by the examples, benchmarks and tests.
