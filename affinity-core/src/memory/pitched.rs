//! Copies of rows that have gaps between them, such as a block of a matrix's columns.

use bytemuck::Pod;

use super::peer::fetch_rows;
use crate::driver::Place;
use crate::driver::shape::Shape;
use crate::staging::host_copy::HostCopy;
use crate::track::graph::escape::Call;
use crate::{Active, Buffer, BufferMut, Device, Error, ErrorKind, NotCapturing, Result};

/// The rows of a pitched copy. All sizes are in elements.
///
/// A *pitch* is the distance from the start of one row to the start of the next. The first row is at the
/// start of each buffer, so slice a buffer to begin at another column or row. Either may be longer than
/// its rows need. What lies between and after the target's rows stays as it is.
///
/// A copy is ordered as a use of all from its first row to its last, gaps included. So two streams that
/// write different columns of the same rows take turns.
///
/// ```
/// # use affinity_core::{Device, Pitched};
/// # affinity_core::configure("sim:1")?;
/// let matrix = [
///     1, 2, 3, 4, //
///     5, 6, 7, 8,
/// ];
/// Device::<0>::open()?.run(|gpu| {
///     let mut right_half = gpu.scratch(4)?;
///     gpu.upload_pitched(&matrix[2..], &mut right_half, Pitched::new(2, 2).source_pitch(4))?;
///     assert_eq!(gpu.download(&right_half)?, [3, 4, 7, 8]);
///     Ok::<(), affinity_core::Error>(())
/// })?;
/// # Ok::<(), affinity_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Pitched {
    rows: usize,
    columns: usize,
    source_pitch: usize,
    target_pitch: usize,
}

/// A pitched copy that fits its buffers.
struct Checked {
    shape: Shape,
    /// How many elements there are from the start of the first row to the end of the last.
    source_len: usize,
    target_len: usize,
}

impl Pitched {
    /// `rows` rows of `columns` elements, with no gaps on either side until a pitch is set.
    pub const fn new(rows: usize, columns: usize) -> Self {
        Self { rows, columns, source_pitch: columns, target_pitch: columns }
    }

    /// Sets the source's pitch, which must be at least the number of columns.
    pub const fn source_pitch(self, pitch: usize) -> Self {
        Self { source_pitch: pitch, ..self }
    }

    /// Sets the target's pitch, which must be at least the number of columns.
    pub const fn target_pitch(self, pitch: usize) -> Self {
        Self { target_pitch: pitch, ..self }
    }

    /// How many of one side's `len` elements the rows span.
    fn span(self, call: &str, side: &str, pitch: usize, len: usize) -> Result<usize> {
        let Self { rows, columns, .. } = self;
        if pitch < columns {
            return Err(Error::invalid(format!(
                "`{call}` copies rows of {columns} elements, but the {side}'s pitch is only {pitch}; \
                 a pitch counts the elements from the start of one row to the start of the next"
            )));
        }
        // In 128 bits, where it cannot overflow.
        let span = match (rows, columns) {
            (0, _) | (_, 0) => 0,
            _ => (rows as u128 - 1) * pitch as u128 + columns as u128,
        };
        usize::try_from(span).ok().filter(|&span| span <= len).ok_or_else(|| {
            let message = format!(
                "`{call}` needs {span} elements for {rows} rows of {columns} at a pitch of {pitch}, \
                 but the {side} has {len}; pass a longer one, and count in elements, not bytes"
            );
            Error::new(ErrorKind::LengthMismatch, message)
        })
    }

    fn check<T>(self, call: &str, source: usize, target: usize) -> Result<Checked> {
        let source_len = self.span(call, "source", self.source_pitch, source)?;
        let target_len = self.span(call, "target", self.target_pitch, target)?;
        let size = size_of::<T>();
        // Each product is at most the size of a buffer.
        let shape = if source_len * size == 0 {
            Shape::contiguous(0)
        } else if source_len == target_len && source_len == self.rows * self.columns {
            Shape::contiguous(source_len * size)
        } else {
            let (to_pitch, from_pitch) = (self.target_pitch * size, self.source_pitch * size);
            Shape { width: self.columns * size, height: self.rows, to_pitch, from_pitch }
        };
        Ok(Checked { shape, source_len, target_len })
    }
}

