//! One step on one tensor. [`LayerNystrom`](super::LayerNystrom) gives the formula.

use std::borrow::Borrow;

use burn::tensor::Tensor;
use burn_nystrom_device::Profile;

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
pub(crate) struct State<B> {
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
    pub(crate) sides: [Option<Side<B>>; 2],
}

/// The rule for one tensor at one step.
pub(crate) struct Rule<'a> {
    pub config: &'a LayerNystromConfig,
    pub rate: f64,
    /// Whether the tensor takes Adam's step.
    pub is_vector: bool,
    /// A 1×1 zero with the device and dtype of the step.
    pub zero: &'a Tensor<2>,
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

    /// The weights and the state after a step, or as they were if the gradient is not finite.
    pub fn step<B: Block>(&self, weights: B, gradient: B, state: State<B>) -> (B, State<B>) {
        let mut gradient = self.penalize(gradient, || &weights);
        let mut power = gradient.mean_square();
        let sound = power.clone().finiteness();
        // Where asking would mean waiting, a bad gradient is zeroed and given no weight instead.
        if !(Profile::of(&self.zero.device()).is_cpu() || self.refreshes(&state)) {
            let sign = sound.clone().plus(-1.0);
            gradient = gradient.map(|element| element.unless_negative(sign.clone()));
            power = power.unless_negative(sign);
        } else if sound.clone().read() == 0.0 {
            return (weights, state);
        }
        let (direction, stride, state) = self.advance(gradient, power, sound.clone(), state);
        (self.descend(weights, &direction, |direction| stride.along(direction), sound), state)
    }

    /// The `gradient` with that of the L2 penalty on the `weights`, if there is one.
    pub fn penalize<B: Block, W: Borrow<B>>(&self, gradient: B, weights: impl FnOnce() -> W) -> B {
        let Some(decay) = &self.config.weight_decay else { return gradient };
        let penalty = decay.penalty.into();
        gradient.zip(weights().borrow(), |gradient, weight| gradient + weight.times(penalty))
    }

    /// Takes in a finite `gradient` with the mean square `power` and the weight `sound`, which is 1
    /// or 0. Returns the step's direction, its stride, and the state.
    pub fn advance<B: Block>(
        &self,
        gradient: B,
        power: B::Value,
        sound: B::Value,
        state: State<B>,
    ) -> (B, Stride<B::Value>, State<B>) {
        let refresh = self.refreshes(&state);
        let (steps, places) = (state.steps + 1, self.places(gradient.shape()));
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
        let (direction, factor) = self.direction(gradient, &state);
        let rate = (state.gain.value() * sound).times(self.rate);
        (direction, Stride { factor, rate }, state)
    }

    /// The step that the last one would have been with `gradient` as the running mean, without the
    /// bound on its length. This is linear and symmetric in `gradient`.
    pub fn precondition<B: Block>(
        &self,
        gradient: B,
        stride: &Stride<B::Value>,
        state: &State<B>,
    ) -> B {
        let factor = stride.factor.clone() * stride.rate.clone() * state.totals[0].value();
        self.whiten(gradient, state).map(|element| element * factor.clone())
    }

    /// Whether the next step refreshes the sketches.
    fn refreshes<B: Block>(&self, state: &State<B>) -> bool {
        let steps = state.steps + 1;
        self.places(state.first.shape()).iter().any(Option::is_some)
            && (steps <= EARLY_STEPS || steps.is_multiple_of(self.config.refresh_interval as u64))
    }

    /// The sides that have a sketch.
    fn places(&self, shape: [usize; 2]) -> [Option<Place<'_>>; 2] {
        let rank = if self.is_vector { 0 } else { self.config.rank };
        AXES.map(|axis| Some(Place { axis, shape, rank, like: self.zero }))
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
        let total = state.totals[0].value().plus(TINY);
        if self.is_vector {
            return (self.whiten(state.first.clone(), state), total.inverse());
        }
        let beta = f64::from(self.config.beta_1);
        let ahead =
            gradient.zip(&state.first, |now, mean| now.times(1.0 - beta) + mean.times(beta));
        let direction = self.whiten(ahead, state);
        let spread = self.spread(state)(state.mean_square().value());
        let length = state.first.mean_square().root() / total / spread;
        let factor = length / direction.mean_square().root().plus(LEAST_SIZE);
        (direction, factor)
    }

    /// Divides each element of a vector by its spread, or whitens both sides of a matrix.
    fn whiten<B: Block>(&self, mut block: B, state: &State<B>) -> B {
        if self.is_vector {
            let spread = self.spread(state);
            return block.zip(state.mean_square(), |element, square| element / spread(square));
        }
        for (side, axis) in state.sides.iter().zip(AXES) {
            block = side.iter().fold(block, |matrix, side| side.whiten(matrix, axis));
        }
        block
    }

    /// From a running mean square e to √ê + ε.
    fn spread<B: Block>(&self, state: &State<B>) -> impl Fn(B::Value) -> B::Value + Sync {
        let (total, epsilon) = (state.totals[1].value().plus(TINY), self.config.epsilon.into());
        move |square| (square / total.clone()).root().plus(epsilon)
    }

    /// Moves each of the `weights` against the `step` along its `direction`, and lets it decay.
    pub fn descend<B: Block>(
        &self,
        weights: B,
        direction: &B,
        step: impl Fn(B::Value) -> B::Value + Sync,
        sound: B::Value,
    ) -> B {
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

/// How far a step goes along its direction.
#[derive(Clone)]
pub(crate) struct Stride<V> {
    factor: V,
    /// With the gain in it.
    rate: V,
}

impl<V: Value> Stride<V> {
    /// One element of the step, from that of its direction.
    #[inline]
    pub fn along(&self, direction: V) -> V {
        (direction * self.factor.clone()).within(-LONGEST_MOVE, LONGEST_MOVE) * self.rate.clone()
    }

    /// An element of a `step` that was changed, brought back within the bound on its length.
    #[inline]
    pub fn bound(&self, step: V) -> V {
        (step / self.rate.clone().plus(TINY)).within(-LONGEST_MOVE, LONGEST_MOVE)
            * self.rate.clone()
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

impl<B: Block> State<B> {
    /// The state as if all past gradients had been `factor` times as large.
    pub fn rescale(self, factor: f64) -> Self {
        let squares = |block: B| block.map(|square| square.times(factor * factor));
        let (second, peak) = (squares(self.second), self.peak.map(squares));
        Self { first: self.first.map(|mean| mean.times(factor)), second, peak, ..self }
    }
}

impl<B> State<B> {
    /// The mean square that a step divides by.
    fn mean_square(&self) -> &B {
        self.peak.as_ref().unwrap_or(&self.second)
    }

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
