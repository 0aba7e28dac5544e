//! All trained weights as one row.

use burn::optim::StateSink;
use burn::tensor::{Tensor, TensorData};
use burn_curvature::algebra::Bundle;

use super::inventory::Inventory;
use crate::Result;
use crate::saved::{Entries, damaged};

impl Inventory {
    /// One row from a matrix for each parameter, with zeros for those that have none.
    pub fn join(&self, matrices: impl Iterator<Item = Option<Tensor<2>>>) -> Tensor<2> {
        let rows = matrices.zip(self.parameters.slots()).map(|(matrix, slot)| {
            let shape = [1, slot.range.len()];
            matrix.map_or_else(|| self.zero.clone().expand(shape), |it| it.reshape(shape))
        });
        Tensor::cat(rows.collect(), 1)
    }

    /// The matrix of the parameter at `position`, from a `row`.
    pub fn cut(&self, row: &Tensor<2>, position: usize) -> Tensor<2> {
        let range = &self.parameters.slots()[position].range;
        row.clone().narrow(1, range.start, range.len()).reshape(self.shapes[position])
    }

    /// A row that repeats one value for each parameter.
    pub fn spread(&self, values: impl Iterator<Item = f64>) -> Tensor<2> {
        let full =
            |(value, shape): (f64, &[usize; 2])| Some((self.zero.clone() + value).expand(*shape));
        self.join(values.zip(&self.shapes).map(full))
    }
}

/// Such rows in a state.
#[derive(Clone)]
pub(super) enum Rows {
    /// Burn loads records onto the default device, which may be a GPU that the machine lacks. So
    /// loaded rows wait on the host for the first step.
    Loaded(TensorData),
    Placed(Bundle),
}

impl From<Tensor<2>> for Rows {
    fn from(rows: Tensor<2>) -> Self {
        Self::Placed(rows.into())
    }
}

impl From<Bundle> for Rows {
    fn from(rows: Bundle) -> Self {
        Self::Placed(rows)
    }
}

impl Rows {
    /// The rows, with the device and dtype of the parameters.
    pub fn get(&self, inventory: &Inventory) -> Bundle {
        let (device, dtype) = (inventory.parameters.device(), inventory.parameters.dtype());
        match self {
            Self::Placed(rows) if rows.device() == *device => rows.clone().map(|it| it.cast(dtype)),
            _ => Bundle::from_data(self.data(), (device, dtype)),
        }
    }

    /// The same, and they stay there.
    pub fn place(&mut self, inventory: &Inventory) -> Bundle {
        let rows = self.get(inventory);
        *self = rows.clone().into();
        rows
    }

    /// Refuses rows that are not `count` in number, or do not fit the parameters.
    pub fn check(&self, name: &str, count: usize, inventory: &Inventory) -> Result<()> {
        let shape = match self {
            Self::Loaded(data) => data.shape().dims(),
            Self::Placed(rows) => rows.dims(),
        };
        if shape == [count, inventory.parameters.dim()] { Ok(()) } else { Err(damaged(name)) }
    }

    /// Saves `rows`. If there are none it says so, or lost ones would pass for that.
    pub fn write(rows: Option<&Self>, prefix: &str, name: &str, out: &mut StateSink) {
        out.push_scalar(prefix, &format!("has_{name}"), u64::from(rows.is_some()).into());
        rows.iter().for_each(|rows| out.push_tensor(prefix, name, rows.data()));
    }

    pub fn read(entries: &mut Entries, name: &str) -> Result<Option<Self>> {
        let present = entries.count(&format!("has_{name}"))? > 0;
        present.then(|| entries.matrix(name, None).map(Self::Loaded)).transpose()
    }

    fn data(&self) -> TensorData {
        match self {
            Self::Loaded(data) => data.clone(),
            Self::Placed(rows) => rows.to_data(),
        }
    }
}

/// The eigenvalues that go with some rows: positive, and largest first.
pub(super) fn write_eigenvalues(values: &[f64], prefix: &str, out: &mut StateSink) {
    out.push_scalar(prefix, "rank", (values.len() as u64).into());
    if !values.is_empty() {
        out.push_tensor(prefix, "eigenvalues", TensorData::new(values.into(), [1, values.len()]));
    }
}

pub(super) fn read_eigenvalues(entries: &mut Entries) -> Result<Vec<f64>> {
    let values: Vec<f64> = match entries.count("rank")? {
        0 => Vec::new(),
        rank => entries.matrix("eigenvalues", Some([1, rank]))?.iter().collect(),
    };
    let valid = values.iter().all(|value| *value > 0.0) && values.is_sorted_by(|a, b| a >= b);
    if valid { Ok(values) } else { Err(damaged("eigenvalues")) }
}
