//! How much freed memory a slot's driver pools keep.
//!
//! The driver's release threshold counts memory in use too, so a fixed one would keep nothing once a
//! model is loaded. It is moved to follow the live bytes instead, whenever they have changed by a
//! sixteenth of the limit. The pools share nine sixteenths of the limit, by how much each has freed. But
//! together they keep little more than would bring the slot back to its peak, or each would stay at its own.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{release, usage};
use crate::Result;
use crate::base::slot_table::SlotTable;
use crate::base::sync::{Mutex, lock};
use crate::context::slot::Slot;

static THRESHOLDS: SlotTable<Thresholds> = SlotTable::new();

struct Thresholds {
    slot: &'static Slot,
    pools: [Pool; 2],
    /// What the driver was last told.
    set: Mutex<[usize; 2]>,
}

#[derive(Default)]
struct Pool {
    live: AtomicUsize,
    /// What `live` was when the thresholds were last set, and the most that it was at such a time.
    base: AtomicUsize,
    peak: AtomicUsize,
}

/// The spare bytes that each pool may keep, if it has freed so many since its peak.
fn shares(limit: usize, below_peak: usize, [small, large]: [usize; 2]) -> [usize; 2] {
    let both = (limit / 16 * 9).min(below_peak);
    let small = small.min(both.saturating_sub(large).max(both / 2));
    // The rest is for what is allocated and freed before the next change of thresholds.
    [small + limit / 32, both - small + limit / 16]
}

/// The driver's thresholds for new pools.
pub(crate) fn initial(total_memory: usize) -> [usize; 2] {
    shares(usage::default_limit(total_memory), 0, [0; 2])
}

/// Starts to count for a slot that is being opened, and has its streams.
pub(crate) fn open_slot(slot: &'static Slot) {
    let set = Mutex::new(initial(slot.total_memory));
    THRESHOLDS.get_or_init(slot.index, || Thresholds { slot, pools: Default::default(), set });
}

/// The slots that can allocate.
pub(super) fn slots() -> impl Iterator<Item = &'static Slot> {
    THRESHOLDS.values().map(|thresholds| thresholds.slot)
}

fn of(slot: &Slot) -> &'static Thresholds {
    THRESHOLDS.get(slot.index).expect("opening a slot sets it before anyone sees the slot")
}

/// Counts bytes of one of the slot's pools as live, or as live no longer.
#[inline]
pub(super) fn count(slot: &Slot, pool: usize, bytes: usize, is_live: bool) {
    let (pool, change) =
        (&of(slot).pools[pool], if is_live { bytes } else { bytes.wrapping_neg() });
    let live = pool.live.fetch_add(change, Relaxed).wrapping_add(change);
    if live.abs_diff(pool.base.load(Relaxed)) > usage::of(slot).limit.load(Relaxed) / 16 {
        slot.run_in_drop(|| update(slot));
        if !is_live {
            release::soon(of(slot).slot);
        }
    }
}

/// The context is current.
pub(super) fn update(slot: &Slot) -> Result<()> {
    let Thresholds { pools, set, .. } = of(slot);
    let mut set = lock(set);
    let live = pools.each_ref().map(|pool| pool.live.load(Relaxed));
    let freed = [0, 1].map(|index| {
        pools[index].base.store(live[index], Relaxed);
        pools[index].peak.fetch_max(live[index], Relaxed).saturating_sub(live[index])
    });
    let usage = usage::of(slot);
    let shares = shares(usage.limit.load(Relaxed), usage.below_peak(), freed);
    let wanted = [0, 1].map(|index| live[index].saturating_add(shares[index]));
    for (index, &pool) in slot.distinct_pools().iter().enumerate() {
        let serves_both = slot.distinct_pools().len() == 1;
        let threshold =
            if serves_both { wanted[0].saturating_add(wanted[1]) } else { wanted[index] };
        if threshold != set[index] {
            // SAFETY: the slot keeps its pools alive, and the caller has bound its context.
            unsafe { slot.driver.set_pool_threshold(pool, threshold) }?;
            set[index] = threshold;
        }
    }
    Ok(())
}
