//! Something that streams use, such as an allocation, and the record of who has used it.
//!
//! A resource starts *single-stream*: its *owner stream* uses it with no lock and no event. When another
//! stream turns to it, an event is recorded late on the owner stream, and it is *multi-stream*: each use
//! gets an event as it is queued, since a late one waits behind unrelated work. If one stream then has
//! it to itself for long enough it is single-stream again, as weights are that another stream uploaded.
//!
//! Rust's borrows see to it that uses which run on the host at once do not conflict. Only graphs
//! use a resource without a borrow, and they take its [`ReplayLock`].

use std::any::Any;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use super::graph::external::Replays;
use super::graph::footprint::Footprint;
use super::graph::last_replay::LastReplay;
use super::graph::replay_lock::ReplayLock;
use super::history::{History, PastUse};
use super::lender::Lender;
use super::recycle;
use crate::base::lock_order::HISTORY;
use crate::base::modelled::{AtomicU64, Mutex, lock};
use crate::context::holds::Hold;
use crate::context::slot::Slot;
use crate::queue::Queue;
use crate::queue::owner::Owner;
use crate::queue::recorded::RecordedEvent;
use crate::{Error, ErrorKind, Result};

/// No stream has this id.
const MULTI_STREAM: u64 = 0;

static EPOCH: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);

/// Begins an epoch, so that a capture can tell the resources that are made during it.
pub(crate) fn next_epoch() -> u64 {
    EPOCH.fetch_add(1, Ordering::Relaxed) + 1
}

pub(crate) struct Resource {
    pub(crate) slot: &'static Slot,
    /// Its device addresses, or any non-empty range if it is not memory.
    pub(crate) extent: Range<u64>,
    pub(crate) release: Release,
    /// For the allocator's figures.
    pub(crate) is_left_to_graphs: AtomicBool,
    /// The [epoch](next_epoch) in which it was made.
    pub(super) epoch: u64,
    /// Its owner has dropped it, and something else still held it then.
    pub(super) is_dropped: AtomicBool,
    pub(super) replay_lock: ReplayLock,
    /// The id of the one stream that uses it, or [`MULTI_STREAM`].
    single_stream: AtomicU64,
    history: Mutex<History, HISTORY>,
    hold: Hold,
}

/// How a resource goes away.
pub(crate) enum Release {
    /// It needs no clean-up.
    Nothing,
    /// It is a variable of a module, which is never unloaded.
    Module,
    /// It is an allocation.
    Allocator(&'static Hooks),
    /// It was allocated in a capture or in `graphed`, as a part of other resources.
    Temporary(Box<dyn Temporary>),
    /// It is a library's handle, or a mapping. The function runs as it drops, and finds that in the value.
    Handle(fn(&mut Resource), Box<dyn Any + Send + Sync>),
    /// Someone else frees it, on the owner stream, at a time that we are not told. So the owner stream
    /// never changes, and waits at once for each use elsewhere.
    External(Lender),
}

/// An allocator's functions. One of the first two runs: `free` as the resource drops, or `disown` if
/// it is given away.
pub(crate) struct Hooks {
    pub(crate) free: fn(&mut Resource),
    pub(crate) disown: fn(&Resource),
    /// Its buffer is dropping, but graphs still hold it.
    pub(crate) leave_to_graphs: fn(&Resource),
}

/// What the allocator needs to hear of a buffer that was allocated in a capture, or in `graphed`.
pub(crate) trait Temporary: Send + Sync {
    /// The id of that capture's stream, or of that cache's arena.
    fn list_id(&self) -> u64;
    /// In `graphed`, how many buffers its call allocated before it.
    fn number(&self) -> Option<usize> {
        None
    }
    /// A use of it is being captured on `queue`. True if the allocator hands that to the capture.
    fn capture(&self, queue: &Queue, resource: &Resource, write: bool) -> Result<bool>;
    /// Whether it may be used outside its capture.
    fn check_other_use(&self, write: bool) -> Result<()>;
    /// Its first use may not write all of it, so it may carry values from one replay to the next.
    fn may_hold_state(&self, resource: &Resource);
    #[cfg(feature = "nccl")]
    fn is_mapped(&self) -> bool;
    /// Its buffer is dropping, but something still holds it.
    fn owner_dropped(&self, resource: &Arc<Resource>);
    /// It is about to be fetched.
    fn open_to(&self, peer: &Slot) -> Result<()>;
    fn free(&self, resource: &mut Resource);
}

impl Resource {
    /// A resource whose past, and whose creation, is all on `owner`. That is an internal stream,
    /// unless the memory is external.
    #[inline]
    pub(crate) fn new(owner: &Queue, extent: Range<u64>, release: Release) -> Arc<Self> {
        // Borrowed memory is its owner's to keep, and a module's variables go with the context.
        let is_ours = !matches!(release, Release::External(_) | Release::Module);
        // Made first, as a call among the fields would have them built on the stack and then copied.
        let hold = if is_ours { owner.slot.hold() } else { Hold::default() };
        recycle::new(|| Self {
            slot: owner.slot,
            extent,
            release,
            is_left_to_graphs: AtomicBool::new(false),
            epoch: EPOCH.load(Ordering::Relaxed),
            is_dropped: AtomicBool::new(false),
            replay_lock: ReplayLock::default(),
            single_stream: AtomicU64::new(owner.id),
            history: Mutex::ranked(History::new(owner.owner.clone())),
            hold,
        })
    }

