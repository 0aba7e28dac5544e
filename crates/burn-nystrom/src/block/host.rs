//! Blocks of f32 in main memory: the buffers of a CPU back end's tensors, worked on in place.
//!
//! Work is cut up by its size alone, so results do not depend on the number of threads.

use burn::tensor::{DType, Device, Tensor, TensorData};
use burn_nystrom_device::Profile;
use faer::linalg::matmul::matmul;
use faer::traits::pulp::Arch;
use faer::{Accum, MatMut, MatRef, Par};
use rayon::prelude::*;

use super::{Axis, Block, Value, View};

/// The elements that one thread takes at a time.
const PIECE: usize = 1 << 16;
/// The partial sums of a vectorised reduction.
const LANES: usize = 32;
/// A product is halved for two threads from this many multiplications on,
const WORTH_THREADS: usize = 1 << 21;
/// unless its halves would be narrower than this.
const NARROWEST: usize = 48;

/// A row-major matrix.
#[derive(Clone)]
pub(crate) struct Host(pub TensorData);

impl Host {
    /// Whether steps on this `device` and in this `dtype` run on such blocks.
    pub fn serves(device: &Device, dtype: DType) -> bool {
        dtype == DType::F32 && Profile::of(device).is_cpu()
    }

    fn values(&self) -> &[f32] {
        self.0.as_slice().expect("a host block holds f32")
    }

    fn values_mut(&mut self) -> &mut [f32] {
        self.0.as_mut_slice().expect("a host block holds f32")
    }

    /// Runs `work` on each piece, which it gets with the index of its first element.
    fn each_piece(mut self, work: impl Fn(usize, &mut [f32]) + Sync) -> Self {
        let values = self.values_mut();
        if values.len() <= PIECE {
            work(0, values);
        } else {
            let pieces = values.par_chunks_mut(PIECE).enumerate();
            pieces.for_each(|(index, piece)| work(index * PIECE, piece));
        }
        self
    }

    fn multiply(mut self, accumulate: Accum, left: View<'_, Self>, right: View<'_, Self>) -> Self {
        let [rows, columns] = self.shape();
        let result = MatMut::from_row_major_slice_mut(self.values_mut(), rows, columns);
        // faer's kernels write column-major results fastest, so this forms the transpose.
        let (left, right) = (right.matrix().transpose(), left.matrix().transpose());
        multiply(result.transpose_mut(), accumulate, left, right);
        self
    }
}

impl<'a> View<'a, Host> {
    fn matrix(&self) -> MatRef<'a, f32> {
        let [rows, columns] = self.block.shape();
        let matrix = MatRef::from_row_major_slice(self.block.values(), rows, columns);
        if self.transposed { matrix.transpose() } else { matrix }
    }
}

fn multiply(result: MatMut<f32>, accumulate: Accum, left: MatRef<f32>, right: MatRef<f32>) {
    let (rows, columns) = result.shape();
    if rows * columns * left.ncols() < WORTH_THREADS || rows.max(columns) < 2 * NARROWEST {
        return matmul(result, accumulate, left, right, 1.0, Par::Seq);
    }
    let (results, lefts, rights) = if rows > columns {
        let half = (rows / 2).next_multiple_of(16);
        (result.split_at_row_mut(half), left.split_at_row(half), (right, right))
    } else {
        (result.split_at_col_mut(columns / 2), (left, left), right.split_at_col(columns / 2))
    };
    rayon::join(
        || multiply(results.0, accumulate, lefts.0, rights.0),
        || multiply(results.1, accumulate, lefts.1, rights.1),
    );
}

fn sum_of_squares(values: &[f32]) -> f64 {
    let (rows, rest) = values.as_chunks::<LANES>();
    let sums = Arch::new().dispatch(
        #[inline(always)]
        || {
            let mut sums = [0.0; LANES];
            for row in rows {
                sums.iter_mut().zip(row).for_each(|(sum, value)| *sum += value * value);
            }
            sums
        },
    );
    sums.into_iter().chain(rest.iter().map(|value| value * value)).map(f64::from).sum()
}

