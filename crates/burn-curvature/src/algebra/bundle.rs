//! Any number of flat vectors, in as many tensors as the device's buffers call for.

use super::{inner_products, long_matmul, read, upload};
use burn::tensor::{DType, Device, Tensor, TensorData};
use burn_nystrom_device::Profile;
use faer::MatRef;
use std::convert::Infallible;
use std::ops::Range;

/// The rows of a matrix, in pieces that each fit in one buffer. On a CPU there is one piece.
#[derive(Clone, Debug)]
pub struct Bundle {
    /// At least one.
    pieces: Vec<Tensor<2>>,
}

impl From<Tensor<2>> for Bundle {
    fn from(rows: Tensor<2>) -> Self {
        Self { pieces: vec![rows] }
    }
}

impl Bundle {
    /// The rows of each piece of a matrix with this shape, device and dtype.
    pub fn cuts([count, dim]: [usize; 2], (device, dtype): (&Device, DType)) -> Vec<Range<usize>> {
        let height = Profile::of(device).rows_in_buffer(dim, dtype);
        crate::run::even_parts(0..count, count.div_ceil(height).max(1)).collect()
    }

    /// These pieces, one below the other. `None` if there are none.
    pub fn from_pieces(pieces: Vec<Tensor<2>>) -> Option<Self> {
        (!pieces.is_empty()).then_some(Self { pieces })
    }

    /// The matrix of which `piece` makes any range of rows, first to last.
    pub fn build(
        shape: [usize; 2],
        options: (&Device, DType),
        piece: impl FnMut(Range<usize>) -> Tensor<2>,
    ) -> Self {
        Self { pieces: Self::cuts(shape, options).into_iter().map(piece).collect() }
    }

    /// As [`build`](Self::build), where making a piece can fail.
    pub fn try_build<E>(
        shape: [usize; 2],
        options: (&Device, DType),
        piece: impl FnMut(Range<usize>) -> Result<Tensor<2>, E>,
    ) -> Result<Self, E> {
        let pieces = Self::cuts(shape, options).into_iter().map(piece);
        Ok(Self { pieces: pieces.collect::<Result<_, _>>()? })
    }

    /// Uploads a matrix.
    pub fn from_data(data: TensorData, options: (&Device, DType)) -> Self {
        let ([count, dim], dtype) = (data.shape().dims(), data.dtype());
        if Self::cuts([count, dim], options).len() == 1 {
            return Tensor::from_data(data, options).into();
        }
        let (bytes, width) = (data.as_bytes(), dim * dtype.size());
        Self::build([count, dim], options, |rows| {
            let bytes = bytes[rows.start * width..rows.end * width].to_vec();
            Tensor::from_data(TensorData::from_bytes_vec(bytes, [rows.len(), dim], dtype), options)
        })
    }

    /// The whole matrix on the host. Waits for the device.
    pub fn to_data(&self) -> TensorData {
        if let [rows] = &self.pieces[..] {
            return rows.to_data();
        }
        let mut bytes = Vec::new();
        self.pieces.iter().for_each(|piece| bytes.extend_from_slice(piece.to_data().as_bytes()));
        TensorData::from_bytes_vec(bytes, self.dims(), self.dtype())
    }

    /// The elements in row-major order. Waits for the device.
    pub fn read(&self) -> crate::Result<Vec<f64>> {
        let mut values = read(self.pieces[0].clone())?;
        for piece in &self.pieces[1..] {
            values.extend(read(piece.clone())?);
        }
        Ok(values)
    }

    /// The number of rows, and their length.
    pub fn dims(&self) -> [usize; 2] {
        [self.pieces.iter().map(|piece| piece.dims()[0]).sum(), self.pieces[0].dims()[1]]
    }

    /// The device of the rows.
    pub fn device(&self) -> Device {
        self.pieces[0].device()
    }

    /// The type of the rows.
    pub fn dtype(&self) -> DType {
        self.pieces[0].dtype()
    }

    /// The pieces, first to last. There is at least one.
    pub fn pieces(&self) -> &[Tensor<2>] {
        &self.pieces
    }

    /// Each piece, with the rows that it holds.
    pub fn ranges(&self) -> impl Iterator<Item = (Range<usize>, &Tensor<2>)> {
        self.pieces.iter().scan(0, |end, piece| {
            let start = std::mem::replace(end, *end + piece.dims()[0]);
            Some((start..*end, piece))
        })
    }

