//! Copies within one device.

use crate::base::size::same_length;
use crate::track::graph::escape::Call;
use crate::{Active, Buffer, BufferMut, Device, DeviceSlice, DeviceVec, Result};

impl<const N: usize, S> Device<N, S> {
    /// Queues a copy between two buffers of this device and of equal length.
    /// [`fetch_into`](Self::fetch_into) copies from another device.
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
        queue.submit(call, &uses, || {
            if bytes == 0 {
                Ok(())
            } else {
                // SAFETY: both ranges are `bytes` long and the borrows keep them apart. `submit` binds and orders.
                unsafe { queue.slot.driver.copy(to, from, bytes, queue.stream) }
            }
        })
    }

    /// A new buffer with the same contents, on this device.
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
