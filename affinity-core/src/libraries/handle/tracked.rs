//! A handle, plan or generator with one owner: setting it up for each call, ordering its work
//! between streams, and destroying it when that work is over.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Handle;
use crate::alloc::handles;
use crate::base::sync::{Mutex, lock};
use crate::context::entered::Entered;
use crate::context::slot::Slot;
use crate::queue::{Kind, Queue};
use crate::track::graph::capture;
use crate::track::graph::escape::{self, Call};
use crate::track::graph::listing::Paused;
use crate::track::resource::{Release, Resource};
use crate::track::submit::Submission;
use crate::track::usage::Use;
use crate::{ANY, Bound, Device, Raw, Result};

struct State<H> {
    handle: H,
    /// The stream that the handle was last set to. This keeps it alive, unless it is external.
    stream: Option<Arc<Queue>>,
    /// False during a call, and after a raw use, an error or a panic.
    settings_known: bool,
}

impl<H: Handle> State<H> {
    /// Readies the handle for a call on `queue`. The context is current.
    #[inline]
    fn prepare(&mut self, queue: &Queue) -> Result<&mut H> {
        let known = std::mem::replace(&mut self.settings_known, false);
        if !known {
            self.reset(queue)?;
        }
        if !known || !self.is_on(queue) {
            self.move_to(queue)?;
        }
        Ok(&mut self.handle)
    }

    #[inline]
    fn is_on(&self, queue: &Queue) -> bool {
        self.stream.as_deref().is_some_and(|set| std::ptr::eq(set, queue))
    }

    /// Whether the handle's stream is one that its owner may have destroyed.
    fn may_dangle(&self) -> bool {
        self.stream.as_ref().is_none_or(|set| matches!(set.kind, Kind::External(_)))
    }

    /// The context is current.
    #[inline(never)]
    fn move_to(&mut self, queue: &Queue) -> Result<()> {
        // After a failure it may be on either stream.
        let _previous = self.stream.take();
        // SAFETY: the stream is live now. It is kept so below, or `may_dangle` has it replaced.
        unsafe { self.handle.set_stream(queue.stream.0 as _) }?;
        self.stream = Some(queue.share());
        Ok(())
    }

    #[cold]
    fn reset(&mut self, queue: &Queue) -> Result<()> {
        // Its old stream may be gone, and is not the one that has been ordered after its work.
        if !self.is_on(queue) {
            self.move_to(queue)?;
        }
        self.handle.reset()
    }

    #[cfg(feature = "_library")]
    #[inline]
    fn call<R>(&mut self, queue: &Queue, call: impl FnOnce(&mut H) -> Result<R>) -> Result<R> {
        let value = call(self.prepare(queue)?)?;
        self.settings_known = true;
        Ok(value)
    }
}

/// A [`State`] of any type, on its way out.
trait Retired: Send {
    /// Puts the handle on a stream that is sure to be live while it is destroyed.
    fn secure(&mut self, slot: &Slot) -> Result<()>;
}

impl<H: Handle> Retired for State<H> {
    fn secure(&mut self, slot: &Slot) -> Result<()> {
        // A raw user may have set any stream.
        if self.may_dangle() || !self.settings_known {
            self.move_to(Queue::service_of(slot))
        } else {
            Ok(())
        }
    }
}

/// Where a dropped handle waits for the graphs that still use it.
type DroppedHandle = Mutex<Option<Box<dyn Retired>>>;

pub(crate) struct Tracked<H: Handle> {
    state: ManuallyDrop<State<H>>,
    /// Stands for all the device memory that the handle uses.
    pub(super) resource: Arc<Resource>,
    /// Unique in this process, unlike an address.
    #[allow(dead_code, reason = "only some libraries' calls are listed")]
    pub(super) id: u64,
    /// The id of the stream on which its latest capture began.
    pub(super) origin: u64,
}

impl<H: Handle> Tracked<H> {
    /// Runs `create` in a scope on `queue`, unless that is being captured.
    pub(crate) fn create(
        queue: &Queue,
        what: &str,
        create: impl FnOnce(&Device<ANY, Bound>) -> Result<H>,
    ) -> Result<Self> {
        queue.refuse_capture(what)?;
        // What it allocates is no temporary of a step.
        let (slot, _paused) = (queue.slot, Paused::new());
        // `with` finds out about a reset, and keeps an external capture from being broken.
        let handle =
            slot.with(|| escape::unwatched(|| Device::<ANY>::from_queue(queue).try_run(create)))?;
        let state = State { handle, stream: None, settings_known: true };
        let release = Release::Handle(release, Box::new(DroppedHandle::default()));
        match Resource::created_on(queue, 0..1, release) {
            Ok(resource) => {
                Ok(Self { state: ManuallyDrop::new(state), resource, id: next_id(), origin: 0 })
            }
            Err(error) => {
                destroy(slot, None, Box::new(state));
                Err(error)
            }
        }
    }

