//! The pool behind `gpu.blas()` and its siblings, open to your own handle types.
//!
//! A handle serves one call at a time, on the token's stream, with known settings and under its own
//! context. Each device's pool grows to the most calls that were ever under way at once, and by
//! the handles that graphs use. A thread's exit takes nothing from it.
//!
//! - A stream gets the handle that it used last, if that is idle. When a handle changes streams, the new stream waits for the
//!   handle's earlier work. One thread that feeds two streams in turn has one handle, so its library calls do not overlap.
//! - A graph's handles serve no eager call, so that its replays wait for no other work. The graphs that are captured from one
//!   stream get at most eight handles of a kind, and further graphs share those and take turns. Another library's graphs never share.
//! - Each cuBLAS and cuBLASLt handle has a workspace of 32 MiB from compute capability 9.0 on, and 4 MiB below it.
//! - A pooled call inside a `with_raw` closure gets another handle. What the closure has set is put back, except for the settings
//!   that tune floating-point emulation in newer cuBLAS and cuSOLVER. Those have no effect until a math mode or an environment
//!   variable turns emulation on, so code that does that should set them too.
//! - Outside cuBLAS, a view that is not aligned to 16 bytes costs a copy.
//!
//! To pool another library's handles, implement [`Handle`] and keep a [`Pool`] in a `static`:
//!
//! ```
//! use std::cell::Cell;
//!
//! use affinity_core::cudarc::driver::sys::CUstream;
//! use affinity_core::handle::{self, Handle, Pool};
//! use affinity_core::{ANY, Bound, Device, Result};
//!
//! struct Codec {
//!     stream: usize,
//!     level: Cell<u32>,
//! }
//!
//! impl Handle for Codec {
//!     fn create(_: &Device<ANY, Bound>) -> Result<Self> {
//!         Ok(Self { stream: 0, level: Cell::new(1) })
//!     }
//!
//!     unsafe fn set_stream(&mut self, stream: CUstream) -> Result<()> {
//!         self.stream = stream.addr();
//!         Ok(())
//!     }
//!
//!     fn reset(&mut self) -> Result<()> {
//!         self.level.set(1);
//!         Ok(())
//!     }
//! }
//!
//! static CODECS: Pool<Codec> = Pool::new();
//!
//! # affinity_core::configure("sim:1")?;
//! Device::<0>::open()?.run(|gpu| {
//!     CODECS.with(gpu, |codec, _| Ok(codec.level.set(9)))?;
//!     CODECS.with(gpu, |codec, raw| {
//!         assert_eq!((codec.level.get(), codec.stream), (1, raw.stream().addr()));
//!         Ok(())
//!     })?;
//!     assert_eq!(handle::release_idle(gpu)?, 1);
//!     Ok::<(), affinity_core::Error>(())
//! })?;
//! # Ok::<(), affinity_core::Error>(())
//! ```

mod device_pool;
#[cfg(feature = "_library")]
#[allow(dead_code, reason = "the calls of cuSOLVER and cuRAND are never listed")]
mod listed;
pub(super) mod tracked;

use cudarc::driver::sys::CUstream;

use crate::alloc::handles;
use crate::base::by_slot::BySlot;
use crate::base::debug::debug_as;
use crate::queue::Queue;
use crate::{ANY, Active, Bound, Device, Error, ErrorKind, Raw, Result, Synchronous};
use device_pool::{DevicePool, Lease};
use tracked::Tracked;

