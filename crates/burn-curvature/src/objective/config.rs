//! The choices behind an [`Objective`](super::Objective).

use burn::config::Config;
use burn::module::ParamGroup;

/// Which curvature matrix the operator multiplies by.
#[derive(Config, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Matrix {
    /// The derivative of the gradient that Burn computes.
    Hessian,
    /// The Hessian without the network's own curvature. It is positive semidefinite if all that
    /// follows the network is convex. [`model_output`](crate::model_output) tells where that ends,
    /// and a loss that leaves it in doubt is refused.
    GaussNewton,
}

/// How products are computed.
#[derive(Config, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// Forward rules over a recording of Burn's backward pass: exact, and batched.
    Exact,
    /// Central differences of Burn's gradient, for a loss that cannot be recorded. A product has a
    /// relative error of 1e-4 to 1e-3 in `f32`, and costs four gradients, since a shorter step
    /// confirms it. Near a kink the step shrinks until two agree to 2%, or the result is
    /// [`Error::NotSmooth`](crate::Error).
    Differences,
}

/// Configuration to create an [`Objective`](super::Objective) with [`init`](Self::init).
#[derive(Config, Debug)]
pub struct ObjectiveConfig {
    /// The curvature matrix.
    #[config(default = "Matrix::Hessian")]
    pub matrix: Matrix,
    /// How products are computed.
    #[config(default = "Method::Exact")]
    pub method: Method,
    /// The trainable parameters that vary. The rest are held at the model's values.
    #[config(default = "ParamGroup::all()")]
    pub group: ParamGroup,
    /// The bytes that tangents may take at once, 1 GiB by default. A block of vectors is cut into
    /// chunks that fit, down to one vector at a time.
    #[config(default = "1 << 30")]
    pub memory_budget: usize,
    /// Fixes the random numbers that the loss draws, such as dropout masks.
    #[config(default = "0")]
    pub seed: u64,
}
