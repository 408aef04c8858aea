//! One device's handles of one type, and the choice among them.
//!
//! Each handle has a lock on a cache line of its own. A stream that finds the handle it used last
//! writes to nothing else, so threads with a stream each do not meet.

use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use super::Handle;
use super::tracked::Tracked;
use crate::alloc::handles::HandlePool;
use crate::base::lock_order::{HANDLE, SET_UP};
use crate::base::slot_table::Padded;
use crate::base::sync::{Mutex, MutexGuard, lock};
use crate::queue::Queue;
use crate::track::graph::capture;
use crate::{ErrorKind, Result};

const PAGE: usize = 16;
/// How many handles the graphs captured from one stream may have before they share them. Each can
/// take 64 MiB, and an engine has a graph for each batch size.
const HANDLES_FOR_GRAPHS: usize = 8;
/// How many handles of dropped graphs are kept for the next ones.
const KEPT_FOR_GRAPHS: usize = 2;
/// No stream has this id.
const VACANT: u64 = 0;

type Cell<H> = Mutex<Option<Tracked<H>>, HANDLE>;
type Guard<H> = MutexGuard<'static, Option<Tracked<H>>>;
type Place<H> = (&'static AtomicU64, &'static Cell<H>);

struct Page<H: Handle> {
    /// The id of the stream that last took each cell. It is written under the cell's lock.
    streams: Padded<[AtomicU64; PAGE]>,
    cells: [Padded<Cell<H>>; PAGE],
    next: OnceLock<Box<Page<H>>>,
}

impl<H: Handle> Default for Page<H> {
    fn default() -> Self {
        let cells = std::array::from_fn(|_| Padded(Mutex::ranked(None)));
        Self { streams: Padded::default(), cells, next: OnceLock::new() }
    }
}

pub(super) struct DevicePool<H: Handle> {
    first: Page<H>,
    /// Sends every taker to `cursor` while one of them makes sure that all handles are in use.
    /// Otherwise it could count a thread twice that went from one handle to the next.
    counting: AtomicBool,
    /// Where the search for another stream's handle starts. Going round lets each stream end up
    /// with its own.
    cursor: Padded<Mutex<usize, SET_UP>>,
}

impl<H: Handle> Default for DevicePool<H> {
    fn default() -> Self {
        Self { first: Page::default(), counting: AtomicBool::new(false), cursor: Padded::default() }
    }
}

impl<H: Handle> DevicePool<H> {
    #[inline]
    fn pages(&'static self) -> impl Iterator<Item = &'static Page<H>> {
        std::iter::successors(Some(&self.first), |page| page.next.get().map(|next| &**next))
    }

    #[inline]
    fn places(&'static self) -> impl Iterator<Item = Place<H>> {
        self.pages().flat_map(|page| page.streams.0.iter().zip(page.cells.iter().map(|c| &c.0)))
    }

    #[inline]
    pub(super) fn lease(
        &'static self,
        queue: &Queue,
        create: impl FnOnce() -> Result<Tracked<H>>,
    ) -> Result<Lease<H>> {
        if !self.counting.load(Ordering::SeqCst)
            && let Some(lease) = self.last_used_on(queue.id)
        {
            return Ok(lease);
        }
        let mut lease = self.lease_slowly(queue, create)?;
        lease.origin = capture::origin(queue).unwrap_or(lease.origin);
        Ok(lease)
    }

    #[inline]
    fn last_used_on(&'static self, stream: u64) -> Option<Lease<H>> {
        self.places().find_map(|(last, cell)| {
            if last.load(Ordering::Relaxed) != stream {
                return None;
            }
            cell.try_lock().filter(|guard| guard.is_some()).map(Lease)
        })
    }

    #[cold]
    fn lease_slowly(
        &'static self,
        queue: &Queue,
        create: impl FnOnce() -> Result<Tracked<H>>,
    ) -> Result<Lease<H>> {
        let (stream, mut cursor) = (queue.id, lock(&self.cursor.0));
        if let Some(lease) = self.last_used_on(stream).or_else(|| self.any(stream, &mut cursor)) {
            return Ok(lease);
        }
        self.counting.store(true, Ordering::SeqCst);
        let found = self.any(stream, &mut cursor);
        self.counting.store(false, Ordering::SeqCst);
        if let Some(lease) = found.or_else(|| self.shared_with_graphs(queue)) {
            return Ok(lease);
        }
        let (last, mut guard) = self.vacancy();
        drop(cursor);
        *guard = match create() {
            Ok(handle) => Some(handle),
            // Taking turns with a graph is better than failing.
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                return self.least_shared(stream, 1, |_| true).ok_or(error);
            }
            Err(error) => return Err(error),
        };
        last.store(stream, Ordering::Relaxed);
        Ok(Lease(guard))
    }

