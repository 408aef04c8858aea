//! Opening a slot: its context, two streams and two memory pools, or nothing at all.

use std::sync::Arc;

use crate::alloc::threshold;
use crate::base::env::is_switched_on;
use crate::context::bind::{relax, restore};
use crate::context::slot::{Identity, Slot};
use crate::driver::{Context, Driver, RawPool, RawStream, code};
use crate::queue::Queue;
use crate::staging::small;
use crate::{Error, ErrorKind, Result};

/// Where a slot's context comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// The GPU's primary context, shared with the runtime API and other libraries.
    Primary,
    /// A new context, for a GPU's second slot and further ones.
    Own,
    /// Someone else's live context, which is never destroyed here.
    Adopted(Context),
}

/// What has been made so far, to undo if a later step fails.
#[derive(Default)]
struct Made {
    streams: Vec<RawStream>,
    pools: Vec<RawPool>,
    /// It is made last, so it never has to be undone.
    pinned: Option<*mut u8>,
}

/// Opens slot `index`, leaves the thread's context as it was, and gives the slot's root stream.
pub(super) fn open(
    driver: &'static dyn Driver,
    index: usize,
    gpu: usize,
    origin: Origin,
) -> Result<Arc<Queue>> {
    let identity = acquire(driver, index, gpu, origin).map_err(|error| {
        let kind = match error.driver_code() {
            Some(code::OUT_OF_MEMORY) => ErrorKind::OutOfMemory,
            _ => error.kind(),
        };
        error.reworded(kind, |why| format!("device {index} (GPU {gpu}) could not be opened: {why}"))
    })?;
    let (identity, made, late_failure) = identity;
    let slot: &'static Slot = Box::leak(Box::new(Slot::new(identity)));
    Queue::open_slot(slot, made.streams[0], made.streams[1]);
    if let Some(memory) = made.pinned {
        // SAFETY: it was allocated for this, with that size, in the slot's context.
        unsafe { small::open_slot(slot, memory) };
    }
    threshold::open_slot(slot);
    if let Some(error) = late_failure {
        slot.health.defer(error);
    }
    Ok(Queue::root_of(slot).clone())
}

/// Makes a pool, and has it reserve its addresses, which are twice the GPU's memory. A process may not
/// have enough for two pools on each GPU, and that must show now.
///
/// # Safety
/// The stream is live, and its context is current.
unsafe fn add_pool(
    driver: &dyn Driver,
    gpu: usize,
    stream: RawStream,
    threshold: usize,
) -> Result<RawPool> {
    let pool = driver.create_pool(gpu)?;
    // SAFETY: the pool was just made, and nothing uses its one block.
    unsafe {
        let try_out = || {
            let block = driver.allocate_async(pool, 1, stream)?;
            driver
                .free_async(block, stream)
                .inspect_err(|_| drop(driver.free_async(block, stream)))?;
            // A new pool keeps nothing at a wait.
            driver.synchronize_stream(stream)?;
            driver.set_pool_threshold(pool, threshold)
        };
        try_out().map(|()| pool).inspect_err(|_| drop(driver.destroy_pool(pool)))
    }
}

fn acquire(
    driver: &'static dyn Driver,
    index: usize,
    gpu: usize,
    origin: Origin,
) -> Result<(Identity, Made, Option<Error>)> {
    // A slot may first be opened while someone else captures a graph.
    let _relaxed = relax(driver)?;
    let properties = driver.properties(gpu)?;
    let pooled = is_switched_on("AFFINITY_MEMORY_POOL")? && properties.has_pools;
    let previous = driver.current()?;
    let context = match origin {
        Origin::Primary => driver.retain_primary(gpu)?,
        Origin::Own => driver.create_context(gpu)?,
        Origin::Adopted(context) => context,
    };

    let mut made = Made::default();
    let furnish = || {
        // SAFETY: the context was just retained or made, or its owner keeps it alive.
        unsafe { driver.set_current(context) }?;
        let context_id = driver.current_id().map_err(|code| driver.error("cuCtxGetId", code))?;
        let (_, total_memory) = driver.memory_info()?;
        let priority_levels = driver.priority_levels()?;
        // The root stream is a blocking one, so that it is ordered with the legacy NULL stream.
        for blocking in [true, false] {
            made.streams.push(driver.create_stream(blocking, 0)?);
        }
        for threshold in threshold::initial(total_memory).into_iter().filter(|_| pooled) {
            // SAFETY: the stream was just made, in the current context.
            match unsafe { add_pool(driver, gpu, made.streams[1], threshold) } {
                Err(error) if error.driver_code() == Some(code::OUT_OF_MEMORY) => break,
                pool => made.pools.push(pool?),
            }
        }
        made.pinned = driver.allocate_host(small::MEMORY)?;
        let adopted = matches!(origin, Origin::Adopted(_));
        Ok(Identity {
            driver,
            index,
            gpu,
            context,
            context_id,
            adopted,
            properties,
            total_memory,
            priority_levels,
            pools: made.pools.first().zip(made.pools.last()).map(|(&small, &large)| [small, large]),
        })
    };
    let identity = { furnish }();

    // Whatever fails while undoing, the first failure is the one to report.
    if identity.is_err() {
        // SAFETY: these were made above, under the context that is still current, and never shared.
        unsafe {
            made.streams.iter().for_each(|&stream| drop(driver.destroy_stream(stream)));
            made.pools.iter().for_each(|&pool| drop(driver.destroy_pool(pool)));
        }
    }
    let late_failure = restore(driver, previous).err();
    if identity.is_err() {
        // SAFETY: this gives up the hold taken above, and nothing of ours is left in the context.
        drop(unsafe {
            match origin {
                Origin::Primary => driver.release_primary(gpu),
                Origin::Own => driver.destroy_context(context),
                Origin::Adopted(_) => Ok(()),
            }
        });
    }
    identity.map(|identity| (identity, made, late_failure))
}
