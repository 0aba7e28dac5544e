//! Newton's method and its two randomized forms, which differ in the part of the Hessian they use.

use anyhow::ensure;
use burn::tensor::{Tensor, TensorData};
use burn_curvature::{Objective, Operator};
use faer::{Col, Mat, Side, prelude::Solve};
use rand::{SeedableRng, rngs::ChaCha8Rng, seq::index};

use super::{Observer, Progress};

/// Halvings after which the line search gives up.
const HALVINGS: i32 = 40;
/// The most bytes for a block of Hessian columns.
const MEMORY_LIMIT: usize = 4 << 30;

/// Takes Newton steps in `coordinates` random coordinates, with the Hessian of this share of `rows`.
pub(super) fn minimize(
    objective: &Objective<'_>,
    coordinates: usize,
    rows: f64,
    observer: Observer<'_>,
) -> anyhow::Result<Tensor<1>> {
    let (dim, mut random) = (objective.parameters().dim(), ChaCha8Rng::seed_from_u64(0));
    let size = coordinates.clamp(1, dim);
    let needed = (3 * size_of::<f64>() * size).saturating_mul(dim);
    ensure!(needed <= MEMORY_LIMIT, "{size} Hessian columns of {dim} would need {needed} bytes");

    let evaluate = |weights: &Tensor<1>| -> anyhow::Result<(f64, Vec<f64>)> {
        let evaluation = objective.evaluate(weights)?;
        Ok((evaluation.loss.try_into_scalar()?, evaluation.gradient.try_into_vec_as()?))
    };
    let weights = objective.weights();
    let (loss, mut gradient) = evaluate(&weights)?;
    let mut now = Progress { weights, loss, gradients: 1.0, products: 0, passes: 1.0 };

    'steps: for seed in 0.. {
        let mut indices = index::sample(&mut random, dim, size).into_vec();
        indices.sort_unstable();
        let curvature = match rows < 1.0 {
            true => objective.sampled_curvature(&now.weights, rows, seed)?,
            false => objective.curvature(&now.weights)?,
        };
        let step = solve(&curvature, &indices, &gradient)?;
        now.products += size;
        now.passes += 2.0;

        let slope = |gradient: &[f64]| gradient.iter().zip(&step).map(|(g, s)| g * s).sum::<f64>();
        let direction = TensorData::new(step.clone(), [dim]);
        let direction = Tensor::from_data(direction, (&now.weights.device(), now.weights.dtype()));
        for length in (0..HALVINGS).map(|halvings| 0.5f64.powi(halvings)) {
            let weights = now.weights.clone() + direction.clone() * length;
            let (loss, next) = evaluate(&weights)?;
            now.gradients += 1.0;
            now.passes += 1.0;
            // On a convex loss a slope that is still negative proves a decrease that rounding hides.
            if loss < now.loss + 1e-4 * length * slope(&gradient) || slope(&next) < 0.0 {
                (now.weights, now.loss, gradient) = (weights, loss, next);
                match observer(now.clone()).is_break() {
                    true => break 'steps,
                    false => continue 'steps,
                }
            }
        }
        break;
    }
    Ok(now.weights)
}

/// Newton's step within the coordinates `indices`.
fn solve(hessian: &impl Operator, indices: &[usize], gradient: &[f64]) -> anyhow::Result<Vec<f64>> {
    let (size, dim) = (indices.len(), gradient.len());
    let columns: Vec<f64> = hessian.columns(indices)?.try_into_vec_as()?;
    ensure!(columns.iter().all(|value| value.is_finite()), "the Hessian is not finite");
    let mut block = Mat::from_fn(size, size, |i, j| columns[j * dim + indices[i]]);

    // Rounding can leave a nearly singular Hessian slightly indefinite.
    let mut shift = f64::from(f32::EPSILON) * block.norm_max().max(f32::MIN_POSITIVE.into());
    let factor = loop {
        if let Ok(factor) = block.llt(Side::Lower) {
            break factor;
        }
        block += Mat::<f64>::identity(size, size) * shift;
        shift *= 4.0;
    };
    let solution = factor.solve(Col::from_fn(size, |i| -gradient[indices[i]]));
    let mut step = vec![0.0; dim];
    indices.iter().zip(solution.iter()).for_each(|(&index, &value)| step[index] = value);
    Ok(step)
}
