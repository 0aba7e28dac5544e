//! The layered and the adaptive rule: the layer rule's step for each tensor, then the damper.
//!
//! The two differ in the shape under which the layer rule sees a tensor. On a vector it is Adam.

use burn::optim::{RecordState, StateSink};
use burn::tensor::Tensor;

use super::config::NystromConfig;
use super::damper::{Damper, damping};
use super::distance::Distance;
use super::inventory::Inventory;
use super::part::{Context, Evidence, Part, Proposal};
use crate::block::{Block, Value};
use crate::layer::{Resident, Rule, State, Stride};
use crate::saved::{Entries, damaged};
use crate::{LayerNystromState, Result};

#[derive(Clone)]
pub(super) struct Damped {
    /// For each parameter, once it has had a gradient.
    pub layers: Vec<Option<LayerNystromState>>,
    pub damper: Damper,
    pub distance: Option<Distance>,
}

/// A tensor in the middle of its step.
struct Moving<'a, B: Block> {
    rule: Rule<'a>,
    stride: Stride<B::Value>,
    state: State<B>,
}

impl Damped {
    pub fn new(config: &NystromConfig, inventory: &Inventory) -> Self {
        Self {
            layers: vec![None; inventory.shapes.len()],
            damper: Damper::new(config),
            distance: config.automatic_rate.then(Distance::default),
        }
    }

    /// Without products, it fails only before it has changed anything.
    pub fn propose<B: Resident>(
        &mut self,
        context: Context,
        Evidence { parts, rate, products, unread }: Evidence<B>,
    ) -> Result<Proposal<B>> {
        let estimate = |rule: &Self| rule.distance.as_ref().map_or(1.0, |it| it.estimate);
        let rate_factor = estimate(self);
        let figures = match &mut self.distance {
            Some(distance) => {
                let gradients = parts.iter().map(|part| Some(part.as_ref()?.gradient.clone()));
                distance.observe(context, context.join(gradients), rate, unread)?
            }
            None => unread.read([])?.0,
        };
        let growth = estimate(self) / rate_factor;
        let rate = rate * rate_factor;

        let layer = context.layer.clone().with_beta_1(self.damper.momentum(context.config.beta_1));
        let context = Context { layer: &layer, ..context };
        let advance = |(position, part): (usize, Option<Part<B>>)| {
            let rule = |part: &Part<B>| context.rule(position, part.rate * rate_factor);
            part.map(|part| advance(rule(&part), part, self.layers[position].take())).unzip()
        };
        let (mut steps, moving): (Vec<_>, Vec<_>) =
            parts.into_iter().enumerate().map(advance).unzip();

        if let Some(products) = products {
            let precondition = |rows| precondition(context, &moving, rows);
            self.damper.refresh(context, products, rate, precondition)?;
        }
        if self.damper.is_busy(context)
            && let Some(damped) =
                self.damper.damp(context, context.join(steps.iter().cloned()), rate)
        {
            for (position, moving) in moving.iter().enumerate() {
                steps[position] = moving.as_ref().map(|Moving { stride, .. }| {
                    B::from_tensor(context.inventory.cut(&damped, position))
                        .map(|step| stride.bound(step))
                });
            }
        }
        if let Some(distance) = &mut self.distance {
            distance.follow(context, context.join(steps.iter().cloned()));
        }

        for (layer, moving) in self.layers.iter_mut().zip(moving) {
            let Some(Moving { state, .. }) = moving else { continue };
            // Gradients from the time of a smaller estimate count for less.
            *layer =
                Some(B::close(if growth > 1.0 { state.rescale(growth.recip()) } else { state }));
        }
        let (rank, top_eigenvalue) = self.damper.summary();
        Ok(Proposal { steps, figures, rate_factor, damping: damping(rate), rank, top_eigenvalue })
    }

    /// Refuses a state that does not fit the parameters.
    pub fn check(&self, inventory: &Inventory) -> Result<()> {
        if self.layers.len() != inventory.shapes.len() {
            return Err(damaged("layers"));
        }
        for (layer, shape) in self.layers.iter().zip(&inventory.shapes) {
            layer.iter().try_for_each(|layer| layer.check(*shape))?;
        }
        self.distance.iter().try_for_each(|distance| distance.check(inventory))?;
        self.damper.check(inventory)
    }

    pub fn write(&self, prefix: &str, out: &mut StateSink) {
        let started = self.layers.iter().map(|layer| if layer.is_some() { b'1' } else { b'0' });
        out.push_tensor(prefix, "layers", started.collect::<Vec<_>>().as_slice().into());
        for (position, layer) in self.layers.iter().enumerate() {
            layer
                .iter()
                .for_each(|it| it.state_flatten(&format!("{prefix}.layer_{position}"), out));
        }
        self.damper.write(prefix, out);
        self.distance.iter().for_each(|distance| distance.write(prefix, out));
    }

    pub fn read(entries: &mut Entries, automatic_rate: bool) -> Result<Self> {
        let (started, prefix) = (entries.text("layers")?, entries.prefix);
        let layers = started.bytes().enumerate().map(|(position, started)| {
            let prefix = format!("{prefix}.layer_{position}");
            (started == b'1').then(|| LayerNystromState::read(&prefix, entries.source)).transpose()
        });
        Ok(Self {
            layers: layers.collect::<Result<_>>()?,
            damper: Damper::read(entries)?,
            distance: automatic_rate.then(|| Distance::read(entries)).transpose()?,
        })
    }
}

/// The layer rule's step for one tensor.
fn advance<B: Resident>(
    rule: Rule<'_>,
    Part { weights, gradient, power, .. }: Part<B>,
    state: Option<LayerNystromState>,
) -> (B, Moving<'_, B>) {
    let state = match state {
        Some(state) => B::open(state, rule.zero),
        None => rule.start(&B::from_tensor(weights)),
    };
    let sound = power.clone().finiteness();
    let (direction, stride, state) = rule.advance(gradient, power, sound, state);
    (direction.map(|direction| stride.along(direction)), Moving { rule, stride, state })
}

/// The step that each of the `rows` would have given as the running mean of the gradient.
fn precondition<B: Block>(
    context: Context,
    moving: &[Option<Moving<B>>],
    rows: Tensor<2>,
) -> Tensor<2> {
    let image = |row: Tensor<2>| {
        context.join(moving.iter().enumerate().map(|(position, moving)| {
            let Moving { rule, stride, state } = moving.as_ref()?;
            let block = B::from_tensor(context.inventory.cut(&row, position));
            Some(rule.precondition(block, stride, state))
        }))
    };
    Tensor::cat(rows.iter_dim(0).map(image).collect(), 0)
}
