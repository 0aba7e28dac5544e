//! Networks as tasks and contests.

use burn::module::ParamGroup;
use burn::tensor::Tensor;
use burn_curvature::{Batch, Parameters};

use super::{Contest, Score, Task};
use crate::networks::{Network, Problem, Samples};

impl Task for Problem {
    type Model = Network;
    type Batch = Samples;

    fn data(&self) -> &Samples {
        &self.train
    }

    fn select(&self, rows: &[i64]) -> Samples {
        self.train.select(rows)
    }

    fn loss(&self) -> impl Fn(&Network, Samples) -> Tensor<1> + Copy + Send + 'static {
        Network::loss
    }
}

impl Contest for Problem {
    fn start(&self) -> Network {
        self.network(0)
    }

    fn score(&self, weights: &Tensor<1>) -> anyhow::Result<Score> {
        let model = self.start();
        let model = Parameters::of(&model, &ParamGroup::all())?.write(model, weights.clone());
        let accuracy = model.judge(&self.test, self.test.rows())?.accuracy;
        Ok(Score {
            loss: model.loss(self.train.clone()).try_into_scalar()?,
            test_error: accuracy.map(|accuracy| 1.0 - accuracy),
        })
    }
}
