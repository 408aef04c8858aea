//! Running a closure's work as a graph that is never stale.

use crate::alloc::graph::listed::Temporaries;
use crate::base::debug::debug_as;
use crate::context::holds::Hold;
use crate::context::slot::Slot;
use crate::device::scope::Scope;
use crate::device::tagged::tagged;
use crate::nodes::cache::GraphStats;
use crate::queue::Queue;
use crate::track::graph::listing::{self, Kept};
use crate::{ANY, Active, Bound, Device, NotCapturing, Result};

/// The graphs that [`graphed`](Device::graphed) has built on device `N`, and the memory of their temporaries.
///
/// One cache serves all the shapes of a step, such as its batch sizes, on any of the device's streams. It keeps at most
/// 1,024 graphs with 100,000 operations in all, and drops those that have gone unused for longest. The shapes share
/// their temporaries, which [`memory_use`](Device::memory_use) counts as `in_graphs` until the cache is dropped.
/// Between calls it keeps none of your buffers alive.
///
/// ```
/// # use affinity_core::{Device, GraphCache};
/// # affinity_core::configure("sim:1")?;
/// Device::<0>::open()?.run(|gpu| {
///     let (mut cache, mut x) = (GraphCache::new(), gpu.zeros::<u32>(2)?);
///     for step in 0..5 {
///         gpu.graphed(&mut cache, |gpu| {
///             gpu.fill(&mut x.slice_mut(..1), 7)?;
///             gpu.fill(&mut x.slice_mut(1..), step / 2)
///         })?;
///     }
///     let stats = cache.stats();
///     assert_eq!((stats.direct, stats.rebuilt, stats.patched, stats.replayed), (1, 1, 2, 1));
///     assert!(cache.to_dot().contains("fill"));
///     Ok::<(), affinity_core::Error>(())
/// })?;
/// # Ok::<(), affinity_core::Error>(())
/// ```
#[derive(Default)]
#[repr(C)]
pub struct GraphCache<const N: usize> {
    kept: Kept,
    temporaries: Temporaries,
    /// Its device, from its first call on.
    slot: Option<(&'static Slot, Hold)>,
}

impl<const N: usize> GraphCache<N> {
    /// An empty cache. It belongs to the device of its first call.
    pub fn new() -> Self {
        Self::default()
    }

    /// How often a call has replayed, patched or rebuilt a graph, and why one last had none that fitted.
    pub fn stats(&self) -> GraphStats {
        self.kept.listed.as_ref().map(|listed| listed.graphs.stats.clone()).unwrap_or_default()
    }

    /// The graphs of the latest call that launched any, in Graphviz's DOT language. View it with `dot -Tsvg`.
    ///
    /// A node has its kernel's or its method's name. A solid edge is a wait for the end of an operation, and along a dashed
    /// edge a kernel starts early. A node that *takes turns* never overlaps another that does, and one that *runs alone* overlaps nothing.
    pub fn to_dot(&self) -> String {
        match &self.kept.listed {
            Some(listed) => listed.graphs.to_dot(),
            None => crate::nodes::cache::Graphs::default().to_dot(),
        }
    }

    fn slot(&self) -> Option<usize> {
        self.slot.as_ref().map(|(slot, _)| slot.index)
    }
}

// SAFETY: `GraphCache` has C's layout, and no field's type depends on `N`. Each call checks the device of one that had none.
tagged!(unsafe [] GraphCache<ANY>, GraphCache<N>, "graph cache", |it| it.slot());

debug_as!([const N: usize] GraphCache<N>, |it| { device: it.slot(), stats: it.stats() });

/// A call that has begun. Dropping it, after a panic, queues what was listed.
struct OpenCall<'a, const N: usize> {
    cache: &'a mut GraphCache<N>,
    queue: &'a Queue,
    /// Whether its work is listed, or why not.
    listing: Result<(), &'static str>,
    has_temporaries: bool,
    is_open: bool,
}

impl<'a, const N: usize> OpenCall<'a, N> {
    fn begin(cache: &'a mut GraphCache<N>, queue: &'a Queue) -> Self {
        cache.kept.listed.get_or_insert_default().graphs.begin_call();
        let listing = listing::begin(queue, &mut cache.kept, cache.temporaries.id());
        let has_temporaries = listing.is_ok() && cache.temporaries.begin(queue);
        Self { cache, queue, listing, has_temporaries, is_open: true }
    }

    fn end(&mut self) -> Result<()> {
        self.is_open = false;
        let GraphCache { kept, temporaries, .. } = self.cache;
        let queued = if self.listing.is_ok() { listing::end(kept) } else { Ok(()) };
        let noted = if self.has_temporaries { temporaries.end(self.queue) } else { Ok(()) };
        let why =
            self.listing.err().unwrap_or("no two of its operations in a row can go into a graph");
        kept.listed.get_or_insert_default().graphs.end_call(why);
        queued.and(noted)
    }
}

impl<const N: usize> Drop for OpenCall<'_, N> {
    fn drop(&mut self) {
        if self.is_open {
            self.end().unwrap_or_else(|error| self.queue.slot.health.defer(error));
        }
    }
}

/// # Graphs
impl<const N: usize, S> Device<N, S> {
    /// Calls `body`, and launches its work as a graph in which independent operations run side by side. The result is
    /// exactly that of calling `body` by itself.
    ///
    /// ```
    /// # use affinity_core::{Device, GraphCache};
    /// # affinity_core::configure("sim:1")?;
    /// # Device::<0>::open()?.run(|gpu| {
    /// let (mut cache, mut history) = (GraphCache::new(), gpu.zeros::<usize>(4)?);
    /// for position in 0..4 {
    ///     gpu.graphed(&mut cache, |gpu| {
    ///         let mut entry = gpu.scratch(1)?;
    ///         gpu.fill(&mut entry, 10 * position)?;
    ///         gpu.copy(&entry, &mut history.slice_mut(position..=position))
    ///     })?;
    /// }
    /// assert_eq!(gpu.download(&history)?, [0, 10, 20, 30]);
    /// # Ok::<(), affinity_core::Error>(()) })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    ///
    /// `body` runs at every call, so nothing in it can be stale. Its kernels, fills, copies and library calls are listed
    /// instead of queued, and the list is compared with those in the cache. An equal list is one launch. Other numbers, views
    /// or buffers are patched in. Another shape is queued directly at first, and gets a graph when it comes again.
    ///
    /// `body` may do anything else too. Such a call first launches what was listed before it, so the step takes several launches.
    /// [The guide](crate::manual::guide#launch-a-step-as-a-graph) lists those calls, and [`GraphCache::stats`] names the first one.
    ///
    /// # Errors
    /// That of `body`, whose work up to there is queued, as it is after a panic. If the driver refuses a launch, the error
    /// comes from the next call in `body`, or from this one.
    pub fn graphed<R>(
        &self,
        cache: &mut GraphCache<N>,
        body: impl FnOnce(&Device<N, Bound>) -> Result<R>,
    ) -> Result<R>
    where
        S: Active + NotCapturing,
    {
        let (queue, slot) = (self.queue(), self.queue().slot);
        let (own, _) = cache.slot.get_or_insert_with(|| (slot, slot.hold()));
        crate::device::tagged::same_slot("graph cache", own.index, slot.index)?;
        let scope = Scope::for_method(self.idle(), "graphed")?;
        let mut call = OpenCall::begin(cache, queue);
        let outcome = body(scope.token());
        let ended = call.end();
        outcome.and_then(|value| ended.map(|()| value))
    }
}
