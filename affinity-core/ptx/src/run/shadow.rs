//! The last accesses to each part of a region, for finding races.

use std::ops::Range;

use super::order::{Kind, Order, Record, Time};
use crate::types::{Values, WARP, lanes};

const PAGE: usize = 4096;
/// The widest access.
const WIDEST: usize = 32;

/// A page's lists of records. Of the kinds that do not race with each other, two are kept, from
/// threads as far apart as there were.
const WRITE: usize = 0;
const READS: usize = 1;
const STRONG_WRITES: usize = 3;

struct Page {
    /// Each record stands for 2^shift bytes: as many as the narrowest access had.
    shift: u32,
    /// Each is empty until it has a record.
    lists: [Vec<Record>; 5],
}

/// The access that a new one races with.
pub(super) struct Race {
    pub(super) earlier: Record,
    pub(super) was_write: bool,
}

/// What an access is judged by.
#[derive(Clone, Copy)]
pub(super) struct Judge<'a> {
    order: &'a Order,
    time: &'a Time,
    /// Records of other blocks are left over from when they had this shared memory.
    is_shared: bool,
    /// Up to when the warp has seen the accesses of its own lanes, and those of its block.
    seen: [u32; 2],
}

impl<'a> Judge<'a> {
    pub(super) fn new(order: &'a Order, time: &'a Time, warp: usize, is_shared: bool) -> Self {
        let of_block = order.warps.by_all;
        Self { order, time, is_shared, seen: [order.lanes[warp].by_all.max(of_block), of_block] }
    }

    /// The common cases of order: there is no access, it is the same thread's, or a barrier has come since.
    #[inline]
    fn is_settled(self, earlier: Record, later: Record) -> bool {
        if earlier.block != later.block {
            return self.is_shared || earlier.time == 0;
        }
        let apart = earlier.thread() ^ later.thread();
        apart == 0 || earlier.time <= if apart < WARP { self.seen[0] } else { self.seen[1] }
    }

    #[inline]
    fn is_unordered(self, earlier: Record, later: Record) -> bool {
        !self.is_settled(earlier, later) && !self.order.precedes(earlier, later, self.time)
    }

    /// Volatile accesses within a warp are how code that relies on lock step is written.
    #[inline]
    fn races(self, earlier: Record, later: Record, are_writes: bool) -> bool {
        self.is_unordered(earlier, later)
            && match (earlier.is_strong(), later.is_strong()) {
                (true, true)
                    if earlier.block != later.block
                        && (earlier.is_for_block() || later.is_for_block()) =>
                {
                    true
                }
                // Within a block, volatile data may be handed over by a flag with no fence.
                (true, true) => {
                    earlier.is(Kind::Volatile)
                        && later.is(Kind::Volatile)
                        && earlier.distance(later) > 1
                        && !((are_writes || earlier.block == later.block)
                            && self.order.has_polled_since(earlier, later))
                }
                (false, false) => true,
                // Whoever has seen a flag or a count may reset it.
                (true, false)
                    if are_writes
                        && !earlier.is(Kind::Volatile)
                        && self.order.has_polled_since(earlier, later) =>
                {
                    false
                }
                _ => earlier.distance(later) > 1,
            }
    }
}

/// A warp's accesses.
#[derive(Clone, Copy)]
pub(super) struct Accesses<'a> {
    pub(super) addresses: &'a Values,
    pub(super) bytes: usize,
    /// Lane 0's record.
    pub(super) first: Record,
    pub(super) judge: Judge<'a>,
}

/// Which of a pair of records a new one replaces, if any.
#[inline]
fn place_in_pair(
    first: Record,
    second: impl Fn() -> Record,
    new: Record,
    judge: Judge<'_>,
) -> Option<usize> {
    if judge.is_settled(first, new) {
        return Some(0);
    }
    let second = second();
    (first.distance(new) > first.distance(second) || judge.is_settled(second, new)).then_some(1)
}

