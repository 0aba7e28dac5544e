//! A state in any of the forms that it takes between a file and a step.

use std::sync::Arc;

use burn::module::Module;
use burn::optim::{StateSink, StateSource};

use super::format1::Format1;
use super::part::Context;
use super::state::{State, VERSION, VERSION_KEY};
use crate::saved::Entries;
use crate::{Error, Result};

/// Clones share the state until one of them steps.
#[derive(Clone, Default)]
pub(super) enum Memory {
    #[default]
    Empty,
    Running(Arc<State>),
    /// Not yet checked against the model.
    Loaded(Arc<State>),
    Format1(Arc<Format1>),
    Unreadable(Error),
}

impl Memory {
    /// The state to step from, unless that is the running one.
    pub fn fresh(&self, context: Context, model: &impl Module) -> Result<Option<Arc<State>>> {
        let Context { config, inventory, .. } = context;
        Ok(Some(match self {
            Self::Running(state) if state.layout == inventory.layout => return Ok(None),
            Self::Running(state) => {
                // Layers were frozen or unfrozen in mid-run.
                state.layout.check(&inventory.layout)?;
                State::new(config, inventory).into()
            }
            Self::Empty => State::new(config, inventory).into(),
            Self::Loaded(state) => state.check(config, inventory).map(|()| state.clone())?,
            Self::Format1(old) => old.convert(context, model)?.into(),
            Self::Unreadable(error) => return Err(error.clone()),
        }))
    }

    /// The `fresh` state, or else the running one.
    pub fn or<'a>(&'a mut self, fresh: Option<&'a mut Arc<State>>) -> &'a mut Arc<State> {
        match (fresh, self) {
            (Some(state), _) | (None, Self::Running(state)) => state,
            _ => unreachable!("only a running state needs no fresh one"),
        }
    }

    /// Whether the two are clones of each other.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Empty, Self::Empty) => true,
            (Self::Running(one), Self::Running(other))
            | (Self::Loaded(one), Self::Loaded(other)) => Arc::ptr_eq(one, other),
            (Self::Format1(one), Self::Format1(other)) => Arc::ptr_eq(one, other),
            _ => false,
        }
    }

    /// Fails if it could not be read.
    pub fn check(&self) -> Result<()> {
        if let Self::Unreadable(error) = self { Err(error.clone()) } else { Ok(()) }
    }

    pub fn write(&self, prefix: &str, out: &mut StateSink) {
        match self {
            Self::Running(state) | Self::Loaded(state) => state.write(prefix, out),
            Self::Format1(old) => old.write(prefix, out),
            Self::Empty | Self::Unreadable(_) => {}
        }
    }

    pub fn read(prefix: &str, source: &mut StateSource) -> Self {
        let entries = &mut Entries { prefix, source };
        let read = entries.version(VERSION_KEY, VERSION).and_then(|version| match version {
            1 => Ok(Self::Format1(Format1::read(entries)?.into())),
            _ => Ok(Self::Loaded(State::read(entries)?.into())),
        });
        read.unwrap_or_else(Self::Unreadable)
    }
}
