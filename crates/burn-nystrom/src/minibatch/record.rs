//! The state as Burn's optimizer records hold it.

use std::collections::BTreeMap;
use std::sync::Arc;

use burn::optim::{RecordState, StateSink, StateSource};
use burn::tensor::{Device, Tensor, TensorData};
use burn_curvature::Parameters;

use super::{adaptive::Moments, distance::Distance, layout::Layout, state::State};
use crate::saved::{check_version, damaged};
use crate::{Result, Sketch};

/// The version of the saved state. Any change to the names below or their meaning raises it.
const VERSION: u64 = 1;
const NUMBERS: [&str; 6] =
    ["steps", "sketched", "gradient_norm", "damping", "distance", "progress"];
const ARRAYS: [&str; 7] =
    ["eigenvalues", "basis", "moment_1", "moment_2", "rests", "drift", "origin"];

/// The state of [`Nystrom`](crate::Nystrom): the sketch, the moments, the counters and the model's layout.
#[derive(Clone)]
pub struct NystromState(Place);

#[derive(Clone)]
enum Place {
    Device(Box<State>),
    /// Burn loads records onto the default device, which may be a GPU that the machine lacks. So
    /// a loaded state waits on the host for the first step.
    Host(Record),
}

#[derive(Clone)]
struct Record {
    layout: Arc<Layout>,
    numbers: [f64; NUMBERS.len()],
    arrays: BTreeMap<&'static str, TensorData>,
}

impl From<State> for NystromState {
    fn from(state: State) -> Self {
        Self(Place::Device(Box::new(state)))
    }
}

impl NystromState {
    pub(super) fn layout(&self) -> &Layout {
        match &self.0 {
            Place::Device(state) => &state.layout,
            Place::Host(record) => &record.layout,
        }
    }

    /// Whether it comes from a record and has taken no step since.
    pub(super) fn is_loaded(&self) -> bool {
        matches!(self.0, Place::Host(_))
    }

    /// The state with the device and dtype of `parameters`.
    pub(super) fn on_device(&self, parameters: &Parameters) -> Result<State> {
        match &self.0 {
            Place::Device(state) if is_beside(state, parameters) => Ok((**state).clone()),
            Place::Device(state) => Record::of(state).upload(parameters),
            Place::Host(record) => record.upload(parameters),
        }
    }

    pub(super) fn parse(prefix: &str, source: &mut StateSource) -> Result<Self> {
        check_version(source, prefix, "nystrom_version", VERSION)?;
        let mut text = |name| {
            let bytes = source.take_tensor(prefix, name).ok_or_else(|| damaged(name))?;
            String::from_utf8(bytes.as_bytes().to_vec()).map_err(|_| damaged(name))
        };
        let layout = Arc::new(Layout { tensors: text("tensors")?, trained: text("trained")? });
        let mut numbers = [0.0; NUMBERS.len()];
        for (number, name) in numbers.iter_mut().zip(NUMBERS) {
            let value = source.take_scalar(prefix, name).and_then(|it| f64::try_from(it).ok());
            *number = value.filter(|it| !it.is_nan()).ok_or_else(|| damaged(name))?;
        }
        let arrays =
            ARRAYS.into_iter().filter_map(|it| Some((it, source.take_tensor(prefix, it)?)));
        Ok(Self(Place::Host(Record { layout, numbers, arrays: arrays.collect() })))
    }
}

fn is_beside(state: &State, parameters: &Parameters) -> bool {
    let basis = state.sketch.basis().map(|basis| (basis.device(), basis.dtype()));
    let moment = state.moments.as_ref().map(|it| (it.first.device(), it.first.dtype()));
    basis
        .or(moment)
        .is_none_or(|(device, dtype)| device == *parameters.device() && dtype == parameters.dtype())
}

