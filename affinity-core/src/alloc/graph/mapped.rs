//! A range of addresses that gets memory as it grows. In it, a large block can take the place of
//! several small ones, which separate allocations do not allow.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::Result;
use crate::alloc::{pending, usage};
use crate::base::sanitizer;
use crate::base::slot_table::SlotTable;
use crate::context::slot::Slot;
use crate::queue::Queue;
use crate::track::resource::{Release, Resource};

/// How many times the GPU's memory a slot reserves in ranges that can grow to all of it. Addresses run
/// out too: Linux has 128 TiB of them, and Windows about one.
const FULL_RANGES: usize = 2;
/// A further range is this many times as long as its arena needs now.
const ROOM_TO_GROW: usize = 8;

#[derive(Default)]
struct Ranges {
    reserved: AtomicUsize,
    is_stopped: AtomicBool,
}

fn ranges(slot: &Slot) -> &'static Ranges {
    static RANGES: SlotTable<Ranges> = SlotTable::new();
    RANGES.get_or_init(slot.index, Ranges::default)
}

/// Whether the slot's captures may be given mapped memory.
pub(super) fn is_allowed(slot: &Slot) -> bool {
    slot.pools.is_some() && !sanitizer::is_attached() && !ranges(slot).is_stopped.load(Relaxed)
}

/// From now on, the slot's captures get only the pools' memory.
#[cfg(feature = "nccl")]
pub(crate) fn stop_mapping(slot: &Slot) {
    ranges(slot).is_stopped.store(true, Relaxed);
}

/// Whether a buffer lies in a mapped range.
#[cfg(feature = "nccl")]
pub(crate) fn is_mapped(buffer: &Resource) -> bool {
    matches!(&buffer.release, Release::Temporary(place) if place.is_mapped())
}

/// The start of the mapped range that an arena's piece is a part of, if any.
pub(super) fn range_of(piece: &Resource) -> Option<u64> {
    let Release::Handle(_, reservation) = &piece.release else { return None };
    reservation.downcast_ref::<Arc<Reservation>>().map(|reservation| reservation.start)
}

/// The addresses, which are given back when the last piece has been.
struct Reservation {
    slot: &'static Slot,
    start: u64,
    bytes: usize,
}

pub(super) struct MappedRange {
    reservation: Arc<Reservation>,
    /// What a piece's size is a multiple of.
    granularity: usize,
    mapped: usize,
}

impl MappedRange {
    /// A range for at least `needed` bytes, for an arena that has `held` already. `None` if the driver
    /// has none to give.
    pub(super) fn reserve(slot: &'static Slot, held: usize, needed: usize) -> Result<Option<Self>> {
        let (total, reserved) = (slot.total_memory, &ranges(slot).reserved);
        if needed > total {
            return Ok(None);
        }
        let Some(granularity) = slot.with(|| slot.driver.mapping_granularity(slot.gpu))? else {
            return Ok(None);
        };
        let is_plentiful = reserved.load(Relaxed) < FULL_RANGES * total;
        let bytes = if is_plentiful { total } else { total.min(ROOM_TO_GROW * (held + needed)) };
        let bytes = bytes.next_multiple_of(granularity);
        let start = slot.with(|| slot.driver.reserve_addresses(bytes))?;
        reserved.fetch_add(start.map_or(0, |_| bytes), Relaxed);
        Ok(start.map(|start| Self {
            reservation: Arc::new(Reservation { slot, start, bytes }),
            granularity,
            mapped: 0,
        }))
    }

    pub(super) fn start(&self) -> u64 {
        self.reservation.start
    }

    pub(super) fn end(&self) -> u64 {
        self.start() + self.mapped as u64
    }

    /// How far it can grow.
    pub(super) fn limit(&self) -> u64 {
        self.start() + self.reservation.bytes as u64
    }

    /// Maps a piece of at least `bytes` at the end.
    pub(super) fn grow(&mut self, owner: &Queue, bytes: usize) -> Result<Arc<Resource>> {
        let (slot, start, bytes) =
            (self.reservation.slot, self.end(), bytes.next_multiple_of(self.granularity));
        assert!(start + bytes as u64 <= self.limit(), "the arena has seen to the room");
        // SAFETY: the addresses are reserved and not mapped, and `with` binds.
        slot.with(|| unsafe { slot.driver.map_memory(start, bytes, slot.gpu) })?;
        self.mapped += bytes;
        usage::add(slot, bytes);
        let release = Release::Handle(unmap, Box::new(self.reservation.clone()));
        Ok(Resource::new(owner, start..self.end(), release))
    }
}

/// Lets a peer read a piece directly, if it is one and the peer may read the slot's pools.
pub(super) fn open_to(piece: &Resource, peer: &Slot) -> Result<()> {
    let (slot, driver) = (piece.slot, piece.slot.driver);
    let (Release::Handle(..), Some([pool, _])) = (&piece.release, slot.pools) else {
        return Ok(());
    };
    // SAFETY: the piece is mapped, the slot keeps its pool alive, and `with` binds.
    slot.with(|| unsafe {
        if peer.gpu != slot.gpu && driver.has_pool_access(pool, peer.gpu)? {
            driver.set_mapping_access(piece.extent.start, piece.bytes(), peer.gpu)?;
        }
        Ok(())
    })
}

/// Unmapping is not queued, so it is put off until the last use is over. It breaks no capture.
fn unmap(piece: &mut Resource) {
    usage::remove(piece);
    let (slot, start, bytes) = (piece.slot, piece.extent.start, piece.bytes());
    let Release::Handle(_, reservation) = std::mem::replace(&mut piece.release, Release::Nothing)
    else {
        return;
    };
    let mut events = Vec::new();
    if slot.run_in_drop(|| piece.last_events().map(|last| events = last)) {
        pending::add(slot, events, bytes, move |_| {
            // SAFETY: no buffer is left to reach the piece, every use is over, and `run_in_drop` binds.
            slot.run_in_drop(|| unsafe { slot.driver.unmap_memory(start, bytes) });
            drop(reservation);
        });
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        ranges(self.slot).reserved.fetch_sub(self.bytes, Relaxed);
        // SAFETY: each piece held this until it was unmapped, and `run_in_drop` binds.
        self.slot
            .run_in_drop(|| unsafe { self.slot.driver.free_addresses(self.start, self.bytes) });
    }
}
