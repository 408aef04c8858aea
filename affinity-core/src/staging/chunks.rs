//! The process's set of pinned chunks, through which plain host memory is copied.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use crate::alloc::host::{HUGE_PAGE, HostBlock};
use crate::alloc::pinned::{self, Pinned};
use crate::base::process;
use crate::base::sync::{Mutex, MutexGuard, lock};
use crate::context::gate::UNMATCHED;
use crate::context::slot::Slot;
use crate::queue::recorded::RecordedEvent;
use crate::queue::{background, reactor};
use crate::{ErrorKind, Result};

pub(crate) const CHUNK_BYTES: usize = HUGE_PAGE;
/// How long a chunk stays free for a future that was woken, before others are woken too.
const PATIENCE: Duration = Duration::from_millis(20);

static CHUNKS: Mutex<Chunks> = Mutex::new(Chunks {
    idle: Vec::new(),
    on_bus: Vec::new(),
    made: 0,
    limit: (64 << 20) / CHUNK_BYTES,
    waiting: BTreeMap::new(),
    last_ticket: 0,
    ran_out: false,
    has_timer: false,
});

struct Chunks {
    idle: Vec<Pinned>,
    /// Loans that end at an event, which nothing polls until chunks are wanted.
    on_bus: Vec<(RecordedEvent, Chunk)>,
    made: usize,
    limit: usize,
    /// The futures that have yet to be woken, in their order of arrival.
    waiting: BTreeMap<u64, Waker>,
    last_ticket: u64,
    /// Whether all chunks have been on loan since the timer last looked.
    ran_out: bool,
    has_timer: bool,
}

impl Chunks {
    /// How many more can be lent now.
    fn free(&self) -> usize {
        self.idle.len() + self.limit.saturating_sub(self.made)
    }
}

/// Sets how much pinned memory the process keeps for staging plain copies, and frees the excess.
///
/// The default is 64 MiB. It is taken as needed in chunks of 2 MiB, and one chunk is always allowed,
/// for [`download_async`](crate::Device::download_async).
pub fn set_staging_limit(bytes: usize) {
    if process::is_running() {
        lock(&CHUNKS).limit = (bytes / CHUNK_BYTES).max(1);
        give_back(None);
        watch(lock(&CHUNKS));
    }
}

/// Unpins the idle chunks that were pinned through a slot.
pub(crate) fn release_chunks_of(slot: &Slot) {
    reclaim();
    let mut chunks = lock(&CHUNKS);
    let theirs: Vec<_> =
        chunks.idle.extract_if(.., |chunk| chunk.slot.index == slot.index).collect();
    chunks.made -= theirs.len();
    drop(chunks);
}

/// Whether half the chunks that the limit allows are on loan.
pub(crate) fn is_scarce() -> bool {
    let chunks = lock(&CHUNKS);
    2 * (chunks.made - chunks.idle.len()) >= chunks.limit
}

/// Whether a chunk can be lent without pinning one, which takes about a millisecond.
pub(crate) fn has_idle() -> bool {
    !lock(&CHUNKS).idle.is_empty()
}

/// Takes back the chunks whose uploads have ended.
pub(crate) fn reclaim() {
    let on_bus = std::mem::take(&mut lock(&CHUNKS).on_bus);
    let mut unfinished: Option<RecordedEvent> = None;
    for (event, chunk) in on_bus {
        let is_behind = unfinished.as_ref().is_some_and(|earlier| earlier.precedes(&event));
        match if is_behind { None } else { reactor::poll(&event) } {
            Some(Ok(())) => {}
            // It is not the failure of the copy that asks, which may be on another device.
            Some(Err(error)) => event.slot().health.defer(error),
            None => chunk.give_back_after(unfinished.insert(event).clone()),
        }
    }
}

/// Has each chunk that is on the bus come back as soon as its upload ends.
fn watch(mut chunks: MutexGuard<'_, Chunks>) {
    let on_bus = std::mem::take(&mut chunks.on_bus);
    drop(chunks);
    for (event, chunk) in on_bus {
        reactor::when(event, move |_| drop(chunk));
    }
}

/// One chunk, on loan. Its holder sees to it that no copy is in flight when it drops.
pub(crate) struct Chunk(Option<Pinned>);

impl Chunk {
    /// A chunk, if the limit leaves one and it can be pinned now.
    pub(crate) fn take(slot: &'static Slot) -> Result<Option<Self>> {
        slot.check()?;
        let chunks = lock(&CHUNKS);
        if chunks.free() == 0 { Ok(None) } else { Self::lend(slot, chunks) }
    }

    /// [`Chunk::take`], as soon as the limit leaves one.
    pub(crate) fn take_async(slot: &'static Slot) -> NextChunk {
        NextChunk { slot, ticket: None }
    }