impl Page {
    #[cold]
    #[expect(
        clippy::unnecessary_box_returns,
        reason = "a region's list of pages may be mostly empty"
    )]
    fn new(shift: u32) -> Box<Self> {
        Box::new(Self { shift, lists: Default::default() })
    }

    #[inline]
    fn cells(&self, offset: usize, bytes: usize) -> Range<usize> {
        let first = (offset % PAGE) >> self.shift;
        first..first + (bytes >> self.shift)
    }

    #[inline]
    fn get(&self, list: usize, cell: usize) -> Record {
        self.lists[list].get(cell).copied().unwrap_or_default()
    }

    /// A list, with room for records.
    fn filled(&mut self, list: usize) -> &mut [Record] {
        if self.lists[list].is_empty() {
            self.lists[list] = vec![Record::default(); PAGE >> self.shift];
        }
        &mut self.lists[list]
    }

    fn set(&mut self, list: usize, cell: usize, record: Record) {
        self.filled(list)[cell] = record;
    }

    /// The first of a pair of records that passes a test.
    #[inline]
    fn find(&self, pair: usize, cell: usize, test: impl Fn(Record) -> bool) -> Option<Record> {
        let first = *self.lists[pair].get(cell)?;
        if test(first) {
            Some(first)
        } else {
            self.lists[pair + 1].get(cell).copied().filter(|&second| test(second))
        }
    }

    fn add(&mut self, pair: usize, cell: usize, new: Record, judge: Judge<'_>) {
        if let Some(which) =
            place_in_pair(self.get(pair, cell), || self.get(pair + 1, cell), new, judge)
        {
            self.set(pair + which, cell, new);
        }
    }

    /// Notes plain accesses, from the first lane on, for as long as they are to this page and there is
    /// plainly nothing to race with. Gives the lanes that are left.
    #[inline]
    fn note_settled<const WRITES: bool>(
        &mut self,
        start: u64,
        accesses: &Accesses<'_>,
        mut mask: u32,
    ) -> u32 {
        let Accesses { addresses, bytes, first, judge } = *accesses;
        if first.is_strong() || !self.lists[STRONG_WRITES].is_empty() {
            return mask;
        }
        self.filled(if WRITES { WRITE } else { READS });
        let (shift, [writes, reads, more_reads, ..]) =
            (self.shift, self.lists.each_mut().map(|list| &mut list[..]));
        let is_settled = |list: &[Record], cell: usize, new| {
            list.get(cell).is_none_or(|&old| judge.is_settled(old, new))
        };
        for lane in lanes(mask) {
            let (offset, new) = (addresses[lane].wrapping_sub(start), first.of_lane(lane));
            if offset >= PAGE as u64 {
                return mask;
            }
            for cell in offset as usize >> shift..(offset as usize + bytes) >> shift {
                if !is_settled(writes, cell, new)
                    || WRITES
                        && !(is_settled(reads, cell, new) && is_settled(more_reads, cell, new))
                {
                    return mask;
                }
                if WRITES {
                    writes[cell] = new;
                    continue;
                }
                match place_in_pair(
                    reads[cell],
                    || more_reads.get(cell).copied().unwrap_or_default(),
                    new,
                    judge,
                ) {
                    Some(0) => reads[cell] = new,
                    Some(_) if more_reads.is_empty() => return mask,
                    Some(_) => more_reads[cell] = new,
                    None => {}
                }
            }
            mask &= mask - 1;
        }
        0
    }

    #[cold]
    fn refine(&mut self, shift: u32) {
        for list in &mut self.lists {
            *list = list
                .iter()
                .flat_map(|&record| std::iter::repeat_n(record, 1 << (self.shift - shift)))
                .collect();
        }
        self.shift = shift;
    }

    fn read(&mut self, cell: usize, new: Record, judge: Judge<'_>) -> Result<(), Race> {
        let write = self.get(WRITE, cell);
        // The reader may be one of those that wrote the same value.
        let may_be_own =
            || write.is(Kind::Same) || write.is(Kind::SameInWarp) && write.distance(new) == 1;
        if judge.races(write, new, false) && !may_be_own() {
            return Err(Race { earlier: write, was_write: true });
        }
        if let Some(earlier) =
            self.find(STRONG_WRITES, cell, |old| !old.checks(new) && judge.races(old, new, false))
        {
            return Err(Race { earlier, was_write: true });
        }
        self.add(READS, cell, new, judge);
        Ok(())
    }

    fn write<const NOTED: bool>(
        &mut self,
        cell: usize,
        new: Record,
        judge: Judge<'_>,
        changes: impl Fn() -> bool,
    ) -> Result<(), Race> {
        let (write, races) = (self.get(WRITE, cell), |old| judge.races(old, new, true));
        let rival = if races(write) { Some(write) } else { self.find(STRONG_WRITES, cell, races) };
        if let Some(earlier) = rival.filter(|_| changes()) {
            return Err(Race { earlier, was_write: true });
        }
        if let Some(earlier) = self
            .find(READS, cell, |old| !new.checks(old) && judge.races(old, new, false))
            .filter(|_| changes())
        {
            return Err(Race { earlier, was_write: false });
        }
        match rival {
            _ if !NOTED => {}
            _ if new.is_strong() => self.add(STRONG_WRITES, cell, new, judge),
            None => self.set(WRITE, cell, new),
            Some(rival) if rival.distance(new) == 1 && !rival.is(Kind::Same) => {
                self.set(WRITE, cell, new.of_kind(Kind::SameInWarp));
            }
            Some(_) => self.set(WRITE, cell, new.of_kind(Kind::Same)),
        }
        Ok(())
    }
}

