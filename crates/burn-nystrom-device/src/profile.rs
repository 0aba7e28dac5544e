//! What the libraries know of a device.

use burn::tensor::DType;

/// Where a device's operations run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Processor {
    /// On the thread that calls them, so spreading work is up to the caller: Flex and ndarray.
    Caller,
    /// On CPU threads of the back end's own: Burn's `cpu` back end, and LibTorch on a CPU.
    ThreadPool,
    /// Behind a queue, so that reading a result means waiting: a GPU, or a remote device.
    Gpu,
    /// Nowhere yet: Burn's capture device notes them, and they run later under a real profile.
    Recorder,
}

/// A description of a device. [`Profile::of`] finds it.
///
/// The speeds are nominal for each kind of device and never timed, so that a run repeats. Only their
/// ratios matter.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Profile {
    /// Where it computes.
    pub processor: Processor,
    /// The elements of a tensor that stays in one core's cache.
    pub cache_elements: usize,
    /// The bytes beyond which a larger block of work runs no faster.
    pub block_bytes: usize,
    /// The bytes that one tensor can be relied on to hold.
    pub largest_buffer: usize,
    /// The most matrices in one batched product.
    pub most_batches: usize,
    /// The significant bits that a product or a convolution keeps of each f32 operand: 24 of 24, or
    /// 11 in TF32.
    pub product_bits: u32,
    /// The floating-point operations of a matrix product in a second.
    pub flops: f64,
    /// The tensor elements read or written in a second.
    pub elements: f64,
    /// The seconds that it takes to start an operation.
    pub launch_seconds: f64,
    /// The seconds that a round of operations and the read at its end take, however small they are.
    pub round_seconds: f64,
    /// Whether the limits are imposed on a device that does not have them.
    pub(crate) is_simulated: bool,
}

impl Profile {
    /// Flex and ndarray. Its speeds are also those of the libraries' own work on the host.
    pub const CPU: Self = Self {
        processor: Processor::Caller,
        cache_elements: 1 << 17,
        block_bytes: 4 << 20,
        largest_buffer: usize::MAX,
        most_batches: usize::MAX,
        product_bits: f32::MANTISSA_DIGITS,
        flops: 100e9,
        elements: 8e9,
        launch_seconds: 0.512e-6,
        round_seconds: 100e-6,
        is_simulated: false,
    };

    /// A GPU with the limits that WebGPU promises. Burn does not tell an adapter's own.
    pub const GPU: Self = Self {
        processor: Processor::Gpu,
        block_bytes: 128 << 20,
        largest_buffer: 128 << 20,
        most_batches: 65_535,
        flops: 5e12,
        elements: 100e9,
        launch_seconds: 10e-6,
        round_seconds: 1e-3,
        ..Self::CPU
    };

    /// An NVIDIA GPU under CUDA, which multiplies f32 in TF32.
    pub const CUDA: Self = Self { largest_buffer: 1 << 30, product_bits: 11, ..Self::GPU };

    /// The same with another [`largest_buffer`](Self::largest_buffer).
    pub fn with_largest_buffer(self, bytes: usize) -> Self {
        Self { largest_buffer: bytes, ..self }
    }

    /// Whether its tensors lie in main memory, where reading them costs no wait.
    pub fn is_cpu(&self) -> bool {
        matches!(self.processor, Processor::Caller | Processor::ThreadPool)
    }

    /// Whether its operations wait in a queue, and each should be wide enough for many workers.
    pub fn is_gpu(&self) -> bool {
        self.processor == Processor::Gpu
    }

    /// Whether operations run on the thread that calls them.
    pub fn runs_on_caller(&self) -> bool {
        self.processor == Processor::Caller
    }

    /// How many pieces of work are worth running at once.
    pub fn lanes(&self) -> usize {
        if self.runs_on_caller() { rayon::current_num_threads() } else { 1 }
    }

    /// The bytes that a block of work should have at most.
    pub fn largest_block(&self) -> usize {
        self.block_bytes.min(self.largest_buffer)
    }

    /// How many rows of this `length` and `dtype` fit in one buffer; at least one.
    pub fn rows_in_buffer(&self, length: usize, dtype: DType) -> usize {
        (self.largest_buffer / (length.max(1) * dtype.size())).max(1)
    }

    /// The elements that could be passed over in the time that it takes to start an operation.
    pub fn launch_elements(&self) -> usize {
        (self.launch_seconds * self.elements).round() as usize
    }
}