    /// [`Resource::new`] in a capture. Any other use takes its replay lock, and so is known of.
    pub(crate) fn temporary(
        owner: &Queue,
        extent: Range<u64>,
        place: Box<dyn Temporary>,
    ) -> Arc<Self> {
        let resource = Self::new(owner, extent, Release::Temporary(place));
        resource.replay_lock.require();
        resource
    }

    #[inline]
    #[expect(clippy::cast_possible_truncation, reason = "it is the size of an allocation")]
    pub(crate) fn bytes(&self) -> usize {
        (self.extent.end - self.extent.start) as usize
    }

    /// Whether an operation or a replay has taken its replay lock.
    pub(crate) fn was_locked(&self) -> bool {
        self.replay_lock.was_locked()
    }

    /// A resource whose past ends at the tail of `queue`, which may be any stream but a capture's.
    /// On failure, that past has been waited for and the resource is dropped.
    #[inline]
    pub(crate) fn created_on(
        queue: &Queue,
        extent: Range<u64>,
        release: Release,
    ) -> Result<Arc<Self>> {
        if queue.is_internal() {
            Ok(Self::new(queue, extent, release))
        } else {
            Self::created_multi_stream(queue, extent, release)
        }
    }

    #[inline(never)]
    fn created_multi_stream(
        queue: &Queue,
        extent: Range<u64>,
        release: Release,
    ) -> Result<Arc<Self>> {
        let resource = Self::new(Queue::service_of(queue.slot), extent.clone(), release);
        let event = queue.record_lazily().inspect_err(|_| queue.drain())?;
        resource.single_stream.store(MULTI_STREAM, Ordering::SeqCst);
        lock(&resource.history).entries.push(PastUse::new(extent, true, event));
        Ok(resource)
    }

    /// Makes it stand for other external memory, single-stream on `user`: `owner`, or another queue
    /// for the same stream.
    #[inline]
    pub(crate) fn reuse(
        &mut self,
        owner: &Queue,
        user: &Queue,
        extent: Range<u64>,
        release: Release,
    ) {
        (self.slot, self.extent, self.release) = (owner.slot, extent, release);
        self.single_stream = AtomicU64::new(user.id);
        let history = self.history_mut();
        history.clear();
        if history.owner.id != owner.id {
            history.owner = owner.owner.clone();
        }
    }

    #[inline]
    pub(crate) fn is_single_stream(&self) -> bool {
        self.single_stream.load(Ordering::Relaxed) != MULTI_STREAM
    }

    #[inline]
    pub(crate) fn is_single_stream_on(&self, queue: &Queue) -> bool {
        self.single_stream.load(Ordering::SeqCst) == queue.id
    }

    /// Leaves the memory for someone else to free.
    pub(crate) fn disown(&mut self) {
        if let Release::Allocator(hooks) = std::mem::replace(&mut self.release, Release::Nothing) {
            (hooks.disown)(self);
        }
    }

    /// Whether a graph may use it, and so change it while it is only borrowed.
    pub(crate) fn was_captured(&self) -> bool {
        self.replay_lock.is_needed()
    }

    /// Something that stands for it, and ends with it.
    pub(crate) fn identity(&self) -> Weak<()> {
        lock(&self.history).identity()
    }