pub(super) struct Shadow {
    /// The address of the first page, which no aligned access straddles.
    base: u64,
    pages: Vec<Option<Box<Page>>>,
}

impl Shadow {
    pub(super) fn new(start: u64) -> Self {
        Self { base: start - start % WIDEST as u64, pages: Vec::new() }
    }

    /// The page at an offset, with cells no wider than an access.
    #[inline]
    fn page(&mut self, offset: usize, bytes: usize) -> &mut Page {
        let (index, shift) = (offset / PAGE, bytes.trailing_zeros());
        if index >= self.pages.len() {
            self.pages.resize_with(index + 1, || None);
        }
        let page = self.pages[index].get_or_insert_with(|| Page::new(shift));
        if shift < page.shift {
            page.refine(shift);
        }
        page
    }

    /// Notes as many accesses as are plainly in order, from the first lane on, and gives the lanes that are left.
    pub(super) fn note_settled<const WRITES: bool>(
        &mut self,
        accesses: &Accesses<'_>,
        mut mask: u32,
    ) -> u32 {
        while let Some(leader) = lanes(mask).next() {
            let offset = (accesses.addresses[leader] - self.base) as usize;
            let start = self.base + (offset - offset % PAGE) as u64;
            let left =
                self.page(offset, accesses.bytes).note_settled::<WRITES>(start, accesses, mask);
            if std::mem::replace(&mut mask, left) == left {
                break;
            }
        }
        mask
    }

    /// Notes a warp's reads. The error has the lane that races.
    pub(super) fn read(
        &mut self,
        accesses: &Accesses<'_>,
        mut mask: u32,
    ) -> Result<(), (usize, Race)> {
        let Accesses { addresses, bytes, first, judge } = *accesses;
        loop {
            mask = self.note_settled::<false>(accesses, mask);
            let Some(lane) = lanes(mask).next() else { return Ok(()) };
            let offset = (addresses[lane] - self.base) as usize;
            let page = self.page(offset, bytes);
            for cell in page.cells(offset, bytes) {
                page.read(cell, first.of_lane(lane), judge).map_err(|race| (lane, race))?;
            }
            mask &= mask - 1;
        }
    }

    /// Checks one lane's write. `changes` tells whether that changes some of a range of its bytes.
    pub(super) fn write<const NOTED: bool>(
        &mut self,
        accesses: &Accesses<'_>,
        lane: usize,
        changes: impl Fn(Range<usize>) -> bool,
    ) -> Result<(), Race> {
        let Accesses { addresses, bytes, first, judge } = *accesses;
        let offset = (addresses[lane] - self.base) as usize;
        let page = self.page(offset, bytes);
        let shift = page.shift;
        for (index, cell) in page.cells(offset, bytes).enumerate() {
            page.write::<NOTED>(cell, first.of_lane(lane), judge, || {
                changes(index << shift..(index + 1) << shift)
            })?;
        }
        Ok(())
    }
}
