//! What can go wrong, each with its way out.

/// The result of a fallible call in this crate.
pub type Result<T> = std::result::Result<T, Error>;

const USE_DIFFERENCES: &str =
    "or, if the loss has no dropout, choose `Method::Differences`, which runs it as it is";

/// Why a loss has no curvature, or a product could not be taken.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No parameter in the group requires a gradient.
    #[error(
        "the model has no trainable parameter: create it on an autodiff device \
         (`device.autodiff()`), and check what is frozen and what the group matches"
    )]
    NothingTrainable,

    /// Two trainable parameters have one id and different shapes.
    #[error("`{path}` shares its id with a parameter of another shape; give it an id of its own")]
    TiedShapes {
        /// The second of the two.
        path: String,
    },

    /// The batch or the stream has no rows.
    #[error("the data has no rows")]
    NoData,

    /// A stream yielded an error in the place of a batch.
    #[error("the stream could not load a batch: {message}")]
    Stream {
        /// That error's message.
        message: String,
    },

    /// The loss returned more or less than one number.
    #[error("the loss has {elements} elements; reduce it to one with `mean` or `sum`")]
    NotScalar {
        /// How many it returned.
        elements: usize,
    },

    /// An operation between a trainable parameter and the loss has no derivative rule.
    #[error(
        "`{operation}` has no exact curvature rule; freeze the layers up to it, {USE_DIFFERENCES}"
    )]
    Unsupported {
        /// Burn's name for the operation.
        operation: String,
    },

    /// The loss reads a tensor's value, and a recording has none.
    #[error(
        "the loss reads a tensor's value (`into_scalar`, `into_data`, or a check inside `one_hot` \
         or the Poisson or CTC loss), so it cannot be recorded; make one-hot targets in the \
         batcher and read values after the loss has returned, {USE_DIFFERENCES}"
    )]
    ReadsValue,

    /// The loss uses a tensor that came through neither the model nor the batch.
    #[error(
        "the loss uses a tensor from outside its arguments; pass that tensor in the batch, a \
         second network or a criterion as `Fixed(module)` in the batch, and create new tensors on \
         an argument's `device()`"
    )]
    ForeignTensor,

    /// The loss moves a tensor in a way that a recording cannot follow.
    #[error(
        "the loss calls `to_device` on a computed tensor, towards a device from outside its \
         arguments, or on an input that goes straight into dropout or batch normalisation; move \
         the batch before the loss, {USE_DIFFERENCES}"
    )]
    MovesTensor,

    /// The loss takes a tensor off or onto the autodiff graph.
    #[error(
        "the loss calls `without_autodiff`, `autodiff`, `valid` or `backward`, which cannot be \
         recorded; use `detach` or `InputDerivatives`, {USE_DIFFERENCES}"
    )]
    SwitchesAutodiff,

    /// The model or the batch holds a quantized tensor.
    #[error("quantized tensors cannot be recorded; dequantize them, {USE_DIFFERENCES}")]
    Quantized,

    /// The loss panicked for another reason while it was recorded.
    #[error("the loss panicked while it was being recorded: {message}")]
    Panicked {
        /// The panic's message.
        message: String,
    },

    /// The loss did something else when it was called again with the same arguments.
    #[error(
        "the loss changed between two calls with the same model and batch; take counters, schedules \
         and random numbers out of it"
    )]
    LossChanges,

    /// The Gauss-Newton matrix was asked of a loss that does not show where its network ends, or
    /// whose marks are not there.
    #[error(
        "cannot tell where the network ends and the criterion begins; inside the loss, pass each of \
         the network's outputs or residuals through `model_output`, after the last trainable layer \
         and before the criterion"
    )]
    UnmarkedNetwork,

    /// The network given to [`InputDerivatives`](crate::InputDerivatives) mixes its input's rows.
    #[error(
        "the network mixes the rows of its input along axis {axis} ({operation}), so a row has no \
         derivative of its own; freeze batch normalisation or use a layer norm, and put all that \
         belongs to one point on the input's last axis"
    )]
    MixesRows {
        /// The input's axis.
        axis: usize,
        /// What mixes along it.
        operation: &'static str,
    },

    /// The network given to [`InputDerivatives`](crate::InputDerivatives) detaches some of a
    /// tensor's uses and not others.
    #[error(
        "{tensor} reaches the network's output both through `detach` and around it, which \
         `InputDerivatives` cannot follow; differentiate the two parts apart, and detach the results \
         of one"
    )]
    PartlyDetached {
        /// The input, or a parameter's path.
        tensor: String,
    },

    /// A stream gave another objective, or another sample, in a later pass.
    #[error(
        "the stream's batches change from pass to pass, and the result with them; give the same \
         batches in the same order each time: no shuffling, no augmentation, and one worker"
    )]
    StreamChanges,

    /// Differences were asked for the Gauss-Newton matrix.
    #[error("differences of the gradient give the Hessian only; choose `Matrix::Hessian`")]
    GaussNewtonByDifferences,

    /// Differences were asked of a loss that draws random numbers.
    #[error(
        "the loss gave two values at the same weights, so differences of its gradient are noise; \
         switch dropout off, or make the loss fit to be recorded and choose `Method::Exact`"
    )]
    RandomLoss,

    /// Differences of the gradient depend on their step, however short it is.
    #[error(
        "differences of the gradient do not settle as their step shrinks: the loss has kinks near \
         these weights (ReLU, `abs`, a maximum) or is too steep for its precision; choose \
         `Method::Exact`, smooth activations, scaled inputs or `f64`"
    )]
    NotSmooth,

    /// Eigenpairs were asked of a matrix that is not symmetric.
    #[error(
        "the matrix is not symmetric, so it has no orthonormal eigenvectors; if it is the curvature \
         of a loss with `detach`, compute the detached values beforehand and pass them in the batch"
    )]
    NotSymmetric,

    /// An operator, or a block of its products, has the wrong shape.
    #[error("an operator must be square: expected a matrix of shape {expected:?}, got {actual:?}")]
    NotSquare {
        /// The shape that a square operator has or gives.
        expected: [usize; 2],
        /// The shape found.
        actual: [usize; 2],
    },

    /// A vector's length is not the number of parameters.
    #[error("expected vectors of length {expected}, got {actual}")]
    Length {
        /// The operator's dimension.
        expected: usize,
        /// The length given.
        actual: usize,
    },

    /// An index or a count is out of its range.
    #[error("{name} is {value}, but must be {allowed}")]
    OutOfRange {
        /// What was given.
        name: &'static str,
        /// Its value.
        value: f64,
        /// The values that are valid.
        allowed: String,
    },

    /// A tensor could not be read from its device.
    #[error("could not read from the device: {message}")]
    Device {
        /// The back end's message.
        message: String,
    },

    /// A product held NaN or an infinity.
    #[error("a curvature product is not finite; check the weights and the batch for NaN")]
    NotFinite,
}

impl Error {
    pub(crate) fn unsupported(operation: impl Into<String>) -> Self {
        Self::Unsupported { operation: operation.into() }
    }

    /// `Ok` if `value` lies in `allowed`.
    pub(crate) fn check_range(
        name: &'static str,
        value: usize,
        allowed: std::ops::Range<usize>,
    ) -> Result<()> {
        if allowed.contains(&value) {
            return Ok(());
        }
        let allowed = match allowed.end {
            usize::MAX => format!("at least {}", allowed.start),
            end => format!("at least {} and below {end}", allowed.start),
        };
        Err(Self::OutOfRange { name, value: value as f64, allowed })
    }

    pub(crate) fn check_shape(expected: [usize; 2], actual: [usize; 2]) -> Result<()> {
        if expected == actual { Ok(()) } else { Err(Self::NotSquare { expected, actual }) }
    }

    pub(crate) fn check_length(expected: usize, actual: usize) -> Result<()> {
        if expected == actual { Ok(()) } else { Err(Self::Length { expected, actual }) }
    }
}
