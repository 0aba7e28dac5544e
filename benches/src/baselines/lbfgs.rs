//! Burn's L-BFGS, run without interruption yet observed.

use burn::module::{Module, Param, ParamGroup};
use burn::optim::{GradientsParams, LBFGSConfig, LineSearchFn};
use burn::tensor::Tensor;
use burn_curvature::{Batch, Parameters};

use super::{Observer, Progress};

/// Burn's optimizer sees the trainable weights as one flat parameter, because it would misplace
/// those of a model with frozen tensors. It gets a single `step` call, since each call starts with a
/// gradient that it already has, and the observer sees each evaluation.
pub(super) fn minimize<M: Module, B: Batch>(
    pairs: usize,
    model: M,
    batch: &B,
    loss: impl Fn(&M, B) -> Tensor<1>,
    observer: Observer<'_>,
) -> anyhow::Result<M> {
    let parameters = Parameters::of(&model, &ParamGroup::all())?;
    let mut best = Progress {
        weights: parameters.read(&model),
        loss: f64::INFINITY,
        gradients: 0.0,
        products: 0,
        passes: 0.0,
    };
    let flat = Param::from_tensor(best.weights.clone().autodiff());
    let mut optimizer = LBFGSConfig::new()
        .with_history_size(pairs)
        .with_line_search_fn(LineSearchFn::StrongWolfe)
        .with_max_iter(1 << 30)
        .with_tolerance_grad(0.0)
        .with_tolerance_change(1e-14)
        .init();

    let mut stopped = false;
    optimizer.step(1.0, flat, |flat: Param<Tensor<1>>| {
        let weights = flat.val().without_autodiff();
        let (value, gradient) = if stopped {
            // A perfect point is the only way to make `step` return.
            (f64::MIN, weights.zeros_like())
        } else {
            let model = parameters.write(model.clone(), weights.clone());
            let value = loss(&model, batch.clone());
            let gradients = GradientsParams::from_grads(value.backward(), &model);
            let value: f64 = value.into_scalar();
            best.gradients += 1.0;
            best.passes += 1.0;
            // Within rounding of the lowest loss, the later point is the likelier to be closer.
            if value <= best.loss + 4.0 * f64::from(f32::EPSILON) * best.loss.abs() {
                (best.weights, best.loss) = (weights, value);
            }
            stopped = observer(best.clone()).is_break();
            (value, parameters.gradient(&gradients))
        };
        let mut gradients = GradientsParams::new();
        gradients.register(flat.id, gradient);
        (value, gradients)
    });
    Ok(parameters.write(model, best.weights))
}
