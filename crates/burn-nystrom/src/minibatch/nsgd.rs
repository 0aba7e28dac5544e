//! The published NSGD.

use burn::optim::StateSink;
use burn::tensor::Tensor;
use burn_curvature::algebra::Bundle;

use super::config::NystromConfig;
use super::flat::{Rows, read_eigenvalues, write_eigenvalues};
use super::inventory::Inventory;
use super::measurement::{Products, Request};
use super::part::{Context, Evidence, Proposal};
use crate::block::Block;
use crate::saved::{Entries, damaged};
use crate::{DampingConfig, Result, Sketch};

#[derive(Clone, Default)]
pub(super) struct Nsgd {
    /// The step that took the sketch, counted from 1; 0 before the first.
    pub sketched: usize,
    /// That of the last step.
    pub gradient_norm: f64,
    pub damping: f64,
    pub sketch: Kept,
}

/// The last sketch.
#[derive(Clone)]
pub(super) enum Kept {
    Loaded { basis: Option<Rows>, eigenvalues: Vec<f64> },
    Placed(Sketch),
}

impl Default for Kept {
    fn default() -> Self {
        Self::Placed(Sketch::default())
    }
}

impl Kept {
    fn parts(&self) -> (Option<Rows>, &[f64]) {
        match self {
            Self::Loaded { basis, eigenvalues } => (basis.clone(), eigenvalues),
            Self::Placed(sketch) => {
                (sketch.vectors().cloned().map(Rows::from), sketch.eigenvalues())
            }
        }
    }

    /// The sketch with the device and dtype of the parameters, where it then stays.
    fn place(&mut self, inventory: &Inventory) -> Result<&Sketch> {
        let parameters = &inventory.parameters;
        let is_there =
            |it: &Bundle| it.device() == *parameters.device() && it.dtype() == parameters.dtype();
        if !matches!(self, Self::Placed(sketch) if sketch.vectors().is_none_or(is_there)) {
            let (basis, eigenvalues) = self.parts();
            let sketch =
                Sketch::from_vectors(basis.map(|it| it.get(inventory)), eigenvalues.into());
            *self = Self::Placed(sketch.ok_or_else(|| damaged("basis"))?);
        }
        let Self::Placed(sketch) = self else { unreachable!("it was just placed") };
        Ok(sketch)
    }
}

impl Nsgd {
    pub fn request(
        &self,
        config: &NystromConfig,
        inventory: &Inventory,
        step: usize,
    ) -> Option<Request> {
        let due =
            self.sketched == 0 || step >= self.sketched.saturating_add(config.refresh_interval);
        let start = || self.sketch.parts().0.map(|basis| basis.get(inventory));
        due.then(|| Request { most: usize::MAX, start: start() })
    }

    pub fn propose<B: Block>(
        &mut self,
        context: Context,
        damping: DampingConfig,
        Evidence { parts, rate, unread, products }: Evidence<B>,
    ) -> Result<Proposal<B>> {
        let Context { config, inventory, step, .. } = context;
        let (figures, []) = unread.read([])?;
        let gradient_norm = figures.gradient_norm;
        if step == 1 || products.is_some() {
            self.damping = damping.at(if step > 1 { self.gradient_norm } else { gradient_norm });
        }
        if let Some(products) = products {
            let sketch =
                |Products { vectors, products, .. }| vectors.sketch(products, config.sketch.rank);
            let sketch = products.map(sketch).transpose()?.unwrap_or_default();
            (self.sketched, self.sketch) = (step, Kept::Placed(sketch));
        }
        self.gradient_norm = gradient_norm;
        let sketch = self.sketch.place(inventory)?;

        // The roots of the groups' shares of the rate go on both sides of the inverse, which keeps
        // it symmetric and so the step downhill.
        let rates: Vec<_> = parts.iter().map(|part| part.as_ref().map(|part| part.rate)).collect();
        let roots = rates
            .iter()
            .any(|own| own.unwrap_or(0.0) < rate)
            .then(|| inventory.spread(rates.iter().map(|own| (own.unwrap_or(0.0) / rate).sqrt())));
        let scale = |row| roots.iter().cloned().fold(row, Tensor::mul);
        let gradient = scale(context.join(parts.into_iter().map(|part| Some(part?.gradient))));
        let step = scale(sketch.solve(gradient.squeeze_dim(0), self.damping).unsqueeze()) * rate;
        let steps = rates.iter().enumerate();
        Ok(Proposal {
            steps: steps
                .map(|(it, own)| own.map(|_| B::from_tensor(inventory.cut(&step, it))))
                .collect(),
            figures,
            rate_factor: 1.0,
            damping: self.damping,
            rank: sketch.rank(),
            top_eigenvalue: sketch.eigenvalues().first().copied().unwrap_or(0.0),
        })
    }

    pub fn check(&self, inventory: &Inventory) -> Result<()> {
        match self.sketch.parts() {
            (Some(basis), eigenvalues) => basis.check("basis", eigenvalues.len(), inventory),
            (None, []) => Ok(()),
            (None, _) => Err(damaged("basis")),
        }
    }

    pub fn write(&self, prefix: &str, out: &mut StateSink) {
        out.push_scalar(prefix, "sketched", (self.sketched as u64).into());
        out.push_scalar(prefix, "gradient_norm", self.gradient_norm.into());
        out.push_scalar(prefix, "damping", self.damping.into());
        let (basis, eigenvalues) = self.sketch.parts();
        write_eigenvalues(eigenvalues, prefix, out);
        Rows::write(basis.as_ref(), prefix, "basis", out);
    }

    pub fn read(entries: &mut Entries) -> Result<Self> {
        Ok(Self {
            sketched: entries.count("sketched")?,
            gradient_norm: entries.number("gradient_norm")?,
            damping: entries.number("damping")?,
            sketch: Kept::Loaded {
                eigenvalues: read_eigenvalues(entries)?,
                basis: Rows::read(entries, "basis")?,
            },
        })
    }
}
