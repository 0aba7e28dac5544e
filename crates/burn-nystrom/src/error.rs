//! What can go wrong.

/// The result of anything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// Why an optimizer could not go on.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The data could not be read, the loss could not be differentiated, or the device failed.
    #[error(transparent)]
    Curvature(burn_curvature::Error),

    /// A setting is out of range.
    #[error("the setting `{name}` must be {expected}, but is {found}")]
    InvalidSetting {
        /// The setting.
        name: &'static str,
        /// The values that it may take.
        expected: &'static str,
        /// The value that it has.
        found: String,
    },

    /// The sketch would take more memory than [`SketchConfig`](crate::SketchConfig) allows.
    #[error(
        "a sketch of {size} vectors over {dim} parameters needs {needed} bytes, above the budget of \
         {budget}; at most {fits} vectors fit, or raise `memory_budget`"
    )]
    SketchTooLarge {
        /// The number of vectors asked for.
        size: usize,
        /// The number of parameters.
        dim: usize,
        /// The bytes that they need.
        needed: u128,
        /// The bytes allowed.
        budget: usize,
        /// The largest number of vectors within the budget.
        fits: usize,
    },

    /// Measuring the curvature would take more memory than there is to spare.
    #[error(
        "measuring the curvature needs about {needed} bytes, and {room} are free and within \
         `spare_memory` and the sketch's `memory_budget`"
    )]
    NoRoom {
        /// The bytes for a single product.
        needed: usize,
        /// The bytes to spare.
        room: usize,
    },

    /// The trained weights together pass the largest buffer that the device is known to have.
    #[error(
        "measuring the curvature needs all trained weights in one buffer of {needed} bytes, and the \
         device is only known to allow {limit}; if it allows more, set `with_require_curvature(true)`"
    )]
    NoBuffer {
        /// The bytes of the trained weights.
        needed: usize,
        /// The device profile's largest buffer.
        limit: usize,
    },

    /// The program aborts on a panic, and was not told to take the risk of recording its loss.
    #[error(
        "under `panic = \"abort\"` a loss that cannot be recorded would end the program; if yours can, \
         ask for its curvature with `with_method(Method::Exact)`"
    )]
    PanicsAbort,

    /// The named quantity holds a NaN or an infinity.
    #[error("{0} is not finite; check the data and the loss for NaN, overflow or division by zero")]
    NotFinite(&'static str),

    /// A full-batch loss draws random numbers, so there is no one function to minimize.
    #[error(
        "the loss draws random numbers, and a full-batch method would fit one draw; draw them once \
         and pass them in the batch, or train on mini-batches"
    )]
    RandomLoss,

    /// A mini-batch step had no batch on which to measure curvature.
    #[error(
        "the Nyström optimizer has no source of curvature: compute each loss with its \
         `forward`, or train with its `into_learner`"
    )]
    NoCurvature,

    /// A report was asked for before any step.
    #[error("there is no report before the first step")]
    NoStep,

    /// The model is set up for Burn's distributed data-parallel training.
    #[error(
        "distributed data-parallel training is not supported: each replica would sketch its own \
         batch and drift apart, and sharing the sketch needs `all_reduce`, which only Burn's CUDA \
         back end has and which is untested here; use `ExecutionStrategy::MultiDevice`"
    )]
    Distributed,

    /// The optimizer's state does not fit this build, these settings or this model.
    #[error("cannot go on from the optimizer's state: {0}")]
    InvalidState(String),

    /// A state file could not be read or written.
    #[error("could not use the state file {}", path.display())]
    File {
        /// The file.
        path: std::path::PathBuf,
        /// What went wrong.
        source: burn::store::RecordError,
    },
}

impl From<burn_curvature::Error> for Error {
    fn from(error: burn_curvature::Error) -> Self {
        match error {
            burn_curvature::Error::NotFinite => Self::NotFinite("the curvature"),
            other => Self::Curvature(other),
        }
    }
}

/// Refuses the setting `name` unless it is `valid`.
pub(crate) fn require(
    valid: bool,
    name: &'static str,
    expected: &'static str,
    found: impl ToString,
) -> Result<()> {
    if valid {
        return Ok(());
    }
    Err(Error::InvalidSetting { name, expected, found: found.to_string() })
}

/// For Burn's `Optimizer`, whose methods have no way to return an error.
#[track_caller]
pub(crate) fn or_panic<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("LayerNystrom: {error}"),
    }
}