    /// Any idle handle, which is `stream`'s from now on.
    fn any(&'static self, stream: u64, cursor: &mut usize) -> Option<Lease<H>> {
        let (start, places) = (*cursor, || self.places().enumerate());
        places().skip(start).chain(places().take(start)).find_map(|(index, (last, cell))| {
            if last.load(Ordering::Relaxed) == VACANT {
                return None;
            }
            let is_free = |handle: &Tracked<H>| !handle.is_being_captured() && handle.graphs() == 0;
            let guard = cell.try_lock().filter(|guard| guard.as_ref().is_some_and(is_free))?;
            last.store(stream, Ordering::Relaxed);
            *cursor = index + 1;
            Some(Lease(guard))
        })
    }

    /// For a capture, a handle of the graphs that were captured from the same stream, if they have enough.
    fn shared_with_graphs(&'static self, queue: &Queue) -> Option<Lease<H>> {
        let origin = capture::origin(queue)?;
        self.least_shared(queue.id, HANDLES_FOR_GRAPHS, |handle| handle.origin == origin)
    }

    /// The handle with the fewest graphs, if at least `enough` have some and are `wanted`.
    fn least_shared(
        &'static self,
        stream: u64,
        enough: usize,
        wanted: impl Fn(&Tracked<H>) -> bool,
    ) -> Option<Lease<H>> {
        let take = |(last, cell): Place<H>| {
            let is_wanted = |handle: &Tracked<H>| {
                handle.graphs() > 0 && !handle.is_in_external_graph() && wanted(handle)
            };
            Some((
                last,
                Lease(cell.try_lock().filter(|guard| guard.as_ref().is_some_and(is_wanted))?),
            ))
        };
        let all: Vec<_> = self.places().filter_map(take).collect();
        let (last, lease) = Some(all)
            .filter(|all| all.len() >= enough)?
            .into_iter()
            .min_by_key(|one| one.1.graphs())?;
        last.store(stream, Ordering::Relaxed);
        Some(lease)
    }

    fn vacancy(&'static self) -> (&'static AtomicU64, Guard<H>) {
        let mut page = &self.first;
        loop {
            for (last, cell) in page.streams.0.iter().zip(&page.cells) {
                if last.load(Ordering::Relaxed) == VACANT
                    && let Some(guard) = cell.0.try_lock().filter(|guard| guard.is_none())
                {
                    return (last, guard);
                }
            }
            page = page.next.get_or_init(Box::default);
        }
    }
}

impl<H: Handle> HandlePool for DevicePool<H> {
    fn count(&'static self) -> usize {
        self.places().filter(|(last, _)| last.load(Ordering::Relaxed) != VACANT).count()
    }

    fn release_idle(&'static self) -> usize {
        let take = |(last, cell): Place<H>| {
            let mut guard = cell.try_lock()?;
            last.store(VACANT, Ordering::Relaxed);
            guard.take()
        };
        self.places().filter_map(take).filter(|handle| handle.graphs() == 0).count()
    }

    fn surplus(&'static self, release: bool) -> usize {
        let left_over = |(last, cell): Place<H>| {
            let guard =
                cell.try_lock().filter(|it| it.as_ref().is_some_and(Tracked::is_left_over))?;
            Some((last, guard))
        };
        let take = |(last, mut guard): (&AtomicU64, Guard<H>)| {
            release.then(|| {
                last.store(VACANT, Ordering::Relaxed);
                guard.take()
            })
        };
        // A vacant cell is not locked, as whoever fills it would take it for busy.
        let full = self.places().filter(|(last, _)| last.load(Ordering::Relaxed) != VACANT);
        full.filter_map(left_over).skip(KEPT_FOR_GRAPHS).map(take).map(drop).count()
    }
}

/// The sole use of a handle. The cell is never empty.
pub(crate) struct Lease<H: Handle>(Guard<H>);

impl<H: Handle> Deref for Lease<H> {
    type Target = Tracked<H>;

    #[inline]
    fn deref(&self) -> &Tracked<H> {
        self.0.as_ref().expect("only a full cell is leased")
    }
}

impl<H: Handle> DerefMut for Lease<H> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Tracked<H> {
        self.0.as_mut().expect("only a full cell is leased")
    }
}
