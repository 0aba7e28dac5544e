//! Feature maps kept in a temporary file, so that memory does not grow with the number of images.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Mutex;

use burn::tensor::{DType, Device, Tensor, TensorData};

/// A growing `[rows, channels, height, width]` array of `f32`, from which any rows can be read.
pub struct Spill {
    file: Mutex<File>,
    /// `None` until something is appended.
    row_shape: Option<[usize; 3]>,
}

impl Spill {
    /// An empty array. The system removes its file when the process ends, however it ends.
    pub fn new() -> io::Result<Self> {
        Ok(Self { file: Mutex::new(tempfile::tempfile()?), row_shape: None })
    }

    /// Appends rows.
    pub fn append(&mut self, rows: Tensor<4>) -> io::Result<()> {
        let [_, row_shape @ ..] = rows.dims();
        self.row_shape = Some(row_shape);
        let file = self.file.get_mut().expect("no reader has panicked");
        file.seek(SeekFrom::End(0))?;
        file.write_all(rows.into_data().convert::<f32>().as_bytes())
    }

    /// The chosen rows, or `None` if nothing was appended.
    pub fn read(&self, rows: &[usize], device: &Device) -> Option<Tensor<4>> {
        let [channels, height, width] = self.row_shape?;
        let size = channels * height * width * size_of::<f32>();
        let mut bytes = vec![0; rows.len() * size];
        let mut file = self.file.lock().expect("no reader has panicked");
        for (row, bytes) in rows.iter().zip(bytes.chunks_mut(size)) {
            file.seek(SeekFrom::Start(*row as u64 * size as u64))
                .and_then(|_| file.read_exact(bytes))
                .expect("the temporary file holds every row");
        }
        let shape = [rows.len(), channels, height, width];
        Some(Tensor::from_data(TensorData::from_bytes_vec(bytes, shape, DType::F32), device))
    }
}
