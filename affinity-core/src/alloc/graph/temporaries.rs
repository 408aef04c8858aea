//! The buffers that are allocated in a capture. One that is dropped there leaves its memory to the
//! next, which is sound as a capture is one stream.
//!
//! A replay writes the memory of a buffer that follows another before it gets to that buffer's uses.
//! That harms only a `scratch` buffer that outlives the closure, as every other is written whole when
//! it is made. So the replay saves such a buffer first, and the graph puts it back before its first use.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use super::arena::{Block, SharedArena, WeakArena};
use super::pieces::Pieces;
use super::unwritten::Unwritten;
use crate::alloc::{buffers, usage};
use crate::base::lock_order::CAPTURE;
use crate::base::sync::{Mutex, lock};
use crate::context::slot::Slot;
use crate::driver::{CapturePosition, DeviceCopy};
use crate::queue::Queue;
use crate::track::graph::capture;
use crate::track::graph::escape::Call;
use crate::track::resource::{Release, Resource, Temporary};
use crate::track::usage::Use;
use crate::{Error, ErrorKind, Result};

/// Those of one capture.
pub(crate) struct Temporaries {
    state: Mutex<State, CAPTURE>,
    pub(crate) arena: SharedArena,
    /// Whether earlier graphs use the arena too. They may overwrite any of these buffers at any time.
    is_shared: bool,
    /// The internal stream that new memory is allocated on.
    owner: Arc<Queue>,
}

#[derive(Default)]
struct State {
    /// By address.
    live: BTreeMap<u64, Buffer>,
    first_uses: usize,
}

struct Buffer {
    resource: Arc<Resource>,
    /// Whether a dropped buffer had some of its memory.
    is_reused: bool,
    may_hold_state: bool,
    unwritten: Unwritten,
    /// If the graph uses it, whether it writes it.
    is_written: Option<bool>,
    /// If it may have to be restored: how many such first uses came before its own, and where that is.
    first_use: Option<(usize, CapturePosition)>,
}

impl Buffer {
    fn needs_restoring(&self) -> bool {
        self.is_reused && self.may_hold_state
    }
}

/// A temporary's part of an arena.
struct Place {
    capture_id: u64,
    is_shared: bool,
    is_scratch: AtomicBool,
    unwritten: Unwritten,
    pieces: Pieces,
    /// It drops after the pieces.
    origin: Origin,
}

struct Origin {
    capture: Weak<Temporaries>,
    arena: WeakArena,
}

impl Drop for Origin {
    fn drop(&mut self) {
        // A buffer that has outlived its graph may have been the last in its pieces.
        if self.capture.strong_count() == 0 {
            drop(self.arena.upgrade());
        }
    }
}

impl Temporaries {
    pub(crate) fn new(origin: &Queue, shared: Option<&SharedArena>) -> Arc<Self> {
        let owner = if origin.is_internal() { origin } else { Queue::root_of(origin.slot) }.share();
        let arena = shared.cloned().unwrap_or_default();
        Arc::new(Self { arena, is_shared: shared.is_some(), owner, state: Mutex::default() })
    }

    /// `queue` is the capture's stream.
    pub(in crate::alloc) fn allocate(
        self: Arc<Self>,
        queue: &Queue,
        bytes: usize,
    ) -> Result<Arc<Resource>> {
        queue.slot.check()?;
        let Block { extent, pieces, is_reused } = self.arena.lock().allocate(&self.owner, bytes)?;
        for piece in &pieces {
            capture::hold(queue, piece, true);
        }
        let unwritten = Unwritten::default();
        let place = Place {
            capture_id: queue.id,
            is_shared: self.is_shared,
            is_scratch: AtomicBool::new(false),
            unwritten: unwritten.clone(),
            pieces: Pieces::new(pieces),
            origin: Origin { capture: Arc::downgrade(&self), arena: self.arena.downgrade() },
        };
        let resource = Resource::temporary(&self.owner, extent, Box::new(place));
        let buffer = Buffer {
            resource: resource.clone(),
            is_reused,
            may_hold_state: false,
            unwritten,
            is_written: None,
            first_use: None,
        };
        lock(&self.state).live.insert(resource.extent.start, buffer);
        Ok(resource)
    }

    /// Captures a copy that gives a buffer back what it held before the replay, and returns the copy
    /// that saves that.
    fn restore(&self, queue: &Queue, buffer: &Buffer) -> Result<Option<DeviceCopy>> {
        let position = match &buffer.first_use {
            Some((_, position)) => position,
            None => &position(queue)?,
        };
        if position.is_start() {
            return Ok(None);
        }
        let (address, bytes) = (buffer.resource.extent.start, buffer.resource.bytes());
        let saved = buffers::allocate(&self.owner, bytes)?;
        usage::leave_to_graphs(&saved);
        let back = DeviceCopy { to: address, from: saved.extent.start, bytes };
        // SAFETY: both are `bytes` long, the graph holds both for writing, and `submit` binds.
        queue.submit(Call::Unwatched, &[Use::all_of(&saved)], || unsafe {
            queue.slot.driver.insert_copy(position, back, queue.stream)
        })?;
        Ok(Some(DeviceCopy { to: back.from, from: address, bytes }))
    }

