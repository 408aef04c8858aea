//! The buffers that are allocated while a stream's owner captures a graph. As in our own captures, one
//! that is dropped leaves its memory to the next.
//!
//! The driver's allocation nodes would not do: their memory does not exist before the first launch, and
//! safe code could use it then.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, Weak};

use super::arena::{Arena, Block};
use super::pieces::Pieces;
use crate::base::lock_order::SET_UP;
use crate::base::sync::{Mutex, lock};
use crate::context::slot::Slot;
use crate::queue::Queue;
use crate::track::graph::external::ExternalGraph;
use crate::track::resource::{Resource, Temporary};
use crate::{Error, ErrorKind, Result};

struct Place {
    /// The graph holds it.
    arena: Weak<Mutex<Arena, SET_UP>>,
    graph_id: u64,
    pieces: Pieces,
    /// Whether each replay writes a dropped buffer's data there first.
    is_reused: bool,
    is_first_use_a_write: OnceLock<bool>,
    may_hold_state: AtomicBool,
}

pub(in crate::alloc) fn allocate(graph: &ExternalGraph, bytes: usize) -> Result<Arc<Resource>> {
    let arena =
        graph.temporaries.get_or_init(|| Arc::new(Mutex::<Arena, SET_UP>::default())).clone();
    let arena: Arc<Mutex<Arena, SET_UP>> = arena.downcast().expect("only this function sets it");
    let mut locked = lock(&arena);
    let Block { extent, is_reused } = locked.allocate(&graph.outside, bytes)?;
    let pieces = locked.pieces_of(&extent);
    drop(locked);
    let place = Place {
        arena: Arc::downgrade(&arena),
        graph_id: graph.outside.id,
        pieces: Pieces::new(pieces),
        is_reused,
        is_first_use_a_write: OnceLock::new(),
        may_hold_state: AtomicBool::new(false),
    };
    Ok(Resource::temporary(&graph.outside, extent, Box::new(place)))
}

impl Temporary for Place {
    fn list_id(&self) -> u64 {
        self.graph_id
    }

    fn capture(&self, queue: &Queue, _: &Resource, write: bool) -> Result<bool> {
        if queue.id != self.graph_id {
            return self.check_other_use(write).map(|()| false);
        }
        self.is_first_use_a_write.get_or_init(|| write);
        Ok(true)
    }

    fn may_hold_state(&self, _: &Resource) {
        self.may_hold_state.store(true, Ordering::Relaxed);
    }

    fn check_other_use(&self, write: bool) -> Result<()> {
        let sets_state = write && self.may_hold_state.load(Ordering::Relaxed);
        if !self.is_reused || self.is_first_use_a_write.get() == Some(&true) && !sets_state {
            return Ok(());
        }
        let message = "this buffer was allocated in another library's capture, in a dropped one's memory, so \
                       each replay overwrites it before the graph reads it; allocate it before the capture";
        Err(Error::new(ErrorKind::Capture, message))
    }

    fn owner_dropped(&self, _: &Arc<Resource>) {}

    #[cfg(feature = "nccl")]
    fn is_mapped(&self) -> bool {
        self.pieces.are_mapped()
    }

    fn open_to(&self, peer: &Slot) -> Result<()> {
        self.pieces.open_to(peer)
    }

    fn free(&self, resource: &mut Resource) {
        // What was put in it from outside must stay.
        if resource.was_locked() {
            self.pieces.outlast(resource);
        } else if resource.slot.is_usable()
            && let Some(arena) = self.arena.upgrade()
        {
            lock(&arena).free(resource.extent.clone());
        }
    }
}
