//! Secant memory that is never dropped: the self-scaled Broyden method of Al-Baali (1998).
//!
//! The inverse curvature H is a dense matrix in f64 on the host, since its condition soon passes what
//! f32 can hold. With a step s and a change y of the gradient, scaled so that s·y = 1:
//!
//! ```text
//! H ← (H − Hy·(Hy)ᵀ/h + φ·h·vvᵀ)/τ + ssᵀ        h = yᵀHy,  v = s − Hy/h
//! ```
//!
//! BFGS has φ = τ = 1. Here they follow from h and b = sᵀH⁻¹s, and lengthen H wherever the steps show
//! it to be too short, which BFGS is slow to do.

use burn::tensor::Tensor;
use burn_curvature::algebra::{self, Bundle};
use faer::linalg::matmul::matmul;
use faer::{Accum, Col, ColRef, Mat, MatRef, Par};

use super::meter::Trial;
use crate::Result;

/// The terms that wait to be added to the matrix together, so that a step only reads it.
const PENDING: usize = 48;

/// H = scale · (matrix + Σ weight · term · termᵀ).
pub(super) struct Broyden {
    scale: f64,
    matrix: Mat<f64>,
    terms: Mat<f64>,
    weights: Vec<f64>,
    /// Hg at the current point.
    solution: Col<f64>,
}

impl Broyden {
    /// Starts from H = `scale`·RᵀR for the square `root` R, at a point with this `gradient`.
    pub fn new(root: Bundle, scale: f64, gradient: &Tensor<1>) -> Result<Self> {
        let ([dim, _], values) = (root.dims(), root.read()?);
        let root = MatRef::from_row_major_slice(&values, dim, dim);
        let matrix = root.transpose() * root;
        let solution = &matrix * ColRef::from_slice(&algebra::read(gradient.clone())?) * scale;
        Ok(Self { scale, matrix, terms: Mat::zeros(dim, PENDING), weights: Vec::new(), solution })
    }

    /// −Hg, with the device and dtype of the `gradient`.
    pub fn direction(&self, gradient: &Tensor<1>) -> Tensor<1> {
        let values = self.solution.iter().map(|value| -value).collect();
        algebra::row(values, &gradient.clone().unsqueeze()).squeeze_dim(0)
    }

    /// Moves on to the point of a `trial` along the last direction.
    pub fn learn(&mut self, Trial { point, length, slopes, pair, fetched }: &Trial) -> Result<()> {
        if self.weights.len() + 3 > PENDING {
            self.fold();
        }
        let fetch = || {
            let rows = pair.iter().flat_map(|pair| [pair.step.clone(), pair.change.clone()]);
            algebra::read(Tensor::cat(
                rows.chain([point.gradient.clone().unsqueeze()]).collect(),
                0,
            ))
        };
        let (values, dim) = (fetched.clone().map_or_else(fetch, Ok)?, self.matrix.nrows());
        let vectors = MatRef::from_column_major_slice(&values, dim, values.len() / dim);
        let last = vectors.ncols() - 1;
        // One pass over the matrix serves both y and g.
        let images = &self.matrix * vectors.subcols(last / 2, 1 + last / 2);

        if pair.is_some() {
            let (step, change) = (vectors.col(0), vectors.col(1));
            let image = self.complete(images.col(0), change);
            let h = image.transpose() * change;
            let (phi, tau) = parameters(h, -length * slopes.0 / (slopes.1 - slopes.0), dim);
            if (phi * h / tau).is_finite() && h > 0.0 && tau > 0.0 {
                self.push(&(step - &image / h), phi * h);
                self.push(&image, -h.recip());
                self.scale /= tau;
                self.push(&step.to_owned(), 1.0);
            }
        }
        self.solution = self.complete(images.col(last / 2), vectors.col(last));
        Ok(())
    }

    /// H·`vector`, given its `image` under the matrix alone.
    fn complete(&self, image: ColRef<f64>, vector: ColRef<f64>) -> Col<f64> {
        let terms = self.terms.subcols(0, self.weights.len());
        let shares = ColRef::from_slice(&self.weights).as_diagonal() * (terms.transpose() * vector);
        (image + terms * shares) * self.scale
    }

    /// Adds `weight`·term·termᵀ to H.
    fn push(&mut self, term: &Col<f64>, weight: f64) {
        self.terms.col_mut(self.weights.len()).copy_from(term);
        self.weights.push(weight / self.scale);
    }

    fn fold(&mut self) {
        let terms = self.terms.subcols(0, self.weights.len());
        let weighted = terms * ColRef::from_slice(&self.weights).as_diagonal();
        matmul(&mut self.matrix, Accum::Add, weighted, terms.transpose(), 1.0, Par::Seq);
        self.weights.clear();
        // No update corrects an unsymmetric rounding error, and the scale would blow it up.
        for column in 1..self.matrix.ncols() {
            (0..column).for_each(|row| self.matrix[(row, column)] = self.matrix[(column, row)]);
        }
    }
}

/// φ and τ, from h, b and the dimension.
fn parameters(h: f64, b: f64, dim: usize) -> (f64, f64) {
    let shrink = b.recip().min(1.0);
    let a = h * b - 1.0;
    // Then s and Hy are parallel, and all members of the family agree.
    if a <= 1e-10 || dim == 1 {
        return (1.0, shrink);
    }
    let least = (h * (1.0 - (a / (1.0 + a)).sqrt())).min(1.0);
    let theta = ((1.0 - b) / b).min(least.recip()).max((least - 1.0) / a);
    let sigma = 1.0 + a * theta;
    let root = sigma.powf(-1.0 / (dim - 1) as f64);
    let tau =
        if theta > 0.0 { shrink * root.min(theta.recip()) } else { (shrink * root).min(sigma) };
    ((1.0 - theta) / sigma, tau)
}
