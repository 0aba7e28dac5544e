//! The optimizer's reports as `Learner` metrics.

use std::sync::{Arc, Mutex, mpsc::Receiver};

use burn::tensor::TensorReadError;
use burn::train::metric::state::{FormatOptions, NumericMetricState};
use burn::train::metric::{
    Metric, MetricAttributes, MetricMetadata, MetricName, Numeric, NumericAttributes, NumericEntry,
    SerializedEntry,
};

use super::lock;
use super::report::StepReport;

/// A quantity that a [`NystromMetric`] shows. An epoch's value is the mean over its steps, unless
/// said otherwise. The loss is Burn's own `LossMetric`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Diagnostic {
    /// [`StepReport::damping`].
    Damping,
    /// [`StepReport::rank`].
    Rank,
    /// [`StepReport::top_eigenvalue`].
    TopEigenvalue,
    /// [`StepReport::products`], the cost of curvature.
    Products,
    /// [`StepReport::gradient_norm`].
    GradientNorm,
    /// [`StepReport::step_length`].
    StepLength,
    /// [`StepReport::rate`].
    Rate,
    /// The number of steps in the epoch that were skipped because a batch was not finite.
    SkippedSteps,
}

/// A step over this many batches, with no report if it was skipped.
#[derive(Clone, Copy)]
pub(super) struct Event {
    pub batches: usize,
    pub report: Option<StepReport>,
}

/// A training metric from [`NystromModel::metric`](crate::NystromModel::metric).
#[derive(Clone)]
pub struct NystromMetric {
    diagnostic: Diagnostic,
    events: Arc<Mutex<Receiver<Event>>>,
    /// The next step, and the batches that this metric has seen since the last one. Metrics run on
    /// their own thread, so counting batches is what keeps each step in its epoch.
    next: Option<Event>,
    batches: usize,
    skipped: usize,
    fresh: bool,
    state: NumericMetricState,
}

impl NystromMetric {
    pub(super) fn new(diagnostic: Diagnostic, events: Receiver<Event>) -> Self {
        let (events, state) = (Arc::new(Mutex::new(events)), NumericMetricState::new());
        Self { diagnostic, events, next: None, batches: 0, skipped: 0, fresh: false, state }
    }

    /// Counts one batch, and returns the value of the step that it ends, if any.
    fn advance(&mut self) -> Option<f64> {
        self.batches += 1;
        self.next = self.next.or_else(|| lock(&self.events).try_recv().ok());
        let Event { batches, report } = self.next.take_if(|next| next.batches <= self.batches)?;
        self.batches -= batches;
        let value = match self.diagnostic {
            Diagnostic::Damping => report?.damping,
            Diagnostic::Rank => report?.rank as f64,
            Diagnostic::TopEigenvalue => report?.top_eigenvalue,
            Diagnostic::Products => report?.products as f64,
            Diagnostic::GradientNorm => report?.gradient_norm,
            Diagnostic::StepLength => report?.step_length,
            Diagnostic::Rate => report?.rate,
            Diagnostic::SkippedSteps => {
                self.skipped += usize::from(report.is_none());
                self.state.reset();
                self.skipped as f64
            }
        };
        // The damping is infinite while a schedule holds the rate at 0.
        value.is_finite().then_some(value)
    }

    fn format(&self) -> FormatOptions {
        FormatOptions::new(self.name()).precision(2)
    }
}

impl Metric for NystromMetric {
    type Input = ();

    fn name(&self) -> MetricName {
        let name = match self.diagnostic {
            Diagnostic::Damping => "Damping",
            Diagnostic::Rank => "Sketch Rank",
            Diagnostic::TopEigenvalue => "Top Eigenvalue",
            Diagnostic::Products => "Curvature Products",
            Diagnostic::GradientNorm => "Gradient Norm",
            Diagnostic::StepLength => "Step Length",
            Diagnostic::Rate => "Step Rate",
            Diagnostic::SkippedSteps => "Skipped Steps",
        };
        Arc::new(name.into())
    }

    fn attributes(&self) -> MetricAttributes {
        NumericAttributes { unit: None, higher_is_better: false }.into()
    }

    fn update(
        &mut self,
        _: &(),
        metadata: &MetricMetadata,
    ) -> Result<SerializedEntry, TensorReadError> {
        // Validation batches come without a learning rate, and belong to no step.
        let value = metadata.lr.as_ref().and_then(|_| self.advance());
        self.fresh = value.is_some();
        let Some(value) = value else { return Ok(SerializedEntry::not_available(None)) };
        self.state.update(value, 1);
        Ok(self.state.compute_update(self.format()))
    }

    fn compute(&mut self) -> Result<SerializedEntry, TensorReadError> {
        Ok(self.state.compute_final(self.format()))
    }

    fn clear(&mut self) {
        self.skipped = 0;
        self.state.reset();
    }
}

impl Numeric for NystromMetric {
    fn value(&self) -> Option<NumericEntry> {
        self.fresh.then(|| self.state.current_value())
    }

    fn running_value(&self) -> Option<NumericEntry> {
        self.fresh.then(|| self.state.running_value())
    }

    fn final_value(&self) -> NumericEntry {
        self.state.final_value()
    }
}
