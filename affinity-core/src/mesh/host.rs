//! Moving data between the host and a mesh. Matrices are in row-major order.

use bytemuck::Pod;

use super::{EACH, Mesh, Replicated, Sharded};
use crate::alloc::host;
use crate::{DeviceVec, Error, ErrorKind, Pitched, Result};

/// How many rows of `columns` there are in `len` elements.
fn rows(len: usize, columns: usize) -> Result<usize> {
    if len.is_multiple_of(columns) {
        return Ok(len.checked_div(columns).unwrap_or(0));
    }
    let message = format!(
        "{len} elements are no whole number of rows of {columns} columns; pass the length of the whole matrix's rows"
    );
    Err(Error::new(ErrorKind::LengthMismatch, message))
}

impl Mesh {
    /// Gives every rank a copy. Each process passes the same data.
    pub fn replicate<T: Pod>(&self, data: &[T]) -> Result<Replicated<DeviceVec<EACH, T>>> {
        self.call(|| self.make(|gpu, _| gpu.upload(data)).map(Replicated))
    }

    /// Gives each rank an equal share of the rows of a row-major matrix, in order. Each process passes all of it.
    pub fn split_rows<T: Pod>(
        &self,
        matrix: &[T],
        columns: usize,
    ) -> Result<Sharded<DeviceVec<EACH, T>>> {
        self.call(|| {
            let rows = rows(matrix.len(), columns)?;
            if rows == 1 && self.world_size() > 1 {
                let message = "one row cannot be split by rows; to split a vector, give it 1 column, or use `split_columns`";
                return Err(Error::new(ErrorKind::LengthMismatch, message));
            }
            let len = self.share("rows", rows)? * columns;
            let start = |index| (self.shared.first_rank + index) * len;
            self.make(|gpu, index| gpu.upload(&matrix[start(index)..][..len])).map(Sharded)
        })
    }

    /// Gives each rank an equal share of the columns of a row-major matrix, as a row-major matrix of its own.
    pub fn split_columns<T: Pod>(
        &self,
        matrix: &[T],
        columns: usize,
    ) -> Result<Sharded<DeviceVec<EACH, T>>> {
        self.call(|| {
            let (rows, width) = (rows(matrix.len(), columns)?, self.share("columns", columns)?);
            let start = |index: usize| ((self.shared.first_rank + index) * width).min(matrix.len());
            let piece = self.make(|gpu, index| {
                let (mut piece, block) = (gpu.scratch(rows * width)?, Pitched::new(rows, width));
                gpu.upload_pitched(&matrix[start(index)..], &mut piece, block.source_pitch(columns))
                    .map(|()| piece)
            });
            piece.map(Sharded)
        })
    }

    /// Waits for a replicated value, and copies it to the host.
    pub fn download<T: Pod>(
        &self,
        Replicated(value): &Replicated<DeviceVec<EACH, T>>,
    ) -> Result<Vec<T>> {
        self.call(|| {
            self.check("value", value)?;
            let first = self.first_device();
            first.try_run(|gpu| gpu.download(&value.parts[0]))
        })
    }

    /// Undoes [`split_rows`](Self::split_rows), in every process.
    pub fn gather_rows<T: Pod>(&self, pieces: &Sharded<DeviceVec<EACH, T>>) -> Result<Vec<T>> {
        let len = self.call(|| self.length_of("gather_rows", &pieces.0))?;
        self.gather(pieces, 1, len)
    }

    /// Undoes [`split_columns`](Self::split_columns), in every process. `columns` counts those of the whole matrix.
    pub fn gather_columns<T: Pod>(
        &self,
        pieces: &Sharded<DeviceVec<EACH, T>>,
        columns: usize,
    ) -> Result<Vec<T>> {
        let (rows, width) = self.call(|| {
            let len =
                self.length_of("gather_columns", &pieces.0)?.saturating_mul(self.world_size());
            Ok::<_, Error>((rows(len, columns)?, self.share("columns", columns)?))
        })?;
        self.gather(pieces, rows, width)
    }

    /// Puts the pieces, each of `rows` rows of `width`, side by side.
    fn gather<T: Pod>(
        &self,
        pieces: &Sharded<DeviceVec<EACH, T>>,
        rows: usize,
        width: usize,
    ) -> Result<Vec<T>> {
        self.call(|| {
            self.queues[0].refuse_capture("a download")?;
            let (len, columns) = (rows * width, width.saturating_mul(self.world_size()));
            let mut matrix = host::with_capacity(rows.saturating_mul(columns))?;
            matrix.resize(rows * columns, T::zeroed());
            let all = (!self.is_all_here()).then(|| self.all_gather(pieces)).transpose()?;
            for rank in (0..self.world_size()).filter(|_| len > 0) {
                let piece = match &all {
                    Some(Replicated(all)) => all.parts[0].slice(rank * len..(rank + 1) * len),
                    None => pieces.0.parts[rank].slice(..),
                };
                let (target, block) =
                    (&mut matrix[rank * width..], Pitched::new(rows, width).target_pitch(columns));
                piece.device().try_run(|gpu| gpu.download_pitched(&piece, target, block))?;
            }
            Ok(matrix)
        })
    }
}
