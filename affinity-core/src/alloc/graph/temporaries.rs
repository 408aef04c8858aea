//! The buffers that are allocated in a capture. One that is dropped there leaves its memory to the
//! next, whose uses the graph's edges put after its own.
//!
//! A replay writes the memory of a buffer that follows another before it gets to that buffer's uses.
//! That harms only a `scratch` buffer that outlives the closure, as every other is written whole when
//! it is made. So the replay saves such a buffer first, and the graph puts it back before its first use.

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
use crate::driver::DeviceCopy;
use crate::queue::Queue;
use crate::track::graph::capture;
use crate::track::resource::{Release, Resource, Temporary};
use crate::{Error, ErrorKind, Result};

/// Those of one capture.
pub(crate) struct Temporaries {
    /// By address.
    live: Mutex<BTreeMap<u64, Buffer>, CAPTURE>,
    pub(crate) arena: SharedArena,
    /// Whether earlier graphs use the arena too. They may overwrite any of these buffers at any time.
    is_shared: bool,
    /// The internal stream that new memory is allocated on.
    owner: Arc<Queue>,
}

/// A copy that gives a buffer back what was saved before the replay, and the position of the operation that it comes before.
pub(crate) type Restore = (usize, DeviceCopy);

struct Buffer {
    resource: Arc<Resource>,
    /// Whether a dropped buffer had some of its memory.
    is_reused: bool,
    may_hold_state: bool,
    unwritten: Unwritten,
    /// If the graph uses it, whether it writes it.
    is_written: Option<bool>,
    /// If it may have to be restored, how many operations come before its first use.
    first_use: Option<usize>,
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
        arena.lock().ring.restart();
        Arc::new(Self { arena, is_shared: shared.is_some(), owner, live: Mutex::default() })
    }

    /// `queue` is the capture's stream.
    pub(in crate::alloc) fn allocate(
        self: Arc<Self>,
        queue: &Queue,
        bytes: usize,
    ) -> Result<Arc<Resource>> {
        queue.slot.check()?;
        let mut arena = self.arena.lock();
        let Block { extent, is_reused } = arena.allocate_apart(&self.owner, bytes)?;
        let pieces = arena.pieces_of(&extent);
        drop(arena);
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
        lock(&self.live).insert(resource.extent.start, buffer);
        Ok(resource)
    }

    fn restore(&self, queue: &Queue, buffer: &Buffer) -> Result<Option<Restore>> {
        let position = buffer.first_use.map_or_else(|| position(queue), Ok)?;
        if position == 0 {
            return Ok(None);
        }
        let (to, bytes) = (buffer.resource.extent.start, buffer.resource.bytes());
        let saved = buffers::allocate(&self.owner, bytes)?;
        usage::leave_to_graphs(&saved);
        capture::hold(queue, &saved, true);
        Ok(Some((position, DeviceCopy { to, from: saved.extent.start, bytes })))
    }

    /// Hands the buffers that outlive the closure to the capture, which is still open. The copies are in order.
    pub(crate) fn finish(&self, queue: &Queue) -> Result<Vec<Restore>> {
        let live: Vec<_> = std::mem::take(&mut *lock(&self.live)).into_values().collect();
        if self.is_shared && !live.is_empty() {
            // Nothing can use them any more.
            for buffer in live {
                self.arena.lock().free(buffer.resource.extent.clone());
            }
            return Err(outlives_its_graph());
        }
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
        saved.sort_by_key(|&(position, _)| position);
        Ok(saved)
    }
}

fn position(queue: &Queue) -> Result<usize> {
    capture::record(queue, |recording| Ok(recording.list()?.len()))
}

fn outlives_its_graph() -> Error {
    let message = "a buffer that is allocated in `capture_sharing` is for that closure's token alone, as the other \
                   graphs overwrite it; allocate it before the capture";
    Error::new(ErrorKind::Capture, message)
}

impl Temporary for Place {
    fn list_id(&self) -> u64 {
        self.capture_id
    }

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
        let mut live = lock(&own.live);
        let buffer =
            live.get_mut(&resource.extent.start).expect("it is listed until it is dropped");
        if buffer.is_written.is_none() && buffer.needs_restoring() && !self.is_shared {
            buffer.first_use = Some(position(queue)?);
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
            && let Some(buffer) = lock(&own.live).get_mut(&resource.extent.start)
        {
            buffer.may_hold_state = true;
        }
    }

    fn owner_dropped(&self, resource: &Arc<Resource>) {
        let Some(own) = self.origin.capture.upgrade().filter(|_| resource.slot.is_usable()) else {
            return;
        };
        let (mut live, start) = (lock(&own.live), resource.extent.start);
        // What was put in it from outside, and what another graph holds, must stay.
        let is_free = Arc::strong_count(resource) == 2 && !resource.was_locked();
        if is_free && live.remove(&start).is_some() {
            drop(live);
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
        if resource.was_locked() {
            self.pieces.outlast(resource);
        }
    }
}

/// Whether this is a part of an arena, and so no allocation of its own.
pub(crate) fn is_temporary(resource: &Resource) -> bool {
    matches!(resource.release, Release::Temporary(_))
}
