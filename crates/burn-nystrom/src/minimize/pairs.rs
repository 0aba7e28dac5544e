//! The L-BFGS correction in matrix form, which reads nothing back from the device.

use burn::tensor::Tensor;
use burn_curvature::algebra;

/// The latest secant pairs (s, y), scaled so that s·y = 1, in a ring.
pub(super) struct Pairs {
    capacity: usize,
    /// How many have been pushed since the ring last started from its first slot.
    pushed: usize,
    ring: Option<Ring>,
}

struct Ring {
    /// S, `[capacity, dim]`.
    steps: Tensor<2>,
    /// Y, `[capacity, dim]`.
    changes: Tensor<2>,
    /// R⁻¹, where Rᵢⱼ = sᵢ·yⱼ if pair i is no newer than pair j, and 0 otherwise. The two loops of
    /// L-BFGS are the triangular solves with R and its transpose.
    inverse: Tensor<2>,
}

impl Pairs {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, pushed: 0, ring: None }
    }

    /// Forgets all but the newest `count` pairs.
    pub fn truncate(&mut self, count: usize) {
        let Some(ring) = self.ring.as_ref().filter(|_| count < self.len()) else { return };
        let pair = |index: usize| {
            let rows = [&ring.steps, &ring.changes];
            Tensor::cat(rows.map(|rows| rows.clone().narrow(0, index % self.capacity, 1)).into(), 0)
        };
        let kept: Vec<_> = (self.pushed - count..self.pushed).map(pair).collect();
        self.pushed = 0;
        kept.into_iter().for_each(|pair| self.push(pair));
    }

    fn len(&self) -> usize {
        self.pushed.min(self.capacity)
    }

    /// Adds the pair whose rows are s and y, in place of the oldest if the ring is full.
    pub fn push(&mut self, pair: Tensor<2>) {
        let (capacity, [_, dim]) = (self.capacity, pair.dims());
        let zeros = |columns| Tensor::zeros([capacity, columns], (&pair.device(), pair.dtype()));
        let Ring { steps, changes, inverse } = self.ring.take().unwrap_or_else(|| Ring {
            steps: zeros(dim),
            changes: zeros(dim),
            inverse: zeros(capacity),
        });
        let slot = self.pushed % capacity;
        self.pushed += 1;
        let len = self.len();

        let change = pair.clone().narrow(0, 1, 1);
        let steps = steps.slice_assign([slot..slot + 1, 0..dim], pair.narrow(0, 0, 1));
        let changes = changes.slice_assign([slot..slot + 1, 0..dim], change.clone());

        // Bordering: R gains the column Sy, so R⁻¹ gains −R⁻¹Sy and a unit row.
        let overlaps = algebra::inner_products(&change, &steps.clone().narrow(0, 0, len));
        let inverse = inverse.slice_fill([0..len, slot..slot + 1], 0.0);
        let column = overlaps.matmul(inverse.clone().slice([0..len, 0..len]).transpose()).neg();
        let unit = algebra::row((0..capacity).map(|i| f64::from(i == slot)).collect(), &column);
        let inverse = inverse
            .slice_assign([0..len, slot..slot + 1], column.reshape([len, 1]))
            .slice_assign([slot..slot + 1, 0..capacity], unit);
        self.ring = Some(Ring { steps, changes, inverse });
    }

    /// The L-BFGS inverse Hessian times `gradient`; `None` without pairs. Its starting matrix is
    /// P·(s·y)/(y·Py) for the newest pair, where `precondition` multiplies by P.
    pub fn solve(
        &self,
        gradient: &Tensor<1>,
        precondition: impl Fn(Tensor<1>) -> Tensor<1>,
    ) -> Option<Tensor<1>> {
        let len = self.len();
        let ring = self.ring.as_ref().filter(|_| len > 0)?;
        let steps = ring.steps.clone().narrow(0, 0, len);
        let changes = ring.changes.clone().narrow(0, 0, len);
        let inverse = ring.inverse.clone().slice([0..len, 0..len]);

        let newest = changes.clone().narrow(0, (self.pushed - 1) % self.capacity, 1).reshape([-1]);
        let curvature = precondition(newest.clone()).dot(newest);

        let gradient = gradient.clone().reshape([1, -1]);
        let first = algebra::inner_products(&gradient, &steps).matmul(inverse.clone().transpose());
        let rest = (gradient - algebra::long_matmul(first.clone(), changes.clone())).reshape([-1]);
        let start = (precondition(rest) / curvature).reshape([1, -1]);
        let second = (first - algebra::inner_products(&start, &changes)).matmul(inverse);
        Some((algebra::long_matmul(second, steps) + start).reshape([-1]))
    }
}
