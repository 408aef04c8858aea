//! Allocating buffers, and the settings of the pool that they come from.

use std::sync::atomic::Ordering;

use bytemuck::Pod;

use crate::alloc::buffers::{self, MemoryUse};
use crate::alloc::{self, ALIGNMENT, handles, usage};
use crate::base::size::byte_size;
use crate::track::resource::Release;
use crate::{Active, Device, DeviceVec, Error, Result};

impl<const N: usize, S> Device<N, S> {
    /// A buffer whose contents the caller writes before anyone reads them.
    #[inline]
    pub(crate) fn allocate<T>(&self, len: usize) -> Result<DeviceVec<N, T>> {
        if align_of::<T>() > ALIGNMENT {
            let (name, align) = (std::any::type_name::<T>(), align_of::<T>());
            return Err(Error::invalid(format!(
                "`{name}` is aligned to {align} bytes, but device memory only to {ALIGNMENT}; lower its alignment"
            )));
        }
        alloc::allocate(self.queue(), byte_size::<T>(len)?)
            .map(|resource| DeviceVec::new(resource, len))
    }

    /// Allocates `len` elements and leaves them as they are, which saves [`zeros`](Self::zeros)' memset.
    ///
    /// They hold whatever was there before: any bytes are a valid `T`. The simulator fills them with
    /// `0xff`, so that a test notices a read of an element that was never written.
    #[inline]
    pub fn scratch<T: Pod>(&self, len: usize) -> Result<DeviceVec<N, T>>
    where
        S: Active,
    {
        let buffer = self.allocate(len)?;
        let resource = buffer.region().resource();
        if let Release::Temporary(place) = &resource.release {
            place.may_hold_state(resource);
        }
        Ok(buffer)
    }

    /// The most freed memory that this device's pool keeps for reuse, in bytes. It starts as 1 GiB or
    /// an eighth of the GPU's memory, whichever is less.
    pub fn pool_limit(&self) -> usize {
        usage::of(self.queue().slot).limit.load(Ordering::Relaxed)
    }

    /// Sets [`pool_limit`](Self::pool_limit). The driver takes the excess back, in blocks of its own
    /// choosing, at the next synchronize or soon after the frees have run.
    pub fn set_pool_limit(&self, bytes: usize) -> Result<()> {
        buffers::set_limit(self.queue().slot, bytes)
    }

    /// The bytes that this device's pool holds and no buffer uses. Zero without a pool.
    pub fn pool_spare(&self) -> Result<usize> {
        buffers::spare(self.queue().slot)
    }

    /// Waits for the device, and gives [`pool_spare`](Self::pool_spare) back to the driver, for other
    /// libraries and processes. An allocation does this by itself before it reports no memory.
    pub fn trim_pool(&self) -> Result<()> {
        let slot = self.queue().slot;
        slot.check()?;
        handles::release_surplus(slot);
        buffers::trim(slot)
    }

    /// How much memory this device has in buffers, cached and in graphs, and the peak.
    pub fn memory_use(&self) -> Result<MemoryUse> {
        buffers::memory_use(self.queue().slot)
    }
}
