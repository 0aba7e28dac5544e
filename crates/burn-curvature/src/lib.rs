//! Exact Hessian and Gauss-Newton products for any Burn module, on any back end.
//!
//! Burn differentiates once. This crate records Burn's own backward pass as a graph and pushes
//! tangents through it; the tangent of the gradient is the Hessian times a vector.
//!
//! ```
//! use burn::nn::loss::{MseLoss, Reduction};
//! use burn::nn::{Linear, LinearConfig};
//! use burn::tensor::{Device, Distribution, Tensor};
//! use burn_curvature::{Objective, Operator, SpectrumConfig};
//!
//! fn loss(model: &Linear, (inputs, targets): (Tensor<2>, Tensor<2>)) -> Tensor<1> {
//!     MseLoss::new().forward(model.forward(inputs).tanh(), targets, Reduction::Mean)
//! }
//!
//! let device = Device::flex().autodiff();
//! let model = LinearConfig::new(4, 2).init(&device);
//! let random = |shape| Tensor::<2>::random(shape, Distribution::Default, &device);
//! let batch = (random([32, 4]), random([32, 2]));
//!
//! let objective = Objective::new(&model, &batch, loss)?;
//! let gradient = objective.evaluate(&objective.weights())?.gradient;
//! let hessian = objective.curvature(&objective.weights())?;
//!
//! assert_eq!(hessian.apply(gradient.unsqueeze())?.dims(), [1, 10]);
//! assert_eq!(hessian.columns(&[0, 7, 9])?.dims(), [3, 10]);
//! assert!(SpectrumConfig::new().eigenpairs(&hessian, 2)?.converged);
//! # Ok::<(), burn_curvature::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | evaluate a loss, its gradient and its curvature | [`Objective`], [`ObjectiveConfig`] |
//! | multiply by the curvature, or read its columns | [`Operator`] |
//! | pass a struct as the batch, or stream a data set | [`batch!`], [`Stream`] |
//! | move between a model and flat vectors | [`Parameters`] |
//! | find top eigenpairs, the trace or the diagonal | [`SpectrumConfig`] |
//! | use derivatives by the input inside a loss | [`InputDerivatives`] |

mod batch;
mod derivatives;
mod error;
mod fields;
mod graph;
mod lower;
mod objective;
mod operator;
mod parameters;
mod raw;
mod record;
mod run;
mod spectrum;

pub use batch::{Batch, BatchMapper, Data, Stream};
pub use derivatives::InputDerivatives;
pub use error::{Error, Result};
pub use objective::{Cost, Curvature, Evaluation, Matrix, Method, Objective, ObjectiveConfig};
pub use operator::Operator;
pub use parameters::{Parameters, Slot};
pub use record::model_output;
pub use spectrum::{Eigenpairs, Estimate, SpectrumConfig};
