//! The published NSGD.

use burn::optim::StateSink;
use burn::tensor::Tensor;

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
    pub eigenvalues: Vec<f64>,
    pub basis: Option<Rows>,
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
        let start = || self.basis.as_ref().map(|basis| basis.get(inventory));
        due.then(|| Request { most: usize::MAX, start: start() })
    }

    pub fn propose<B: Block>(
        &mut self,
        context: Context,
        damping: DampingConfig,
        Evidence { parts, rate, gradient_norm, products }: Evidence<B>,
    ) -> Result<Proposal<B>> {
        let Context { config, inventory, step, .. } = context;
        if step == 1 || products.is_some() {
            self.damping = damping.at(if step > 1 { self.gradient_norm } else { gradient_norm });
        }
        if let Some(products) = products {
            let sketch =
                |Products { vectors, products, .. }| vectors.sketch(products, config.sketch.rank);
            let sketch = products.map(sketch).transpose()?.unwrap_or_default();
            (self.sketched, self.eigenvalues) = (step, sketch.eigenvalues().into());
            self.basis = sketch.basis().cloned().map(Rows::from);
        }
        self.gradient_norm = gradient_norm;
        let basis = self.basis.as_mut().map(|basis| basis.place(inventory));
        let sketch = Sketch::from_parts(basis, self.eigenvalues.clone());
        let sketch = sketch.ok_or_else(|| damaged("basis"))?;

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
            rate_factor: 1.0,
            damping: self.damping,
            rank: sketch.rank(),
            top_eigenvalue: self.eigenvalues.first().copied().unwrap_or(0.0),
        })
    }

    pub fn check(&self, inventory: &Inventory) -> Result<()> {
        match &self.basis {
            Some(basis) => basis.check("basis", self.eigenvalues.len(), inventory),
            None if self.eigenvalues.is_empty() => Ok(()),
            None => Err(damaged("basis")),
        }
    }

    pub fn write(&self, prefix: &str, out: &mut StateSink) {
        out.push_scalar(prefix, "sketched", (self.sketched as u64).into());
        out.push_scalar(prefix, "gradient_norm", self.gradient_norm.into());
        out.push_scalar(prefix, "damping", self.damping.into());
        write_eigenvalues(&self.eigenvalues, prefix, out);
        Rows::write(self.basis.as_ref(), prefix, "basis", out);
    }

    pub fn read(entries: &mut Entries) -> Result<Self> {
        Ok(Self {
            sketched: entries.count("sketched")?,
            gradient_norm: entries.number("gradient_norm")?,
            damping: entries.number("damping")?,
            eigenvalues: read_eigenvalues(entries)?,
            basis: Rows::read(entries, "basis")?,
        })
    }
}
