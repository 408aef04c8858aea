//! A handle of a library, or the simulator's stand-in for one.
//!
//! # Calling a library
//! Function tables give a handle as `usize` and a device address as `u64`. A call is sound if the
//! handle is live, has no other user and has its context current, and if each device range is in
//! bounds and ordered against its other uses. [`Tracked`](super::handle::tracked::Tracked) and the borrow
//! of an [`Object`] see to all but the bounds, which is what a `SAFETY:` comment here has to show.

use std::sync::Arc;

use super::host::{Backend, Body, stand_in};
use super::library::{Library, Status};
use super::status::check;
use crate::alloc::allocate_workspace;
use crate::context::slot::Slot;
use crate::driver::RawStream;
use crate::queue::Queue;
use crate::track::graph::escape;
use crate::track::resource::Resource;
use crate::track::usage::Use;
use crate::{Error, ErrorKind, Result};

/// A handle of library `L`, with the device memory that it works in.
pub(crate) struct Object<L: Library> {
    slot: &'static Slot,
    backend: Backend<&'static L>,
    pub(crate) raw: usize,
    pub(crate) stream: RawStream,
    /// Its uses are those of the handle, and are tracked as such.
    workspace: Option<Arc<Resource>>,
}

impl<L: Library> Object<L> {
    /// The context is current.
    pub(crate) fn create(queue: &Queue) -> Result<Self> {
        let (slot, backend) = (queue.slot, Backend::of(queue.slot)?);
        let native = |api: &L| {
            let (status, raw) = api.create();
            check::<L>(slot, L::CREATE, status).map(|()| (raw, 0))
        };
        let (raw, bytes) = backend.either(native, stand_in!(super::host::create::<L>))?;
        let mut object = Self { slot, backend, raw, stream: RawStream(0), workspace: None };
        object.reserve(queue, bytes).map(|()| object)
    }

    /// Gives the handle a workspace before its first call, unless it has one.
    pub(crate) fn reserve(&mut self, queue: &Queue, bytes: usize) -> Result<()> {
        if self.workspace.is_none() && bytes > 0 {
            self.workspace = Some(allocate_workspace(queue, bytes)?);
        }
        Ok(())
    }

    /// The workspace's address, which is aligned to 256 bytes, and its size.
    #[cfg(any(feature = "cublas", feature = "cublaslt", feature = "cufft"))]
    #[inline]
    pub(crate) fn workspace(&self) -> (u64, usize) {
        self.workspace.as_ref().map_or((0, 0), |memory| {
            let extent = &memory.extent;
            (extent.start, usize::try_from(extent.end - extent.start).unwrap_or(0))
        })
    }

    #[inline]
    pub(crate) fn check(&self, call: &str, status: Status) -> Result<()> {
        check::<L>(self.slot, call, status)
    }

    /// A call that queues no work. The simulator only checks the handle.
    #[inline]
    pub(crate) fn call(
        &self,
        name: &'static str,
        native: impl FnOnce(&L, usize) -> Status,
    ) -> Result<()> {
        let raw = self.raw;
        let native = |api| self.check(name, native(api, raw));
        self.backend.either(native, stand_in!(super::host::check_handle, name, raw))
    }

    /// Native calls that prepare for work. The simulator needs none, and gets the default.
    #[cfg(any(feature = "cublaslt", feature = "cudnn", feature = "cusparse"))]
    pub(crate) fn prepare<R: Default>(&self, native: impl FnOnce(&L) -> Result<R>) -> Result<R> {
        self.backend.either(native, stand_in!(super::host::skip))
    }

    /// A call that queues work. The simulator gives `body` the memory of `uses`, in their order.
    #[inline]
    pub(crate) fn run(
        &self,
        name: &'static str,
        uses: &[Use<'_>],
        native: impl FnOnce(&L, usize) -> Status,
        body: impl Body,
    ) -> Result<()> {
        self.run_steps(name, uses, |api| self.check(name, native(api, self.raw)), body)
    }

    /// [`Object::run`] for work that takes several native calls.
    #[inline]
    pub(crate) fn run_steps(
        &self,
        name: &'static str,
        uses: &[Use<'_>],
        native: impl FnOnce(&'static L) -> Result<()>,
        body: impl Body,
    ) -> Result<()> {
        escape::name_latest(name);
        let handle = (self.raw, self.stream, self.workspace.as_ref());
        self.backend.either(native, stand_in!(super::host::enqueue, name, handle, uses, body))
    }
}

impl<L: Library> Drop for Object<L> {
    fn drop(&mut self) {
        let (slot, backend, raw, workspace) =
            (self.slot, self.backend, self.raw, self.workspace.take());
        slot.captures.when_open(move || {
            let native = |api: &L| {
                // SAFETY: the object owned the handle, and `run_in_drop` binds. The call is never
                // repeated, as a failed one may have freed a part.
                let status = unsafe { api.destroy(raw) };
                check::<L>(slot, L::DESTROY, status)
                    .unwrap_or_else(|error| slot.health.defer(error));
                Ok(())
            };
            slot.run_in_drop(|| backend.either(native, stand_in!(super::host::destroy::<L>, raw)));
            drop(workspace);
        });
    }
}

/// Refuses to lend out a raw handle that cudarc's functions would give to another copy of the library.
pub(crate) fn check_lendable<L: Library>(slot: &Slot) -> Result<()> {
    if !L::is_static_in_cudarc() {
        return Ok(());
    }
    let message = format!(
        "`with_raw` cannot lend a {0} handle: cudarc's `static-linking` put a copy of {0} into this \
         program, and the handle belongs to the shared one; use `dynamic-linking` or `dynamic-loading`, \
         or make the handle with the static copy and keep it in a `handle::Pool`",
        L::TITLE,
    );
    let refuse = |_| Err(Error::new(ErrorKind::Configuration, message));
    Backend::<&L>::of(slot)?.either(refuse, stand_in!(super::host::skip))
}
