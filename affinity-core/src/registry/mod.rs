//! The open slots: those of the device map, and those of adopted contexts.

pub(crate) mod adopt;
pub(crate) mod close;
pub(crate) mod map;
mod open;
mod spec;

use std::sync::Arc;

use crate::base::by_slot::BySlot;
use crate::base::process;
use crate::context::slot::Slot;
use crate::driver::Context;
use crate::queue::Queue;
use crate::{ANY, Error, ErrorKind, Result};
pub(crate) use map::map;
use map::{MAP, Map, VARIABLE};
use open::Origin;

/// The root stream of each open slot.
static ROOTS: BySlot<Arc<Queue>> = BySlot::new();

/// A slot's root stream. The first call opens the slot.
#[inline]
pub(crate) fn root(slot: usize) -> Result<&'static Queue> {
    process::check()?;
    match ROOTS.get(slot) {
        Some(root) => Ok(root),
        None => open_mapped(slot),
    }
}

#[cold]
fn open_mapped(slot: usize) -> Result<&'static Queue> {
    let map = map()?;
    let Some(&gpu) = map.gpus.get(slot) else {
        let message = if slot == ANY {
            "`ANY` is not a slot that can be opened; choose one at run time with `Device::pick(slot)`".to_owned()
        } else {
            format!(
                "there is no device {slot}: the device map is `{}`, whose last slot is {}; \
                 list more devices where the map is chosen: in {VARIABLE}, `configure` or the \
                 process's first `configure_default`. `0,0` makes two slots of one GPU",
                map.spec,
                map.gpus.len().saturating_sub(1),
            )
        };
        return Err(Error::new(ErrorKind::NoSuchDevice, message));
    };
    let origin = match map.primary_slot(gpu).filter(|&first| first != slot) {
        None => Origin::Primary,
        // A context stands for the lowest open slot that has it, which must not change later.
        Some(first) if map.ranks_share_gpus => root(first).map(|_| Origin::Primary)?,
        Some(_) => Origin::Own,
    };
    ROOTS.get_or_try_init(slot, || open::open(map.driver, slot, gpu, origin)).map(|root| &**root)
}

/// The slots opened so far.
pub(crate) fn open_slots() -> impl Iterator<Item = &'static Slot> {
    ROOTS.values().map(|root| root.slot)
}

/// The slot whose context is current on this thread, as the driver tells it.
///
/// `None` if nothing is current, or a context that belongs to no slot. With `NCCL_MULTI_RANK_GPU_ENABLE=1`
/// the slots of one GPU share a context, and the answer is the first of them.
pub fn current_device() -> Option<usize> {
    process::check().ok()?;
    let pending = if MAP.get().is_none() { Map::pending().ok() } else { None };
    let map = MAP.get().or(pending.as_ref())?;
    let current = map.driver.current().ok().filter(|&current| current != Context::NONE)?;
    // An adopted context may have been destroyed, and its address used again.
    let is_current = |slot: &&Slot| {
        slot.context == current && (!slot.adopted || map.driver.current_id() == Ok(slot.context_id))
    };
    match open_slots().find(is_current) {
        Some(slot) => Some(slot.index),
        // Other code may have bound the primary context of a slot that is not open yet.
        None => map
            .driver
            .current_gpu()
            .ok()
            .filter(|&(_, primary)| primary)
            .and_then(|(gpu, _)| map.primary_slot(gpu)),
    }
}
