//! Keeps a replay from being queued while another thread is half way through a conflicting use of
//! one of the graph's resources. Borrows do that for every other operation, but a graph has none.
//!
//! A graph may *keep* a lock between replays, which then leave that resource and its history alone.
//! Whoever has a conflicting use takes the lock from it, and notes its last replay in the history.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::footprint::Footprint;
use super::last_replay::LastReplay;
use crate::base::lock_order::{LAST_REPLAY, REPLAY_LOCK};
use crate::base::modelled::{self, AtomicBool, Mutex, lock};
use crate::track::resource::Resource;
use crate::{Error, ErrorKind, Result};

/// How many rounds one stands back for those who have waited longer. It cannot be for good, since
/// they may be waiting for a closure that waits for this thread.
const YIELD_ROUNDS: u32 = 256;

/// How many keepers a request is compared with. It takes the lock from any more, as a graph needs two
/// replays to keep it again.
const MOST_COMPARED: usize = 32;

modelled::thread_local! {
    /// How many replay locks this thread's operations hold.
    static LOCKS_HELD: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn is_any_held() -> bool {
    LOCKS_HELD.with(Cell::get) > 0
}

/// Why a thread that holds any may not wait for more.
#[cold]
pub(crate) fn inside_closure() -> Error {
    let message = "a graph cannot be replayed inside a closure that has raw access to a graph's \
                   buffers; replay it after the closure";
    Error::new(ErrorKind::Capture, message)
}

#[derive(Default)]
pub(in crate::track) struct ReplayLock {
    /// Set, for good, when a capture first uses the resource. That use has a borrow, so the
    /// operations under way at that moment do not conflict with the graph.
    needed: AtomicBool,
    holders: Mutex<Option<Box<Holders>>, REPLAY_LOCK>,
}

#[derive(Default)]
struct Holders {
    operations: Vec<Option<(Range<u64>, bool)>>,
    /// The places in `operations` that are `None`.
    vacant: Vec<u32>,
    replays: Vec<Arc<Footprint>>,
    /// The graphs that only read, then those that write, each by the address of its footprint.
    keepers: [BTreeMap<usize, Keeper>; 2],
    /// Each with its [`Turn`]'s ticket.
    waiting: Vec<(u64, Request)>,
    /// How often it has been locked: in all, and for a write.
    counts: [u64; 2],
}

/// A graph that keeps the lock.
pub(in crate::track) struct Keeper {
    pub(in crate::track) footprint: Arc<Footprint>,
    pub(in crate::track) last: Arc<Mutex<LastReplay, LAST_REPLAY>>,
    /// The resource's place in the graph's list.
    pub(in crate::track) index: usize,
}

#[derive(Clone)]
pub(in crate::track) enum Request {
    Operation(Range<u64>, bool),
    Replay(Arc<Footprint>),
}

impl Request {
    fn writes(&self) -> bool {
        match self {
            Self::Operation(_, write) => *write,
            Self::Replay(footprint) => footprint.writes(),
        }
    }

    fn conflicts_with_replay(&self, footprint: &Footprint) -> bool {
        match self {
            Self::Operation(range, write) => footprint.conflicts_with(range, *write),
            Self::Replay(own) => footprint.conflicts_with_graph(own),
        }
    }

    /// Borrows keep two operations apart.
    fn conflicts_with_operation(&self, range: &Range<u64>, write: bool) -> bool {
        matches!(self, Self::Replay(own) if own.conflicts_with(range, write))
    }
}

/// One thread's wait for one or more locks.
pub(in crate::track) struct Turn {
    /// Lower for one who has waited longer.
    ticket: u64,
    round: u32,
}

impl Turn {
    pub(in crate::track) fn new() -> Self {
        Self { ticket: u64::MAX, round: 0 }
    }

    pub(in crate::track) fn has_waited(&self) -> bool {
        self.round > 0
    }

    /// Waits a little, and longer on later rounds. `line_up` runs before the first.
    pub(in crate::track) fn wait(&mut self, line_up: impl FnOnce(&Self)) {
        static TICKETS: AtomicU64 = AtomicU64::new(0);
        if self.round == 0 {
            self.ticket = TICKETS.fetch_add(1, Ordering::Relaxed);
            line_up(self);
        }
        self.round = self.round.saturating_add(1);
        // A lock is mostly held for one driver call.
        if self.round < 64 {
            modelled::yield_now();
        } else {
            modelled::sleep(Duration::from_micros(50));
        }
    }
}

impl Holders {
    /// Takes the lock from each keeper that is in the way, and says whether the request can be met now.
    fn admit(&mut self, resource: &Resource, request: &Request, turn: &Turn) -> Result<bool> {
        let [readers, writers] = &self.keepers;
        let may_conflict = writers
            .values()
            .chain(request.writes().then(|| readers.values()).into_iter().flatten());
        let in_the_way = may_conflict.enumerate().filter(|(compared, keeper)| {
            *compared >= MOST_COMPARED || request.conflicts_with_replay(&keeper.footprint)
        });
        let in_the_way: Vec<_> = in_the_way.map(|(_, keeper)| keeper.footprint.clone()).collect();
        for footprint in in_the_way {
            let Some(Keeper { last, index, .. }) = self.take_keeper(&footprint) else { continue };
            let mut last = lock(&last);
            last.taken.push(index);
            if last.is_under_way {
                last.owed.push(index);
                self.replays.push(footprint);
            } else {
                resource.note_replay(&footprint, &mut last)?;
            }
        }
        let is_ahead = |(ticket, other): &(u64, Request)| {
            *ticket < turn.ticket
                && match other {
                    Request::Operation(range, write) => {
                        request.conflicts_with_operation(range, *write)
                    }
                    Request::Replay(footprint) => request.conflicts_with_replay(footprint),
                }
        };
        let yields =
            turn.round < YIELD_ROUNDS && self.waiting.iter().any(is_ahead) && !is_any_held();
        let meets_replay = self.replays.iter().any(|other| request.conflicts_with_replay(other));
        let meets_operation = matches!(request, Request::Replay(_))
            && self
                .operations
                .iter()
                .flatten()
                .any(|(range, write)| request.conflicts_with_operation(range, *write));
        Ok(!(yields || meets_replay || meets_operation))
    }

    fn take_keeper(&mut self, footprint: &Arc<Footprint>) -> Option<Keeper> {
        self.keepers[usize::from(footprint.writes())].remove(&Arc::as_ptr(footprint).addr())
    }

    fn count(&mut self, write: bool) {
        self.counts[0] += 1;
        self.counts[1] += u64::from(write);
    }

    fn remove_replay(&mut self, footprint: &Arc<Footprint>) {
        self.replays.retain(|other| !Arc::ptr_eq(other, footprint));
    }
}

impl ReplayLock {
    #[inline]
    pub(in crate::track) fn is_needed(&self) -> bool {
        self.needed.load(Ordering::Acquire)
    }

    pub(in crate::track) fn require(&self) {
        self.needed.store(true, Ordering::SeqCst);
    }

    pub(in crate::track) fn was_locked(&self) -> bool {
        lock(&self.holders).as_ref().is_some_and(|holders| holders.counts[0] > 0)
    }

    fn with<R>(&self, body: impl FnOnce(&mut Holders) -> R) -> R {
        body(lock(&self.holders).get_or_insert_default())
    }

    pub(in crate::track) fn line_up(&self, request: Request, turn: &Turn) {
        self.with(|holders| holders.waiting.push((turn.ticket, request)));
    }

    pub(in crate::track) fn leave_line(&self, turn: &Turn) {
        self.with(|holders| holders.waiting.retain(|waiter| waiter.0 != turn.ticket));
    }

    /// Locks `resource`, whose lock this is, for an operation, and gives what [`Self::unlock`] takes.
    pub(in crate::track) fn lock(
        &self,
        resource: &Resource,
        range: &Range<u64>,
        write: bool,
    ) -> Result<u32> {
        let (request, mut turn) = (Request::Operation(range.clone(), write), Turn::new());
        let attempt = |holders: &mut Holders, turn: &Turn| {
            Ok(holders.admit(resource, &request, turn)?.then(|| {
                holders.count(write);
                let place = holders.vacant.pop().unwrap_or_else(|| {
                    holders.operations.push(None);
                    u32::try_from(holders.operations.len() - 1).expect("each holder is a live use")
                });
                holders.operations[place as usize] = Some((range.clone(), write));
                LOCKS_HELD.with(|held| held.set(held.get() + 1));
                place
            }))
        };
        let outcome = loop {
            match self.with(|holders| attempt(holders, &turn)).transpose() {
                Some(outcome) => break outcome,
                None => turn.wait(|turn| self.line_up(request.clone(), turn)),
            }
        };
        if turn.has_waited() {
            self.leave_line(&turn);
        }
        outcome
    }

    pub(in crate::track) fn unlock(&self, place: u32) {
        self.with(|holders| {
            holders.operations[place as usize] = None;
            holders.vacant.push(place);
        });
        LOCKS_HELD.with(|held| held.set(held.get() - 1));
    }

    /// Locks `resource` for a replay, unless that would mean waiting.
    pub(in crate::track) fn try_lock_for_replay(
        &self,
        resource: &Resource,
        footprint: &Arc<Footprint>,
        turn: &Turn,
    ) -> Result<bool> {
        self.with(|holders| {
            let is_free = holders.admit(resource, &Request::Replay(footprint.clone()), turn)?;
            holders.replays.extend(is_free.then(|| footprint.clone()));
            Ok(is_free)
        })
    }

    pub(in crate::track) fn unlock_for_replay(&self, footprint: &Arc<Footprint>) {
        self.with(|holders| holders.remove_replay(footprint));
    }

    /// Ends a replay's hold. If no use since the one that set `seen` could have conflicted with the
    /// graph, that keeps the lock, and the result is true.
    pub(in crate::track) fn end_replay(
        &self,
        footprint: &Arc<Footprint>,
        seen: &mut Option<u64>,
        keeper: impl FnOnce() -> Keeper,
    ) -> bool {
        self.with(|holders| {
            holders.remove_replay(footprint);
            let matters = usize::from(!footprint.writes());
            let is_kept = *seen == Some(holders.counts[matters]);
            holders.count(footprint.writes());
            *seen = Some(holders.counts[matters]);
            if is_kept {
                let keepers = &mut holders.keepers[usize::from(footprint.writes())];
                keepers.insert(Arc::as_ptr(footprint).addr(), keeper());
            }
            is_kept
        })
    }

    /// Gives the lock of `resource` up, if this graph still keeps it.
    pub(in crate::track) fn give_up(
        &self,
        resource: &Resource,
        footprint: &Arc<Footprint>,
    ) -> Result<()> {
        self.with(|holders| {
            let keeper = holders.take_keeper(footprint);
            keeper.map_or(Ok(()), |keeper| resource.note_replay(footprint, &mut lock(&keeper.last)))
        })
    }
}