    /// [`Tracked::create`] for something whose making may wait for the whole device, which would break
    /// any capture on it. Other threads' captures are given time to end.
    #[cfg(any(feature = "cufft", feature = "curand"))]
    pub(crate) fn create_between_captures(
        queue: &Queue,
        what: &str,
        create: impl FnOnce(&Device<ANY, Bound>) -> Result<H>,
    ) -> Result<Self> {
        queue.slot.check()?;
        queue.refuse_capture(what)?;
        handles::destroy_left_to_graphs(queue.slot);
        if let Some(made) = queue
            .slot
            .captures
            .wait_to_run(crate::context::gate::PATIENCE, || Self::create(queue, what, create))
        {
            return made;
        }
        let message = format!(
            "{what} would break the graph capture that is running on device {}; do it before the \
             capture, or after it",
            queue.slot.index
        );
        Err(crate::Error::new(crate::ErrorKind::Capture, message))
    }

    #[inline]
    pub(crate) fn slot(&self) -> &'static Slot {
        self.resource.slot
    }

    /// Whether it has joined a capture that is still running. A library's own streams may have joined
    /// with it, and would take another stream's work into the graph.
    pub(super) fn is_being_captured(&self) -> bool {
        self.state.stream.as_deref().is_some_and(capture::is_open)
    }

    /// How many graphs use it. Whatever else did would take turns with their replays.
    pub(super) fn graphs(&self) -> usize {
        if self.is_being_captured() { 0 } else { Arc::strong_count(&self.resource) - 1 }
    }

    /// Whether it last served a graph, and all its graphs are gone.
    pub(super) fn is_left_over(&self) -> bool {
        self.state.stream.as_deref().is_some_and(Queue::is_capture)
            && !self.is_being_captured()
            && self.graphs() == 0
    }

    pub(super) fn is_in_external_graph(&self) -> bool {
        self.resource.is_in_external_graph()
    }

    /// Makes library calls that queue no work, such as asking for a workspace's size.
    #[cfg(feature = "_library")]
    #[allow(dead_code, reason = "cuRAND has no such call")]
    #[inline]
    pub(crate) fn ask<R>(
        &mut self,
        queue: &Queue,
        question: impl FnOnce(&mut H) -> Result<R>,
    ) -> Result<R> {
        queue.slot.with(|| self.state.call(queue, question))
    }

    /// [`Queue::submit`] for a library call. `operation` gets the handle, and `uses` back.
    #[cfg(feature = "_library")]
    #[inline]
    #[expect(clippy::needless_pass_by_value, reason = "a use is spent once it is submitted")]
    pub(crate) fn submit<const K: usize, R>(
        &mut self,
        queue: &Queue,
        name: &'static str,
        uses: [Use<'_>; K],
        operation: impl FnOnce(&mut H, &[Use<'_>]) -> Result<R>,
    ) -> Result<R> {
        use crate::track::submit::UseList;
        let (state, own) = (&mut *self.state, &self.resource);
        queue.submit_fast(
            Call::Function(name),
            uses.iter().filter_map(Use::resource).chain([&**own]),
            || -> UseList<'_> { uses.iter().map(Use::again).chain([Use::all_of(own)]).collect() },
            || state.call(queue, |handle| operation(handle, &uses)),
        )
    }

    /// Call it if its calls may queue other work from now on, so that `graphed` captures them anew.
    #[cfg(feature = "cufft")]
    pub(crate) fn forget_calls(&mut self) {
        self.id = next_id();
    }

    /// Hands the handle to code that may change anything about it.
    pub(crate) fn lend<'a, const N: usize, S, R>(
        &mut self,
        gpu: &'a Device<N, S>,
        body: impl FnOnce(&mut H, &Raw<'a, N>) -> Result<R>,
    ) -> Result<R> {
        let queue = gpu.queue();
        gpu.raw_scope(|raw| {
            let mut submission = Submission::begin(
                queue,
                Call::Function("with_raw"),
                [Use::all_of(&self.resource)],
            )?;
            submission.end(self.state.prepare(queue).and_then(|handle| body(handle, raw)))
        })
    }
}

fn next_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn dropped(resource: &Resource) -> Option<&DroppedHandle> {
    match &resource.release {
        Release::Handle(_, value) => value.downcast_ref(),
        _ => None,
    }
}

impl<H: Handle> Drop for Tracked<H> {
    fn drop(&mut self) {
        if let Some(dropped) = dropped(&self.resource) {
            // SAFETY: the field is not used again.
            *lock(dropped) = Some(Box::new(unsafe { ManuallyDrop::take(&mut self.state) }));
        }
        if self.slot().is_usable() && self.is_in_external_graph() {
            handles::leave_to_graphs(self.resource.clone());
        }
    }
}

fn release(resource: &mut Resource) {
    if let Some(handle) = dropped(resource).and_then(|dropped| lock(dropped).take()) {
        destroy(resource.slot, Some(resource.take()), handle);
    }
}

/// Drops a handle under its context once `uses` have finished, or never if the device is gone.
fn destroy(slot: &'static Slot, uses: Option<Resource>, handle: Box<dyn Retired>) {
    slot.captures.when_open(move || {
        let mut handle = Some(handle);
        slot.run_in_drop(|| {
            uses.as_ref().map_or(Ok(()), Resource::synchronize)?;
            let _entered = Entered::new(slot)?;
            handle.as_mut().map_or(Ok(()), |handle| handle.secure(slot))?;
            handle = None;
            Ok(())
        });
        std::mem::forget(handle);
    });
}
