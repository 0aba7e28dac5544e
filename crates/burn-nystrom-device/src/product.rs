//! Products with f32's precision, on a device whose own keep fewer bits.

use burn::backend::ops::FloatTensorOps;
use burn::backend::{Dispatch, DispatchTensor, TensorMetadata};
use burn::tensor::{DType, Device, Tensor, TensorData};

use crate::Profile;

/// The side of the matrices that measure a product, large enough for a GPU's tiled kernels.
const PROBE_SIDE: usize = 128;

impl Profile {
    /// The relative rounding error of Burn's own products in `dtype`, as in a model's forward pass.
    ///
    /// # Panics
    /// If `dtype` is not a float.
    pub fn product_epsilon(&self, dtype: DType) -> f64 {
        let epsilon = dtype.finfo().expect("products are of floats").epsilon;
        if self.rounds(dtype) { (1.0 - f64::from(self.product_bits)).exp2() } else { epsilon }
    }

    /// `left.matmul(right)`, with the precision of their dtype.
    pub fn matmul(&self, left: Tensor<2>, right: Tensor<2>) -> Tensor<2> {
        Tensor::from_dispatch(self.bilinear(left.into_dispatch(), right.into_dispatch(), matmul))
    }

    /// `left.matmul(right)` as the device itself rounds it, also where that is simulated.
    pub fn native_matmul(&self, left: Tensor<2>, right: Tensor<2>) -> Tensor<2> {
        Tensor::from_dispatch(self.native(left.into_dispatch(), right.into_dispatch(), matmul))
    }

    /// The product of the last two axes of tensors of any one rank, with the precision of their dtype.
    ///
    /// # Panics
    /// If it is simulated, and there are more than [`most_batches`](Self::most_batches).
    pub fn batched_matmul(&self, left: DispatchTensor, right: DispatchTensor) -> DispatchTensor {
        let product = self.bilinear(left, right, Dispatch::float_matmul);
        if self.is_simulated {
            let shape = product.shape();
            let batches: usize = shape[..shape.len() - 2].iter().product();
            assert!(batches <= self.most_batches, "a product of {shape:?} has too many batches");
        }
        product
    }

    /// A `product` that is linear in each operand, such as a convolution, with the precision of their
    /// dtype.
    ///
    /// Where the device rounds operands, each is split into a high part that rounding leaves alone
    /// and the rest. Three products of the parts keep twice as many bits as one.
    pub fn bilinear(
        &self,
        left: DispatchTensor,
        right: DispatchTensor,
        product: impl Fn(DispatchTensor, DispatchTensor) -> DispatchTensor,
    ) -> DispatchTensor {
        let native = |left, right| self.native(left, right, &product);
        if !self.rounds(left.dtype()) {
            return native(left, right);
        }
        let [(left, left_rest), (right, right_rest)] = [left, right].map(|whole| {
            let high = self.high_part(whole.clone());
            (high.clone(), Dispatch::float_sub(whole, high))
        });
        let small =
            Dispatch::float_add(native(left.clone(), right_rest), native(left_rest, right.clone()));
        Dispatch::float_add(native(left, right), small)
    }

    /// The significant bits of an f32 operand that survive a product on `device`. Waits for it. One
    /// that cannot be read is taken to use TF32.
    pub fn measure_product_bits(&self, device: &Device) -> u32 {
        let digits = f32::MANTISSA_DIGITS;
        // Row i holds a number of i + 1 significant bits, which the identity should give back.
        let number = |row: usize| 1.0 + 0.5f32.powi((row as u32 % digits) as i32);
        let matrix = |element: &dyn Fn(usize, usize) -> f32| {
            let values = (0..PROBE_SIDE.pow(2)).map(|at| element(at / PROBE_SIDE, at % PROBE_SIDE));
            let data = TensorData::new(values.collect(), [PROBE_SIDE; 2]);
            Tensor::<2>::from_data(data, (device, DType::F32))
        };
        let identity = matrix(&|row, column| f32::from(row == column));
        let product = self.native_matmul(matrix(&|row, _| number(row)), identity);
        product.try_into_vec_as::<f32>().map_or(Self::CUDA.product_bits, |values| {
            let survives = |row: &u32| values[*row as usize * PROBE_SIDE] == number(*row as usize);
            (0..digits).take_while(survives).count() as u32
        })
    }

    /// Stands in for the device's refusal of a `tensor` that is too large, if that is simulated.
    ///
    /// # Panics
    /// If it is simulated, and the tensor passes [`largest_buffer`](Self::largest_buffer).
    pub fn admit(&self, tensor: DispatchTensor) -> DispatchTensor {
        if self.is_simulated {
            let (shape, limit) = (tensor.shape(), self.largest_buffer);
            let bytes = shape.num_elements() * tensor.dtype().size();
            assert!(
                bytes <= limit,
                "a tensor of {shape:?} passes the buffer limit of {limit} bytes"
            );
        }
        tensor
    }

    fn rounds(&self, dtype: DType) -> bool {
        self.product_bits < f32::MANTISSA_DIGITS && dtype == DType::F32
    }

    fn native(
        &self,
        left: DispatchTensor,
        right: DispatchTensor,
        product: impl Fn(DispatchTensor, DispatchTensor) -> DispatchTensor,
    ) -> DispatchTensor {
        if !self.is_simulated {
            return product(left, right);
        }
        let [left, right] = [left, right].map(|operand| match self.rounds(operand.dtype()) {
            true => self.high_part(self.admit(operand)),
            false => self.admit(operand),
        });
        self.admit(product(left, right))
    }

    /// The leading `product_bits` of each element, by Veltkamp's splitting. Its one multiplication is
    /// exact, so a compiler may fuse it with the sums.
    fn high_part(&self, whole: DispatchTensor) -> DispatchTensor {
        let factor = f64::from(f32::MANTISSA_DIGITS - self.product_bits).exp2();
        // Beyond this the shifted value would overflow, and an element keeps more bits.
        let most = f64::from(f32::MAX) / (2.0 * factor);
        let bounded = Dispatch::float_clamp(whole.clone(), (-most).into(), most.into());
        let shifted = Dispatch::float_mul_scalar(bounded, factor.into());
        Dispatch::float_sub(Dispatch::float_add(shifted.clone(), whole), shifted)
    }
}

fn matmul(left: DispatchTensor, right: DispatchTensor) -> DispatchTensor {
    Tensor::<2>::from_dispatch(left).matmul(Tensor::from_dispatch(right)).into_dispatch()
}
