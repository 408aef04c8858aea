//! Streams and their events, without types. A device token is a reference to a [`Queue`].

pub(crate) mod background;
pub(crate) mod chain;
mod copy;
pub(crate) mod deferred;
pub(crate) mod event;
mod listing;
mod ordering;
pub(crate) mod owner;
pub(crate) mod peer_writes;
pub(crate) mod per_thread;
pub(crate) mod reactor;
pub(crate) mod recorded;
pub(crate) mod streams;

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::base::slot_table::SlotTable;
use crate::context::holds::Hold;
use crate::context::slot::Slot;
use crate::driver::RawStream;
use crate::{Error, ErrorKind, Result};
use deferred::Deferred;
use owner::Owner;

/// Whose stream it is, which decides when an event may be recorded on it.
pub(crate) enum Kind {
    /// Ours. A use needs no event until another stream turns to the buffer, when one is recorded
    /// late, at the stream's tail.
    Internal,
    /// Ours, but its tail may wait on other processes, so each use gets an event at once.
    #[cfg_attr(not(feature = "nccl"), expect(dead_code))]
    Collective,
    /// Someone else's, who may start a capture on it at any time. Each use gets an event at once, and
    /// the stream is not destroyed. It may be gone once the borrow of its token has ended, so do not
    /// keep such a queue for later use.
    External(Option<Box<dyn StreamObject>>),
    /// Ours, and being captured. The value is where the layer above collects the uses.
    Capture(Box<dyn Any + Send + Sync>),
}

/// Another library's object for a stream.
pub(crate) trait StreamObject: Any + Send + Sync {
    /// One that keeps the stream alive, unless that is gone.
    fn keep(&self) -> Option<Box<dyn StreamObject>>;
}

/// The streams that each open slot has for good.
static BUILT_IN: SlotTable<BuiltIn> = SlotTable::new();

struct BuiltIn {
    root: Arc<Queue>,
    service: Arc<Queue>,
}

#[inline]
fn built_in(slot: &Slot) -> &'static BuiltIn {
    BUILT_IN.get(slot.index).expect("opening a slot sets them before anyone sees it")
}

/// A driver stream, and what is known of it.
pub(crate) struct Queue {
    pub(crate) slot: &'static Slot,
    pub(crate) stream: RawStream,
    /// Unique in this process, unlike a handle, and never 0.
    pub(crate) id: u64,
    pub(crate) kind: Kind,
    pub(crate) owner: Arc<Owner>,
    /// Counts the events recorded here.
    sequence: AtomicU64,
    /// The number of the thread that lists its work, or 0. A capture's stream has a number that no thread has.
    lister: AtomicU64,
    deferred: OnceLock<Arc<Deferred>>,
    _hold: Hold,
}

impl Queue {
    /// Takes a live stream of the slot's context, to destroy it unless it is external.
    pub(crate) fn wrap(slot: &'static Slot, stream: RawStream, kind: Kind) -> Arc<Self> {
        Self::new(slot, stream, kind, Hold::default())
    }

