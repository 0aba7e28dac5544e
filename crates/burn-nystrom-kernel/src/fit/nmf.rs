//! Non-negative matrix factorisation with kernel covariates.

use burn::config::Config;
use burn::tensor::TensorData;

use super::updates::{NonNegative, Normalization, Signed, split};
use super::{FitMethod, FitReport, objective, start};
use crate::error::require;
use crate::matrix::{self, Matrix};
use crate::{Error, KernelModel, Result, Summary};

/// The non-negative fit takes at least this many iterations.
const MIN_ITERATIONS: usize = 10;

/// Fits `Y ≈ XCA` by multiplicative updates: a non-negative basis `X`, `[outputs, rank]`, and
/// coefficients `C`, `[rank, landmarks]`. An entry that starts at zero stays zero.
#[derive(Config, Debug)]
pub struct NmfConfig {
    /// The number of basis columns, Q. To classify, use the number of classes. It is at most the
    /// larger of P and M, and must be 1 for a single output, whose basis stays `[1]`.
    pub rank: usize,
    /// Whether coefficients and targets may be negative. For non-negative targets the default
    /// start is the non-negative fit.
    #[config(default = false)]
    pub signed: bool,
    /// How the basis is rescaled.
    #[config(default = "Normalization::ColumnSums")]
    pub normalization: Normalization,
    /// The relative change in the squared error at which to stop. An error below one sample's
    /// mean square, or 1 if that is less, counts as that much. With 0, every iteration runs.
    #[config(default = 1e-4)]
    pub tolerance: f64,
    /// The most iterations. A fit that needs more says so in its [`FitReport`].
    #[config(default = 5000)]
    pub max_iterations: usize,
    /// Seeds the default basis.
    #[config(default = 123)]
    pub seed: u64,
    /// The basis to start from, in place of the targets' k-means centres.
    pub initial_basis: Option<TensorData>,
    /// The coefficients to start from, in place of ones. Each keeps its sign, and the fit takes
    /// exactly nmfkc's steps.
    pub initial_coefficients: Option<TensorData>,
}

/// A basis and coefficients, with the history that led to them and whether it converged.
type Outcome = (Matrix, Matrix, Vec<f64>, bool);

impl NmfConfig {
    /// Fits a model. Unless the basis is fixed, its columns end up ordered by where their mass
    /// lies, so that for one-hot targets column q is class q.
    pub fn fit(&self, summary: &Summary) -> Result<KernelModel> {
        let (rank, tolerance, outputs) = (self.rank, self.tolerance, summary.outputs());
        let most = outputs.max(summary.landmarks.count());
        require!((1..=most).contains(&rank), "the rank must be from 1 to {most}, not {rank}");
        require!(outputs > 1 || rank == 1, "a single output needs rank 1, not {rank}");
        require!(tolerance >= 0.0 && tolerance.is_finite(), "the tolerance cannot be {tolerance}");
        require!(self.max_iterations >= 1, "at least one iteration is needed");
        if summary.targets.any_negative && !self.signed {
            return Err(Error::NegativeTargets);
        }

        let normalization = if outputs == 1 { Normalization::Fixed } else { self.normalization };
        let (mut basis, mut coefficients, history, converged) = self.run(summary, normalization)?;
        if normalization != Normalization::Fixed {
            (basis, coefficients) = sorted(&basis, &coefficients);
        }
        let report = FitReport {
            method: if self.signed { FitMethod::Signed } else { FitMethod::NonNegative },
            objective: objective(summary, &basis, &coefficients, &(&coefficients * &summary.gram)),
            iterations: history.len(),
            converged,
            history,
        };
        let model = KernelModel::new(summary, basis, coefficients, report)?;
        require!(
            model.report().objective <= (1.0 + 1e-6) * summary.target_squared_norm(),
            "the fit ended worse than a response of zero: use the default start and normalization"
        );
        Ok(model)
    }

