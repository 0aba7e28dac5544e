//! Generated two-class data of the shapes and defects that real data has.

use rand::{RngExt, SeedableRng, rngs::ChaCha8Rng};
use rand_distr::StandardNormal;

use crate::dataset::Dataset;

/// Gaussian features in which neighbours are correlated, like pixels, and labels drawn from a
/// logistic model.
#[derive(Clone, Copy, Debug)]
pub struct Generator {
    /// The number of training rows; the test set has a quarter as many.
    pub rows: usize,
    /// The number of features.
    pub features: usize,
    /// The correlation r of neighbours. The covariance's condition number is near ((1+r)/(1−r))².
    pub correlation: f64,
    /// Added to the logits, whose deviation is about 4. Far below 0, positive rows are rare.
    pub bias: f64,
    /// The number of powers of ten over which the features' scales are spread.
    pub decades: f64,
}

impl Generator {
    /// The training and test sets, the same at every call.
    ///
    /// # Errors
    /// If they would not fit in memory.
    pub fn generate(&self) -> anyhow::Result<[Dataset; 2]> {
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let spread = 4.0 / (self.features as f64).sqrt();
        let mut draw = |_| {
            let weight = spread * random.sample::<f64, _>(StandardNormal);
            (weight, 10f64.powf(self.decades * random.random_range(-0.5..0.5)))
        };
        let teacher: Vec<(f64, f64)> = (0..self.features).map(&mut draw).collect();
        let novelty = (1.0 - self.correlation.powi(2)).sqrt();

        let mut generate = |rows| -> anyhow::Result<Dataset> {
            let mut data = Dataset::zeros(rows, self.features)?;
            for (row, label) in data.rows_mut() {
                let (mut value, mut logit): (f64, _) = (random.sample(StandardNormal), self.bias);
                for (feature, (weight, scale)) in row.iter_mut().zip(&teacher) {
                    value = self.correlation * value
                        + novelty * random.sample::<f64, _>(StandardNormal);
                    logit += weight * value;
                    *feature = scale * value;
                }
                *label = if random.random_bool(1.0 / (1.0 + (-logit).exp())) { 1.0 } else { -1.0 };
            }
            Ok(data)
        };
        Ok([generate(self.rows)?, generate(self.rows.div_ceil(4))?])
    }
}
