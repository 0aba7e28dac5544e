//! The L-BFGS correction in matrix form, which reads nothing back from the device.

use burn::tensor::Tensor;
use burn_curvature::algebra::{self, Bundle};

/// A step s and the change y of the gradient along it, each as one row, scaled so that s·y = 1.
pub(super) struct Pair {
    pub step: Tensor<2>,
    pub change: Tensor<2>,
}

impl Pair {
    /// From a `step` and `change` whose inner product is this positive `curvature`.
    pub fn new(step: Tensor<2>, change: Tensor<2>, curvature: f64) -> Self {
        Self { step: step / curvature.sqrt(), change: change / curvature.sqrt() }
    }
}

/// The latest secant pairs, in a ring.
pub(super) struct Pairs {
    capacity: usize,
    /// How many have been pushed since the ring last started from its first slot.
    pushed: usize,
    ring: Option<Ring>,
}

struct Ring {
    /// S, `[capacity, dim]`.
    steps: Bundle,
    /// Y, `[capacity, dim]`.
    changes: Bundle,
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
            // A view would keep the whole ring from being overwritten.
            let copy = |rows: &Bundle| rows.row(index % self.capacity) * 1.0;
            Pair { step: copy(&ring.steps), change: copy(&ring.changes) }
        };
        let kept: Vec<_> = (self.pushed - count..self.pushed).map(pair).collect();
        self.pushed = 0;
        kept.into_iter().for_each(|pair| self.push(pair));
    }

    fn len(&self) -> usize {
        self.pushed.min(self.capacity)
    }

    /// Adds a pair, in place of the oldest if the ring is full.
    pub fn push(&mut self, Pair { step, change }: Pair) {
        let (capacity, [_, dim]) = (self.capacity, step.dims());
        // On Flex, `zeros` writes to all its memory, and `full` leaves it untouched until it is used.
        let options = (&step.device(), step.dtype());
        let zeros = |shape: [usize; 2]| Tensor::full(shape, 0, options);
        let rows = || Bundle::build([capacity, dim], options, |rows| zeros([rows.len(), dim]));
        let Ring { steps, changes, inverse } = self.ring.take().unwrap_or_else(|| Ring {
            steps: rows(),
            changes: rows(),
            inverse: zeros([capacity; 2]),
        });
        let slot = self.pushed % capacity;
        self.pushed += 1;
        let len = self.len();

        let steps = steps.set_row(slot, step);
        let changes = changes.set_row(slot, change.clone());

        // Bordering: R gains the column Sy, so R⁻¹ gains −R⁻¹Sy and a unit row.
        let overlaps = steps.narrow(0..len).components(&change);
        let inverse = inverse.slice_fill([0..len, slot..slot + 1], 0.0);
        let column =
            algebra::inner_products(&overlaps, &inverse.clone().slice([0..len, 0..len])).neg();
        let unit = algebra::row((0..capacity).map(|i| f64::from(i == slot)).collect(), &column);
        let inverse = inverse
            .slice_assign([0..len, slot..slot + 1], column.reshape([len, 1]))
            .slice_assign([slot..slot + 1, 0..capacity], unit);
        self.ring = Some(Ring { steps, changes, inverse });
    }

    /// −Hg, for the `gradient` g and the L-BFGS inverse Hessian H; `None` without pairs. Its starting
    /// matrix is P·(s·y)/(y·Py) for the newest pair, where `precondition` multiplies a row by P.
    pub fn direction(
        &self,
        gradient: &Tensor<1>,
        precondition: impl Fn(Tensor<2>) -> Tensor<2>,
    ) -> Option<Tensor<1>> {
        let len = self.len();
        let ring = self.ring.as_ref().filter(|_| len > 0)?;
        let steps = ring.steps.narrow(0..len);
        let changes = ring.changes.narrow(0..len);
        let inverse = ring.inverse.clone().slice([0..len, 0..len]);

        let newest = changes.row((self.pushed - 1) % self.capacity);
        let curvature = algebra::inner_products(&precondition(newest.clone()), &newest);

        // The signs are such that each long sum overwrites a product.
        let gradient = gradient.clone().unsqueeze();
        let first = algebra::inner_products(&steps.components(&gradient), &inverse);
        let rest = changes.weighted(&first) - gradient;
        let start = precondition(rest) / curvature;
        let second = (first + changes.components(&start)).neg();
        let second = algebra::long_matmul(second, inverse);
        Some((steps.weighted(&second) + start).squeeze_dim(0))
    }
}
