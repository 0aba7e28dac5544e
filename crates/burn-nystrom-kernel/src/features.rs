//! Kernel features of a block of samples.

use burn::module::{Module, Param};
use burn::tensor::{DType, Device, Tensor, TensorCreationOptions, TensorData};
use burn_nystrom_device::Profile;

use crate::error::same_count;
use crate::matrix::{self, Matrix};
use crate::{Kernel, Landmarks, Result, samples};

/// The most that rounding in a squared distance may move a kernel value.
const TOLERANCE: f64 = 1e-4;

/// The map from samples to their kernel values at the landmarks, as a module with nothing to train.
///
/// Put a head after it and train that with any optimizer. Gradients flow to its inputs, and the
/// landmarks are saved in its record.
///
/// ```
/// use burn::tensor::{Device, Tensor};
/// use burn_nystrom_kernel::{FeatureMap, Kernel, Landmarks};
///
/// let device = Device::flex();
/// let landmarks = Landmarks::new(Tensor::from_data([[0.0], [1.0], [2.0]], &device))?;
/// let map = FeatureMap::new(Kernel::Gaussian { beta: 1.0 }, &landmarks, &device)?;
/// assert_eq!(map.forward(Tensor::zeros([5, 1], &device)).dims(), [5, 3]);
/// # Ok::<(), burn_nystrom_kernel::Error>(())
/// ```
#[derive(Module, Debug)]
pub struct FeatureMap {
    /// Taken off samples and landmarks alike, so that a common offset costs distances no digits.
    center: Param<Tensor<2>>,
    /// A row for each landmark `v`. For distances it is `[−2v, 1, ‖v‖²]`, whose product with
    /// `[u, ‖u‖², 1]` is `d²`.
    landmarks: Param<Tensor<2>>,
    #[module(skip)]
    kernel: Kernel,
    /// Whether that product would cancel too many digits, so that differences are squared instead.
    #[module(skip)]
    by_differences: bool,
}

impl FeatureMap {
    /// A map on `&device`, or on `(&device, DType::F64)` for features as exact as f64 allows.
    ///
    /// Its arithmetic is chosen for this kernel, these landmarks and this device, and on a CPU may
    /// be f64 inside. To use another device, make another map.
    pub fn new(
        kernel: Kernel,
        landmarks: &Landmarks,
        options: impl Into<TensorCreationOptions>,
    ) -> Result<Self> {
        kernel.check()?;
        let options = options.into();
        let wanted = options.dtype_or(options.device.settings().float_dtype.into());
        let device = &options.device;

        let mut center = vec![0.0; landmarks.dim()];
        if kernel.uses_distance() {
            center = matrix::column_medians(&landmarks.points);
        }
        if wanted != DType::F64 {
            center.iter_mut().for_each(|value| *value = f64::from(*value as f32));
        }
        let points = matrix::centered(&landmarks.points, &center);
        let squares: Vec<f64> = points.row_iter().map(|row| row.squared_norm_l2()).collect();
        let largest = squares.iter().copied().fold(0.0, f64::max);
        let (dtype, by_differences) = arithmetic(kernel, largest, device, wanted);

        let dim = landmarks.dim();
        let columns = if kernel.uses_distance() { dim + 2 } else { dim };
        let rows = Matrix::from_fn(landmarks.count(), columns, |row, column| match kernel {
            Kernel::Linear | Kernel::Polynomial { .. } => points[(row, column)],
            Kernel::NormalizedLinear => {
                points[(row, column)] / squares[row].sqrt().max(f64::MIN_POSITIVE)
            }
            _ if column < dim => -2.0 * points[(row, column)],
            _ if column == dim => 1.0,
            _ => squares[row],
        });
        let frozen = |data| {
            Param::from_tensor(Tensor::<2>::from_data(data, (device, dtype)))
                .set_require_grad(false)
        };
        let center = frozen(TensorData::new(center, [1, dim]));
        Ok(Self { center, landmarks: frozen(matrix::to_data(&rows)), kernel, by_differences })
    }

