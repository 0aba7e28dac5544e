//! Running f64 totals of `S = AAᵀ` and `G₀ = YAᵀ`.

use burn::tensor::{DType, Element, Tensor};
use burn_nystrom_device::Profile;
use faer::linalg::matmul::{matmul, triangular, triangular::BlockStructure};
use faer::traits::{RealField, math_utils::one};
use faer::{Accum, Mat, MatRef, Par, unzip, zip};

use crate::matrix::{self, Matrix};
use crate::{Error, Result};

/// Rows in one call to faer. With so few, the panels that it works on stay in the L1 cache.
const HOST_DEPTH: usize = 128;
/// A device multiplies `S` in this many strips, each ending at the diagonal.
const STRIPS: usize = 4;
/// Narrower strips are not worth a launch of their own.
const MIN_STRIP: usize = 64;

/// One thread's totals for one kernel.
#[derive(Clone)]
pub(crate) struct Products {
    /// `[landmarks, landmarks]`. Only the lower triangle is kept up.
    gram: Matrix,
    /// `G₀ᵀ`, `[landmarks, outputs]`.
    cross: Matrix,
}

impl Products {
    pub fn zeros(landmarks: usize, outputs: usize) -> Self {
        Self { gram: Mat::zeros(landmarks, landmarks), cross: Mat::zeros(landmarks, outputs) }
    }

    /// Adds a block's products, which are taken in the features' dtype.
    pub fn add(&mut self, features: Tensor<2>, targets: Tensor<2>) -> Result<()> {
        // Many GPUs have no f64, so a cast is made on the side that has it.
        let targets = match targets.dtype() {
            DType::F64 => targets.cast(features.dtype()).to_device(&features.device()),
            _ => targets.to_device(&features.device()).cast(features.dtype()),
        };
        let profile = Profile::of(&features.device());
        match (profile.is_cpu(), features.dtype()) {
            (true, DType::F32) => self.add_on_host::<f32>(features, targets),
            (true, DType::F64) => self.add_on_host::<f64>(features, targets),
            _ => self.add_on_device(&profile, features, targets)?,
        }
        Ok(())
    }

    /// Burn has no symmetric product, so faer's is run on the tensors' own buffers.
    fn add_on_host<T>(&mut self, features: Tensor<2>, targets: Tensor<2>)
    where
        T: Element + RealField + Into<f64>,
    {
        let ([rows, landmarks], outputs) = (features.dims(), self.cross.ncols());
        let buffers = [features.into_data(), targets.into_data()];
        let [features, targets] = buffers.each_ref().map(|data| {
            let values = data.as_slice::<T>().expect("`add` matched the dtype");
            MatRef::from_row_major_slice(values, rows, values.len() / rows)
        });

        let mut gram = Mat::<T>::zeros(landmarks, landmarks);
        let mut cross = Mat::<T>::zeros(landmarks, outputs);
        let (lower, full) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
        for start in (0..rows).step_by(HOST_DEPTH) {
            let [right, targets] =
                [features, targets].map(|it| it.subrows(start, HOST_DEPTH.min(rows - start)));
            let (left, add) = (right.transpose(), Accum::Add);
            triangular::matmul(&mut gram, lower, add, left, full, right, full, one(), Par::Seq);
            matmul(&mut cross, add, left, targets, one(), Par::Seq);
        }

        for column in 0..landmarks {
            let totals = &mut self.gram.col_as_slice_mut(column)[column..];
            for (total, &value) in totals.iter_mut().zip(&gram.col_as_slice(column)[column..]) {
                *total += value.into();
            }
        }
        zip!(&mut self.cross, &cross).for_each(|unzip!(total, value)| *total += (*value).into());
    }

    fn add_on_device(
        &mut self,
        profile: &Profile,
        features: Tensor<2>,
        targets: Tensor<2>,
    ) -> Result<()> {
        let landmarks = self.gram.nrows();
        let height = landmarks.div_ceil(STRIPS).max(MIN_STRIP);
        let height = height.min(profile.rows_in_buffer(landmarks, features.dtype()));
        let mut strips = Vec::new();
        for start in (0..landmarks).step_by(height) {
            let end = landmarks.min(start + height);
            let left = features.clone().narrow(1, start, end - start).transpose();
            strips.push((start, profile.matmul(left, features.clone().narrow(1, 0, end))));
        }
        // Everything is launched before the first read waits for the device.
        self.cross += matrix::from_tensor(profile.matmul(features.transpose(), targets))?;
        for (start, strip) in strips {
            let strip = matrix::from_tensor(strip)?;
            let mut totals = self.gram.submatrix_mut(start, 0, strip.nrows(), strip.ncols());
            totals += strip;
        }
        Ok(())
    }

    pub fn merge(&mut self, other: &Self) {
        self.gram += &other.gram;
        self.cross += &other.cross;
    }

    /// The whole of `S`, and `G₀`.
    pub fn finish(mut self) -> Result<(Matrix, Matrix)> {
        for column in 0..self.gram.ncols() {
            for row in 0..column {
                self.gram[(row, column)] = self.gram[(column, row)];
            }
        }
        if !(self.gram.is_all_finite() && self.cross.is_all_finite()) {
            return Err(Error::Overflow("kernel products"));
        }
        Ok((self.gram, self.cross.transpose().to_owned()))
    }
}
