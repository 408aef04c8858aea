//! Copies within one device.

use crate::base::size::same_length;
use crate::driver::DeviceCopy;
use crate::nodes::list::List;
use crate::track::graph::escape::Call;
use crate::{Active, Buffer, BufferMut, Device, DeviceSlice, DeviceVec, Result};

/// # Copy within the device
impl<const N: usize, S> Device<N, S> {
    /// Queues a copy between two buffers of this device and of equal length.
    /// [`fetch_into`](Self::fetch_into) copies from another device.
    ///
    /// ```
    /// # affinity_core::configure("sim:1")?;
    /// # affinity_core::Device::<0>::open()?.run(|gpu| {
    /// let (x, mut y) = (gpu.upload(&[1, 2])?, gpu.zeros(3)?);
    /// gpu.copy(&x, &mut y.slice_mut(..2))?;
    /// assert_eq!(gpu.download(&y)?, [1, 2, 0]);
    /// # Ok::<(), affinity_core::Error>(()) })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`LengthMismatch`](crate::ErrorKind::LengthMismatch) if the lengths differ.
    pub fn copy<T>(
        &self,
        source: &(impl Buffer<N, T> + ?Sized),
        target: &mut (impl BufferMut<N, T> + ?Sized),
    ) -> Result<()>
    where
        S: Active,
    {
        self.copy_for(
            Call::Function("copy"),
            source.as_device_slice(),
            target.as_device_slice_mut(),
        )
    }

    /// [`Device::copy`] as a part of `call`.
    #[inline]
    pub(crate) fn copy_for<T>(
        &self,
        call: Call,
        source: &DeviceSlice<N, T>,
        target: &mut DeviceSlice<N, T>,
    ) -> Result<()> {
        let (from, to, bytes, target_len) =
            (source.address(), target.address(), source.bytes(), target.len());
        let uses = [source.read_by(self)?, target.written_by(self)?];
        same_length("copy", source.len(), target_len)?;
        let queue = self.queue();
        let list = |list: &mut List| list.copy(call.name(), DeviceCopy { to, from, bytes });
        // SAFETY: both ranges are `bytes` long and the borrows keep them apart. `submit` binds and orders.
        unsafe {
            if queue.is_listing() && (bytes == 0 || queue.list(call, &uses, list)?) {
                return queue.slot.check();
            }
            queue.submit(call, &uses, || queue.copy(to, from, bytes))
        }
    }

    /// A new buffer with the same contents, on this device.
    ///
    /// ```
    /// # affinity_core::configure("sim:1")?;
    /// # affinity_core::Device::<0>::open()?.run(|gpu| {
    /// let mut x = gpu.upload(&[1, 2])?;
    /// let saved = gpu.duplicate(&x)?;
    /// gpu.zero(&mut x)?;
    /// assert_eq!(gpu.download(&saved)?, [1, 2]);
    /// # Ok::<(), affinity_core::Error>(()) })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the device has no room, even after its pool has been trimmed.
    pub fn duplicate<T>(&self, source: &(impl Buffer<N, T> + ?Sized)) -> Result<DeviceVec<N, T>>
    where
        S: Active,
    {
        let source = source.as_device_slice();
        self.check_slot("buffer", source.slot())?;
        let mut target = self.allocate(source.len())?;
        self.copy_for(Call::Function("duplicate"), source, &mut target).map(|()| target)
    }
}
