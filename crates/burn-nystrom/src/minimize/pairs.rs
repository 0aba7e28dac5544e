//! The L-BFGS correction in matrix form, which reads nothing back from the device.

use burn::tensor::Tensor;
use burn_curvature::algebra;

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
            // A view would keep the whole ring from being overwritten.
            let copy = |rows: &Tensor<2>| rows.clone().narrow(0, index % self.capacity, 1) * 1.0;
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
        let zeros = |columns| Tensor::full([capacity, columns], 0, (&step.device(), step.dtype()));
        let Ring { steps, changes, inverse } = self.ring.take().unwrap_or_else(|| Ring {
            steps: zeros(dim),
            changes: zeros(dim),
            inverse: zeros(capacity),
        });
        let slot = self.pushed % capacity;
        self.pushed += 1;
        let len = self.len();

        let steps = steps.slice_assign([slot..slot + 1, 0..dim], step);
        let changes = changes.slice_assign([slot..slot + 1, 0..dim], change.clone());

        // Bordering: R gains the column Sy, so R⁻¹ gains −R⁻¹Sy and a unit row.
        let overlaps = algebra::inner_products(&change, &steps.clone().narrow(0, 0, len));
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
        let steps = ring.steps.clone().narrow(0, 0, len);
        let changes = ring.changes.clone().narrow(0, 0, len);
        let inverse = ring.inverse.clone().slice([0..len, 0..len]);

        let newest = changes.clone().narrow(0, (self.pushed - 1) % self.capacity, 1);
        let curvature = algebra::inner_products(&precondition(newest.clone()), &newest);

        // The signs are such that each long sum overwrites a product.
        let gradient = gradient.clone().unsqueeze();
        let first = algebra::inner_products(&algebra::inner_products(&gradient, &steps), &inverse);
        let rest = algebra::long_matmul(first.clone(), changes.clone()) - gradient;
        let start = precondition(rest) / curvature;
        let second = (first + algebra::inner_products(&start, &changes)).neg();
        let second = algebra::long_matmul(second, inverse);
        Some((algebra::long_matmul(second, steps) + start).squeeze_dim(0))
    }
}
