//! A handle of a library, or the simulator's stand-in for one.
//!
//! # Calling a library
//! Function tables give a handle as `usize` and a device address as `u64`. A call is sound if the
//! handle is live, has no other user and has its context current, and if each device range is in
//! bounds and ordered against its other uses. [`Tracked`](super::handle::tracked::Tracked) and the borrow
//! of an [`Object`] see to all but the bounds, which is what a `SAFETY:` comment here has to show.
#![allow(dead_code, unused_imports, unused_macros, reason = "it depends on the features")]

use std::sync::Arc;

use cudarc::driver::sys::CUstream;

use super::library::{Backend, Library, Status};
use super::status::check;
use crate::Result;
use crate::alloc::allocate_workspace;
use crate::context::slot::Slot;
use crate::driver::RawStream;
use crate::driver::host::{Host, HostMemory, HostWork};
use crate::queue::Queue;
use crate::track::graph::escape;
use crate::track::resource::Resource;
use crate::track::usage::Use;

/// A handle of library `L`, with the device memory that it works in.
pub(crate) struct Object<L: Library> {
    pub(crate) slot: &'static Slot,
    pub(crate) backend: Backend<L>,
    pub(crate) raw: usize,
    pub(crate) stream: RawStream,
    /// Its uses are those of the handle, and are tracked as such.
    workspace: Option<Arc<Resource>>,
}

impl<L: Library> Object<L> {
    /// The context is current. `create` writes the handle.
    pub(crate) fn create(
        queue: &Queue,
        create: impl FnOnce(&L, &mut usize) -> Status,
    ) -> Result<Self> {
        let (slot, mut raw) = (queue.slot, 0);
        let backend = Backend::of(slot)?;
        match backend {
            Backend::Native(api) => check::<L>(slot, L::CREATE, create(api, &mut raw))?,
            Backend::Simulated(host) => raw = host.create_object(L::CREATE)?,
        }
        let mut object = Self { slot, backend, raw, stream: RawStream(0), workspace: None };
        if let Backend::Simulated(_) = backend {
            // Each call writes it, so that the simulator sees a handle's uses race.
            object.workspace = Some(allocate_workspace(queue, 256)?);
        }
        Ok(object)
    }

    /// Gives a real handle a workspace, before its first call.
    pub(crate) fn reserve(&mut self, queue: &Queue, bytes: usize) -> Result<()> {
        if self.workspace.is_none() && bytes > 0 {
            self.workspace = Some(allocate_workspace(queue, bytes)?);
        }
        Ok(())
    }

    /// The workspace's address, which is aligned to 256 bytes, and its size.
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
        match self.backend {
            Backend::Native(api) => self.check(name, native(api, self.raw)),
            Backend::Simulated(host) => {
                host.enter_object(name, self.raw).map(|()| host.leave_object(self.raw))
            }
        }
    }

    /// Native calls that prepare for work. The simulator needs none, and gets the default.
    pub(crate) fn prepare<R: Default>(&self, native: impl FnOnce(&L) -> Result<R>) -> Result<R> {
        match self.backend {
            Backend::Native(api) => native(api),
            Backend::Simulated(_) => Ok(R::default()),
        }
    }

    /// The call that sets the handle's stream.
    pub(crate) fn set_stream(
        &mut self,
        name: &'static str,
        stream: CUstream,
        native: impl FnOnce(&L, usize) -> Status,
    ) -> Result<()> {
        self.call(name, native).map(|()| self.stream = RawStream(stream as usize))
    }

    /// A call that queues work. The simulator gives `body` the memory of `uses`, in their order.
    #[inline]
    pub(crate) fn run(
        &self,
        name: &'static str,
        uses: &[Use<'_>],
        native: impl FnOnce(&L, usize) -> Status,
        body: impl Fn(&mut HostMemory<'_>) + Send + Sync + 'static,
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
        body: impl Fn(&mut HostMemory<'_>) + Send + Sync + 'static,
    ) -> Result<()> {
        escape::name_latest(name);
        match self.backend {
            Backend::Native(api) => native(api),
            Backend::Simulated(host) => self.simulate(host, name, uses, body),
        }
    }

    #[cold]
    fn simulate(
        &self,
        host: &dyn Host,
        name: &'static str,
        uses: &[Use<'_>],
        body: impl Fn(&mut HostMemory<'_>) + Send + Sync + 'static,
    ) -> Result<()> {
        let own = self.workspace.as_ref().map(|memory| Use::all_of(memory).access());
        let accesses: Vec<_> = uses.iter().map(Use::access).chain(own).collect();
        host.enter_object(name, self.raw)?;
        let queued = host.enqueue(self.stream, HostWork::new(name, accesses, body));
        host.leave_object(self.raw);
        queued
    }
}

impl<L: Library> Drop for Object<L> {
    fn drop(&mut self) {
        let (slot, backend, raw, workspace) =
            (self.slot, self.backend, self.raw, self.workspace.take());
        slot.captures.when_open(move || {
            slot.run_in_drop(|| match backend {
                Backend::Native(api) => {
                    // SAFETY: the object owned the handle, and `run_in_drop` binds. The call is never
                    // repeated, as a failed one may have freed a part.
                    let status = unsafe { api.destroy(raw) };
                    check::<L>(slot, L::DESTROY, status)
                        .unwrap_or_else(|error| slot.health.defer(error));
                    Ok(())
                }
                Backend::Simulated(host) => host.destroy_object(L::DESTROY, raw),
            });
            drop(workspace);
        });
    }
}

/// Calls a function of a table, and checks its status. It goes in an `unsafe` block.
macro_rules! checked {
    ($object:expr, $api:ident.$function:ident($($argument:expr),* $(,)?)) => {
        $object.check(stringify!($function), ($api.$function)($($argument),*))
    };
}
pub(crate) use checked;
