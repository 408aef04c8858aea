//! Choosing between a library and the simulator, and the simulator's stand-ins for handles.
//!
//! A build without the simulator has `no_host.rs` in this file's place.

use std::sync::Arc;

use super::library::Library;
use crate::Result;
use crate::context::slot::Slot;
use crate::driver::RawStream;
use crate::driver::host::{Effect, Host, HostMemory, HostWork};
use crate::track::resource::Resource;
use crate::track::usage::Use;

/// Who does a library's work.
#[derive(Clone, Copy)]
pub(crate) enum Backend<Api> {
    Native(Api),
    Simulated(&'static dyn Host),
}

impl<L: Library> Backend<&'static L> {
    /// Loads the library if the device is real.
    #[inline]
    pub(crate) fn of(slot: &Slot) -> Result<Self> {
        slot.check()?;
        slot.driver.host().map_or_else(|| L::get().map(Self::Native), |h| Ok(Self::Simulated(h)))
    }

    #[inline]
    pub(crate) fn either<R>(
        self,
        native: impl FnOnce(&'static L) -> R,
        stand_in: impl FnOnce(&dyn Host) -> R,
    ) -> R {
        match self {
            Self::Native(api) => native(api),
            Self::Simulated(host) => stand_in(host),
        }
    }
}

/// The plain Rust that runs in place of a library's call.
pub(crate) trait Body: Fn(&mut HostMemory<'_>) + Send + Sync + 'static {}
impl<F: Fn(&mut HostMemory<'_>) + Send + Sync + 'static> Body for F {}

/// Names a function of a `host.rs`, and its arguments after the first, which the simulator supplies.
///
/// The variables are moved into a closure, so `&value` lends the closure's own copy.
macro_rules! stand_in {
    ($function:expr $(, $argument:expr)*) => {
        move |first| $function(first $(, $argument)*)
    };
}
pub(crate) use stand_in;

/// A handle, and the size of its workspace. Each call writes that, so that the simulator sees a handle's uses race.
pub(super) fn create<L: Library>(host: &dyn Host) -> Result<(usize, usize)> {
    host.create_object(L::CREATE).map(|raw| (raw, 256))
}

pub(super) fn destroy<L: Library>(host: &dyn Host, raw: usize) -> Result<()> {
    host.destroy_object(L::DESTROY, raw)
}

pub(super) fn check_handle(host: &dyn Host, name: &'static str, raw: usize) -> Result<()> {
    host.enter_object(name, raw).map(|()| host.leave_object(raw))
}

#[expect(clippy::unnecessary_wraps, reason = "it stands in for calls that can fail")]
pub(super) fn skip<R: Default>(_: &dyn Host) -> Result<R> {
    Ok(R::default())
}

#[cold]
pub(super) fn enqueue(
    host: &dyn Host,
    name: &'static str,
    (raw, stream, workspace): (usize, RawStream, Option<&Arc<Resource>>),
    uses: &[Use<'_>],
    body: impl Body,
) -> Result<()> {
    let own = workspace.map(|memory| Use::all_of(memory).access());
    let accesses: Vec<_> = uses.iter().map(Use::access).chain(own).collect();
    host.enter_object(name, raw)?;
    let queued = host.enqueue(stream, HostWork::new(name, accesses, body).with(Effect::Repeatable));
    host.leave_object(raw);
    queued
}
