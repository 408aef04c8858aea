//! Copies between devices.

use bytemuck::Pod;

use super::connect::connect;
use super::peer_copy::copy_across;
use crate::base::size::same_length;
use crate::driver::shape::Shape;
use crate::queue::Queue;
use crate::{ANY, Active, Buffer, BufferMut, Device, DeviceSlice, DeviceVec, NotCapturing, Result};

/// The way that a [`fetch`](Device::fetch) takes, as [`fetch_route`](Device::fetch_route) tells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Route {
    /// Within one GPU.
    Local,
    /// Directly from the other GPU, with peer access.
    Peer,
    /// Through host memory, which is slower.
    Host,
}

/// Checks and connects the source's device, which is not `queue`'s, and queues the copy.
///
/// # Safety
/// The rows lie in both buffers.
pub(super) unsafe fn fetch_rows<T>(
    queue: &Queue,
    source: &DeviceSlice<ANY, T>,
    target: &mut DeviceSlice<ANY, T>,
    shape: Shape,
) -> Result<()> {
    let (here, there) = (queue.slot, source.region().resource().slot);
    queue.refuse_capture("a copy from another device")?;
    // The source is gone if its device was reset.
    there.with(|| Ok(()))?;
    if source.bytes() == 0 {
        return Ok(());
    }
    connect(here, there)?;
    here.health.note_fetch(&there.health);
    // SAFETY: the caller's duties are the same.
    unsafe { copy_across(queue, source, target, shape) }
}

/// # Copy from another device
impl<const N: usize, S> Device<N, S> {
    /// Copies a buffer of any device to a new one on this device. It is the explicit way across.
    ///
    /// It does not block the host. The copy waits for earlier writes to `source`, and later writes
    /// and the free wait for it. Only the first fetch between two devices blocks briefly, to test that
    /// route with a small copy, as some systems lose peer copies without an error. If the test fails, the
    /// access is taken back and fetches go through the host.
    ///
    /// It is direct where the GPUs have peer access that passes the test, unless
    /// `AFFINITY_PEER_ACCESS` is `off`. Memory that another library allocated goes through the host
    /// unless you [ask for more](crate::enable_all_peer_access).
    /// [`fetch_route`](Self::fetch_route) tells which it is.
    ///
    /// ```
    /// # use affinity_core::Device;
    /// # affinity_core::configure("sim:2")?;
    /// let x = Device::<0>::open()?.run(|gpu| gpu.upload(&[1, 2, 3]))?;
    /// let back = Device::<1>::open()?.run(|gpu| gpu.download(&gpu.fetch(&x)?))?;
    /// assert_eq!(back, [1, 2, 3]);
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the device has no room, even after its pool has been trimmed.
    /// [`DeviceLost`](crate::ErrorKind::DeviceLost) if either device has faulted. [`Driver`](crate::ErrorKind::Driver) if the test copy is lost over
    /// peer access that other code has enabled, which we never take back.
    pub fn fetch<const M: usize, T: Pod>(
        &self,
        source: &(impl Buffer<M, T> + ?Sized),
    ) -> Result<DeviceVec<N, T>>
    where
        S: Active + NotCapturing,
    {
        let source = source.as_device_slice();
        let mut target = self.allocate(source.len())?;
        self.fetch_into::<M, T>(source, &mut target).map(|()| target)
    }

    /// [`fetch`](Self::fetch) into a buffer of this device and of equal length.
    ///
    /// # Errors
    /// [`LengthMismatch`](crate::ErrorKind::LengthMismatch) if the lengths differ.
    pub fn fetch_into<const M: usize, T: Pod>(
        &self,
        source: &(impl Buffer<M, T> + ?Sized),
        target: &mut (impl BufferMut<N, T> + ?Sized),
    ) -> Result<()>
    where
        S: Active + NotCapturing,
    {
        let (source, target, queue) =
            (source.as_device_slice(), target.as_device_slice_mut(), self.queue());
        self.check_slot("buffer", target.slot())?;
        same_length("fetch_into", source.len(), target.len())?;
        if source.slot() == target.slot() {
            return self.copy(source.on(self)?, target);
        }
        let shape = Shape::contiguous(source.bytes());
        // SAFETY: the lengths are equal.
        unsafe { fetch_rows(queue, source.as_any(), target.as_any_mut(), shape) }
    }

    /// The route that a [`fetch`](Self::fetch) of `source` takes, by the driver's word on whether this
    /// device can read that memory. Like a first fetch, it connects the two devices.
    ///
    /// An empty buffer is not copied, so its route is [`Route::Local`].
    ///
    /// ```
    /// # use affinity_core::{Device, Route};
    /// # affinity_core::configure("sim:2")?;
    /// let x = Device::<0>::open()?.run(|gpu| gpu.upload(&[1, 2, 3]))?;
    /// assert_eq!(Device::<1>::open()?.fetch_route(&x)?, Route::Peer);
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    pub fn fetch_route<const M: usize, T: Pod>(
        &self,
        source: &(impl Buffer<M, T> + ?Sized),
    ) -> Result<Route> {
        let source = source.as_device_slice();
        let (here, there) = (self.queue().slot, source.region().resource().slot);
        there.with(|| Ok(()))?;
        if here.gpu == there.gpu || source.bytes() == 0 {
            return Ok(Route::Local);
        }
        connect(here, there)?;
        let is_direct = here.with(|| here.driver.can_read(here.gpu, source.address()))?;
        Ok(if is_direct { Route::Peer } else { Route::Host })
    }
}
