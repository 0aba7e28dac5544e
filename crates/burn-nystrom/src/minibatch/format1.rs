//! States of format version 1, which held Adam's moments of all weights in two long vectors.
//!
//! Only the model tells where one tensor ends in them, so such a state is converted at its first step.

use std::collections::BTreeMap;
use std::sync::Arc;

use burn::module::Module;
use burn::optim::StateSink;
use burn::tensor::{Tensor, TensorData};
use burn_curvature::algebra::Bundle;

use super::config::{NystromConfig, UpdateRule};
use super::damped::Damped;
use super::damper::Damper;
use super::distance::Distance;
use super::flat::Rows;
use super::inventory::{Inventory, Layout};
use super::nsgd::{Kept, Nsgd};
use super::part::Context;
use super::rule::{self, Rule};
use super::state::{State, check_layout, check_name, read_layout, write_head};
use crate::block::Block;
use crate::layer::{self, Resident};
use crate::saved::{Entries, damaged, is_finite};
use crate::{LayerNystromState, Result, Sketch, SketchSize};

const NUMBERS: [&str; 6] =
    ["steps", "sketched", "gradient_norm", "damping", "distance", "progress"];
const ARRAYS: [&str; 7] =
    ["eigenvalues", "basis", "moment_1", "moment_2", "rests", "drift", "origin"];
/// β₁ and β₂ of the programs that saved it, unless they set their own.
const BETAS: [f32; 2] = [0.9, 0.999];

#[derive(Clone)]
pub(super) struct Format1 {
    layout: Arc<Layout>,
    numbers: [f64; NUMBERS.len()],
    arrays: BTreeMap<&'static str, TensorData>,
}

impl Format1 {
    pub fn read(entries: &mut Entries) -> Result<Self> {
        let mut numbers = [0.0; NUMBERS.len()];
        for (number, name) in numbers.iter_mut().zip(NUMBERS) {
            *number = entries.number(name)?;
        }
        let layout = read_layout(entries)?;
        let take = |name| Some((name, entries.source.take_tensor(entries.prefix, name)?));
        Ok(Self { layout, numbers, arrays: ARRAYS.into_iter().filter_map(take).collect() })
    }

    /// Saves it as it was loaded.
    pub fn write(&self, prefix: &str, out: &mut StateSink) {
        write_head(1, &self.layout, prefix, out);
        for (name, number) in NUMBERS.into_iter().zip(self.numbers) {
            out.push_scalar(prefix, name, number.into());
        }
        self.arrays.iter().for_each(|(name, data)| out.push_tensor(prefix, name, data.clone()));
    }

    /// The state for `context`'s rule. The moments serve either of the damped ones.
    pub fn convert(&self, context: Context, model: &impl Module) -> Result<State> {
        let Context { config, inventory, .. } = context;
        check_layout(&self.layout, inventory)?;
        let [steps, sketched, gradient_norm, damping, estimate, progress] = self.numbers;
        let has = |name| self.arrays.contains_key(name);
        let rule = match config.rule {
            _ if !has("moment_1") && !has("moment_2") => NystromConfig::nsgd().rule,
            UpdateRule::Nsgd(_) => UpdateRule::Adaptive,
            damped => damped,
        };
        let name =
            rule::name(&NystromConfig::new().with_rule(rule).with_automatic_rate(has("drift")));
        check_name(&name, config)?;

        let eigenvalues =
            self.arrays.get("eigenvalues").map_or(Vec::new(), |it| it.iter().collect());
        let rows = |name| self.rows(name, 1, inventory).map(Bundle::into_tensor);
        let basis = has("basis").then(|| self.rows("basis", eigenvalues.len(), inventory));
        let sketch = Sketch::from_vectors(basis.transpose()?, eigenvalues);
        let sketch = sketch.ok_or_else(|| damaged("basis"))?;

        let rule = if let UpdateRule::Nsgd(_) = rule {
            let (sketched, sketch) = (sketched as usize, Kept::Placed(sketch));
            Rule::Nsgd(Nsgd { sketched, gradient_norm, damping, sketch })
        } else {
            let weights = inventory.parameters.read(model).unsqueeze();
            let distance = has("drift").then(|| -> Result<_> {
                let [drift, travel] = [rows("drift")?, rows("origin")? - weights.clone()];
                Ok(Distance {
                    estimate,
                    progress,
                    drift: Some(drift.into()),
                    travel: Some(travel.into()),
                })
            });
            Rule::Damped(Box::new(Damped {
                layers: self.layers(context, [rows("moment_1")?, rows("moment_2")?], &weights)?,
                // That sketch was of another operator, so the first step takes a new one from it.
                damper: Damper::led_by(sketch.vectors().cloned().map(Rows::from)),
                distance: distance.transpose()?,
            }))
        };
        Ok(State { layout: inventory.layout.clone(), steps: steps as usize, name, rule })
    }

    fn layers(
        &self,
        context: Context,
        moments: [Tensor<2>; 2],
        weights: &Tensor<2>,
    ) -> Result<Vec<Option<LayerNystromState>>> {
        let Context { config, inventory, .. } = context;
        let (steps, count) = (self.numbers[0], inventory.shapes.len());
        // For each parameter, the steps whose loss did not use it.
        let rests = self.arrays.get("rests").map_or(vec![0.0; count], |it| it.iter().collect());
        if rests.len() != count || rests.iter().any(|rests| !(0.0..=steps).contains(rests)) {
            return Err(damaged("rests"));
        }
        // A config from a file has the βs of the run. In one made in code, a β at today's default
        // was most likely at that day's too. If not, the first steps are merely short.
        let is_from_file = config.rule == UpdateRule::Adaptive
            && !matches!(config.sketch.size, SketchSize::UpTo(_));
        let (ours, default) = ([config.beta_1, config.beta_2], NystromConfig::new());
        let defaults = [default.beta_1, default.beta_2];
        let betas = [0, 1]
            .map(|it| if ours[it] == defaults[it] && !is_from_file { BETAS[it] } else { ours[it] });
        let total = |moment: usize, steps: f64| 1.0 - f64::from(betas[moment]).powf(steps);

        let layer = |(position, rests): (usize, f64)| {
            (rests < steps && !inventory.shapes[position].contains(&0)).then(|| {
                let rule = context.rule(position, 0.0);
                let totals = [0, 1].map(|moment| total(moment, steps - rests));
                let [first, second] = [0, 1].map(|it| {
                    inventory.cut(&moments[it], position) * (totals[it] / total(it, steps))
                });
                Tensor::close(layer::State {
                    first,
                    second: if rule.is_vector { second } else { second.sqrt().mean_square() },
                    totals: totals.map(|total| inventory.zero.clone() + total),
                    ..rule.start(&inventory.cut(weights, position))
                })
            })
        };
        Ok(rests.into_iter().enumerate().map(layer).collect())
    }

    fn rows(&self, name: &str, count: usize, inventory: &Inventory) -> Result<Bundle> {
        let parameters = &inventory.parameters;
        let fits =
            |data: &&TensorData| is_finite(data) && data.num_elements() == count * parameters.dim();
        let data = self.arrays.get(name).filter(fits).ok_or_else(|| damaged(name))?;
        let data =
            TensorData::from_bytes(data.bytes().clone(), [count, parameters.dim()], data.dtype());
        Ok(Bundle::from_data(data, (parameters.device(), parameters.dtype())))
    }
}
