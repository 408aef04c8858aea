//! The settings and the figures of a device's memory pool.

use std::sync::atomic::Ordering;

use crate::alloc::buffers::{self, MemoryUse};
use crate::alloc::{handles, usage};
use crate::track::graph::listing;
use crate::{Device, Result};

/// # The memory pool
///
/// Buffers come from stream-ordered pools that the device has to itself. A size of up to 64 MiB is rounded up by at most
/// a sixteenth. A dropped buffer of up to 1 MiB is kept for its stream, whose next buffer of about that size then needs no
/// driver call. Dropping a buffer that another stream still uses holds nothing up, until such buffers exceed the pool's limit.
///
/// With `AFFINITY_MEMORY_POOL=off`, or on a GPU without pools, allocations are plain, and a drop waits for the buffer's last use.
impl<const N: usize, S> Device<N, S> {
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
        listing::release("trim_pool");
        buffers::trim(slot)
    }

    /// How much memory this device has in buffers, cached and in graphs, and the peak.
    ///
    /// ```
    /// # affinity_core::configure("sim:1")?;
    /// # affinity_core::Device::<0>::open()?.run(|gpu| {
    /// let _x = gpu.zeros::<u8>(4096)?;
    /// assert_eq!(gpu.memory_use()?.live, 4096);
    /// # Ok::<(), affinity_core::Error>(()) })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    ///
    /// What a library allocates inside its own handles is not counted. A dropped buffer may be missing from the
    /// counts until its work has ended, so [`synchronize`](Self::synchronize) first.
    pub fn memory_use(&self) -> Result<MemoryUse> {
        buffers::memory_use(self.queue().slot)
    }
}
