//! One batch's loss run as it is, with products from central differences of Burn's gradient.

use super::factory::Factory;
use super::secants::Secants;
use super::{Cost, Evaluation, Sample, Term};
use crate::algebra::repeats;
use crate::fields::{self, Fields};
use crate::raw;
use crate::{Batch, Error, Operator, Result, batch};
use burn::backend::TensorMetadata;
use burn::module::Module;
use burn::optim::GradientsParams;
use burn::tensor::Tensor;
use burn_nystrom_device::Profile;
use std::rc::Rc;

pub(super) struct Differences<'a, M, B> {
    factory: Rc<Factory<'a, M, B>>,
    batch: B,
}

impl<'a, M: Module, B: Batch> Differences<'a, M, B> {
    pub fn new(factory: Rc<Factory<'a, M, B>>, batch: &B) -> Self {
        Self { factory, batch: batch::replace(batch, |tensor| tensor) }
    }

    /// Checks that the loss is one number, and the same one twice.
    pub fn check(&self) -> Result<()> {
        let [first, second] = [(); 2].map(|()| self.loss(&self.model()));
        if let [elements @ (0 | 2..)] = first.dims() {
            return Err(Error::NotScalar { elements });
        }
        if repeats(first, second)? {
            return Ok(());
        }
        // A loss whose terms cancel can be all rounding error, and yet its gradient repeats.
        let parameters = &self.factory.parameters;
        let gradient = || self.evaluate(&parameters.read(&self.factory.model)).gradient;
        let is_rounding =
            !Profile::of(parameters.device()).is_cpu() && repeats(gradient(), gradient())?;
        if is_rounding { Ok(()) } else { Err(Error::RandomLoss) }
    }

    fn model(&self) -> M {
        fields::copy(&self.factory.model, |_| None)
    }

    fn loss(&self, model: &M) -> Tensor<1> {
        (self.factory.loss)(model, self.batch.clone())
    }
}

impl<M: Module, B: Batch> Term for Differences<'_, M, B> {
    fn evaluate(&self, weights: &Tensor<1>) -> Evaluation {
        let parameters = &self.factory.parameters;
        let model = parameters.write(self.model(), weights.clone());
        let loss = self.loss(&model);
        let gradients = match loss.is_tracked() {
            true => GradientsParams::from_grads(loss.backward(), &model),
            false => GradientsParams::new(),
        };
        let loss = raw::cast(raw::plain(loss.into_dispatch()), parameters.dtype());
        Evaluation { loss: Tensor::from_dispatch(loss), gradient: parameters.gradient(&gradients) }
    }

    fn linearize(&self, weights: &Tensor<1>, _: Option<Sample>) -> Result<Box<dyn Operator + '_>> {
        Ok(Box::new(Secants::new(self, weights.clone(), self.factory.epsilon())?))
    }

    /// There is no graph to count, so this takes each weight to meet each row once.
    fn cost(&self) -> Cost {
        let (rows, dim) =
            (self.factory.row_count.borrow().of(&self.batch), self.factory.parameters.dim() as f64);
        let data =
            batch::tensors(&self.batch).iter().map(|x| raw::elements(&raw::dims(x))).sum::<usize>();
        let elements = 2.0 * (data as f64 + dim);
        Cost { rows, flops: 6.0 * rows as f64 * dim, elements, varying: elements, parts: 1 }
    }

    /// A random loss is refused.
    fn is_random(&self) -> bool {
        false
    }

    fn updates_statistics(&self) -> bool {
        let model = self.model();
        let state = |model: &M| {
            let tensors = Fields::of(&model.valid()).tensors.into_iter();
            let others =
                tensors.filter(|field| self.factory.parameters.position(field.id).is_none());
            let floats = others.filter(|field| field.tensor.dtype().is_float());
            floats.map(|field| raw::values(field.tensor)).collect::<Vec<_>>()
        };
        let before = state(&model);
        self.loss(&model);
        before != state(&model)
    }
}
