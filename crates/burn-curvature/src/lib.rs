//! Exact Hessian and Gauss-Newton products for any Burn module.