    /// A map for tensors like `inputs`.
    pub(crate) fn suiting(
        kernel: Kernel,
        landmarks: &Landmarks,
        inputs: &Tensor<2>,
    ) -> Result<Self> {
        let device = inputs.device().without_autodiff();
        Self::new(kernel, landmarks, (&device, samples::working_dtype(inputs)))
    }

    /// The features `[samples, landmarks]` of `inputs`, `[samples, dim]`, in the inputs' dtype.
    /// Values are not checked: NaN in, or a negative base under a fractional degree, gives NaN.
    ///
    /// # Panics
    /// If the inputs and the landmarks differ in their number of columns.
    pub fn forward(&self, inputs: Tensor<2>) -> Tensor<2> {
        let dtype = inputs.dtype();
        same_count("input columns", self.center.val().dims()[1], inputs.dims()[1])
            .unwrap_or_else(|error| panic!("FeatureMap: {error}"));
        self.kernel.apply(self.pairwise(inputs)).cast(dtype)
    }

    /// Features in the working dtype, refusing inputs outside the kernel's domain.
    pub(crate) fn try_forward(&self, inputs: Tensor<2>) -> Result<Tensor<2>> {
        let pairwise = self.pairwise(inputs);
        self.kernel.check_domain(&pairwise)?;
        Ok(self.kernel.apply(pairwise))
    }

    /// Squared distances or dot products, `[samples, landmarks]`, in the working dtype.
    pub(crate) fn pairwise(&self, inputs: Tensor<2>) -> Tensor<2> {
        let dtype = samples::working_dtype(&inputs);
        let landmarks = self.landmarks.val().transpose();
        // Samples are narrowed only after their scale or offset is taken off.
        let wider = if dtype == DType::F64 { dtype } else { landmarks.dtype() };
        let mut inputs = inputs.cast(wider);
        let squares = |rows: &Tensor<2>| rows.clone().square().sum_dim(1);
        if self.kernel == Kernel::NormalizedLinear {
            // With its largest entry scaled to 1, a row's squares neither overflow nor vanish, and
            // only a zero row meets the floor.
            let largest = inputs.clone().without_autodiff().max_abs_dim(1);
            inputs = inputs / largest.clone().mask_fill(largest.equal_scalar(0.0), 1.0);
            inputs = inputs.clone() / squares(&inputs).clamp_min(0.5).sqrt();
        } else if self.kernel.uses_distance() {
            inputs = (inputs - self.center.val().cast(wider)).cast(landmarks.dtype());
            if self.by_differences {
                return squared_differences(inputs, landmarks.mul_scalar(-0.5)).cast(dtype);
            }
            let squares = squares(&inputs);
            let ones = squares.ones_like();
            inputs = Tensor::cat(vec![inputs, squares, ones], 1);
        }
        Profile::of(&inputs.device()).matmul(inputs.cast(landmarks.dtype()), landmarks).cast(dtype)
    }
}

/// The dtype for distances, and whether to take them by differences.
///
/// `‖u‖² + ‖v‖² − 2u·v` is off by about `ε‖v‖²`, which matters when the kernel is far narrower
/// than the landmarks' spread. The cheap cure is f64, but GPUs lack it or run it slowly.
fn arithmetic(
    kernel: Kernel,
    largest_square: f64,
    device: &Device,
    wanted: DType,
) -> (DType, bool) {
    let suffices = |epsilon: f64| kernel.sensitivity(epsilon * largest_square) <= TOLERANCE;
    if wanted != DType::F64 && suffices(f32::EPSILON.into()) {
        (DType::F32, false)
    } else if wanted == DType::F64
        || Profile::of(device).is_cpu() && device.supports_dtype(DType::F64)
    {
        (DType::F64, !suffices(f64::EPSILON))
    } else {
        (DType::F32, true)
    }
}

/// Squared distances from `rows` to `columns`, one coordinate at a time.
fn squared_differences(rows: Tensor<2>, columns: Tensor<2>) -> Tensor<2> {
    rows.iter_dim(1)
        .zip(columns.iter_dim(0))
        .map(|(sample, landmark)| (sample - landmark).square())
        .reduce(Tensor::add)
        .expect("landmarks have at least one coordinate")
}
