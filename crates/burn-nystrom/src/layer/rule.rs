//! One step on one tensor. [`LayerNystrom`](super::LayerNystrom) gives the formula.

use burn::tensor::Tensor;

use super::LayerNystromConfig;
use super::side::{Place, Side};
use crate::block::{Axis, Block, Value};

/// Each of the first steps refreshes the sketches, since the gradients change fast there.
const EARLY_STEPS: u64 = 10;
/// The share of the covariance that a refresh keeps, in the early steps and later.
const KEPT: [f64; 2] = [0.5, 0.8];
/// One gradient in this many is measured.
const MEASURE_INTERVAL: u64 = 4;
/// A step moves no weight by more than this many times the rate, which is about Adam's own bound.
const LONGEST_MOVE: f64 = 4.0;
/// A matrix that starts with a larger root mean square, as an embedding does, has its rate raised in
/// proportion,
const ORDINARY_SIZE: f64 = 0.3;
/// by this factor at most.
const LARGEST_GAIN: f64 = 4.0;
/// Keeps a quotient of zeros at zero.
const TINY: f64 = 1e-30;
/// Below this, a root mean square cannot be trusted: its squares underflow in f32.
const LEAST_SIZE: f64 = 1e-18;

const AXES: [Axis; 2] = [Axis::Rows, Axis::Columns];

/// What a tensor's steps remember. Its single numbers are 1×1 blocks, so that they can stay on the
/// device and yet skip a gradient that is not finite.
#[derive(Clone)]
pub(super) struct State<B> {
    /// The clock of the measurements and refreshes.
    pub steps: u64,
    /// The running mean of the gradient.
    pub first: B,
    /// That of its square: for each element of a vector, and as one number for a matrix.
    pub second: B,
    /// The largest `second` so far, under AMSGrad.
    pub peak: Option<B>,
    /// The total weight of the terms in `first` and in `second`, which rises from 0 to 1.
    pub totals: [B; 2],
    /// The factor on the rate.
    pub gain: B,
    /// By [`Axis`].
    pub sides: [Option<Side<B>>; 2],
}

/// The rule for one tensor at one step.
pub(super) struct Rule<'a> {
    pub config: &'a LayerNystromConfig,
    pub rate: f64,
    /// Whether the tensor takes Adam's step.
    pub is_vector: bool,
    /// Whether a value can be read without waiting for a device.
    pub reads_are_free: bool,
    /// A 1×1 zero with the device and dtype of the step.
    pub zero: Tensor<2>,
}

