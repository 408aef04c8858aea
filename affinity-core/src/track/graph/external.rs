//! A graph that an external stream's owner captures, and what it needs of ours.
//!
//! The driver's graph holds this as a user object. So it goes when the graph, its instances and their
//! launches have all ended, and its owner need not know of it.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};

use crate::Result;
use crate::base::lock_order::SET_UP;
use crate::base::sync::{Mutex, lock};
use crate::queue::background::drop_later;
use crate::queue::chain::Chain;
use crate::queue::per_thread::this_thread;
use crate::queue::{Kind, Queue};

type Held = Arc<dyn Any + Send + Sync>;

pub(crate) struct ExternalGraph {
    /// The owner may fork the capture to more streams, but handles and temporaries need one order. It drops
    /// while `outside` still keeps the context.
    chain: Chain,
    /// An internal stream for what must happen outside the capture, such as allocating. Its id stands
    /// for the graph.
    pub(crate) outside: Arc<Queue>,
    pub(crate) replays: Arc<Replays>,
    /// The allocator's state.
    pub(crate) temporaries: OnceLock<Held>,
    /// By address.
    held: Mutex<BTreeMap<usize, Held>>,
}

/// It lives as long as its graph, and keeps nothing else alive.
#[derive(Default)]
pub(crate) struct Replays(Mutex<Vec<Arc<Queue>>>);

impl Replays {
    /// The streams that we saw captured and can keep alive. cudarc launches the graph on the one that began.
    pub(crate) fn streams(&self) -> Vec<Arc<Queue>> {
        lock(&self.0).clone()
    }

    fn add(&self, queue: &Queue) {
        let mut streams = lock(&self.0);
        if streams.iter().all(|known| known.stream != queue.stream) {
            streams.extend(queue.kept_alive());
        }
    }
}

/// The driver drops this on a thread that may not call it.
struct UserObject(Option<Arc<ExternalGraph>>);

impl Drop for UserObject {
    fn drop(&mut self) {
        drop_later(self.0.take());
    }
}

impl Queue {
    /// The graph that this stream's owner is capturing, if any.
    #[inline]
    pub(crate) fn external_graph(&self) -> Result<Option<Arc<ExternalGraph>>> {
        if matches!(self.kind, Kind::External(_)) { self.find_graph() } else { Ok(None) }
    }

    #[inline(never)]
    fn find_graph(&self) -> Result<Option<Arc<ExternalGraph>>> {
        // SAFETY: a stream outlives its queue's use, and `with` binds its context.
        let id = self.slot.with(|| unsafe { self.slot.driver.capture_id(self.stream) })?;
        id.map(|id| self.graph_of_capture(id)).transpose()
    }

    #[cold]
    fn graph_of_capture(&self, id: u64) -> Result<Arc<ExternalGraph>> {
        static GRAPHS: Mutex<BTreeMap<u64, Weak<ExternalGraph>>, SET_UP> =
            Mutex::ranked(BTreeMap::new());
        let mut graphs = lock(&GRAPHS);
        if let Some(graph) = graphs.get(&id).and_then(Weak::upgrade) {
            return Ok(graph);
        }
        let graph = Arc::new(ExternalGraph {
            outside: Queue::create(self.slot, 0, Kind::Internal)?,
            replays: Arc::default(),
            temporaries: OnceLock::new(),
            held: Mutex::default(),
            chain: Chain::default(),
        });
        let object = Box::new(UserObject(Some(graph.clone())));
        // SAFETY: as in `find_graph`, and the object's drop makes no driver call.
        self.slot.with(|| unsafe { self.slot.driver.give_to_capture(self.stream, object) })?;
        if graphs.len().is_power_of_two() {
            graphs.retain(|_, graph| graph.strong_count() > 0);
        }
        graphs.insert(id, Arc::downgrade(&graph));
        Ok(graph)
    }

    /// A queue for the same external stream that may be kept for later use.
    fn kept_alive(&self) -> Option<Arc<Self>> {
        match &self.kind {
            _ if self.is_per_thread() => Some(self.share()),
            Kind::External(Some(object)) => object
                .keep()
                .map(|kept| Self::wrap(self.slot, self.stream, Kind::External(Some(kept)))),
            _ => None,
        }
    }

    fn number(&self) -> u64 {
        if self.is_per_thread() { this_thread() } else { self.stream.0 as u64 }
    }
}

impl ExternalGraph {
    pub(crate) fn hold<T: Any + Send + Sync>(&self, value: &Arc<T>) {
        lock(&self.held).entry(Arc::as_ptr(value).addr()).or_insert_with(|| value.clone());
    }

    /// Call it before work that uses what is held is captured on `queue`.
    pub(crate) fn begin_work(&self, queue: &Queue) -> Result<()> {
        self.replays.add(queue);
        self.chain.follow(queue, queue.number())
    }

    /// Call it after that work.
    pub(crate) fn end_work(&self, queue: &Queue) -> Result<()> {
        queue.slot.with(|| self.chain.extend(queue, queue.number()))
    }
}
