//! The memory in which one or more graphs keep their temporaries.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, Weak};

use super::mapped::{self, MappedRange};
use super::ring::{self, Ring};
use crate::Result;
use crate::alloc::{buffers, pending, usage};
use crate::base::lock_order::SET_UP;
use crate::base::sync::{Mutex, MutexGuard, lock};
use crate::base::{process, sanitizer};
use crate::queue::Queue;
use crate::track::resource::Resource;

/// What the driver aligns every allocation to.
pub(crate) const ALIGNMENT: usize = 256;
/// Up to this much comes from the pool, as a mapped piece is at least as large.
const POOLED: usize = 2 << 20;

/// A graph's or a capture's share in an arena. Drop it after what holds pieces: the arena then gives
/// back those that no other graph uses.
#[derive(Clone, Default)]
pub(crate) struct SharedArena(Arc<Mutex<Arena, SET_UP>>);

impl SharedArena {
    pub(super) fn lock(&self) -> MutexGuard<'_, Arena> {
        lock(&self.0)
    }

    pub(super) fn downgrade(&self) -> WeakArena {
        WeakArena(Arc::downgrade(&self.0))
    }
}

pub(super) struct WeakArena(Weak<Mutex<Arena, SET_UP>>);

impl WeakArena {
    pub(super) fn upgrade(&self) -> Option<SharedArena> {
        self.0.upgrade().map(SharedArena)
    }
}

impl Drop for SharedArena {
    fn drop(&mut self) {
        // In a forked child, a thread that is gone may have held the lock.
        if process::is_running() {
            // This thread may hold it, if it has run out of memory. Whoever does has a share that is yet to drop.
            let unused = self.0.try_lock().map(|mut arena| arena.take_unused());
            drop(unused);
        }
    }
}

#[derive(Default)]
pub(super) struct Arena {
    /// By address. Each is an allocation, or a piece of a mapped range.
    pieces: BTreeMap<u64, Arc<Resource>>,
    bytes: usize,
    /// The range that grows.
    range: Option<MappedRange>,
    /// The addresses of `range` that have never been handed out.
    untouched: Range<u64>,
    /// The start and the end of each free part, and then its size and its start.
    holes: BTreeMap<u64, u64>,
    by_size: BTreeSet<(u64, u64)>,
    pub(super) ring: Ring,
}

pub(super) struct Block {
    pub(super) extent: Range<u64>,
    /// Whether an earlier block had any of it.
    pub(super) is_reused: bool,
}

impl Arena {
    /// [`Arena::allocate`] for a graph whose independent work runs side by side.
    #[inline]
    pub(super) fn allocate_apart(&mut self, queue: &Queue, bytes: usize) -> Result<Block> {
        if bytes <= ring::LARGEST_BLOCK
            && !sanitizer::is_attached()
            && let Some((start, is_reused)) =
                self.ring.allocate(queue, bytes.next_multiple_of(ALIGNMENT))?
        {
            return Ok(Block { extent: start..start + bytes as u64, is_reused });
        }
        self.allocate(queue, bytes)
    }

    /// A number that changes when it gets new memory.
    #[inline]
    pub(super) fn grown(&self) -> usize {
        self.pieces.len() + self.ring.pieces().len()
    }

    pub(super) fn pieces(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.pieces.values().chain(self.ring.pieces())
    }

    /// The best fit, or else new memory on `queue`, an internal stream. `bytes` is not zero.
    pub(super) fn allocate(&mut self, queue: &Queue, bytes: usize) -> Result<Block> {
        let size = bytes.next_multiple_of(ALIGNMENT) as u64;
        let may_map = mapped::is_allowed(queue.slot);
        let holes = self.by_size.range((size, 0)..).take_while(|_| !sanitizer::is_attached());
        let fit = holes.map(|hole| hole.1).find(|&start| may_map || self.range_at(start).is_none());
        let start = fit.map_or_else(|| self.grow(queue, bytes), Ok)?;
        let end = self.remove_hole(start);
        self.add_hole(start + size..end);

        let is_new =
            self.untouched.contains(&start) || fit.is_none() && self.range_at(start).is_none();
        if self.range.as_ref().is_some_and(|range| self.range_at(start) == Some(range.start())) {
            self.untouched.start = self.untouched.start.max(start + size);
        }
        Ok(Block { extent: start..start + bytes as u64, is_reused: !is_new })
    }

    /// Those that a block lies in.
    pub(super) fn pieces_of(&self, block: &Range<u64>) -> Vec<Arc<Resource>> {
        let pieces = self.pieces.range(..block.end).rev().map(|(_, piece)| piece);
        let chunk = self.ring.pieces().find(|piece| piece.extent.contains(&block.start));
        pieces.take_while(|piece| piece.extent.end > block.start).chain(chunk).cloned().collect()
    }

