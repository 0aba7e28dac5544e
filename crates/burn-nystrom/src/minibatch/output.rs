//! What a loss function may return.

use burn::tensor::Tensor;

/// What a loss function returns: the loss, alone or with whatever else the loop needs.
///
/// It is implemented for `Tensor<1>`, for tuples that start with the loss and, under the `train`
/// feature, for Burn's `ClassificationOutput`, `RegressionOutput` and their like.
#[diagnostic::on_unimplemented(
    message = "a loss function cannot return `{Self}`",
    note = "return the loss as a `Tensor<1>` or first in a tuple, or implement `HasLoss`"
)]
pub trait HasLoss {
    /// The loss, of one element.
    fn loss(&self) -> Tensor<1>;
}

impl HasLoss for Tensor<1> {
    fn loss(&self) -> Tensor<1> {
        self.clone()
    }
}

macro_rules! tuples {
    ($(($($other:ident),+))*) => {$(
        impl<L: HasLoss, $($other),+> HasLoss for (L, $($other),+) {
            fn loss(&self) -> Tensor<1> {
                self.0.loss()
            }
        }
    )*};
}
tuples!((A)(A, B)(A, B, C)(A, B, C, D));

#[cfg(feature = "train")]
macro_rules! outputs {
    ($($output:ident),*) => {$(
        impl HasLoss for burn::train::$output {
            fn loss(&self) -> Tensor<1> {
                self.loss.clone()
            }
        }
    )*};
}
#[cfg(feature = "train")]
outputs!(ClassificationOutput, MultiLabelClassificationOutput, RegressionOutput, SequenceOutput);
