//! The batches behind a step's gradient, kept as its source of curvature.

use burn::module::Module;
use burn::tensor::{DType, Device, IndexingUpdateOp, Int, Tensor};
use burn_curvature::{Batch, ObjectiveConfig, Operator, Parameters, Result};

/// A block of products with an operator.
type Products<'a> = &'a dyn Fn(&dyn Operator) -> Result<Tensor<2>>;

/// Linearises one batch's loss, and takes products with its curvature.
type Source = Box<dyn Fn(&ObjectiveConfig, Products) -> Result<Tensor<2>> + Send>;

/// The batches since the last step. Nothing is recorded until a sketch is due.
#[derive(Default)]
pub(super) struct Batches(Vec<Source>);

impl Batches {
    pub fn push<M, B>(
        &mut self,
        model: M,
        batch: B,
        loss: impl Fn(&M, B) -> Tensor<1> + Send + 'static,
    ) where
        M: Module + 'static,
        B: Batch + Send + 'static,
    {
        self.0.push(Box::new(move |config, products| {
            let objective = config.init(&model, &batch, &loss)?;
            products(&objective.curvature(&objective.weights())?)
        }));
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

/// S(H + λI)S, where H is the mean curvature of the batches and S an optional diagonal scaling.
///
/// Each batch counts the same, as it does in the gradient, and is measured on its own device.
pub(super) struct BatchCurvature<'a> {
    pub batches: &'a Batches,
    pub config: ObjectiveConfig,
    pub parameters: &'a Parameters,
    pub penalty: f64,
    pub scaling: Option<Tensor<1>>,
}

impl BatchCurvature<'_> {
    fn mean(&self, products: Products) -> Result<Tensor<2>> {
        let mut sum = None;
        for (index, source) in (0..).zip(&self.batches.0) {
            let config = self.config.clone().with_seed(self.config.seed.wrapping_add(index));
            let term = source(&config, products)?.to_device(self.parameters.device());
            sum = Some(match sum {
                Some(sum) => term + sum,
                None => term,
            });
        }
        let sum = sum.expect("the driver refuses a step without batches");
        Ok(if self.batches.len() > 1 { sum / self.batches.len() as f64 } else { sum })
    }

    fn scaled(&self, vectors: Tensor<2>) -> Tensor<2> {
        match &self.scaling {
            Some(scaling) => vectors * scaling.clone().unsqueeze(),
            None => vectors,
        }
    }
}

impl Operator for BatchCurvature<'_> {
    fn dim(&self) -> usize {
        self.parameters.dim()
    }

    fn device(&self) -> Device {
        self.parameters.device().clone()
    }

    fn dtype(&self) -> DType {
        self.parameters.dtype()
    }

    fn apply(&self, vectors: Tensor<2>) -> Result<Tensor<2>> {
        let vectors = self.scaled(vectors);
        let mut products = self.mean(&|it| it.apply(vectors.clone().to_device(&it.device())))?;
        if self.penalty > 0.0 {
            products = products + vectors * self.penalty;
        }
        Ok(self.scaled(products))
    }

    fn columns(&self, indices: &[usize]) -> Result<Tensor<2>> {
        let mut columns = self.mean(&|it| it.columns(indices))?;
        let indices: Vec<i64> = indices.iter().map(|&index| index as i64).collect();
        let indices = Tensor::<1, Int>::from_data(indices.as_slice(), self.parameters.device());
        if self.penalty > 0.0 {
            let diagonal = indices.clone().unsqueeze_dim(1);
            let penalty =
                Tensor::full(diagonal.shape(), self.penalty, (&self.device(), self.dtype()));
            columns = columns.scatter(1, diagonal, penalty, IndexingUpdateOp::Add);
        }
        if let Some(scaling) = &self.scaling {
            columns = columns * scaling.clone().select(0, indices).unsqueeze_dim(1);
        }
        Ok(self.scaled(columns))
    }
}
