//! The small copy that tests the route between two devices, on streams of its own.

use super::peer_copy::copy_across;
use crate::context::peer_access::Memory;
use crate::context::slot::Slot;
use crate::driver::shape::Shape;
use crate::queue::{Kind, Queue};
use crate::track::resource::Resource;
use crate::{ANY, Bound, Device, DeviceVec, Result, alloc};

const LEN: usize = 1024;

/// A buffer of this kind of memory.
fn allocate(queue: &Queue, memory: Memory, len: usize) -> Result<DeviceVec<ANY, u32>> {
    let (slot, bytes) = (queue.slot, len * size_of::<u32>());
    let pooled = match memory {
        Memory::Own => return Device::<ANY>::from_queue(queue).allocate(len),
        Memory::Plain => false,
        Memory::DefaultPool => slot.properties.has_pools,
    };
    let address = slot.with(|| {
        if pooled {
            let pool = slot.driver.default_pool(slot.gpu)?;
            // SAFETY: the default pool lives for good, the queue keeps its stream, and `with` binds.
            unsafe { slot.driver.allocate_async(pool, bytes, queue.stream) }
        } else {
            slot.driver.allocate(bytes)
        }
    })?;
    let (extent, release) = (address..address + bytes as u64, alloc::release_of_foreign(pooled));
    Ok(DeviceVec::new(Resource::created_on(queue, extent, release)?, len))
}

/// Whether a copy from this kind of memory of one device reaches a buffer of ours on the other. Each of
/// our pools has a peer access of its own, so both are tried.
pub(super) fn arrives(from: &'static Slot, to: &'static Slot, memory: Memory) -> Result<bool> {
    let pattern: Vec<u32> = (1..).take(LEN).collect();
    let (sender, receiver) =
        (Queue::create(from, 0, Kind::Internal)?, Queue::create(to, 0, Kind::Internal)?);
    let holding = |queue: &Queue, memory, len, values: &[u32]| {
        let mut buffer = allocate(queue, memory, len)?;
        let upload =
            |gpu: &Device<ANY, Bound>| gpu.upload_into(values, &mut buffer.slice_mut(..LEN));
        Device::<ANY>::from_queue(queue).try_run(upload).map(|()| buffer)
    };
    for len in [LEN, alloc::SMALL / size_of::<u32>() + 1] {
        let source = holding(&sender, memory, len, &pattern)?;
        let mut target = holding(&receiver, Memory::Own, len, &[0; LEN])?;
        let shape = Shape::contiguous(size_of_val(&*pattern));
        // SAFETY: both have the pattern's length.
        unsafe {
            copy_across(&receiver, &source.slice(..LEN), &mut target.slice_mut(..LEN), shape)
        }?;
        let download = |gpu: &Device<ANY, Bound>| gpu.download(&target.slice(..LEN));
        if Device::<ANY>::from_queue(&receiver).try_run(download)? != pattern {
            return Ok(false);
        }
    }
    Ok(true)
}