impl Block for Host {
    type Value = f32;

    fn from_tensor(tensor: Tensor<2>) -> Self {
        Self(tensor.into_data())
    }

    fn into_tensor(self, like: &Tensor<2>) -> Tensor<2> {
        Tensor::from_data(self.0, (&like.device(), DType::F32))
    }

    fn from_value(value: f32) -> Self {
        Self(TensorData::new(vec![value], [1, 1]))
    }

    fn gather(values: Vec<f32>, like: &Tensor<2>) -> Tensor<2> {
        let shape = [1, values.len()];
        Self(TensorData::new(values, shape)).into_tensor(like)
    }

    fn value(&self) -> f32 {
        self.values()[0]
    }

    fn shape(&self) -> [usize; 2] {
        self.0.shape().dims()
    }

    fn map(self, formula: impl Fn(f32) -> f32 + Sync) -> Self {
        self.each_piece(|_, piece| {
            Arch::new().dispatch(
                #[inline(always)]
                || piece.iter_mut().for_each(|value| *value = formula(*value)),
            );
        })
    }

    fn zip(self, other: &Self, formula: impl Fn(f32, f32) -> f32 + Sync) -> Self {
        let others = other.values();
        self.each_piece(|first, piece| {
            let pairs = piece.iter_mut().zip(&others[first..]);
            Arch::new().dispatch(
                #[inline(always)]
                || pairs.for_each(|(value, other)| *value = formula(*value, *other)),
            );
        })
    }

    fn mean_square(&self) -> f32 {
        let values = self.values();
        let sum = if values.len() <= PIECE {
            sum_of_squares(values)
        } else {
            values.par_chunks(PIECE).map(sum_of_squares).collect::<Vec<_>>().iter().sum()
        };
        (sum / values.len() as f64) as f32
    }

    fn scale(mut self, axis: Axis, factors: &Self) -> Self {
        let ([_, columns], factors) = (self.shape(), factors.values());
        for (index, row) in self.values_mut().chunks_mut(columns).enumerate() {
            match axis {
                Axis::Rows => row.iter_mut().for_each(|value| *value *= factors[index]),
                Axis::Columns => row.iter_mut().zip(factors).for_each(|(value, it)| *value *= it),
            }
        }
        self
    }

    fn product(left: View<'_, Self>, right: View<'_, Self>) -> Self {
        let shape = [left.matrix().nrows(), right.matrix().ncols()];
        let zeros = TensorData::new(vec![0f32; shape[0] * shape[1]], shape);
        Self(zeros).multiply(Accum::Replace, left, right)
    }

    fn add_product(self, left: View<'_, Self>, right: View<'_, Self>) -> Self {
        self.multiply(Accum::Add, left, right)
    }
}

impl Value for f32 {
    #[inline]
    fn times(self, factor: f64) -> Self {
        self * factor as f32
    }

    #[inline]
    fn plus(self, term: f64) -> Self {
        self + term as f32
    }

    #[inline]
    fn squared(self) -> Self {
        self * self
    }

    #[inline]
    fn root(self) -> Self {
        self.sqrt()
    }

    #[inline]
    fn inverse(self) -> Self {
        self.recip()
    }

    #[inline]
    fn larger(self, other: Self) -> Self {
        self.max(other)
    }

    #[inline]
    fn within(self, low: f64, high: f64) -> Self {
        self.max(low as f32).min(high as f32)
    }

    #[inline]
    fn finiteness(self) -> Self {
        self.is_finite().into()
    }

    #[inline]
    fn unless_negative(self, sign: Self) -> Self {
        if sign < 0.0 { 0.0 } else { self }
    }

    #[inline]
    fn flushed(self) -> Self {
        if self.abs() < 1e-24 { 0.0 } else { self }
    }

    fn read(self) -> f64 {
        self.into()
    }
}
