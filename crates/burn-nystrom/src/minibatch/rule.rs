//! The one place that tells the rules apart. Each owns its state, schedule, step and entries.

use burn::optim::StateSink;

use super::config::{NystromConfig, UpdateRule};
use super::damped::Damped;
use super::inventory::Inventory;
use super::measurement::Request;
use super::nsgd::Nsgd;
use super::part::{Context, Evidence, Proposal};
use crate::Result;
use crate::layer::Resident;
use crate::saved::Entries;

const NSGD: &str = "NSGD";
const AUTOMATIC: &str = " with an automatic rate";

/// The settings that decide what a state holds, in words.
pub(super) fn name(config: &NystromConfig) -> String {
    let rule = match config.rule {
        UpdateRule::Layered { .. } => "the layered rule",
        UpdateRule::Adaptive => "the adaptive rule",
        UpdateRule::Nsgd(_) => NSGD,
    };
    format!("{rule}{}", if config.automatic_rate { AUTOMATIC } else { "" })
}

#[derive(Clone)]
pub(super) enum Rule {
    Damped(Box<Damped>),
    Nsgd(Nsgd),
}

impl Rule {
    pub fn new(config: &NystromConfig, inventory: &Inventory) -> Self {
        match config.rule {
            UpdateRule::Nsgd(_) => Self::Nsgd(Nsgd::default()),
            _ => Self::Damped(Damped::new(config, inventory).into()),
        }
    }

    /// What is to be measured at this `step`, if a sketch is due.
    pub fn request(
        &self,
        config: &NystromConfig,
        inventory: &Inventory,
        step: usize,
    ) -> Option<Request> {
        match self {
            Self::Damped(rule) => rule.damper.request(config, inventory, step),
            Self::Nsgd(rule) => rule.request(config, inventory, step),
        }
    }

    /// Moves on by one step. Only with products can it fail after it has changed.
    pub fn propose<B: Resident>(
        &mut self,
        context: Context,
        evidence: Evidence<B>,
    ) -> Result<Proposal<B>> {
        match (self, context.config.rule) {
            (Self::Damped(rule), _) => rule.propose(context, evidence),
            (Self::Nsgd(rule), UpdateRule::Nsgd(damping)) => {
                rule.propose(context, damping, evidence)
            }
            (Self::Nsgd(_), _) => unreachable!("a state of another rule is refused"),
        }
    }

    /// Refuses a loaded state that does not fit the parameters.
    pub fn check(&self, inventory: &Inventory) -> Result<()> {
        match self {
            Self::Damped(rule) => rule.check(inventory),
            Self::Nsgd(rule) => rule.check(inventory),
        }
    }

    pub fn write(&self, prefix: &str, out: &mut StateSink) {
        match self {
            Self::Damped(rule) => rule.write(prefix, out),
            Self::Nsgd(rule) => rule.write(prefix, out),
        }
    }

    /// Reads the state of the rule with this [`name`].
    pub fn read(name: &str, entries: &mut Entries) -> Result<Self> {
        Ok(match name {
            NSGD => Self::Nsgd(Nsgd::read(entries)?),
            _ => Self::Damped(Damped::read(entries, name.ends_with(AUTOMATIC))?.into()),
        })
    }
}
