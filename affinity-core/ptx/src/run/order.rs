//! Which accesses are sure to come before which.
//!
//! Time goes on by one at each synchronisation, and each access is stamped with it. So a barrier costs the
//! same however many threads it has, where vector clocks would cost their square.

use std::collections::HashMap;

use crate::code::{PC_BITS, Scope, Strength};
use crate::types::{WARP, lanes};

/// What kind of access a record is of.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Plain,
    /// Several lanes of a warp wrote the same value.
    SameInWarp,
    /// Several warps did.
    Same,
    Volatile,
    Strong,
    Swap,
    /// These hold only within a block.
    StrongInBlock,
    SwapInBlock,
}

impl From<Strength> for Kind {
    fn from(strength: Strength) -> Self {
        match strength {
            Strength::Plain => Self::Plain,
            Strength::Volatile => Self::Volatile,
            Strength::Strong(Scope::Device) => Self::Strong,
            Strength::Swap(Scope::Device) => Self::Swap,
            Strength::Strong(Scope::Block) => Self::StrongInBlock,
            Strength::Swap(Scope::Block) => Self::SwapInBlock,
        }
    }
}

/// One thread's access.
#[derive(Clone, Copy, Default)]
pub(super) struct Record {
    pub(super) block: u32,
    /// 0 for none.
    pub(super) time: u32,
    /// From the lowest bit: the thread, the instruction, the kind.
    packed: u32,
}

const THREAD_BITS: u32 = 10;
const KIND_SHIFT: u32 = THREAD_BITS + PC_BITS;

impl Record {
    #[inline]
    pub(super) fn new(block: u32, time: u32, thread: usize, pc: u32, kind: Kind) -> Self {
        Self { block, time, packed: thread as u32 | pc << THREAD_BITS }.of_kind(kind)
    }

    /// The same access by a lane of the warp, if this one is lane 0's.
    #[inline]
    pub(super) fn of_lane(self, lane: usize) -> Self {
        Self { packed: self.packed | lane as u32, ..self }
    }

    #[inline]
    pub(super) fn of_kind(self, kind: Kind) -> Self {
        Self { packed: self.packed & ((1 << KIND_SHIFT) - 1) | (kind as u32) << KIND_SHIFT, ..self }
    }

    #[inline]
    pub(super) fn thread(self) -> usize {
        self.packed as usize & ((1 << THREAD_BITS) - 1)
    }

    pub(super) fn pc(self) -> u32 {
        self.packed >> THREAD_BITS & ((1 << PC_BITS) - 1)
    }

    #[inline]
    pub(super) fn is(self, kind: Kind) -> bool {
        self.packed >> KIND_SHIFT == kind as u32
    }

    #[inline]
    pub(super) fn is_strong(self) -> bool {
        self.packed >> KIND_SHIFT >= Kind::Volatile as u32
    }

    #[inline]
    pub(super) fn is_for_block(self) -> bool {
        self.packed >> KIND_SHIFT >= Kind::StrongInBlock as u32
    }

    /// Whether it is a compare-and-swap that checks the other's read.
    pub(super) fn checks(self, read: Self) -> bool {
        self.is(Kind::Swap) || self.is(Kind::SwapInBlock) && self.block == read.block
    }

    /// 0 for the same thread, 1 for the same warp, 2 for the same block, or 3.
    #[inline]
    pub(super) fn distance(self, other: Self) -> u8 {
        match self.thread() ^ other.thread() {
            _ if self.block != other.block => 3,
            0 => 0,
            1..WARP => 1,
            _ => 2,
        }
    }
}

/// The time of a launch.
pub(super) struct Time {
    pub(super) now: u32,
    /// When each block last had a fence that holds for itself, and one that holds for all.
    fences: HashMap<u32, [u32; 2]>,
    /// For each block and each of its warps, up to when its accesses came before a fence for all and then a flag.
    published: HashMap<u32, [u32; WARP]>,
    /// How often each block has come to the grid's barrier, and when it did the last two times, by their parity.
    arrivals: HashMap<u32, (usize, [u32; 2])>,
}

impl Time {
    pub(super) fn new() -> Self {
        Self { now: 1, fences: HashMap::new(), published: HashMap::new(), arrivals: HashMap::new() }
    }

    /// Ends the present moment, and gives it. Once time runs out, everything counts as ordered.
    pub(super) fn tick(&mut self) -> u32 {
        let ended = self.now;
        self.now = ended.saturating_add(1);
        ended
    }

    pub(super) fn fence(&mut self, block: u32, scope: Scope) {
        let time = self.tick();
        self.fences.entry(block).or_default()[..=scope as usize].fill(time);
    }

    /// A warp makes an atomic or volatile write, which other blocks may take for a flag.
    #[inline]
    pub(super) fn publish(&mut self, block: u32, warp: usize, order: &Order) {
        let Some(&[_, fence]) = self.fences.get(&block) else { return };
        let published = self.published.entry(block).or_default();
        for (other, until) in published.iter_mut().enumerate().take(order.lanes.len()) {
            let seen = if other == warp {
                fence
            } else {
                order.warps.until(warp, other).max(order.polled[warp][0])
            };
            *until = fence.min(seen).max(*until);
        }
    }