    /// The events of the writes that a use on another stream has just been ordered after.
    pub(crate) fn writes(&self) -> Vec<RecordedEvent> {
        lock(&self.history)
            .entries
            .iter()
            .filter(|entry| entry.write)
            .map(|entry| entry.event.clone())
            .collect()
    }

    /// Takes all that the owner stream has queued for a write to everything.
    fn make_multi_stream(&self, history: &mut History) -> Result<()> {
        if self.single_stream.load(Ordering::SeqCst) == MULTI_STREAM {
            return Ok(());
        }
        if history.owner.stream().map_or(Ok(false), |owner| owner.is_externally_captured())? {
            let message = "this buffer's own stream is being captured, so no other stream can use it; \
                           use it on the capturing stream, or after the capture";
            return Err(Error::new(ErrorKind::Capture, message));
        }
        // First the flag, then the record: a use on the owner stream either is queued before the
        // record, or sees the flag afterwards and records an event itself.
        self.single_stream.store(MULTI_STREAM, Ordering::SeqCst);
        let event = history
            .owner
            .record()
            .inspect_err(|_| self.single_stream.store(history.owner.id, Ordering::SeqCst))?;
        history.entries.extend(event.map(|event| PastUse::new(self.extent.clone(), true, event)));
        Ok(())
    }

    /// Makes `queue` wait for the earlier uses that conflict with this one.
    pub(super) fn order(&self, queue: &Queue, range: &Range<u64>, write: bool) -> Result<()> {
        let mut history = lock(&self.history);
        if self.is_single_stream_on(queue) {
            return Ok(());
        }
        self.make_multi_stream(&mut history)?;
        let conflicts =
            |entry: &&PastUse| (write || entry.write) && entry.event.stream_id() != queue.id;
        let mut events =
            history.entries.iter().filter(conflicts).filter_map(|entry| entry.event_for(range));
        events.try_for_each(|event| queue.wait(event))?;
        history
            .external
            .each_conflict(queue, range, write, |replays| queue.wait(&replays.record()?))
    }

    /// Notes a use by an external graph. A capture cannot wait for the earlier uses, so this thread does.
    pub(super) fn note_external(
        &self,
        replays: &Arc<Replays>,
        range: &Range<u64>,
        write: bool,
    ) -> Result<()> {
        let mut history = lock(&self.history);
        self.make_multi_stream(&mut history)?;
        history.external.add(replays, range, write);
        let conflicts = history.entries.iter().filter(|entry| write || entry.write);
        let events: Vec<_> =
            conflicts.filter_map(|entry| entry.event_for(range)).cloned().collect();
        drop(history);
        events.iter().try_for_each(RecordedEvent::synchronize)
    }

    pub(crate) fn is_in_external_graph(&self) -> bool {
        lock(&self.history).external.is_any_alive()
    }

    /// Notes a use that was ordered and then queued, and that ends at `event`.
    pub(super) fn note(
        &self,
        queue: &Queue,
        range: &Range<u64>,
        write: bool,
        event: RecordedEvent,
    ) -> Result<()> {
        let mut history = lock(&self.history);
        if self.is_single_stream_on(queue) {
            return Ok(());
        }
        self.make_multi_stream(&mut history)?;
        if matches!(self.release, Release::External(_))
            && let Some(owner) = history.owner.stream()
        {
            owner.wait(&event)?;
        }
        history.external.each_conflict(queue, range, write, |replays| replays.wait(&event))?;
        history.add(PastUse::new(range.clone(), write, event), &self.extent);

        if !queue.is_internal()
            || history.external.is_any_alive()
            || queue.slot.index != self.slot.index
            || matches!(self.release, Release::External(_))
        {
            history.streak = 0;
        } else if history.owner.id != queue.id {
            history.streak = 0;
            history.owner = queue.owner.clone();
        } else if history.extend_streak() {
            self.single_stream.store(queue.id, Ordering::SeqCst);
        }
        Ok(())
    }

    /// Notes the uses of a graph that has kept the replay lock. If it cannot, they are waited for.
    pub(super) fn note_replay(&self, footprint: &Footprint, last: &mut LastReplay) -> Result<()> {
        let mut history = lock(&self.history);
        if last.stream_id() == Some(self.single_stream.load(Ordering::SeqCst)) {
            return Ok(());
        }
        let Some(event) = last.event()? else { return Ok(()) };
        self.make_multi_stream(&mut history).inspect_err(|_| drop(event.synchronize()))?;
        for (range, write) in footprint.uses() {
            history.add(PastUse::new(range.clone(), write, event.clone()), &self.extent);
        }
        Ok(())
    }

