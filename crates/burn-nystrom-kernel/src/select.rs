//! Choosing a bandwidth on validation data.

use burn::tensor::Tensor;

use crate::{Error, Kernel, KernelModel, Result, Score, Summary};

/// What makes one bandwidth better than another. The first of equals wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Criterion {
    /// The lowest mean squared error of the response.
    SquaredError,
    /// The highest accuracy, with ties going to the lower squared error. Targets that are not
    /// labels are an error.
    Accuracy,
}

/// One candidate of a [`Selection`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Trial {
    /// The candidate.
    pub kernel: Kernel,
    /// Its validation score, or why it could not be fitted or scored.
    pub score: Result<Score>,
}

/// The best of several summaries' models.
#[derive(Debug)]
#[non_exhaustive]
pub struct Selection {
    /// The winner.
    pub model: KernelModel,
    /// Its validation score.
    pub score: Score,
    /// Every candidate, in the order given.
    pub trials: Vec<Trial>,
}

impl Criterion {
    /// Fits each of `summaries`, as from [`SummaryConfig::sweep`](crate::SummaryConfig::sweep),
    /// and keeps the model that does best on the validation `inputs` and `targets`. A candidate
    /// that fails is passed over; if all do, the first one's error is returned.
    ///
    /// ```
    /// use burn::tensor::{Device, Tensor};
    /// use burn_nystrom_kernel::*;
    ///
    /// let wave = |points: Tensor<2>| (points.clone(), points.sin());
    /// let grid = Tensor::arange(0..60, &Device::flex()).float().reshape([60, 1]) / 10.0;
    /// let (training, (inputs, targets)) = (wave(grid.clone()), wave(grid + 0.05));
    ///
    /// let landmarks = LandmarksConfig::new(10).init(&training.0)?;
    /// let betas = Bandwidth::nearest_landmark(&training.0, &landmarks)?.candidates();
    /// let summaries = SummaryConfig::new().sweep(&landmarks, &betas, [training])?;
    /// let ridge = |summary: &Summary| RidgeConfig::new(1e-3).fit(summary);
    /// let best = Criterion::SquaredError.select(&summaries, ridge, &inputs, &targets)?;
    /// assert!(best.score.mean_squared_error < 1e-3);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn select(
        self,
        summaries: &[Summary],
        fit: impl Fn(&Summary) -> Result<KernelModel>,
        inputs: &Tensor<2>,
        targets: &Tensor<2>,
    ) -> Result<Selection> {
        let mut best: Option<(KernelModel, Score, (f64, f64))> = None;
        let mut trials = Vec::new();
        for summary in summaries {
            let score = fit(summary).and_then(|model| {
                let score = model.score(inputs, targets)?;
                let cost = self.cost(score)?;
                if best.as_ref().is_none_or(|(.., least)| cost < *least) {
                    best = Some((model, score, cost));
                }
                Ok(score)
            });
            trials.push(Trial { kernel: summary.kernel(), score });
        }
        match best {
            Some((model, score, _)) => Ok(Selection { model, score, trials }),
            None => Err((trials.into_iter().find_map(|trial| trial.score.err()))
                .unwrap_or_else(|| Error::Setting("there are no summaries to choose from".into()))),
        }
    }

    fn cost(self, score: Score) -> Result<(f64, f64)> {
        match (self, score.accuracy) {
            (Self::SquaredError, _) => Ok((0.0, score.mean_squared_error)),
            (Self::Accuracy, Some(accuracy)) => Ok((-accuracy, score.mean_squared_error)),
            (Self::Accuracy, None) => Err(Error::Setting(
                "the targets are not labels, so there is no accuracy: choose by `SquaredError`"
                    .into(),
            )),
        }
    }
}
