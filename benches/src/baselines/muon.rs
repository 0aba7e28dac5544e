//! Burn's Muon, set up as its authors advise.

use burn::module::{ParamGroup, ParamId};
use burn::optim::momentum::MomentumConfig;
use burn::optim::{AdamConfig, AdjustLrFn, LearningRate, ModuleOptimizer, Optimizer};
use burn::optim::{Muon, MuonConfig, MuonState};
use burn::tensor::{Device, Tensor};

/// Muon on the `hidden` matrices, and Adam on all else. At a `boost` of 1, Muon's steps are scaled
/// to be as long as Adam's.
pub fn muon(hidden: Vec<ParamId>, momentum: f64, boost: f64) -> ModuleOptimizer {
    let config = MuonConfig::new()
        .with_momentum(MomentumConfig { momentum, dampening: 0.0, nesterov: true })
        .with_adjust_lr_fn(AdjustLrFn::MatchRmsAdamW);
    let adam = AdamConfig::new().with_beta_2(0.99).with_epsilon(1e-8).init();
    adam.with_group(ParamGroup::from_ids(hidden), Flattened { muon: config.build(), boost }, None)
}

/// Burn's Muon refuses a convolution's kernel, so this hands it over as a matrix.
#[derive(Clone)]
struct Flattened {
    muon: Muon,
    boost: f64,
}

impl Optimizer for Flattened {
    type State<const D: usize> = MuonState<2>;

    fn step<const D: usize>(
        &self,
        rate: LearningRate,
        tensor: Tensor<D>,
        gradient: Tensor<D>,
        state: Option<MuonState<2>>,
    ) -> (Tensor<D>, Option<MuonState<2>>) {
        let dims = tensor.dims();
        let [matrix, gradient] = [tensor, gradient].map(|it| it.reshape([dims[0] as i64, -1]));
        let (matrix, state) = self.muon.step(self.boost * rate, matrix, gradient, state);
        (matrix.reshape(dims), state)
    }

    fn to_device<const D: usize>(state: MuonState<2>, device: &Device) -> MuonState<2> {
        Muon::to_device(state, device)
    }
}
