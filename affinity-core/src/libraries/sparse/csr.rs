//! A sparse matrix whose indices are known to be in bounds.

use crate::base::debug::debug_as;
use crate::device::tagged::tagged;
use crate::libraries::shape::{exactly, int};
use crate::{ANY, Active, Device, DeviceVec, Error, Float, NotCapturing, Result, View, ViewMut};

const CALL: &str = "Csr::new";

/// A matrix in compressed sparse rows on device `N`.
///
/// Its indices are checked when it is made and cannot change afterwards. Its values can.
///
/// It also stores each entry's row, in 4 more bytes, and `spmv` gives cuSPARSE those coordinates. In CUDA 13.0, cuSPARSE's
/// kernel for row offsets reads shared memory that it has not written when a tile has 32 rows. It can then add a sum to
/// the wrong row, or write past the result. A raw call with [`indices`](Self::indices) has that risk.
#[repr(C)]
pub struct Csr<const N: usize, T = f32> {
    columns: usize,
    offsets: DeviceVec<N, u32>,
    /// Each entry's row. cuSPARSE 12.6's kernel for offsets reads shared memory that it has not written when a tile
    /// has 32 rows, and may then add a row's sum to the next, or write past `y`.
    pub(super) entry_rows: DeviceVec<N, u32>,
    pub(super) indices: DeviceVec<N, u32>,
    pub(super) values: DeviceVec<N, T>,
}

impl<const N: usize, T: Float> Csr<N, T> {
    /// Checks a matrix with this many columns, and uploads it.
    ///
    /// Row `i` has the entries from `row_offsets[i]` up to `row_offsets[i + 1]`, so the offsets
    /// rise from zero to the number of values. Within a row the column indices strictly increase.
    pub fn new<S>(
        gpu: &Device<N, S>,
        columns: usize,
        row_offsets: &[u32],
        column_indices: &[u32],
        values: &[T],
    ) -> Result<Self>
    where
        S: Active + NotCapturing,
    {
        exactly(CALL, "values", values.len(), column_indices.len())?;
        validate(columns, row_offsets, column_indices)?;
        let spans = (0..).zip(row_offsets.windows(2));
        let entry_rows: Vec<u32> =
            spans.flat_map(|(row, span)| (span[0]..span[1]).map(move |_| row)).collect();
        Ok(Self {
            columns,
            offsets: gpu.upload(row_offsets)?,
            entry_rows: gpu.upload(&entry_rows)?,
            indices: gpu.upload(column_indices)?,
            values: gpu.upload(values)?,
        })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The stored values, row by row.
    pub fn values(&self) -> View<'_, N, T> {
        self.values.slice(..)
    }

    /// [`values`](Self::values), for writing.
    pub fn values_mut(&mut self) -> ViewMut<'_, N, T> {
        self.values.slice_mut(..)
    }

    /// The row offsets and the column indices, for a raw call. `None` if no value is stored.
    pub fn indices(&self) -> Option<(View<'_, N, u32>, View<'_, N, u32>)> {
        (!self.values.is_empty()).then(|| (self.offsets.slice(..), self.indices.slice(..)))
    }

    pub(super) fn slot(&self) -> usize {
        self.offsets.slot()
    }

    /// The own token of the matrix's device.
    pub fn device(&self) -> &'static Device<N> {
        self.offsets.device()
    }
}

fn validate(columns: usize, offsets: &[u32], indices: &[u32]) -> Result<()> {
    int(CALL, "the number of columns", columns)?;
    int(CALL, "the number of rows and entries", offsets.len() + indices.len())?;
    let refuse = |fault: String| Err(Error::invalid(format!("this is no CSR matrix: {fault}")));
    if offsets.first() != Some(&0) || offsets.last().map(|&end| end as usize) != Some(indices.len())
    {
        return refuse(format!(
            "`row_offsets` must start with 0 and end with {}, the number of values",
            indices.len()
        ));
    }
    if let Some(row) = offsets.windows(2).position(|pair| pair[0] > pair[1]) {
        return refuse(format!("row {row} ends before it starts; `row_offsets` must never fall"));
    }
    for (row, pair) in offsets.windows(2).enumerate() {
        let own = &indices[pair[0] as usize..pair[1] as usize];
        if let Some(index) = own.iter().find(|&&index| index as usize >= columns) {
            return refuse(format!(
                "row {row} has column index {index}, but there are {columns} columns; \
                 indices count from 0"
            ));
        }
        if !own.is_sorted_by(|a, b| a < b) {
            return refuse(format!(
                "the column indices of row {row} do not increase; sort them, and add up duplicates"
            ));
        }
    }
    Ok(())
}

debug_as!([const N: usize, T: Float] Csr<N, T>, |it| {
    device: it.slot(), rows: it.rows(), columns: it.columns, entries: it.values.len()
});

// SAFETY: `Csr` is `repr(C)`, and no field's layout depends on `N`.
tagged!(unsafe [T: Float] Csr<ANY, T>, Csr<N, T>, "matrix", |it| it.slot());
