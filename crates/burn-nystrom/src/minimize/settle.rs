//! The running statistics that all the data gives a model.

use std::collections::HashMap;

use burn::backend::TensorMetadata;
use burn::module::Module;
use burn::tensor::Tensor;
use burn_curvature::fields::{Fields, with_flags};

use crate::Result;
use crate::statistics::{Key, Statistics};

/// Statistics that a further round changes by less than this share have settled.
const SETTLED: f64 = 1e-3;

/// Is shown each batch of a pass: its rows, and the way to run the model on it.
pub(super) type Visit<'a> = dyn FnMut(usize, &dyn Fn()) + 'a;
type Pass<'a, M> = dyn Fn(&M, &mut Visit) -> Result<()> + 'a;

/// A layer in training that holds tensors without a gradient, as BatchNorm does.
pub(super) struct Layer {
    /// The place of its flag among the model's.
    pub flag: usize,
    /// Those tensors, by their field's name.
    tensors: HashMap<String, Key>,
}

pub(super) fn layers_with_statistics(model: &impl Module) -> Vec<Layer> {
    let fields = Fields::of(model);
    let split = |path: &str| {
        let (parent, name) = path.rsplit_once('.').unwrap_or(("", path));
        (parent.to_owned(), name.to_owned())
    };
    let layer = |(flag, path): (usize, &String)| {
        let floats = fields
            .tensors
            .iter()
            .filter(|it| !it.tensor.dtype().is_int() && !it.tensor.dtype().is_bool());
        let others = (1..).zip(floats).filter(|(_, field)| !field.is_trainable());
        let others = others.map(|(place, field)| (split(&field.path), (place, field.id)));
        let own = others.filter(|((parent, _), _)| *parent == split(path).0);
        Layer { flag, tensors: own.map(|((_, name), key)| (name, key)).collect() }
    };
    let layers = fields.flag_paths.iter().enumerate().map(layer);
    layers.filter(|layer| fields.flags[layer.flag] && !layer.tensors.is_empty()).collect()
}

/// Gives `model` the statistics that it would have from all rows of a `pass` in one batch.
pub(super) fn settle<M: Module>(model: &M, pass: &Pass<M>) -> Result<()> {
    let layers = layers_with_statistics(model);
    let mut pooler = Pooler { layers: &layers, shares: None, batches: 0 };
    pooler.pool(model, pass, |_| true)?;

    // In training, a layer sees what those before it make of each batch's own statistics. So each is
    // measured again with the others in evaluation mode. Fields need not be in the order of use.
    let rounds = if pooler.batches > 1 && layers.len() > 1 { layers.len() } else { 0 };
    for _ in 0..rounds {
        let mut change: f64 = 0.0;
        for layer in &layers {
            let mut flags = vec![false; Fields::of(model).flags.len()];
            flags[layer.flag] = true;
            let is_own = |key| layer.tensors.values().any(|own| *own == key);
            change = change.max(pooler.pool(&with_flags(model.clone(), &flags), pass, is_own)?);
        }
        if change < SETTLED {
            break;
        }
    }

    // A layer that stands in several fields has one set of statistics, which `model` has apart.
    let (all, moving) = (Statistics::of(model), pooler.shares.unwrap_or_default());
    let tied = all.filter_map(|key, _| {
        let mut twins: Vec<_> = moving.keys().filter(|twin| twin.1 == key.1).collect();
        twins.sort_by_key(|twin| twin.0);
        let sum = twins.iter().map(|twin| all.flat(**twin)).reduce(Tensor::add);
        Some(sum.filter(|_| moving.contains_key(&key))? / twins.len() as f64)
    });
    tied.restore(model);
    Ok(())
}

struct Pooler<'a> {
    layers: &'a [Layer],
    /// For each statistic that a forward pass moves, the share that it gives to the new value.
    shares: Option<HashMap<Key, Tensor<1>>>,
    batches: usize,
}

impl Pooler<'_> {
    /// Sets the `chosen` statistics to their values over a `pass`. Returns the largest relative change.
    fn pool<M: Module>(
        &mut self,
        model: &M,
        pass: &Pass<M>,
        chosen: impl Fn(Key) -> bool,
    ) -> Result<f64> {
        let before = Statistics::of(model);
        let (mut pooled, mut total) = (HashMap::<Key, Tensor<1>>::new(), 0);
        self.batches = 0;
        pass(model, &mut |rows, forward| {
            let from = |start: &Statistics| {
                before.clone().restore(model);
                start.clone().restore(model);
                forward();
                Statistics::of(model)
            };
            let shares = self.shares.get_or_insert_with(|| shares(&before, &from));
            let shares: Vec<_> = shares.iter().filter(|(key, _)| chosen(**key)).collect();
            let is_moving = |key| shares.iter().any(|(moving, _)| **moving == key);
            let after = from(&before.filter_map(|key, it| is_moving(key).then(|| it.zeros_like())));
            let values = shares.iter().map(|&(&key, share)| (key, after.flat(key) / share.clone()));
            (total, self.batches) = (total + rows, self.batches + 1);
            pooled = merge(self.layers, &pooled, values.collect(), rows as f64 / total as f64);
        })?;
        before.clone().restore(model);
        before.filter_map(|key, _| pooled.get(&key).cloned()).restore(model);
        let after = Statistics::of(model);
        let change = |&key: &Key| {
            let change = (after.flat(key) - before.flat(key)).max_abs() / after.flat(key).max_abs();
            change.into_scalar::<f64>()
        };
        Ok(pooled.keys().map(change).fold(0.0, f64::max))
    }
}

/// A forward pass maps a running average r to (1 − s)·r + s·b. Starting it from 0 and from a second
/// value gives the share s, whatever the layer's momentum.
fn shares(
    before: &Statistics,
    from: &dyn Fn(&Statistics) -> Statistics,
) -> HashMap<Key, Tensor<1>> {
    let mut moving = Vec::new();
    let zeros = from(before).filter_map(|key, after| {
        let moved = after.clone().not_equal(before.flat(key)).any().into_scalar::<bool>();
        moving.extend(moved.then_some(key));
        moved.then(|| after.zeros_like())
    });
    let offsets = from(&zeros);
    // Large beside s·b, so that the share stands out from rounding.
    let probes =
        zeros.filter_map(|key, zero| Some(zero + offsets.flat(key).max_abs() * 10.0 + 1.0));
    let probed = from(&probes);
    let share = |key| {
        let kept = ((probed.flat(key) - offsets.flat(key)) / probes.flat(key)).mean();
        (key, (kept.neg() + 1.0).clamp_min(1e-6))
    };
    moving.into_iter().map(share).collect()
}

/// The statistics of the rows so far and of one more `batch`, which has this `share` of them all.
fn merge(
    layers: &[Layer],
    pooled: &HashMap<Key, Tensor<1>>,
    batch: HashMap<Key, Tensor<1>>,
    share: f64,
) -> HashMap<Key, Tensor<1>> {
    let shift = |key: &Key| Some(batch.get(key)?.clone() - pooled.get(key)?.clone());
    // The variance of all rows also holds that between the batches' means.
    let between = |key| {
        let layer = layers.iter().find(|layer| layer.tensors.get("running_var") == Some(&key))?;
        Some(shift(layer.tensors.get("running_mean")?)?.square() * (share * (1.0 - share)))
    };
    let merged = |(&key, value): (&Key, &Tensor<1>)| {
        let mean = shift(&key).map_or(value.clone(), |shift| value.clone() - shift * (1.0 - share));
        (key, between(key).into_iter().fold(mean, Tensor::add))
    };
    batch.iter().map(merged).collect()
}
