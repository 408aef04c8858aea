//! cudarc's contexts: their slots, and dropping what belongs to one.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use cudarc::driver::CudaContext;

use crate::Result;
use crate::base::process;
use crate::base::slot_table::SlotTable;
use crate::context::bind::{relax, with_context};
use crate::context::slot::Slot;
use crate::driver::Context;
use crate::driver::cuda::Cuda;
use crate::queue::background;
use crate::registry;
use crate::registry::adopt::adopt;
use crate::registry::close::{close, empty_caches};
use crate::staging::chunks::release_chunks_of;

/// The slot of a cudarc context, which stays alive as long as anything needs it.
pub(super) fn adopt_cudarc(context: &Arc<CudaContext>) -> Result<&'static Slot> {
    static KEPT: SlotTable<()> = SlotTable::new();

    let map = registry::map()?;
    map.driver.check_real_contexts()?;
    // SAFETY: the `Arc` keeps the context alive for now. From then on the slot retains a primary
    // one, and `keep_while_needed` holds any other.
    let slot = unsafe { adopt(map, Context(context.cu_ctx() as usize)) }?;
    if !context.is_primary() {
        KEPT.get_or_init(slot.index, || keep_while_needed(slot, context.clone()));
    }
    Ok(slot)
}

/// Holds a context until cudarc's other users have dropped it and nothing of ours is left in it.
/// Nothing tells us of their drops, so the background thread looks.
fn keep_while_needed(slot: &'static Slot, context: Arc<CudaContext>) {
    // A default stream's queue is found by this address, so it must not be used again.
    std::mem::forget(Arc::downgrade(&context));
    // With no thread to run the job, the context stays for good.
    let mut context = ManuallyDrop::new(Some(context));
    let mut left = None;
    background::keep_trying(move || {
        let counts = slot.holds.counts();
        if counts.tokens > 0 || context.as_ref().is_some_and(|it| Arc::strong_count(it) > 1) {
            left = None;
            return slot.holds.has_static_token();
        }
        if left != Some(counts) {
            slot.in_background(|| empty_caches(slot));
            left = Some(slot.holds.counts());
        }
        // Another device's copy may have had one on loan, and gives it back with no change in the counts.
        slot.in_background(|| release_chunks_of(slot));
        let is_closed = close(slot);
        if let Some(context) = context.take_if(|_| is_closed) {
            // SAFETY: the `Arc` keeps its context alive.
            unsafe { discard(slot.context, context) };
        }
        is_closed
    });
}

/// Drops a cudarc object of `context`, which would leave that context bound. Where the driver cannot
/// be called, as in a forked child, the object is leaked.
///
/// # Safety
/// `value` keeps `context` alive.
pub(super) unsafe fn discard<V>(context: Context, value: V) {
    let value = ManuallyDrop::new(value);
    if process::is_running()
        && let Ok(cuda) = Cuda::get()
        && let Ok(_relaxed) = relax(cuda)
    {
        // SAFETY: the value keeps the context alive until it has been bound. A `Drop` has nobody to
        // report a failure to.
        drop(unsafe { with_context(cuda, context, || drop(ManuallyDrop::into_inner(value))) });
    }
}