    #[inline]
    fn history_mut(&mut self) -> &mut History {
        self.history.get_mut()
    }

    /// The owner stream, if no other may still be using the resource.
    #[inline]
    pub(crate) fn sole_user(&mut self) -> Option<&Owner> {
        let History { owner, entries, .. } = self.history_mut();
        let is_behind =
            |entry: &PastUse| entry.event.stream_id() == owner.id || entry.event.is_known_done();
        entries.iter().all(is_behind).then_some(owner)
    }

    /// Forgets its uses, if this stream's later work comes after them all.
    #[inline]
    pub(crate) fn forget_uses_on(&mut self, stream: u64) -> bool {
        let is_behind =
            |entry: &PastUse| entry.event.stream_id() == stream || entry.event.is_known_done();
        let is_done = [MULTI_STREAM, stream].contains(&self.single_stream.load(Ordering::Relaxed))
            && self.history_mut().entries.iter().all(is_behind);
        if is_done {
            self.history_mut().clear();
        }
        is_done
    }

    /// The owner stream, unless it has been dropped.
    pub(crate) fn owner(&mut self) -> Option<Arc<Queue>> {
        self.history_mut().owner.stream()
    }

    /// Events that cover every use.
    pub(crate) fn last_events(&self) -> Result<Vec<RecordedEvent>> {
        let mut history = lock(&self.history);
        self.make_multi_stream(&mut history)?;
        Ok(history.entries.iter().map(|entry| entry.event.clone()).collect())
    }

    /// Notes uses that were not ordered through it, so that its free comes after them.
    pub(crate) fn note_reads(&self, events: &[RecordedEvent]) -> Result<()> {
        let mut history = lock(&self.history);
        self.make_multi_stream(&mut history)?;
        // No use reaches past the end, so none waits for these or replaces them.
        let beyond = self.extent.end..self.extent.end + 1;
        for event in events {
            history.add(PastUse::new(beyond.clone(), false, event.clone()), &self.extent);
        }
        Ok(())
    }

    /// Gives a stream that has waited for every use: the owner stream, unless that has been dropped.
    pub(crate) fn join_uses(&mut self) -> Result<Arc<Queue>> {
        let (slot, history) = (self.slot, self.history_mut());
        let (queue, end) = match history.owner.stream() {
            Some(queue) => (queue, None),
            None => (Queue::service_of(slot).clone(), history.owner.end()),
        };
        let mut events = history.entries.iter().map(|entry| &entry.event).chain(end);
        events.try_for_each(|event| queue.wait(event)).map(|()| queue)
    }

    /// Gives it to `owner`, once every use has finished.
    pub(super) fn forget_uses(&self, owner: &Queue) {
        let past = std::mem::replace(&mut *lock(&self.history), History::new(owner.owner.clone()));
        self.single_stream.store(owner.id, Ordering::SeqCst);
        drop(past);
    }

    /// Blocks until every use has finished.
    pub(crate) fn synchronize(&self) -> Result<()> {
        self.last_events()?.iter().try_for_each(RecordedEvent::synchronize)
    }

    #[cold]
    fn free_temporary(&mut self) {
        if let Release::Temporary(place) = std::mem::replace(&mut self.release, Release::Nothing) {
            place.free(self);
        }
    }

    /// Moves the resource out of a `Drop`, to be finished off later.
    pub(crate) fn take(&mut self) -> Self {
        Self {
            slot: self.slot,
            extent: self.extent.clone(),
            release: Release::Nothing,
            is_left_to_graphs: AtomicBool::new(false),
            epoch: EPOCH.load(Ordering::Relaxed),
            is_dropped: AtomicBool::new(false),
            replay_lock: ReplayLock::default(),
            single_stream: AtomicU64::new(self.single_stream.load(Ordering::Relaxed)),
            history: Mutex::ranked(self.history_mut().take()),
            hold: std::mem::take(&mut self.hold),
        }
    }
}

impl Drop for Resource {
    #[inline]
    fn drop(&mut self) {
        match self.release {
            Release::Allocator(&Hooks { free, .. }) | Release::Handle(free, _) => free(self),
            Release::Temporary(_) => self.free_temporary(),
            Release::Nothing | Release::Module | Release::External(_) => {}
        }
    }
}
