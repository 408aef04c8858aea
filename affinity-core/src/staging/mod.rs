//! Copies between the device and plain host memory, which go through pinned chunks where that pays.

pub(crate) mod chunks;
mod gain;
pub(crate) mod host_copy;
mod late_read;
pub(crate) mod policy;
pub(crate) mod small;
mod staged;
pub(crate) mod threads;
mod uncached;

use crate::Result;
use crate::alloc::pinned;
use crate::queue::Queue;
use host_copy::HostCopy;

/// Does a copy, and is finished with the host's side when it returns.
///
/// # Safety
/// Both sides are valid during the call, and the device's is bound and ordered on `queue`.
pub(crate) unsafe fn copy(queue: &Queue, copy: HostCopy) -> Result<()> {
    if copy.bytes() == 0 {
        return Ok(());
    }
    // SAFETY: the caller's duties are the same.
    if let Some(outcome) = unsafe { small::download(queue, copy) } {
        return outcome;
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
