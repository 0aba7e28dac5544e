//! What the optimizer remembers between steps.

use std::sync::Arc;

use burn::optim::StateSink;

use super::config::NystromConfig;
use super::inventory::{Inventory, Layout};
use super::rule::{self, Rule};
use crate::saved::Entries;
use crate::{Error, Result};

/// The version of the saved state. Any change to its entries or their meaning raises it.
pub(super) const VERSION: u64 = 2;
pub(super) const VERSION_KEY: &str = "nystrom_version";

/// No tensor in it is on an autodiff graph.
#[derive(Clone)]
pub(super) struct State {
    pub layout: Arc<Layout>,
    /// The steps taken. With the seed, it also decides the next random draws.
    pub steps: usize,
    /// The rule's [`name`](rule::name).
    pub name: String,
    pub rule: Rule,
}

impl State {
    pub fn new(config: &NystromConfig, inventory: &Inventory) -> Self {
        let (layout, rule) = (inventory.layout.clone(), Rule::new(config, inventory));
        Self { layout, steps: 0, name: rule::name(config), rule }
    }

    /// Refuses a loaded state that is for other settings or another model.
    pub fn check(&self, config: &NystromConfig, inventory: &Inventory) -> Result<()> {
        check_layout(&self.layout, inventory)?;
        check_name(&self.name, config)?;
        self.rule.check(inventory)
    }

    pub fn write(&self, prefix: &str, out: &mut StateSink) {
        write_head(VERSION, &self.layout, prefix, out);
        out.push_scalar(prefix, "steps", (self.steps as u64).into());
        out.push_tensor(prefix, "rule", self.name.as_bytes().into());
        self.rule.write(prefix, out);
    }

    pub fn read(entries: &mut Entries) -> Result<Self> {
        let (layout, name) = (read_layout(entries)?, entries.text("rule")?);
        let rule = Rule::read(&name, entries)?;
        Ok(Self { layout, steps: entries.count("steps")?, name, rule })
    }
}

pub(super) fn check_layout(saved: &Layout, inventory: &Inventory) -> Result<()> {
    saved.check(&inventory.layout)?;
    if saved.trained == inventory.layout.trained {
        return Ok(());
    }
    let reason =
        "other layers were frozen when it was saved; freeze the same, or start a new optimizer";
    Err(Error::InvalidState(reason.into()))
}

pub(super) fn check_name(found: &str, config: &NystromConfig) -> Result<()> {
    let expected = rule::name(config);
    if found == expected {
        return Ok(());
    }
    Err(Error::InvalidState(format!("it is for {found}, but the settings ask for {expected}")))
}

/// The entries with which all formats begin.
pub(super) fn write_head(version: u64, layout: &Layout, prefix: &str, out: &mut StateSink) {
    out.push_scalar(prefix, VERSION_KEY, version.into());
    out.push_tensor(prefix, "tensors", layout.tensors.as_bytes().into());
    out.push_tensor(prefix, "trained", layout.trained.as_bytes().into());
}

pub(super) fn read_layout(entries: &mut Entries) -> Result<Arc<Layout>> {
    Ok(Arc::new(Layout { tensors: entries.text("tensors")?, trained: entries.text("trained")? }))
}
