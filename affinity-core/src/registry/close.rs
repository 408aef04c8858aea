//! Closing the slot of an adopted context, so that the context can be destroyed.

use crate::alloc::{buffers, handles};
use crate::context::bind::{relax, with_context};
use crate::context::slot::Slot;
use crate::queue::{peer_writes, recorded, streams};
use crate::staging::chunks;
use crate::track::variables;
use crate::{Error, ErrorKind};

/// Gives back all that a slot keeps for reuse, once it has no token left.
pub(crate) fn empty_caches(slot: &'static Slot) {
    handles::release_idle(slot);
    // A failure leaves a hold, and so the context, in place.
    if slot.with(|| slot.driver.synchronize_context()).is_ok() {
        variables::forget_uses(slot);
        peer_writes::forget(slot);
        drop(buffers::trim(slot));
    }
    chunks::release_chunks_of(slot);
    streams::forget_finished(slot);
    recorded::drop_spare(slot);
}

/// Gives a slot up for good, unless something holds it. Its context is alive during the call.
pub(crate) fn close(slot: &'static Slot) -> bool {
    let cause = "its context was released, as cudarc had dropped it and no buffer was left in it";
    if !slot.holds.if_none(|| drop(slot.health.lose(Error::new(ErrorKind::DeviceLost, cause)))) {
        return false;
    }
    // The streams go with the context, but pools belong to the GPU. Nobody is left to tell of a failure.
    let _relaxed = relax(slot.driver);
    // SAFETY: the caller keeps the context alive, and with no hold and no usable token nothing uses the pools.
    drop(unsafe {
        with_context(slot.driver, slot.context, || {
            slot.distinct_pools().iter().for_each(|&pool| drop(slot.driver.destroy_pool(pool)));
        })
    });
    true
}