    /// Makes a hole of at least `bytes`, and gives its start.
    fn grow(&mut self, queue: &Queue, bytes: usize) -> Result<u64> {
        let size = if sanitizer::is_attached() { bytes } else { bytes.next_multiple_of(ALIGNMENT) };
        if self.bytes + size > POOLED
            && mapped::is_allowed(queue.slot)
            && let Some(start) = self.grow_mapped(queue, size)?
        {
            return Ok(start);
        }
        buffers::allocate(queue, size).map(|piece| self.add_piece(piece))
    }

    /// [`Arena::grow`] at the end of a mapped range, if the driver has one to give.
    fn grow_mapped(&mut self, queue: &Queue, bytes: usize) -> Result<Option<u64>> {
        pending::poll(queue);
        let mut start = self.range.as_ref().map_or(0, |range| {
            let last = self.holes.range(range.start()..range.end()).next_back();
            last.filter(|hole| *hole.1 == range.end()).map_or(range.end(), |hole| *hole.0)
        });
        if self.range.as_ref().is_none_or(|range| range.limit() - start < bytes as u64) {
            let Some(range) = MappedRange::reserve(queue.slot, self.bytes, bytes)? else {
                return Ok(None);
            };
            (start, self.untouched) = (range.start(), range.start()..range.limit());
            self.range = Some(range);
        }
        // A buffer that outlives its graph keeps the pieces that it lies in, so none is large.
        let (most, end) = ((bytes / 8).max(2 * POOLED), start + bytes as u64);
        while let Some(range) = self.range.as_mut().filter(|range| range.end() < end) {
            let size = usize::try_from(end - range.end()).map_or(most, |missing| missing.min(most));
            let piece = buffers::with_room(queue.slot, bytes, || range.grow(queue, size))?;
            self.add_piece(piece);
        }
        Ok(Some(start))
    }

    /// Takes out the pieces that no graph, capture or buffer holds.
    pub(super) fn take_unused(&mut self) -> Vec<Arc<Resource>> {
        let unused = self.pieces.values().filter(|piece| Arc::strong_count(piece) == 1);
        let mut unused: Vec<_> = unused.cloned().collect();
        for piece in &unused {
            let Range { start, end } = piece.extent;
            self.pieces.remove(&start);
            self.bytes -= piece.bytes();
            while let Some((&first, &last)) =
                self.holes.range(..end).next_back().filter(|hole| *hole.1 > start)
            {
                self.remove_hole(first);
                self.add_hole(first..start);
                self.add_hole(end.next_multiple_of(ALIGNMENT as u64)..last);
            }
        }
        unused.extend(self.ring.take_unused());
        unused
    }

    /// Gives the start of the hole that it is in.
    fn add_piece(&mut self, piece: Arc<Resource>) -> u64 {
        usage::leave_to_graphs(&piece);
        let extent = piece.extent.clone();
        self.bytes += piece.bytes();
        self.pieces.insert(extent.start, piece);
        self.join_holes(extent)
    }

    /// Takes a block back.
    #[inline]
    pub(super) fn free(&mut self, extent: Range<u64>) {
        if !self.ring.free(&extent) {
            self.join_holes(extent);
        }
    }

    /// Makes a range free, and gives the start of the hole that it is now in.
    fn join_holes(&mut self, extent: Range<u64>) -> u64 {
        let (mut start, mut end) = (extent.start, extent.end.next_multiple_of(ALIGNMENT as u64));
        if let Some((&before, _)) =
            self.holes.range(..start).next_back().filter(|hole| *hole.1 == start)
            && self.can_span(start)
        {
            self.remove_hole(before);
            start = before;
        }
        if self.holes.contains_key(&end) && self.can_span(end) {
            end = self.remove_hole(end);
        }
        self.add_hole(start..end);
        start
    }

    /// The start of the mapped range that has memory at this address, if any.
    fn range_at(&self, address: u64) -> Option<u64> {
        let (_, piece) = self.pieces.range(..=address).next_back()?;
        mapped::range_of(piece).filter(|_| address < piece.extent.end)
    }

    /// Whether a block may reach across this address. Two allocations may be neighbours by chance.
    fn can_span(&self, address: u64) -> bool {
        !self.pieces.contains_key(&address)
            || self.range_at(address).is_some_and(|range| Some(range) == self.range_at(address - 1))
    }

    fn add_hole(&mut self, hole: Range<u64>) {
        if !hole.is_empty() {
            self.holes.insert(hole.start, hole.end);
            self.by_size.insert((hole.end - hole.start, hole.start));
        }
    }

    /// Gives its end.
    fn remove_hole(&mut self, start: u64) -> u64 {
        let end = self.holes.remove(&start).expect("only a hole's start is passed");
        self.by_size.remove(&(end - start, start));
        end
    }
}
