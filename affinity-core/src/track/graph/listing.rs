//! A call of `graphed`, on its own thread: the buffers that its listed work keeps alive.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use crate::Result;
#[cfg(feature = "_library")]
use crate::nodes::children::Children;
use crate::nodes::list::{List, TEMPORARIES, Touch};
use crate::queue::Queue;
use crate::queue::deferred::Listed;
use crate::track::resource::{Release, Resource};
use crate::track::usage::Use;

/// Past any of these, what is listed is queued, so that a long closure needs no more memory than it does without a graph.
const MOST_DROPPED_BYTES: usize = 32 << 20;
const MOST_HELD: usize = 1 << 16;
const MOST_OPERATIONS: usize = 1 << 14;

/// What a cache keeps between calls.
#[derive(Default)]
pub(crate) struct Kept {
    pub(crate) listed: Option<Box<Listed>>,
    /// The buffers that the listed work uses.
    held: Vec<Arc<Resource>>,
    #[cfg(feature = "_library")]
    pub(crate) children: Children,
    /// The stream on which those are captured.
    #[cfg(feature = "_library")]
    pub(crate) capture: Option<Arc<Queue>>,
}

struct Open {
    queue: Arc<Queue>,
    id: u64,
    kept: Kept,
    /// The size of the buffers that their owners have dropped, and that it may hold.
    dropped: usize,
}

thread_local! {
    /// This thread's calls, the innermost last.
    static CALLS: RefCell<Vec<Open>> = const { RefCell::new(Vec::new()) };
    /// How many [`Paused`] it has.
    static PAUSES: Cell<usize> = const { Cell::new(0) };
}

/// While it lives, this thread lists nothing, as other code may queue work that must keep its place.
pub(crate) struct Paused(());

impl Paused {
    #[inline]
    pub(crate) fn new() -> Self {
        PAUSES.set(PAUSES.get() + 1);
        Self(())
    }

    #[inline]
    pub(crate) fn is_any() -> bool {
        PAUSES.get() > 0
    }
}

impl Drop for Paused {
    #[inline]
    fn drop(&mut self) {
        PAUSES.set(PAUSES.get() - 1);
    }
}

/// Begins a call, which takes what is kept until [`end`], or says why its work has to be queued directly. Its temporaries have this id.
pub(crate) fn begin(queue: &Queue, kept: &mut Kept, id: u64) -> Result<(), &'static str> {
    if Paused::is_any() {
        return Err("it is inside `with_raw`");
    }
    if queue.is_per_thread() {
        return Err("its stream is the per-thread one");
    }
    if queue.is_capture() || queue.is_externally_captured().unwrap_or(true) {
        return Err("its stream is being captured");
    }
    let begin = |calls: &RefCell<Vec<Open>>| {
        if let Err(listed) = queue.begin_listing(kept.listed.take().unwrap_or_default()) {
            kept.listed = Some(listed);
            return Err("its stream is inside another `graphed`");
        }
        calls.borrow_mut().push(Open {
            queue: queue.share(),
            id,
            kept: std::mem::take(kept),
            dropped: 0,
        });
        Ok(())
    };
    CALLS.try_with(begin).unwrap_or(Err("its thread is ending"))
}

/// Ends this thread's innermost call, and queues the rest of its work.
pub(crate) fn end(kept: &mut Kept) -> Result<()> {
    let open = CALLS.with_borrow_mut(Vec::pop).expect("`begin` has added it");
    let (listed, outcome) = open.queue.end_listing();
    *kept = Kept { listed, ..open.kept };
    kept.held.clear();
    outcome
}

/// This thread lists the stream's work.
#[inline]
fn with_call<R>(queue: &Queue, body: impl FnOnce(&mut Open) -> R) -> R {
    CALLS.with_borrow_mut(|calls| {
        body(calls.iter_mut().rfind(|open| open.queue.id == queue.id).expect("a lister has a call"))
    })
}

/// `body` must not drop a buffer.
#[cfg(feature = "_library")]
pub(crate) fn with_kept<R>(queue: &Queue, body: impl FnOnce(&mut Kept) -> R) -> R {
    with_call(queue, |open| body(&mut open.kept))
}

/// A use as the list with this id knows it. `keep` must keep a buffer that is new to it alive, until the list is cleared.
#[inline]
pub(super) fn touch(
    (list, id): (&mut List, u64),
    usage: &Use<'_>,
    keep: impl FnOnce(&Arc<Resource>),
) -> Option<Touch> {
    let (resource, range) = (usage.resource?, &usage.range);
    let (buffer, start) = match &resource.release {
        Release::Temporary(place) if place.list_id() == id => (TEMPORARIES, 0),
        _ => (list.number(Arc::as_ptr(resource).addr(), || keep(resource)), resource.extent.start),
    };
    Some(Touch { buffer, write: usage.write, range: range.start - start..range.end - start })
}

/// Lists one operation, or several with the same uses.
///
/// # Safety
/// This thread lists the stream's work. The uses have been ordered, and the seam's contract holds for what `add` lists
/// while their buffers are alive.
#[inline]
pub(in crate::track) unsafe fn add(
    queue: &Queue,
    uses: &[Use<'_>],
    add: impl FnOnce(&mut List),
) -> Result<()> {
    let is_full = with_call(queue, |Open { id, kept: Kept { held, .. }, .. }| {
        let add = |Listed { list, .. }: &mut Listed| {
            for usage in uses {
                if let Some(touch) =
                    touch((list, *id), usage, |resource| held.push(resource.clone()))
                {
                    list.touch(touch);
                }
            }
            add(list);
            list.len() >= MOST_OPERATIONS || held.len() >= MOST_HELD
        };
        // SAFETY: the call holds each buffer until its work is queued, and its cache holds its temporaries' memory.
        unsafe { queue.add_to_list(add) }
    })?;
    if is_full {
        release("the most operations that one graph takes");
    }
    Ok(())
}

/// Queues all that this thread has listed, and lets go of its buffers. `why` is what needs that.
#[cold]
pub(crate) fn release(why: &'static str) {
    let take = |open: &mut Open| {
        open.queue.flush(why);
        open.dropped = 0;
        std::mem::take(&mut open.kept.held)
    };
    drop(CALLS.try_with(|calls| calls.borrow_mut().iter_mut().map(take).collect::<Vec<_>>()));
}

/// [`Queue::flush_before_free`] for all that this thread lists.
pub(crate) fn flush_before_free() {
    let _ = CALLS
        .try_with(|calls| calls.borrow().iter().for_each(|open| open.queue.flush_before_free()));
}

/// Call it when a buffer's owner drops it, and something else holds it.
pub(crate) fn owner_dropped(buffer: &Resource) {
    let count = |calls: &RefCell<Vec<Open>>| {
        let mut calls = calls.borrow_mut();
        calls.iter_mut().for_each(|open| open.dropped += buffer.bytes());
        calls.iter().any(|open| open.dropped > MOST_DROPPED_BYTES)
    };
    if CALLS.try_with(count) == Ok(true) {
        release("dropping more than 32 MiB of buffers that the cache does not keep");
    }
}

/// Notes that a library's call has come a second time, and so can be listed from now on.
#[cfg(feature = "_library")]
pub(crate) fn note_new_child(queue: &Queue) -> Result<()> {
    // SAFETY: `with_call` finds a call only on the lister's thread, and nothing is listed.
    with_call(queue, |_| unsafe { queue.add_to_list(|listed| listed.graphs.has_new_child = true) })
}