    fn run(&self, summary: &Summary, normalization: Normalization) -> Result<Outcome> {
        let basis = self.starting_basis(summary)?;
        let shape = (self.rank, summary.landmarks.count());
        let supplied = (self.initial_coefficients.as_ref())
            .map(|data| start::supplied("coefficients", data, shape, self.signed))
            .transpose()?;
        if let Some(row) =
            supplied.iter().flat_map(Matrix::row_iter).position(|it| it.norm_max() == 0.0)
        {
            return Err(Error::Setting(format!("row {row} of the initial coefficients is zero")));
        }
        let (basis, parts) = match supplied {
            Some(coefficients) if self.signed => (basis, split(&coefficients)),
            None if summary.targets.any_negative => {
                (basis, start::signed_parts(summary, &Matrix::zeros(shape.0, shape.1)))
            }
            _ => {
                let state = NonNegative::new(summary, normalization, basis, supplied);
                let outcome = self.run_non_negative(state, summary)?;
                if !self.signed {
                    return Ok(outcome);
                }
                (outcome.0, start::signed_parts(summary, &outcome.1))
            }
        };
        self.run_signed(Signed::new(summary, normalization, basis, parts))
    }

    fn starting_basis(&self, summary: &Summary) -> Result<Matrix> {
        let outputs = summary.outputs();
        let basis = match &self.initial_basis {
            Some(data) => start::supplied("basis", data, (outputs, self.rank), false)?,
            None => start::basis(summary, self.rank, self.seed),
        };
        if let Some(column) = basis.col_iter().position(|column| column.sum() == 0.0) {
            return Err(Error::Setting(format!("column {column} of the initial basis is zero")));
        }
        Ok(if outputs == 1 { Matrix::ones(1, 1) } else { basis })
    }

    fn run_non_negative(&self, mut state: NonNegative<'_>, summary: &Summary) -> Result<Outcome> {
        // nmfkc's floor is 1, as this is for one-hot targets; that would stop small targets at once.
        let floor = (summary.target_squared_norm() / summary.samples() as f64)
            .clamp(f64::MIN_POSITIVE, 1.0);
        let (history, converged) = self.iterate(|history| {
            let value = state.step();
            let settled = history.len() + 1 >= MIN_ITERATIONS
                && (value - history[history.len() - 1]).abs() / value.abs().max(floor)
                    <= self.tolerance;
            (value, settled)
        })?;
        Ok((state.basis, state.coefficients, history, converged))
    }

    fn run_signed(&self, mut state: Signed<'_>) -> Result<Outcome> {
        let initial = state.objective();
        let (history, converged) = self.iterate(|history| {
            let previous = history.last().unwrap_or(&initial);
            state.step();
            let value = state.objective();
            (value, (previous - value).abs() / previous.abs().max(1e-12) < self.tolerance)
        })?;
        let coefficients = state.coefficients();
        Ok((state.basis, coefficients, history, converged))
    }

    /// Repeats `step`, which maps the objectives so far to the next and whether it has settled.
    fn iterate(&self, mut step: impl FnMut(&[f64]) -> (f64, bool)) -> Result<(Vec<f64>, bool)> {
        let mut history = Vec::new();
        while history.len() < self.max_iterations {
            let (value, settled) = step(&history);
            if !value.is_finite() {
                return Err(Error::Overflow("fit"));
            }
            history.push(value);
            if settled && self.tolerance > 0.0 {
                return Ok((history, true));
            }
        }
        Ok((history, false))
    }
}

/// Stably orders the basis's columns, and the coefficients' rows, by `Σⱼ (j/P) X[j, q]`.
fn sorted(basis: &Matrix, coefficients: &Matrix) -> (Matrix, Matrix) {
    let (outputs, rank) = basis.shape();
    let position = |column| -> f64 {
        (0..outputs).map(|row| (row + 1) as f64 / outputs as f64 * basis[(row, column)]).sum()
    };
    let mut order: Vec<usize> = (0..rank).collect();
    order.sort_by(|&a, &b| position(a).total_cmp(&position(b)));
    let basis = Matrix::from_fn(outputs, rank, |row, column| basis[(row, order[column])]);
    (basis, matrix::select_rows(coefficients, &order))
}
