//! Short single-purpose examples.