impl Rule<'_> {
    /// The state before the first step from `weights`.
    pub fn start<B: Block>(&self, weights: &B) -> State<B> {
        let options = (&self.zero.device(), self.zero.dtype());
        let zeros = |shape| B::from_tensor(Tensor::zeros(shape, options));
        let number = zeros([1, 1]);
        let (second, gain) = if self.is_vector {
            (zeros(weights.shape()), number.value().plus(1.0))
        } else {
            let size = weights.mean_square().root().times(ORDINARY_SIZE.recip());
            (number.clone(), size.within(1.0, LARGEST_GAIN))
        };
        State {
            steps: 0,
            first: zeros(weights.shape()),
            second,
            peak: None,
            totals: [number.clone(), number],
            gain: B::from_value(gain),
            sides: [None, None],
        }
    }

    /// The weights and the state after a step.
    pub fn step<B: Block>(&self, weights: B, mut gradient: B, state: State<B>) -> (B, State<B>) {
        if let Some(decay) = &self.config.weight_decay {
            let penalty = decay.penalty.into();
            gradient = gradient.zip(&weights, |gradient, weight| gradient + weight.times(penalty));
        }
        let (steps, places) = (state.steps + 1, self.places(weights.shape()));
        let refresh = places.iter().any(Option::is_some)
            && (steps <= EARLY_STEPS || steps.is_multiple_of(self.config.refresh_interval as u64));

        // Where asking would mean waiting, a bad gradient is zeroed and given no weight instead.
        let mut power = gradient.mean_square();
        let sound = power.clone().finiteness();
        if !(self.reads_are_free || refresh) {
            let sign = sound.clone().plus(-1.0);
            gradient = gradient.map(|element| element.unless_negative(sign.clone()));
            power = power.unless_negative(sign);
        } else if sound.clone().read() == 0.0 {
            return (weights, state);
        }

        let mut state = self.average(State { steps, ..state }, &gradient, &power, &sound);
        for (side, place) in state.sides.iter_mut().zip(places) {
            *side = place.map(|place| side.take().unwrap_or_else(|| Side::new(place)));
        }
        if refresh || steps.is_multiple_of(MEASURE_INTERVAL) {
            // Each gradient counts alike, whatever its length.
            measure(&mut state.sides, &gradient, sound.clone() / power.plus(TINY));
        }
        if refresh {
            let kept = KEPT[usize::from(steps > EARLY_STEPS)];
            for (side, place) in state.sides.iter_mut().zip(places) {
                *side =
                    side.take().zip(place).map(|(side, place)| side.refresh(kept, place, steps));
            }
        }

        let (direction, length) = self.direction(gradient, &state);
        (self.descend(weights, &direction, length, state.gain.value(), sound), state)
    }

    /// The sides that have a sketch.
    fn places(&self, shape: [usize; 2]) -> [Option<Place<'_>>; 2] {
        let rank = if self.is_vector { 0 } else { self.config.rank };
        AXES.map(|axis| Some(Place { axis, shape, rank, like: &self.zero }))
            .map(|place| place.filter(|place| place.size() > 0))
    }

    /// Takes a `gradient` with the mean square `power` into the running means, if it is `sound`.
    fn average<B: Block>(
        &self,
        state: State<B>,
        gradient: &B,
        power: &B::Value,
        sound: &B::Value,
    ) -> State<B> {
        let shares = [self.config.beta_1, self.config.beta_2]
            .map(|beta| sound.clone().times(1.0 - f64::from(beta)));
        let blend = |moment: usize, mean: B::Value, term: B::Value| {
            (term - mean.clone()) * shares[moment].clone() + mean
        };
        let first = state.first.zip(gradient, |mean, term| blend(0, mean, term).flushed());
        let second = match self.is_vector {
            true => state.second.zip(gradient, |mean, term| blend(1, mean, term.squared())),
            false => state.second.map(|mean| blend(1, mean, power.clone())),
        };
        let peak = self.config.amsgrad.then(|| match state.peak {
            Some(peak) => peak.zip(&second, Value::larger),
            None => second.clone(),
        });
        let [total_1, total_2] = state.totals;
        let totals = [(0, total_1), (1, total_2)]
            .map(|(moment, total)| total.map(|total| blend(moment, total, sound.clone())));
        State { first, second, peak, totals, ..state }
    }

    /// The step at a rate of 1, as a block and a factor on it.
    fn direction<B: Block>(&self, gradient: B, state: &State<B>) -> (B, B::Value) {
        let [total_1, total_2] = state.totals.each_ref().map(|total| total.value().plus(TINY));
        let epsilon = self.config.epsilon.into();
        let spread = |second: B::Value| (second / total_2.clone()).root().plus(epsilon);
        let second = state.peak.as_ref().unwrap_or(&state.second);
        if self.is_vector {
            let direction = state.first.clone().zip(second, |first, second| first / spread(second));
            return (direction, total_1.inverse());
        }

        let beta = f64::from(self.config.beta_1);
        let mut direction =
            gradient.zip(&state.first, |now, mean| now.times(1.0 - beta) + mean.times(beta));
        for (side, axis) in state.sides.iter().zip(AXES) {
            direction = side.iter().fold(direction, |matrix, side| side.whiten(matrix, axis));
        }
        let length = state.first.mean_square().root() / total_1 / spread(second.value());
        let factor = length / direction.mean_square().root().plus(LEAST_SIZE);
        (direction, factor)
    }

    /// Moves the `weights` against `factor` × `direction`, and lets them decay.
    fn descend<B: Block>(
        &self,
        weights: B,
        direction: &B,
        factor: B::Value,
        gain: B::Value,
        sound: B::Value,
    ) -> B {
        let rate = (gain * sound.clone()).times(self.rate);
        let step = |direction: B::Value| {
            (direction * factor.clone()).within(-LONGEST_MOVE, LONGEST_MOVE) * rate.clone()
        };
        if self.config.decoupled_weight_decay == 0.0 {
            return weights.zip(direction, |weight, direction| weight - step(direction));
        }
        let decay = sound.times(self.rate * f64::from(self.config.decoupled_weight_decay));
        let cautious = self.config.cautious_weight_decay;
        weights.zip(direction, |weight, direction| {
            let mut shrinkage = weight.clone() * decay.clone();
            if cautious {
                shrinkage = shrinkage.unless_negative(weight.clone() * direction.clone());
            }
            weight - shrinkage - step(direction)
        })
    }
}

/// Shows each side the `gradient` as the other side has whitened it, so that a direction which
/// stands out on both is not shrunk twice.
fn measure<B: Block>(sides: &mut [Option<Side<B>>; 2], gradient: &B, weight: B::Value) {
    for (index, axis) in AXES.into_iter().enumerate() {
        let Some(side) = sides[index].take() else { continue };
        let other = sides[1 - index].as_ref();
        let whitened = other.map(|other| other.whiten(gradient.clone(), AXES[1 - index]));
        sides[index] =
            Some(side.measure(whitened.as_ref().unwrap_or(gradient), axis, weight.clone()));
    }
}

impl<B> State<B> {
    /// The same state in another kind of block.
    pub fn map<C>(self, convert: impl Fn(B) -> C + Copy) -> State<C> {
        State {
            steps: self.steps,
            first: convert(self.first),
            second: convert(self.second),
            peak: self.peak.map(convert),
            totals: self.totals.map(convert),
            gain: convert(self.gain),
            sides: self.sides.map(|side| side.map(|side| side.map(convert))),
        }
    }
}