    fn is_published(&self, earlier: Record) -> bool {
        self.published
            .get(&earlier.block)
            .is_some_and(|until| until[earlier.thread() / WARP] >= earlier.time)
    }

    pub(super) fn has_fence(&self, earlier: Record, scope: Scope) -> bool {
        self.fences.get(&earlier.block).is_some_and(|fences| fences[scope as usize] >= earlier.time)
    }

    /// Whether only a fence for its own block has come after an access.
    pub(super) fn has_block_fence(&self, earlier: Record) -> bool {
        self.has_fence(earlier, Scope::Block) && !self.has_fence(earlier, Scope::Device)
    }

    pub(super) fn arrive(&mut self, block: u32) {
        let (time, (count, times)) = (self.tick(), self.arrivals.entry(block).or_default());
        *count += 1;
        times[*count % 2] = time;
    }

    /// Whether an access came before the last barrier of the grid that `block` has come to.
    fn is_before_barrier(&self, earlier: Record, block: u32) -> bool {
        let both = self.arrivals.get(&block).zip(self.arrivals.get(&earlier.block));
        both.is_some_and(|((passed, _), (count, times))| {
            count >= passed && earlier.time <= times[passed % 2]
        })
    }
}

/// For the lanes of a warp, or the warps of a block: up to when each has seen each other's accesses.
#[derive(Clone, Default)]
pub(super) struct Seen {
    pub(super) by_all: u32,
    /// Empty until only some of them synchronise.
    pairs: Vec<[u32; WARP]>,
}

impl Seen {
    /// From now on, `waiters` have seen all that `members` have done or seen.
    pub(super) fn join(&mut self, members: u32, waiters: u32, time: u32) {
        self.pairs.resize(WARP, [0; WARP]);
        let mut seen = [0; WARP];
        for member in lanes(members) {
            seen = std::array::from_fn(|other| seen[other].max(self.pairs[member][other]));
            seen[member] = time;
        }
        lanes(waiters).for_each(|waiter| self.pairs[waiter] = seen);
    }

    fn until(&self, viewer: usize, other: usize) -> u32 {
        self.pairs.get(viewer).map_or(0, |seen| seen[other]).max(self.by_all)
    }

    #[inline]
    fn has(&self, viewer: usize, other: usize, time: u32) -> bool {
        time <= self.by_all || self.pairs.get(viewer).is_some_and(|seen| time <= seen[other])
    }
}

/// The order within one block. Nothing needs clearing for the next block, whose times are later.
#[derive(Default)]
pub(super) struct Order {
    pub(super) warps: Seen,
    pub(super) lanes: Vec<Seen>,
    /// When each warp last polled, or one that it has met at a barrier since: for its block, for all, and other
    /// than by a read of volatile data.
    pub(super) polled: [[u32; 3]; WARP],
}

impl Order {
    pub(super) fn new(warps: usize) -> Self {
        Self { warps: Seen::default(), lanes: vec![Seen::default(); warps], polled: [[0; 3]; WARP] }
    }

    pub(super) fn poll(&mut self, warp: usize, strength: Strength, time: u32) {
        let [in_block, in_device, of_flag] = &mut self.polled[warp];
        *in_block = time;
        if !matches!(strength, Strength::Strong(Scope::Block) | Strength::Swap(Scope::Block)) {
            *in_device = time;
        }
        if strength != Strength::Volatile {
            *of_flag = time;
        }
    }

    /// Whether the warp of `later` may have waited for a flag since `earlier`.
    pub(super) fn has_polled_since(&self, earlier: Record, later: Record) -> bool {
        self.polled[later.thread() / WARP][2] >= earlier.time
    }

    /// At a barrier, `waiters` learn what the polls of `members` have.
    pub(super) fn share_polls(&mut self, members: u32, waiters: u32) {
        let last = [0, 1, 2]
            .map(|scope| lanes(members).map(|warp| self.polled[warp][scope]).max().unwrap_or(0));
        lanes(waiters).for_each(|warp| self.polled[warp] = last);
    }

    /// Whether `earlier` is sure to come before `later`, which is this block's and happens now.
    #[inline]
    pub(super) fn precedes(&self, earlier: Record, later: Record, time: &Time) -> bool {
        let (own, other) = (later.thread(), earlier.thread());
        let is_seen = match earlier.distance(later) {
            0 => true,
            3 => false,
            distance => {
                self.warps.has(own / WARP, other / WARP, earlier.time)
                    || distance == 1
                        && self.lanes[own / WARP].has(own % WARP, other % WARP, earlier.time)
            }
        };
        // A fence after the one, and a poll before the other. Which flag was polled is not compared.
        let scope = if earlier.block == later.block { Scope::Block } else { Scope::Device };
        is_seen
            || self.polled[own / WARP][scope as usize] > earlier.time
                && match scope {
                    Scope::Block => time.has_fence(earlier, scope),
                    Scope::Device => time.is_published(earlier),
                }
            || !time.arrivals.is_empty() && time.is_before_barrier(earlier, later.block)
    }
}
