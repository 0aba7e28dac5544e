//! What the readers of saved optimizer states share.

use burn::optim::StateSource;
use burn::tensor::TensorData;

use crate::{Error, Result};

/// The entries of a record under one prefix. Each reader refuses what is missing or damaged.
pub(crate) struct Entries<'a> {
    pub prefix: &'a str,
    pub source: &'a mut StateSource,
}

impl Entries<'_> {
    /// The format version under `key`, if it is not later than `latest`.
    pub fn version(&mut self, key: &str, latest: u64) -> Result<u64> {
        let reason = match self.source.take_scalar(self.prefix, key).map(u64::try_from) {
            Some(Ok(found)) if (1..=latest).contains(&found) => return Ok(found),
            Some(Ok(found)) => {
                format!("it has format version {found}, and this build reads up to {latest}")
            }
            _ => "another kind of optimizer saved it".into(),
        };
        Err(Error::InvalidState(reason))
    }

    pub fn count(&mut self, name: &str) -> Result<usize> {
        let scalar = self.source.take_scalar(self.prefix, name);
        scalar.and_then(|scalar| scalar.try_into().ok()).ok_or_else(|| damaged(name))
    }

    pub fn number(&mut self, name: &str) -> Result<f64> {
        let scalar = self.source.take_scalar(self.prefix, name);
        let number = scalar.and_then(|scalar| f64::try_from(scalar).ok());
        number.filter(|number| !number.is_nan()).ok_or_else(|| damaged(name))
    }

    pub fn text(&mut self, name: &str) -> Result<String> {
        let bytes = self.source.take_tensor(self.prefix, name).ok_or_else(|| damaged(name))?;
        String::from_utf8(bytes.as_bytes().to_vec()).map_err(|_| damaged(name))
    }

    /// A matrix of finite floats, with this `shape` if one is given.
    pub fn matrix(&mut self, name: &str, shape: Option<[usize; 2]>) -> Result<TensorData> {
        let fits = |data: &TensorData| {
            data.rank() == 2
                && is_finite(data)
                && shape.is_none_or(|shape| data.shape().as_slice() == shape)
        };
        self.source.take_tensor(self.prefix, name).filter(fits).ok_or_else(|| damaged(name))
    }
}

pub(crate) fn is_finite(data: &TensorData) -> bool {
    data.dtype().is_float() && data.iter::<f64>().all(f64::is_finite)
}

pub(crate) fn damaged(name: &str) -> Error {
    Error::InvalidState(format!("its entry `{name}` is missing or damaged"))
}
