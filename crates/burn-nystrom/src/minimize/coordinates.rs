//! A change of variables w = Tv under which the curvature is of one size in all directions.

use burn::tensor::{DType, Device, Tensor};
use burn_curvature::Operator;

use crate::Sketch;
use crate::block::Axis;
use crate::sketch::{Vectors, root_changes, stretch};

/// T, as a product of symmetric factors. The default is the identity.
#[derive(Clone, Default)]
pub(super) struct Coordinates(Vec<Factor>);

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "there are only a few")]
enum Factor {
    /// One row.
    Diagonal(Tensor<2>),
    Stretch {
        basis: Tensor<2>,
        changes: Tensor<2>,
    },
}

impl Coordinates {
    pub fn is_identity(&self) -> bool {
        self.0.is_empty()
    }

    /// With each new coordinate scaled by its entry in the one row of `scales`.
    pub fn scaled(mut self, scales: Tensor<2>) -> Self {
        self.0.push(Factor::Diagonal(scales));
        self
    }

    /// With each eigenvalue of `sketch` multiplied by its `factor`.
    pub fn stretched(mut self, sketch: &Sketch, factor: impl Fn(f64) -> f64) -> Self {
        let changes = root_changes(sketch.eigenvalues().iter().map(|value| factor(*value)));
        let stretches = sketch.stretches(&changes).into_iter();
        self.0.extend(stretches.map(|[basis, changes]| Factor::Stretch { basis, changes }));
        self
    }

    /// Tv: steps in these coordinates, as steps of the weights.
    pub fn outward(&self, rows: Tensor<2>) -> Tensor<2> {
        self.0.iter().rev().fold(rows, |rows, factor| factor.apply(rows))
    }

    /// Tᵀg: gradients by the weights, as gradients in these coordinates.
    pub fn inward(&self, rows: Tensor<2>) -> Tensor<2> {
        self.0.iter().fold(rows, |rows, factor| factor.apply(rows))
    }

    /// T·`map`·Tᵀ times each of the `gradients`.
    pub fn around(&self, gradients: Tensor<2>, map: impl Fn(Tensor<2>) -> Tensor<2>) -> Tensor<2> {
        self.outward(map(self.inward(gradients)))
    }

    /// TᵀHT for the `curvature` H.
    pub fn view<'a>(&'a self, curvature: &'a dyn Operator) -> View<'a> {
        View { coordinates: self, curvature }
    }
}

impl Factor {
    fn apply(&self, rows: Tensor<2>) -> Tensor<2> {
        match self {
            Self::Diagonal(scales) => rows * scales.clone(),
            Self::Stretch { basis, changes } => stretch(rows, Axis::Columns, basis, changes),
        }
    }
}

pub(super) struct View<'a> {
    coordinates: &'a Coordinates,
    curvature: &'a dyn Operator,
}

impl Operator for View<'_> {
    fn dim(&self) -> usize {
        self.curvature.dim()
    }

    fn device(&self) -> Device {
        self.curvature.device()
    }

    fn dtype(&self) -> DType {
        self.curvature.dtype()
    }

    fn apply(&self, vectors: Tensor<2>) -> burn_curvature::Result<Tensor<2>> {
        Ok(self.coordinates.inward(self.curvature.apply(self.coordinates.outward(vectors))?))
    }

    fn columns(&self, indices: &[usize]) -> burn_curvature::Result<Tensor<2>> {
        if self.coordinates.is_identity() {
            return self.curvature.columns(indices);
        }
        let units = Vectors::Units(indices.into()).rows(self.dim(), (&self.device(), self.dtype()));
        self.apply(units.into_tensor())
    }
}
