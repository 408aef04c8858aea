//! Allocating buffers.

use bytemuck::Pod;

use crate::alloc::{self, ALIGNMENT};
use crate::base::size::byte_size;
use crate::track::resource::Release;
use crate::{Active, Device, DeviceVec, Error, Result};

/// # Allocate and fill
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
    /// They hold whatever was there before: any bytes are a valid `T`. On the simulator, an element that was never
    /// written loses the device once it decides a kernel's branch or address, or reaches the host.
    ///
    /// ```
    /// # affinity_core::configure("sim:1")?;
    /// # affinity_core::Device::<0>::open()?.run(|gpu| {
    /// let mut y = gpu.scratch::<u32>(2)?;
    /// gpu.fill(&mut y, 5)?;
    /// assert_eq!(gpu.download(&y)?, [5, 5]);
    /// # Ok::<(), affinity_core::Error>(()) })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`OutOfMemory`](crate::ErrorKind::OutOfMemory) if the device has no room, even after its pool has been trimmed.
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if `T` is aligned to more than 256 bytes.
    #[inline]
    pub fn scratch<T: Pod>(&self, len: usize) -> Result<DeviceVec<N, T>>
    where
        S: Active,
    {
        let mut buffer = self.allocate(len)?;
        let resource = buffer.region().resource();
        if let Release::Temporary(place) = &resource.release {
            place.may_hold_state(resource);
        }
        // In `graphed` it may have an earlier buffer's memory.
        if self.queue().is_listing_here()
            && let Some(word) = resource.slot.driver.unwritten_word()
        {
            self.mark_unwritten(&mut buffer, word)?;
        }
        Ok(buffer)
    }
}