    /// Some of the rows, as a bundle.
    ///
    /// # Panics
    /// If `rows` holds none of them.
    pub fn narrow(&self, rows: Range<usize>) -> Self {
        let overlap = |(own, piece): (Range<usize>, &Tensor<2>)| {
            let (start, end) = (own.start.max(rows.start), own.end.min(rows.end));
            (start < end).then(|| part(piece, 0, start - own.start..end - own.start))
        };
        Self::from_pieces(self.ranges().filter_map(overlap).collect()).expect("there are such rows")
    }

    /// The row at `index`.
    ///
    /// # Panics
    /// If there is no such row.
    pub fn row(&self, index: usize) -> Tensor<2> {
        self.narrow(index..index + 1).into_tensor()
    }

    /// All the rows as one tensor, which the device may refuse if there are several pieces.
    pub fn into_tensor(self) -> Tensor<2> {
        joined(self.pieces, 0)
    }

    /// These rows, then the `others`.
    pub fn append(mut self, others: Self) -> Self {
        self.pieces.extend(others.pieces);
        let options = (&self.device(), self.dtype());
        Self::build(self.dims(), options, |rows| self.narrow(rows).into_tensor())
    }

    /// Overwrites the row at `index`.
    ///
    /// # Panics
    /// If there is no such row.
    pub fn set_row(mut self, index: usize, row: Tensor<2>) -> Self {
        let found =
            self.ranges().map(|(rows, _)| rows).enumerate().find(|it| it.1.contains(&index));
        let (position, rows) = found.expect("there is such a row");
        let place = [index - rows.start..index - rows.start + 1, 0..row.dims()[1]];
        let piece = self.pieces.remove(position).slice_assign(place, row);
        self.pieces.insert(position, piece);
        self
    }

    /// Applies to each piece a `function` that treats each row by itself.
    pub fn map(self, mut function: impl FnMut(Tensor<2>) -> Tensor<2>) -> Self {
        let Ok(mapped) = self.try_map(|piece| Ok::<_, Infallible>(function(piece)));
        mapped
    }

    /// As [`map`](Self::map), where the `function` can fail.
    pub fn try_map<E>(
        self,
        function: impl FnMut(Tensor<2>) -> Result<Tensor<2>, E>,
    ) -> Result<Self, E> {
        Ok(Self { pieces: self.pieces.into_iter().map(function).collect::<Result<_, _>>()? })
    }

    /// As [`map`](Self::map), where the `function` is told which rows it has.
    pub fn map_rows(self, mut function: impl FnMut(Range<usize>, Tensor<2>) -> Tensor<2>) -> Self {
        let mut end = 0;
        self.map(|piece| {
            let start = end;
            end += piece.dims()[0];
            function(start..end, piece)
        })
    }

    /// The inner product of each of `vectors` with each of these rows.
    pub fn components(&self, vectors: &Tensor<2>) -> Tensor<2> {
        joined(self.pieces.iter().map(|piece| inner_products(vectors, piece)).collect(), 1)
    }

    /// The inner product of each of these rows with each of the `others`.
    pub fn inner_products(&self, others: &Self) -> Self {
        self.clone().map(|piece| others.components(&piece))
    }

    /// `weights` times this matrix, for as many rows of weights as give one piece.
    pub fn weighted(&self, weights: &Tensor<2>) -> Tensor<2> {
        let terms = self.ranges().map(|(rows, it)| long_matmul(part(weights, 1, rows), it.clone()));
        terms.reduce(Tensor::add).expect("there is a piece")
    }

    /// `weights` times this matrix.
    pub fn combine(self, weights: MatRef<'_, f64>) -> Self {
        let (shape, options) = ([weights.nrows(), self.dims()[1]], (&self.device(), self.dtype()));
        Self::build(shape, options, |rows| {
            self.weighted(&upload(weights.subrows(rows.start, rows.len()), &self.pieces[0]))
        })
    }
}

/// A `range` of one axis. On a GPU even a slice of everything may be a copy.
fn part(tensor: &Tensor<2>, axis: usize, range: Range<usize>) -> Tensor<2> {
    let is_whole = range.len() == tensor.dims()[axis];
    if is_whole { tensor.clone() } else { tensor.clone().narrow(axis, range.start, range.len()) }
}

fn joined(mut parts: Vec<Tensor<2>>, axis: usize) -> Tensor<2> {
    if parts.len() == 1 { parts.remove(0) } else { Tensor::cat(parts, axis) }
}