    /// Lends one of the free chunks.
    fn lend(slot: &'static Slot, mut chunks: MutexGuard<'_, Chunks>) -> Result<Option<Self>> {
        chunks.ran_out |= chunks.free() == 1;
        if let Some(chunk) = chunks.idle.pop() {
            return Ok(Some(Self(Some(chunk))));
        }
        chunks.made += 1;
        drop(chunks);
        // An empty one gives up its place in the count.
        let mut chunk = Self(None);
        if pinned::may_be_supported(slot) {
            let pin = |block| Pinned::new(slot, block, CHUNK_BYTES).map_err(|(error, _)| error);
            chunk.0 = match UNMATCHED.if_open(|| HostBlock::zeroed(CHUNK_BYTES, 1).and_then(pin)) {
                Some(Err(error)) if error.kind() != ErrorKind::OutOfMemory => return Err(error),
                pinned => pinned.and_then(Result::ok).filter(|pinned| pinned.bytes > 0),
            };
        }
        Ok(chunk.0.is_some().then_some(chunk))
    }

    pub(crate) fn start(&self) -> *mut u8 {
        self.0.as_ref().expect("`take` hands out no empty one").start()
    }

    /// Ends the loan once `event` has passed, without waiting for that.
    pub(crate) fn give_back_after(self, event: RecordedEvent) {
        let mut chunks = lock(&CHUNKS);
        chunks.on_bus.push((event, self));
        if !chunks.waiting.is_empty() || chunks.made > chunks.limit {
            watch(chunks);
        }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if process::is_running() {
            // A lost device's chunk may no longer be pinned.
            give_back(Some(self.0.take().filter(|chunk| chunk.slot.is_usable())));
        }
    }
}

/// Takes a loan back, with or without its chunk, and enforces the limit.
#[expect(clippy::option_option)]
fn give_back(loan: Option<Option<Pinned>>) {
    let most_woken = if loan.is_some() { 1 } else { usize::MAX };
    let mut chunks = lock(&CHUNKS);
    match loan {
        Some(Some(chunk)) => chunks.idle.push(chunk),
        Some(None) => chunks.made -= 1,
        None => {}
    }
    let keep = chunks.idle.len().saturating_sub(chunks.made.saturating_sub(chunks.limit));
    let excess = chunks.idle.split_off(keep);
    chunks.made -= excess.len();
    let newly_free = chunks.free().min(most_woken);
    wake(chunks, newly_free);
    if !excess.is_empty() {
        // This may be a thread of ours, and unpinning calls the driver.
        let _exit_delayed = process::delay_exit();
        drop(excess);
    }
}

/// Wakes the `count` futures that have waited longest.
fn wake(mut chunks: MutexGuard<'_, Chunks>, count: usize) {
    let first: Vec<_> = std::iter::from_fn(|| chunks.waiting.pop_first()).take(count).collect();
    drop(chunks);
    for (_, waker) in first {
        // One executor's panic must not strand the other futures.
        drop(catch_unwind(AssertUnwindSafe(|| waker.wake())));
    }
}

/// Runs while futures wait. A free chunk wakes only one, which may never be polled again. So as
/// long as chunks stay free, this wakes twice as many each time.
fn wake_for_unclaimed_chunks() {
    let (mut count, mut last_look) = (0_usize, Instant::now());
    background::keep_trying(move || {
        let mut chunks = lock(&CHUNKS);
        chunks.has_timer = !chunks.waiting.is_empty();
        let is_done = !chunks.has_timer;
        if last_look.elapsed() >= PATIENCE {
            let are_all_lent = chunks.free() == 0;
            let ran_out = std::mem::replace(&mut chunks.ran_out, are_all_lent);
            (count, last_look) =
                (if ran_out { 0 } else { count.saturating_mul(2).max(1) }, Instant::now());
            wake(chunks, count);
        }
        is_done
    });
}

/// The future of [`Chunk::take_async`]. It holds no chunk while it waits.
pub(crate) struct NextChunk {
    slot: &'static Slot,
    /// Its place in the order, from its first wait until it has a chunk.
    ticket: Option<u64>,
}

impl Future for NextChunk {
    type Output = Result<Option<Chunk>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.slot.check()?;
        // Wakers are foreign code, so they are cloned and dropped outside the lock.
        let _old;
        let waker = context.waker().clone();
        let mut chunks = lock(&CHUNKS);
        if chunks.free() > 0 {
            _old = self.ticket.take().and_then(|ticket| chunks.waiting.remove(&ticket));
            return Poll::Ready(Chunk::lend(self.slot, chunks));
        }
        let has_timer = std::mem::replace(&mut chunks.has_timer, true);
        chunks.last_ticket += 1;
        let ticket = *self.ticket.get_or_insert(chunks.last_ticket);
        _old = chunks.waiting.insert(ticket, waker);
        watch(chunks);
        if !has_timer {
            wake_for_unclaimed_chunks();
        }
        Poll::Pending
    }
}

impl Drop for NextChunk {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket.filter(|_| process::is_running()) {
            let mut chunks = lock(&CHUNKS);
            let waker = chunks.waiting.remove(&ticket);
            // If it was woken for a chunk, the next one gets that turn.
            let count = usize::from(waker.is_none() && chunks.free() > 0);
            wake(chunks, count);
        }
    }
}
