//! Copies between the device and plain host memory, which go through pinned chunks where that pays.

pub(crate) mod chunks;
mod gain;
pub(crate) mod host_copy;
mod late_read;
pub(crate) mod policy;
mod staged;
pub(crate) mod threads;
mod uncached;

use crate::Result;
use crate::alloc::pinned;
use crate::queue::Queue;
use chunks::Chunk;
use host_copy::HostCopy;

/// Does a copy, and is finished with the host's side when it returns.
///
/// # Safety
/// Both sides are valid during the call, and the device's is bound and ordered on `queue`.
pub(crate) unsafe fn copy(queue: &Queue, copy: HostCopy) -> Result<()> {
    if copy.bytes() == 0 {
        return Ok(());
    }
    if !copy.to_device
        && copy.bytes() <= policy::SMALL_DOWNLOAD
        && let Some(chunk) = Chunk::take_spare()
    {
        // SAFETY: the caller's duties are the same, and the copy is smaller than a chunk.
        return unsafe { download_through(queue, copy, &chunk) };
    }
    let may_stage = policy::pays(copy) && pinned::may_be_supported(queue.slot);
    let is_pageable = (copy.to_device || may_stage) && queue.slot.driver.is_pageable(copy.host)?;
    // SAFETY: the caller's duties are the same.
    unsafe {
        if may_stage && is_pageable {
            staged::copy(queue, copy, |part| unstaged(queue, part, true))
        } else {
            unstaged(queue, copy, is_pageable)
        }
    }
}

/// A download with one wait, where the driver's needs two: see [`unstaged`].
///
/// # Safety
/// As for [`copy`], and it fits the chunk.
unsafe fn download_through(queue: &Queue, copy: HostCopy, chunk: &Chunk) -> Result<()> {
    let (on_bus, (to, from, shape)) = copy.through(chunk.start());
    // SAFETY: the caller vouches for both sides, and the chunk is lent until the wait or the drain is over.
    unsafe {
        let wait = |()| queue.slot.driver.synchronize_stream(queue.stream);
        on_bus.queue_on(queue).and_then(wait).inspect_err(|_| queue.drain())?;
        shape.copy_on_host(to, from);
    }
    Ok(())
}

/// [`copy`], left to the driver.
///
/// # Safety
/// As for that.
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
