//! Checking tensors of samples, cutting them into blocks and drawing subsamples.

use burn::tensor::{DType, Int, Tensor, TensorData};
use burn_nystrom_device::Profile;
use faer::MatRef;
use rand::{SeedableRng, rngs::ChaCha8Rng, seq::index};

use crate::matrix::{self, Matrix};
use crate::{Error, Result};

/// The dtype to compute in: half-precision samples are widened.
pub(crate) fn working_dtype(samples: &Tensor<2>) -> DType {
    if samples.dtype() == DType::F64 { DType::F64 } else { DType::F32 }
}

/// The default rows per block, when each of `inputs`' rows is expanded into `features` values.
///
/// A CPU wants a block that stays in cache and a GPU a large one. The upper limits bound the
/// length of the sums that are taken in f32.
pub(crate) fn default_block_rows(inputs: &Tensor<2>, features: usize) -> usize {
    let (profile, width) = (Profile::of(&inputs.device()), inputs.dims()[1] + features);
    let rows = profile.block_bytes / size_of::<f32>() / width;
    let rows = match profile.is_cpu() {
        true => rows.next_power_of_two().clamp(512, 4096),
        false => rows.clamp(1, 1 << 16),
    };
    // Distances take two more columns.
    rows.min(profile.rows_in_buffer(width + 2, working_dtype(inputs)))
}

/// Block number `index` of `samples`, off the autodiff graph and in the working dtype.
pub(crate) fn block(samples: &Tensor<2>, block_rows: usize, index: usize) -> Tensor<2> {
    let start = index * block_rows;
    let rows = block_rows.min(samples.dims()[0] - start);
    samples.clone().without_autodiff().narrow(0, start, rows).cast(working_dtype(samples))
}

pub(crate) fn blocks(samples: &Tensor<2>, block_rows: usize) -> impl Iterator<Item = Tensor<2>> {
    (0..samples.dims()[0].div_ceil(block_rows)).map(move |index| block(samples, block_rows, index))
}

/// Refuses an empty tensor, or one with NaN or an infinity. Rows are numbered from `first_row`.
pub(crate) fn check(what: &'static str, samples: &Tensor<2>, first_row: usize) -> Result<()> {
    if samples.dims().contains(&0) {
        return Err(Error::Empty(what));
    }
    let block_rows = default_block_rows(samples, 0);
    for (index, block) in blocks(samples, block_rows).enumerate() {
        // A sum is finite only if all its terms are, so one value a row is enough to read back.
        let sums = matrix::values(block.sum_dim(1))?;
        if let Some(row) = sums.iter().position(|sum| !sum.is_finite()) {
            return Err(Error::NotFinite { what, row: first_row + index * block_rows + row });
        }
    }
    Ok(())
}

/// Up to `limit` of the rows, drawn without replacement and left in their order, as the columns
/// of a matrix, with the generator that drew them.
pub(crate) fn subsample(
    inputs: &Tensor<2>,
    limit: usize,
    seed: u64,
) -> Result<(Matrix, ChaCha8Rng)> {
    check("inputs", inputs, 0)?;
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut inputs = inputs.clone().without_autodiff();
    let [rows, dim] = inputs.dims();
    if rows > limit {
        let mut chosen: Vec<i64> =
            index::sample(&mut rng, rows, limit).iter().map(|row| row as i64).collect();
        chosen.sort_unstable();
        let chosen =
            Tensor::<1, Int>::from_data(TensorData::new(chosen, [limit]), &inputs.device());
        inputs = inputs.select(0, chosen);
    }
    let values = matrix::values(inputs)?;
    Ok((MatRef::from_column_major_slice(&values, dim, rows.min(limit)).to_owned(), rng))
}
