//! Block-wise Nyström kernel summaries on Burn tensors, and the fits on them.