    fn new(slot: &'static Slot, stream: RawStream, kind: Kind, hold: Hold) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let queue = Arc::new_cyclic(|this| Self {
            slot,
            stream,
            id,
            lister: AtomicU64::new(if matches!(kind, Kind::Capture(_)) { u64::MAX } else { 0 }),
            deferred: OnceLock::new(),
            kind,
            owner: Arc::new(Owner::new(id, this.clone())),
            sequence: AtomicU64::new(0),
            _hold: hold,
        });
        if queue.runs_our_work() {
            streams::add(slot, &queue.owner);
        }
        queue
    }

    fn runs_our_work(&self) -> bool {
        matches!(self.kind, Kind::Internal | Kind::Collective)
    }

    /// Gives a slot that is being opened its two streams.
    pub(crate) fn open_slot(slot: &'static Slot, root: RawStream, service: RawStream) {
        let wrap = |stream| Self::wrap(slot, stream, Kind::Internal);
        BUILT_IN.get_or_init(slot.index, || BuiltIn { service: wrap(service), root: wrap(root) });
    }

    /// The stream of the slot's own token.
    #[inline]
    pub(crate) fn root_of(slot: &Slot) -> &'static Arc<Self> {
        &built_in(slot).root
    }

    /// A stream that nothing waits for, which takes the frees that no other stream can.
    pub(crate) fn service_of(slot: &Slot) -> &'static Arc<Self> {
        &built_in(slot).service
    }

    /// Makes a non-blocking stream.
    pub(crate) fn create(slot: &'static Slot, priority: u32, kind: Kind) -> Result<Arc<Self>> {
        slot.with(|| slot.driver.create_stream(false, priority))
            .map(|stream| Self::new(slot, stream, kind, slot.hold()))
    }

    #[inline]
    pub(crate) fn share(&self) -> Arc<Self> {
        let this = self.owner.queue.as_ptr();
        // SAFETY: a queue only exists in the `Arc` that `new` made, which the borrow shows to be
        // alive, and only `Drop`, which does not call this, has one whose count is zero.
        unsafe {
            Arc::increment_strong_count(this);
            Arc::from_raw(this)
        }
    }

    #[inline]
    pub(crate) fn is_internal(&self) -> bool {
        matches!(self.kind, Kind::Internal)
    }

    /// Whether this is the stream of one of our own captures.
    #[inline]
    pub(crate) fn is_capture(&self) -> bool {
        matches!(self.kind, Kind::Capture(_))
    }

    #[inline]
    pub(crate) fn refuse_own_capture(&self, what: &str) -> Result<()> {
        if self.is_capture() { Err(cannot_capture(what)) } else { Ok(()) }
    }

    /// Refuses `what` before the driver sees it and ruins the capture, ours or an external one.
    #[inline]
    pub(crate) fn refuse_capture(&self, what: &str) -> Result<()> {
        if self.is_capture() || self.is_externally_captured()? {
            Err(cannot_capture(what))
        } else {
            Ok(())
        }
    }

    #[inline]
    pub(crate) fn is_externally_captured(&self) -> Result<bool> {
        if matches!(self.kind, Kind::External(_)) { self.is_capturing() } else { Ok(false) }
    }

    #[inline(never)]
    fn is_capturing(&self) -> Result<bool> {
        // SAFETY: a stream outlives its queue's use, and `with` binds its context.
        self.slot.with(|| unsafe { self.slot.driver.is_capturing(self.stream) })
    }

    /// Whether all its work is over. It is not being captured.
    pub(crate) fn is_idle(&self) -> Result<bool> {
        // SAFETY: the queue keeps its stream alive, and `with` binds its context.
        self.slot.with(|| unsafe { self.slot.driver.query_stream(self.stream) })
    }

    /// Makes sure that nothing queued here touches memory any more, for a caller that has failed
    /// and is about to let go of some. If even that fails, the device is given up.
    #[cold]
    pub(crate) fn drain(&self) {
        self.flush("a failure");
        // What is captured does not run, and waiting would be taken for a lost device.
        if self.is_externally_captured().unwrap_or(false) {
            return;
        }
        // SAFETY: the queue keeps its stream alive, and `run_in_drop` binds its context.
        let drained =
            self.slot.run_in_drop(|| unsafe { self.slot.driver.synchronize_stream(self.stream) });
        if !drained && self.slot.is_usable() {
            self.slot
                .health
                .lose(Error::new(ErrorKind::Driver, "the driver refuses to wait for a stream"));
        }
    }
}

#[cold]
fn cannot_capture(what: &str) -> Error {
    let message = format!(
        "{what} cannot be captured into a graph; do it before the capture, or after a replay"
    );
    Error::new(ErrorKind::Capture, message)
}

impl Drop for Queue {
    fn drop(&mut self) {
        let is_listed = self.runs_our_work() && self.slot.is_usable();
        if let Some(on_drop) = self.owner.on_drop.get().filter(|_| is_listed) {
            on_drop(self);
        }
        let end = || (!self.is_idle()?).then(|| self.record()).transpose();
        let end = is_listed.then(end).unwrap_or(Ok(None)).unwrap_or_else(|error| {
            self.slot.health.defer(error);
            self.drain();
            None
        });
        self.owner.end.get_or_init(|| end);
        if is_listed {
            streams::remove(self.slot, self.id);
        }
        if !matches!(self.kind, Kind::External(_)) {
            // SAFETY: the stream is ours and has no other user. The driver lets its work finish.
            self.slot.run_in_drop(|| unsafe { self.slot.driver.destroy_stream(self.stream) });
        }
    }
}
