//! Regularized Nyström-Newton optimizers for Burn.