/// A library's handle, as a [`Pool`] keeps it. Every method runs with the handle's device current.
///
/// Destroy the handle in `Drop`. The pool drops it with its device current, after its work has
/// finished and outside any capture. On a lost device, in a forked child, or if it cannot be taken
/// off a stream that may be gone, it is never dropped.
pub trait Handle: Sized + Send + 'static {
    /// Makes a handle with its default settings.
    ///
    /// Memory that is allocated through `gpu` and kept in the handle can serve as its workspace:
    /// the pool orders the handle's uses between streams, as it would those of a written buffer.
    fn create(gpu: &Device<ANY, Bound>) -> Result<Self>;

    /// Sends the handle's work to `stream` from now on.
    ///
    /// Do not use the stream that it had before: an adopted one may have been destroyed since. In
    /// every other method, and in `Drop`, the last one given is live.
    ///
    /// # Safety
    /// The handle's device is current, and `stream` is one of that device's. It is live whenever the
    /// handle is used or dropped before the next call of this method.
    unsafe fn set_stream(&mut self, stream: CUstream) -> Result<()>;

    /// Puts back each setting that the last user may have changed. The handle is on its next user's
    /// stream already, and [`set_stream`](Self::set_stream) is called once more afterwards.
    fn reset(&mut self) -> Result<()>;
}

/// The handles of one type, for all devices. Keep it in a `static`.
pub struct Pool<H: Handle> {
    by_slot: BySlot<&'static DevicePool<H>>,
}

impl<H: Handle> Pool<H> {
    /// A pool with no handles yet.
    pub const fn new() -> Self {
        Self { by_slot: BySlot::new() }
    }

    /// Lends `body` a handle of `gpu`'s device, set to its stream, as [`Device::with_raw`] lends the
    /// stream and buffers' addresses. A nested call gets another handle.
    ///
    /// The call has the handle to itself. The borrow is a shared one only so that the handle cannot be
    /// swapped for another device's: keep what `body` changes in a `Cell`.
    pub fn with<'a, const N: usize, S, R>(
        &'static self,
        gpu: &'a Device<N, S>,
        body: impl FnOnce(&H, &Raw<'a, N>) -> Result<R>,
    ) -> Result<R>
    where
        S: Active + Synchronous,
    {
        self.lend(gpu, |handle, raw| body(handle, raw))
    }

    /// [`Pool::with`] in any state.
    pub(super) fn lend<'a, const N: usize, S, R>(
        &'static self,
        gpu: &'a Device<N, S>,
        body: impl FnOnce(&mut H, &Raw<'a, N>) -> Result<R>,
    ) -> Result<R> {
        self.lease(gpu.queue())?.lend(gpu, body)
    }

    /// Takes a handle for use on `queue`, until the lease drops.
    #[inline]
    pub(super) fn lease(&'static self, queue: &Queue) -> Result<Lease<H>> {
        let slot = queue.slot;
        slot.check()?;
        let handles = self.by_slot.get_or_try_init(slot.index, || {
            let new: &'static DevicePool<H> = Box::leak(Box::default());
            handles::add_pool(slot, new);
            Ok::<_, Error>(new)
        })?;
        // An external graph gets handles of its own, as we do not see its replays.
        let graph = queue.external_graph()?;
        let queue = graph.as_ref().map_or(queue, |graph| &graph.outside);
        handles.lease(queue, || {
            // What a handle allocates outlives the capture that first needs it.
            let queue = if queue.is_capture() { Queue::root_of(slot) } else { queue };
            Tracked::create(queue, "making a library handle", H::create)
        })
    }
}

impl<H: Handle> Default for Pool<H> {
    fn default() -> Self {
        Self::new()
    }
}

debug_as!([H: Handle] Pool<H>, |_| { handle: std::any::type_name::<H>() });

/// How many handles this device has in all pools, idle or in use.
pub fn count<const N: usize, S>(device: &Device<N, S>) -> Result<usize> {
    let slot = device.queue().slot;
    slot.check().map(|()| handles::count(slot))
}

/// Takes the handles that no call is using out of all this device's pools, and says how many.
///
/// It waits for their work and destroys them, which frees their memory. That is put off until a
/// running capture ends. A handle that a graph uses is not counted, and goes when the graph does, or
/// for another library's graph at the first call after that.
///
/// Do not call it while another library captures a graph, as it may break that capture.
pub fn release_idle<const N: usize, S>(device: &Device<N, S>) -> Result<usize> {
    let slot = device.queue().slot;
    slot.check().map(|()| handles::release_idle(slot))
}

/// An error of kind [`Library`](ErrorKind::Library), for a [`Handle`] or a raw call to return.
pub fn error(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Library, message)
}
