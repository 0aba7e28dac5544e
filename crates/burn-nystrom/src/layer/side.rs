//! The sketch of one side of a weight matrix.

use burn::tensor::Tensor;
use burn_curvature::algebra;

use crate::Result;
use crate::block::{Axis, Block, Value};
use crate::error::or_panic;
use crate::sketch::{self, Sketch};

/// The damping ρ, as a share of the mean eigenvalue.
const DAMPING: f64 = 1e-5;
/// A sketch that leaves out less than this share of the trace has seen all there is.
const NEGLIGIBLE: f64 = 1e-4;
/// A coordinate whose variance is more than this many times the median one's has larger units.
const SAME_UNITS: f64 = 1e3;

/// A block may always hold this many numbers. A larger one stays within a fraction of its matrix, so
/// that a long, narrow embedding needs no more memory than in Adam.
const ALWAYS_AFFORDABLE: usize = 1 << 17;
/// That fraction for the probes, of which a refresh holds several copies,
const PROBES_SHARE: usize = 16;
/// and for the matrix's components along them.
const COMPONENTS_SHARE: usize = 2;

/// What is known of the covariance C of a gradient's columns (the side of [`Axis::Rows`]), or of its
/// rows. C is a running sum over the gradients G that were measured: of GGᵀ, or of GᵀG.
#[derive(Clone)]
pub(crate) struct Side<B> {
    /// Orthonormal rows Ω, `[size, length]`: the last refresh's eigenvectors, filled up at random.
    pub probes: B,
    /// How much whitening takes off each of them, `[1, size]`, between −1 and 0.
    pub changes: B,
    /// ΩC.
    pub products: B,
    /// The trace of C, `[1, 1]`.
    pub trace: B,
}

/// Where a side lies.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub axis: Axis,
    pub shape: [usize; 2],
    /// The rank that the settings ask for.
    pub rank: usize,
    /// A tensor with the device and dtype of the step.
    pub like: &'a Tensor<2>,
}

impl Place<'_> {
    fn length(self) -> usize {
        self.shape[self.axis as usize]
    }

    /// The number of probes; 0 where there is to be no sketch.
    pub fn size(self) -> usize {
        let (length, elements) = (self.length(), self.shape[0] * self.shape[1]);
        let affordable = |share: usize, width| (elements / share).max(ALWAYS_AFFORDABLE) / width;
        let size = self.rank.min(length).min(affordable(PROBES_SHARE, length));
        size.min(affordable(COMPONENTS_SHARE, elements / length))
    }
}

impl<B: Block> Side<B> {
    /// A side that has measured nothing, and so whitens nothing.
    pub fn new(place: Place<'_>) -> Self {
        Self::from_sketch(&Sketch::default(), 0.0, 0.0, place, 0)
    }

    /// Multiplies this side of `matrix` by (C + ρI)^(−½), scaled so that nothing grows.
    pub fn whiten(&self, matrix: B, axis: Axis) -> B {
        sketch::stretch(matrix, axis, &self.probes, &self.changes)
    }

    /// Adds `weight` times the covariance of `matrix` to C.
    pub fn measure(self, matrix: &B, axis: Axis, weight: B::Value) -> Self {
        let [along, back] = match axis {
            Axis::Rows => [matrix.view(), matrix.transposed()],
            Axis::Columns => [matrix.transposed(), matrix.view()],
        };
        let components = B::product(self.probes.view(), along).map(|it| it * weight.clone());
        let [rows, columns] = matrix.shape();
        let energy = (matrix.mean_square() * weight).times((rows * columns) as f64);
        Self {
            products: self.products.add_product(components.view(), back),
            trace: self.trace.map(|trace| trace + energy.clone()),
            ..self
        }
    }

    /// Factors what was measured, and keeps the share `kept` of C for the next time. Waits for the
    /// device.
    pub fn refresh(self, kept: f64, place: Place<'_>, step: u64) -> Self {
        let [probes, products] = [self.probes, self.products].map(|it| it.into_tensor(place.like));
        let sketch = Sketch::from_products(probes, products).or_else(Sketch::if_not_finite);
        let sketch = or_panic(sketch);
        let trace = if sketch.rank() == 0 { 0.0 } else { self.trace.value().read() };
        Self::from_sketch(&sketch, trace, kept, place, step)
    }

    fn from_sketch(sketch: &Sketch, trace: f64, kept: f64, place: Place<'_>, step: u64) -> Self {
        let (length, size, eigenvalues) = (place.length(), place.size(), sketch.eigenvalues());
        let changes = or_panic(changes(sketch, trace, length));
        let row = |mut values: Vec<f64>, size| {
            values.resize(size, 0.0);
            B::from_tensor(algebra::row(values, place.like))
        };
        let seed = 2 * step + place.axis as u64;
        let probes = or_panic(sketch.completed_basis([size, length], place.like, seed));
        let probes = B::from_tensor(probes).map(Value::flushed);
        let eigenvalues = row(eigenvalues.iter().map(|value| kept * value).collect(), size);
        Self {
            products: probes.clone().scale(Axis::Rows, &eigenvalues),
            probes,
            changes: row(changes, size),
            trace: row(vec![kept * trace], 1),
        }
    }
}

/// What whitening takes off each eigenvector of a `sketch` of a covariance with this `trace`.
fn changes(sketch: &Sketch, trace: f64, length: usize) -> Result<Vec<f64>> {
    let (Some(basis), eigenvalues @ [.., least]) = (sketch.basis(), sketch.eigenvalues()) else {
        return Ok(Vec::new());
    };
    // The directions outside the sketch count as having one eigenvalue, their mean. Where no
    // gradient has pointed, that would be 0, and whitening would blow rounding errors up into
    // steps. Such directions count as the weakest one seen.
    let rest = trace - eigenvalues.iter().sum::<f64>();
    let others = (length - sketch.rank()).max(1) as f64;
    let level = if rest <= NEGLIGIBLE * trace { *least } else { rest / others };
    let damping = DAMPING * trace / length as f64;
    let excesses = excesses(basis, eigenvalues, level + damping)?;
    let factor =
        |(value, excess): (&f64, f64)| (level + damping) / (value.max(level) + damping) / excess;
    Ok(sketch::root_changes(eigenvalues.iter().zip(excesses).map(factor)))
}

/// For each eigenvector, by how much the variance of its coordinates passes [`SAME_UNITS`].
///
/// Whitening gives every direction a step of the same length. On a raw input in the thousands, such
/// a step changes the output a thousand times as much as on the others, and would limit the rate.
fn excesses(basis: &Tensor<2>, eigenvalues: &[f64], floor: f64) -> Result<Vec<f64>> {
    let squares = basis.clone().square();
    let variances = algebra::long_matmul(algebra::row(eigenvalues.into(), basis), squares.clone());
    let variances = algebra::read(variances + floor)?;
    let middle = (variances.len() - 1) / 2;
    let limit = SAME_UNITS * *variances.clone().select_nth_unstable_by(middle, f64::total_cmp).1;
    if variances.iter().all(|variance| *variance <= limit) {
        return Ok(vec![1.0; eigenvalues.len()]);
    }
    let excesses = variances.iter().map(|variance| (variance / limit).max(1.0)).collect();
    Ok(algebra::read(algebra::inner_products(&algebra::row(excesses, basis), &squares))?)
}

impl<B> Side<B> {
    pub fn map<C>(self, convert: impl Fn(B) -> C) -> Side<C> {
        let [probes, changes, products, trace] =
            [self.probes, self.changes, self.products, self.trace].map(convert);
        Side { probes, changes, products, trace }
    }
}
