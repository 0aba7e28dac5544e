//! The generated networks as contests.

use burn::module::ParamGroup;
use burn::tensor::Tensor;
use burn_curvature::Parameters;

use super::{Contest, Score};
use crate::networks::{Network, Problem, Samples};

impl Contest for Problem {
    type Model = Network;
    type Batch = Samples;

    fn start(&self) -> Network {
        self.network(0)
    }

    fn data(&self) -> &Samples {
        &self.train
    }

    fn select(&self, rows: &[i64]) -> Samples {
        self.train.select(rows)
    }

    fn loss(&self) -> impl Fn(&Network, Samples) -> Tensor<1> + Copy + Send + 'static {
        Network::loss
    }

    fn score(&self, weights: &Tensor<1>) -> anyhow::Result<Score> {
        let model = self.start();
        let model = Parameters::of(&model, &ParamGroup::all())?.write(model, weights.clone());
        Ok(Score {
            loss: model.loss(self.train.clone()).try_into_scalar()?,
            test_error: model.accuracy(self.test.clone()).map(|accuracy| 1.0 - accuracy),
        })
    }
}
