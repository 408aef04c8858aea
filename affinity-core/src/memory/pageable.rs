//! Copies between the device and plain host memory.

use bytemuck::Pod;

use crate::alloc::host;
use crate::base::size::same_length;
use crate::driver::shape::Shape;
use crate::staging;
use crate::staging::host_copy::HostCopy;
use crate::track::graph::escape::Call;
use crate::track::usage::Use;
use crate::{Active, Buffer, BufferMut, Device, DeviceSlice, DeviceVec, NotCapturing, Result};

const UPLOAD: &str = "an upload";
pub(super) const DOWNLOAD: &str = "a download";

/// # Upload and download
impl<const N: usize, S> Device<N, S> {
    /// Does a copy, and is finished with the host's side when it returns.
    ///
    /// # Safety
    /// The device's side lies in `usage`'s range, and the host's is valid during the call.
    pub(super) unsafe fn copy_plain(&self, usage: Use<'_>, copy: HostCopy) -> Result<()> {
        let (queue, what) = (self.queue(), if copy.to_device { UPLOAD } else { DOWNLOAD });
        queue.refuse_capture(what)?;
        // SAFETY: the caller vouches for both sides, and `submit` binds and orders.
        queue.submit(Call::HostCopy(what), &[usage], || unsafe { staging::copy(queue, copy) })?;
        if copy.to_device { Ok(()) } else { queue.slot.check_results() }
    }

    /// Copies a slice to a new buffer on this device. The slice is free again when this returns.
    ///
    /// ```
    /// # affinity_core::configure("sim:1")?;
    /// # affinity_core::Device::<0>::open()?.run(|gpu| {
    /// let x = gpu.upload(&[1.0_f32, 2.0, 3.0])?;
    /// assert_eq!(x.len(), 3);
    /// # Ok::<(), affinity_core::Error>(()) })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    ///
    /// The call may wait for the stream's earlier work, or return before the data has arrived. To be sure
    /// of overlapping a copy with kernels, use [`upload_pinned`](Self::upload_pinned).
    ///
    /// A slice of 2 MiB or more is staged through pinned memory [by a few threads](crate::set_copy_threads). If the GPU can read
    /// pageable memory, a smaller slice is first copied on the host. The call waits for the stream once such copies hold 64 MiB.
    ///
    /// # Errors
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the device has no room, even after its pool has been trimmed.
    pub fn upload<T: Pod>(&self, source: &[T]) -> Result<DeviceVec<N, T>>
    where
        S: Active + NotCapturing,
    {
        self.queue().refuse_own_capture(UPLOAD)?;
        let mut target = self.allocate(source.len())?;
        self.upload_into(source, &mut target).map(|()| target)
    }

    /// [`upload`](Self::upload) into a buffer of equal length.
    ///
    /// ```
    /// # affinity_core::configure("sim:1")?;
    /// # affinity_core::Device::<0>::open()?.run(|gpu| {
    /// let mut x = gpu.zeros(4)?;
    /// gpu.upload_into(&[7, 8], &mut x.slice_mut(2..))?;
    /// assert_eq!(gpu.download(&x)?, [0, 0, 7, 8]);
    /// # Ok::<(), affinity_core::Error>(()) })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`LengthMismatch`](crate::ErrorKind::LengthMismatch) if the lengths differ.
    pub fn upload_into<T: Pod>(
        &self,
        source: &[T],
        target: &mut (impl BufferMut<N, T> + ?Sized),
    ) -> Result<()>
    where
        S: Active + NotCapturing,
    {
        let target = target.as_device_slice_mut();
        let (device, bytes, len) = (target.address(), target.bytes(), target.len());
        let usage = target.written_by(self)?;
        same_length("upload_into", source.len(), len)?;
        // SAFETY: both sides are `bytes` long.
        unsafe {
            self.copy_plain(
                usage,
                HostCopy::upload(source.as_ptr(), device, Shape::contiguous(bytes)),
            )
        }
    }

    /// Copies a buffer to a new `Vec`, after the work that writes it. It blocks until then.
    ///
    /// ```
    /// # affinity_core::configure("sim:1")?;
    /// # affinity_core::Device::<0>::open()?.run(|gpu| {
    /// let x = gpu.upload(&[1, 2, 3])?;
    /// assert_eq!(gpu.download(&x.slice(1..))?, [2, 3]);
    /// # Ok::<(), affinity_core::Error>(()) })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    ///
    /// A buffer of 1 MiB or more is staged through pinned memory [by a few threads](crate::set_copy_threads).
    ///
    /// # Errors
    /// A wait is where earlier work's failures show: [`DeviceLost`](crate::ErrorKind::DeviceLost) after a kernel's fault, or the error of
    /// a collective that was aborted. [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the host has no room.
    pub fn download<T: Pod>(&self, source: &(impl Buffer<N, T> + ?Sized)) -> Result<Vec<T>>
    where
        S: Active + NotCapturing,
    {
        let source = source.as_device_slice();
        let mut target = host::with_capacity::<T>(source.len())?;
        // SAFETY: the `Vec` has room for the elements, and after the copy they are all there.
        unsafe {
            self.download_to(source, target.as_mut_ptr())?;
            target.set_len(source.len());
        }
        Ok(target)
    }

    /// [`download`](Self::download) into a slice of equal length.
    ///
    /// ```
    /// # affinity_core::configure("sim:1")?;
    /// # affinity_core::Device::<0>::open()?.run(|gpu| {
    /// let mut host = [0; 2];
    /// gpu.download_into(&gpu.upload(&[1, 2])?, &mut host)?;
    /// assert_eq!(host, [1, 2]);
    /// # Ok::<(), affinity_core::Error>(()) })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`LengthMismatch`](crate::ErrorKind::LengthMismatch) if the lengths differ. Otherwise those of `download`.
    pub fn download_into<T: Pod>(
        &self,
        source: &(impl Buffer<N, T> + ?Sized),
        target: &mut [T],
    ) -> Result<()>
    where
        S: Active + NotCapturing,
    {
        let source = source.as_device_slice();
        self.check_slot("buffer", source.slot())?;
        same_length("download_into", source.len(), target.len())?;
        // SAFETY: the slice has room for the elements.
        unsafe { self.download_to(source, target.as_mut_ptr()) }
    }

    /// # Safety
    /// `target` has room for the elements.
    unsafe fn download_to<T: Pod>(&self, source: &DeviceSlice<N, T>, target: *mut T) -> Result<()> {
        let copy = HostCopy::download(target, source.address(), Shape::contiguous(source.bytes()));
        // SAFETY: both sides are as long as the source.
        unsafe { self.copy_plain(source.read_by(self)?, copy) }
    }
}
