//! Keeping the reason why a saved state could not be loaded.

use burn::optim::{DynOptimizer, DynState, LearningRate, StateSink, StateSource};
use burn::tensor::{Device, kind::BridgeTensor};

use super::{Nystrom, NystromState, lock};

/// [`Nystrom`], except that it notes why a state could not be loaded. Burn would drop such a state
/// without a word, and training would start over.
pub(super) struct Strict(pub Nystrom);

impl DynOptimizer for Strict {
    fn step_dyn(
        &self,
        rank: usize,
        lr: LearningRate,
        tensor: BridgeTensor,
        grad: BridgeTensor,
        state: Option<DynState>,
    ) -> (BridgeTensor, Option<DynState>) {
        self.0.step_dyn(rank, lr, tensor, grad, state)
    }

    fn to_device_dyn(&self, state: DynState, _device: &Device) -> DynState {
        state
    }

    fn state_flatten(&self, prefix: &str, state: &DynState, out: &mut StateSink) {
        self.0.state_flatten(prefix, state, out);
    }

    fn state_unflatten(
        &self,
        _rank: usize,
        prefix: &str,
        source: &mut StateSource,
        _device: &Device,
    ) -> Option<DynState> {
        NystromState::parse(prefix, source)
            .map(|state| DynState::create(state, 1))
            .map_err(|error| lock(&self.0.exchange).refusal = Some(error))
            .ok()
    }
}