    /// Hands the buffers that outlive the closure to the capture, which is still open. Gives the copies
    /// to make before each replay.
    pub(crate) fn finish(&self, queue: &Queue) -> Result<Vec<DeviceCopy>> {
        let mut live: Vec<_> = std::mem::take(&mut lock(&self.state).live).into_values().collect();
        if self.is_shared && !live.is_empty() {
            // Nothing can use them any more.
            for buffer in live {
                self.arena.lock().free(buffer.resource.extent.clone());
            }
            return Err(outlives_its_graph());
        }
        live.sort_by_key(|one| Reverse(one.first_use.as_ref().map_or(usize::MAX, |first| first.0)));
        let mut saved = Vec::new();
        for buffer in &live {
            buffer.unwritten.tell_replays(queue, true);
            if buffer.needs_restoring() {
                saved.extend(self.restore(queue, buffer)?);
            }
            if let Some(is_written) = buffer.is_reused.then_some(true).or(buffer.is_written) {
                capture::hold(queue, &buffer.resource, is_written);
            }
        }
        Ok(saved)
    }
}

fn position(queue: &Queue) -> Result<CapturePosition> {
    // SAFETY: the queue keeps its stream alive, and `with` binds its context.
    queue.slot.with(|| unsafe { queue.slot.driver.capture_position(queue.stream) })
}

fn outlives_its_graph() -> Error {
    let message = "a buffer that is allocated in `capture_sharing` is for that closure's token alone, as the other \
                   graphs overwrite it; allocate it before the capture";
    Error::new(ErrorKind::Capture, message)
}

impl Temporary for Place {
    fn capture(&self, queue: &Queue, resource: &Resource, write: bool) -> Result<bool> {
        let Some(own) = self.origin.capture.upgrade().filter(|_| queue.id == self.capture_id)
        else {
            if self.is_shared {
                return Err(outlives_its_graph());
            }
            if queue.is_capture() {
                self.unwritten
                    .tell_replays(queue, write && self.is_scratch.load(Ordering::Relaxed));
            } else {
                // We do not see the replays of another library's graph.
                self.unwritten.set(false);
            }
            return Ok(false);
        };
        let State { live, first_uses } = &mut *lock(&own.state);
        let buffer =
            live.get_mut(&resource.extent.start).expect("it is listed until it is dropped");
        if buffer.is_written.is_none() && buffer.needs_restoring() && !self.is_shared {
            buffer.first_use = Some((*first_uses, position(queue)?));
            *first_uses += 1;
        }
        *buffer.is_written.get_or_insert(false) |= write;
        if write {
            self.unwritten.set(true);
        }
        Ok(true)
    }

    fn check_other_use(&self, write: bool) -> Result<()> {
        if self.is_shared {
            return Err(outlives_its_graph());
        }
        // That sets its state. Any other buffer is written whole by each replay.
        if write && self.is_scratch.load(Ordering::Relaxed) {
            self.unwritten.set(false);
        }
        self.unwritten.check()
    }

    fn may_hold_state(&self, resource: &Resource) {
        self.is_scratch.store(true, Ordering::Relaxed);
        if let Some(own) = self.origin.capture.upgrade()
            && let Some(buffer) = lock(&own.state).live.get_mut(&resource.extent.start)
        {
            buffer.may_hold_state = true;
        }
    }

    fn owner_dropped(&self, resource: &Arc<Resource>) {
        let Some(own) = self.origin.capture.upgrade().filter(|_| resource.slot.is_usable()) else {
            return;
        };
        let (mut state, start) = (lock(&own.state), resource.extent.start);
        // What was put in it from outside, and what another graph holds, must stay.
        let is_free = Arc::strong_count(resource) == 2 && !resource.was_locked();
        if is_free && state.live.remove(&start).is_some() {
            drop(state);
            own.arena.lock().free(resource.extent.clone());
        }
    }

    #[cfg(feature = "nccl")]
    fn is_mapped(&self) -> bool {
        self.pieces.are_mapped()
    }

    fn open_to(&self, peer: &Slot) -> Result<()> {
        self.pieces.open_to(peer)
    }

    fn free(&self, resource: &mut Resource) {
        self.pieces.outlast(resource);
    }
}

/// Whether this is a part of an arena, and so no allocation of its own.
pub(crate) fn is_temporary(resource: &Resource) -> bool {
    matches!(resource.release, Release::Temporary(_))
}
