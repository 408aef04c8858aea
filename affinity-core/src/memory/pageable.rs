//! Copies between the device and plain host memory.

use bytemuck::Pod;

use super::host_copy::HostCopy;
use super::{late_read, staged, staging_policy};
use crate::alloc::{host, pinned};
use crate::base::size::same_length;
use crate::driver::shape::Shape;
use crate::queue::{Queue, results};
use crate::track::escape::Call;
use crate::track::usage::Use;
use crate::{Active, Buffer, BufferMut, Device, DeviceSlice, DeviceVec, NotCapturing, Result};

const UPLOAD: &str = "an upload";
pub(super) const DOWNLOAD: &str = "a download";

/// Leaves a copy to the driver, and is finished with the host's side when it returns.
///
/// # Safety
/// Both sides are valid during the call, and the device's is bound and ordered on `queue`.
unsafe fn unstaged(queue: &Queue, copy: HostCopy, is_pageable: bool) -> Result<()> {
    let is_pageable_upload = copy.to_device && is_pageable;
    let is_read_late = is_pageable_upload && queue.slot.properties.reads_pageable;
    // SAFETY: the caller vouches for both sides.
    if is_read_late && unsafe { late_read::upload_a_copy(queue, copy) }? {
        return Ok(());
    }
    if !copy.to_device {
        // The copy would wait too, but with a lock that other threads need to create an event.
        // SAFETY: the queue keeps its stream alive.
        unsafe { queue.slot.driver.synchronize_stream(queue.stream) }?;
    }
    // SAFETY: the caller vouches for both sides, and the copy is over for the host before this
    // returns: see below. A failure may come after some rows were queued.
    unsafe { copy.queue_on(queue) }.inspect_err(|_| queue.drain())?;
    // Memory that the GPU cannot reach has been read by the driver already.
    if is_pageable_upload && !is_read_late {
        return Ok(());
    }
    // SAFETY: the queue keeps its stream alive.
    unsafe { queue.slot.driver.synchronize_stream(queue.stream) }.inspect_err(|_| queue.drain())
}

impl<const N: usize, S> Device<N, S> {
    /// Does a copy, and is finished with the host's side when it returns.
    ///
    /// # Safety
    /// The device's side lies in `usage`'s range, and the host's is valid during the call.
    pub(super) unsafe fn copy_plain(&self, usage: Use<'_>, copy: HostCopy) -> Result<()> {
        let (queue, what) = (self.queue(), if copy.to_device { UPLOAD } else { DOWNLOAD });
        queue.refuse_capture(what)?;
        queue.submit(Call::HostCopy(what), &[usage], || {
            if copy.bytes() == 0 {
                return Ok(());
            }
            let may_stage = staging_policy::pays(copy) && pinned::may_be_supported(queue.slot);
            let is_pageable =
                (copy.to_device || may_stage) && queue.slot.driver.is_pageable(copy.host)?;
            // SAFETY: the caller vouches for both sides, and `submit` has bound and ordered.
            unsafe {
                if may_stage && is_pageable {
                    staged::copy(queue, copy, |part| unstaged(queue, part, true))
                } else {
                    unstaged(queue, copy, is_pageable)
                }
            }
        })?;
        if copy.to_device { Ok(()) } else { results::check(queue.slot) }
    }

    /// Copies a slice to a new buffer on this device. The slice is free again when this returns.
    ///
    /// A large one is staged through pinned memory [by a few threads](crate::set_copy_threads). The
    /// call may wait for the stream's earlier work, or return before the data has arrived. To be sure
    /// of overlapping a copy with kernels, use [`upload_pinned`](Self::upload_pinned).
    ///
    /// A GPU with pageable memory access reads a small one from a copy. The call waits for the stream
    /// if such copies already hold 64 MiB.
    pub fn upload<T: Pod>(&self, source: &[T]) -> Result<DeviceVec<N, T>>
    where
        S: Active + NotCapturing,
    {
        self.queue().refuse_own_capture(UPLOAD)?;
        let mut target = self.allocate(source.len())?;
        self.upload_into(source, &mut target).map(|()| target)
    }

    /// [`upload`](Self::upload) into a buffer of equal length.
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
        let (host, shape) = (source.as_ptr().cast_mut().cast(), Shape::contiguous(bytes));
        // SAFETY: both sides are `bytes` long, and an upload only reads the host's.
        unsafe { self.copy_plain(usage, HostCopy { host, device, shape, to_device: true }) }
    }

    /// Copies a buffer to a new `Vec`, after the work that writes it. It blocks until then.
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
        let usage = source.read_by(self)?;
        let (device, shape) = (source.address(), Shape::contiguous(source.bytes()));
        // SAFETY: both sides are as long as the source.
        unsafe {
            self.copy_plain(
                usage,
                HostCopy { host: target.cast(), device, shape, to_device: false },
            )
        }
    }
}