/// # Copy rows with gaps
impl<const N: usize, S> Device<N, S> {
    /// [`upload_into`](Self::upload_into) for [rows with gaps between them](Pitched).
    pub fn upload_pitched<T: Pod>(
        &self,
        source: &[T],
        target: &mut (impl BufferMut<N, T> + ?Sized),
        rows: Pitched,
    ) -> Result<()>
    where
        S: Active + NotCapturing,
    {
        let target = target.as_device_slice_mut();
        self.check_slot("buffer", target.slot())?;
        let Checked { shape, target_len, .. } =
            rows.check::<T>("upload_pitched", source.len(), target.len())?;
        let copy = HostCopy::upload(source.as_ptr(), target.address(), shape);
        // SAFETY: the rows lie in both sides.
        unsafe { self.copy_plain(target.slice_mut(..target_len).written_by(self)?, copy) }
    }

    /// [`download_into`](Self::download_into) for [rows with gaps between them](Pitched).
    pub fn download_pitched<T: Pod>(
        &self,
        source: &(impl Buffer<N, T> + ?Sized),
        target: &mut [T],
        rows: Pitched,
    ) -> Result<()>
    where
        S: Active + NotCapturing,
    {
        let source = source.as_device_slice();
        self.check_slot("buffer", source.slot())?;
        let Checked { shape, source_len, .. } =
            rows.check::<T>("download_pitched", source.len(), target.len())?;
        let copy = HostCopy::download(target.as_mut_ptr(), source.address(), shape);
        // SAFETY: the rows lie in both sides.
        unsafe { self.copy_plain(source.slice(..source_len).read_by(self)?, copy) }
    }

    /// [`copy`](Self::copy) for [rows with gaps between them](Pitched). A graph can hold it.
    pub fn copy_pitched<T: Pod>(
        &self,
        source: &(impl Buffer<N, T> + ?Sized),
        target: &mut (impl BufferMut<N, T> + ?Sized),
        rows: Pitched,
    ) -> Result<()>
    where
        S: Active,
    {
        let (source, target) = (source.as_device_slice(), target.as_device_slice_mut());
        self.check_slot("buffer", source.slot())?;
        self.check_slot("buffer", target.slot())?;
        let Checked { shape, source_len, target_len } =
            rows.check::<T>("copy_pitched", source.len(), target.len())?;
        let (to, from) = (Place::Device(target.address()), Place::Device(source.address()));
        let (source, mut target) = (source.slice(..source_len), target.slice_mut(..target_len));
        let uses = [source.read_by(self)?, target.written_by(self)?];
        // SAFETY: the rows lie in both ranges, and the borrows keep those apart. `submit` binds and orders.
        let copy = || unsafe { self.queue().copy_rows(to, from, shape) };
        self.queue().submit(Call::Function("copy_pitched"), &uses, copy)
    }

    /// [`fetch_into`](Self::fetch_into) for [rows with gaps between them](Pitched).
    pub fn fetch_pitched<const M: usize, T: Pod>(
        &self,
        source: &(impl Buffer<M, T> + ?Sized),
        target: &mut (impl BufferMut<N, T> + ?Sized),
        rows: Pitched,
    ) -> Result<()>
    where
        S: Active + NotCapturing,
    {
        let (source, target) = (source.as_device_slice(), target.as_device_slice_mut());
        self.check_slot("buffer", target.slot())?;
        let Checked { shape, source_len, target_len } =
            rows.check::<T>("fetch_pitched", source.len(), target.len())?;
        if source.slot() == target.slot() {
            return self.copy_pitched(source.on(self)?, target, rows);
        }
        let (source, mut target) = (source.slice(..source_len), target.slice_mut(..target_len));
        // SAFETY: the rows lie in both ranges.
        unsafe { fetch_rows(self.queue(), source.as_any(), target.as_any_mut(), shape) }
    }
}
