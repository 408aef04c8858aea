//! `cuMemAlloc`, for a slot without a pool.

use super::allocator::Allocator;
use crate::Result;
use crate::queue::Queue;
use crate::track::resource::Resource;

pub(super) struct Plain;

impl Allocator for Plain {
    fn allocate(queue: &Queue, bytes: usize) -> Result<u64> {
        queue.slot.with(|| queue.slot.driver.allocate(bytes))
    }

    /// The free is not queued, so the host waits for the last use.
    fn free(resource: &mut Resource) {
        let (slot, address, resource) = (resource.slot, resource.extent.start, resource.take());
        slot.captures.when_open(move || {
            slot.run_in_drop(|| {
                resource.synchronize()?;
                // SAFETY: no buffer is left to reach the memory, every use has finished, and
                // `run_in_drop` binds.
                unsafe { slot.driver.free(address) }
            });
        });
    }
}