impl Record {
    fn of(state: &State) -> Self {
        let (sketch, moments, distance) =
            (&state.sketch, state.moments.as_ref(), state.distance.as_ref());
        let numbers = [
            state.steps as f64,
            state.sketched as f64,
            state.gradient_norm,
            state.damping,
            distance.map_or(0.0, |it| it.estimate),
            distance.map_or(0.0, |it| it.progress),
        ];
        let arrays = [
            sketch.basis().map(|_| sketch.eigenvalues().into()),
            sketch.basis().map(Tensor::to_data),
            moments.map(|it| it.first.to_data()),
            moments.map(|it| it.second.to_data()),
            moments.filter(|it| !it.rests.is_empty()).map(|it| {
                it.rests.iter().map(|&rests| rests as u64).collect::<Vec<_>>().as_slice().into()
            }),
            distance.map(|it| it.drift.to_data()),
            distance.map(|it| it.origin.to_data()),
        ];
        let arrays = ARRAYS.into_iter().zip(arrays).filter_map(|(name, data)| Some((name, data?)));
        Self { layout: state.layout.clone(), numbers, arrays: arrays.collect() }
    }

    fn upload(&self, parameters: &Parameters) -> Result<State> {
        let [steps, sketched, gradient_norm, damping, estimate, progress] = self.numbers;
        let vector = |name| self.tensor(name, [parameters.dim()], parameters);
        let eigenvalues = self.arrays.get("eigenvalues").map(TensorData::try_to_vec::<f64>);
        let eigenvalues =
            eigenvalues.unwrap_or(Ok(Vec::new())).map_err(|_| damaged("eigenvalues"))?;
        let basis = self.tensor("basis", [eigenvalues.len(), parameters.dim()], parameters)?;
        let (moments, distance) =
            (vector("moment_1")?.zip(vector("moment_2")?), vector("drift")?.zip(vector("origin")?));
        let rests = self.arrays.get("rests").map_or(Ok(Vec::new()), |data| {
            let rests: Vec<usize> = data.iter::<u64>().map(|rests| rests as usize).collect();
            let fit = rests.len() == parameters.slots().len()
                && rests.iter().all(|&it| it <= steps as usize);
            if fit { Ok(rests) } else { Err(damaged("rests")) }
        })?;
        Ok(State {
            layout: self.layout.clone(),
            steps: steps as usize,
            sketched: sketched as usize,
            gradient_norm,
            damping,
            sketch: Sketch::from_parts(basis, eigenvalues).ok_or_else(|| damaged("basis"))?,
            moments: moments.map(|(first, second)| Moments { first, second, rests }),
            distance: distance.map(|(drift, origin)| Distance {
                estimate,
                progress,
                drift,
                origin,
            }),
        })
    }

    fn tensor<const D: usize>(
        &self,
        name: &str,
        shape: [usize; D],
        parameters: &Parameters,
    ) -> Result<Option<Tensor<D>>> {
        let Some(data) = self.arrays.get(name) else { return Ok(None) };
        if data.shape().as_slice() != shape || !data.dtype().is_float() {
            return Err(damaged(name));
        }
        Ok(Some(Tensor::from_data(data.clone(), (parameters.device(), parameters.dtype()))))
    }
}

impl RecordState for NystromState {
    fn state_flatten(&self, prefix: &str, out: &mut StateSink) {
        let Record { layout, numbers, arrays } = match &self.0 {
            Place::Device(state) => Record::of(state),
            Place::Host(record) => record.clone(),
        };
        out.push_scalar(prefix, "nystrom_version", VERSION.into());
        out.push_tensor(prefix, "tensors", layout.tensors.as_bytes().into());
        out.push_tensor(prefix, "trained", layout.trained.as_bytes().into());
        for (name, number) in NUMBERS.into_iter().zip(numbers) {
            out.push_scalar(prefix, name, number.into());
        }
        for (name, data) in arrays {
            out.push_tensor(prefix, name, data);
        }
    }

    fn state_unflatten(prefix: &str, source: &mut StateSource, _device: &Device) -> Option<Self> {
        Self::parse(prefix, source).ok()
    }
}
