//! Calling a host function that launches kernels itself.

use std::cell::Cell;
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::Arg;
use super::runtime::Runtime;
use super::simulated::{self, HostArgs, Returned};
use crate::context::bind::restore;
use crate::context::slot::Slot;
use crate::driver::{RawStream, code};
use crate::queue::{Kind, Queue};
use crate::track::graph::escape::Call;
use crate::{Device, Error, ErrorKind, Result};

/// One declared launcher, or one instance of a generic one.
pub struct Launcher {
    name: &'static str,
    /// Its address, whatever its signature. `None` in an `unlinked` block.
    function: Option<unsafe extern "C" fn()>,
    takes_stream: bool,
    is_safe: bool,
    simulated: simulated::Launcher,
    runtime: OnceLock<Option<Runtime>>,
}

impl Launcher {
    /// It needs no loading, as the linker has done that.
    pub const fn new(
        name: &'static str,
        function: Option<unsafe extern "C" fn()>,
        [takes_stream, is_safe]: [bool; 2],
        host: Option<fn(&mut HostArgs<'_>) -> Returned>,
    ) -> Self {
        Self {
            name,
            function,
            takes_stream,
            is_safe,
            simulated: simulated::Launcher::new(name, host),
            runtime: OnceLock::new(),
        }
    }

    #[cold]
    pub(crate) fn error(&self, why: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Kernel, format!("launcher `{}` {why}", self.name))
    }

    /// The function's address.
    ///
    /// # Safety
    /// `F` is the type of a pointer to it.
    pub unsafe fn function<F>(&self) -> Result<F> {
        // SAFETY: all function pointers have one layout.
        self.address().map(|function| unsafe { std::mem::transmute_copy(&function) })
    }

    #[inline]
    fn address(&self) -> Result<unsafe extern "C" fn()> {
        self.function.ok_or_else(|| {
            self.error("is in an `unlinked` block, so only the simulator can run it; link it, and remove that word")
        })
    }

    /// The error for a `cudaError_t` that was there after a call.
    #[cold]
    fn failed(&self, slot: &Slot, runtime: &Runtime, error: u32) -> Error {
        // The runtime reports a kernel's fault for good, by the driver's number, whoever launched that kernel.
        if code::is_sticky(error) {
            return slot.driver.error(self.name, error);
        }
        self.error(format_args!(
            "failed: the CUDA runtime reports {}, so some of its work may not have been queued; check the grid and \
             the shared memory that it asks for with these arguments, and that it was built for this GPU. If it \
             handles this error itself, have it call `cudaGetLastError` afterwards",
            runtime.describe(error)
        ))
    }
}

/// What generated code makes the C call from.
pub struct NativeCall<'a, const N: usize> {
    function: unsafe extern "C" fn(),
    stream: RawStream,
    args: Cell<&'a [Arg<'a, N>]>,
}

impl<const N: usize> NativeCall<'_, N> {
    /// # Safety
    /// `F` is the type of a pointer to the launcher.
    #[inline]
    pub unsafe fn function<F>(&self) -> F {
        // SAFETY: all function pointers have one layout.
        unsafe { std::mem::transmute_copy(&self.function) }
    }

    /// The `cudaStream_t`.
    #[inline]
    pub fn stream(&self) -> usize {
        self.stream.0
    }

    /// # Safety
    /// There is another argument, and it is a `V`, or a buffer and `V` a pointer.
    #[inline]
    pub unsafe fn next_argument<V>(&self) -> V {
        // SAFETY: there is one, with the bytes of a `V`. No device address is followed on the host.
        unsafe {
            let (next, rest) = self.args.get().split_first().unwrap_unchecked();
            self.args.set(rest);
            next.value.as_ptr().cast::<V>().read_unaligned()
        }
    }
}

/// Calls a launcher on the token's stream. On the simulator, a captured call gives `if_captured`.
///
/// # Safety
/// `args` are those of the declaration, which is true to the function, and `native` passes them to it.
/// It queues its work on the stream that it is given, or else on the default one. With these arguments
/// that work has no race, stays within its buffers, and writes only those passed for writing.
#[inline]
#[expect(clippy::needless_pass_by_value, reason = "an `Arg` stands for a borrow, which ends here")]
pub unsafe fn call_launcher<const N: usize, const K: usize, R: 'static>(
    gpu: &Device<N>,
    launcher: &'static Launcher,
    args: [Arg<'_, N>; K],
    if_captured: Option<R>,
    native: impl FnOnce(NativeCall<'_, N>) -> R,
) -> Result<R> {
    Arg::buffers(&args).try_for_each(|arg| arg.check(gpu))?;
    let (queue, slot) = (gpu.queue(), gpu.queue().slot);
    let call = |queue: &Queue| {
        if let Some(outcome) = launcher.simulated.call(queue, &args, if_captured) {
            return outcome;
        }
        let function = launcher.address()?;
        // SAFETY: the program is linked to the launcher, which therefore stays loaded.
        let runtime = launcher.runtime.get_or_init(|| unsafe { Runtime::of(function) }).as_ref();
        // An error that other code has left is not this launcher's.
        runtime.map(Runtime::take_error);
        let value = native(NativeCall { function, stream: queue.stream, args: Cell::new(&args) });
        let error = runtime.map_or(0, Runtime::take_error);
        // It may have called `cudaSetDevice`.
        if slot.driver.current()? != slot.context {
            restore(slot.driver, slot.context)?;
        }
        match runtime {
            Some(runtime) if error != 0 => Err(launcher.failed(slot, runtime, error)),
            _ => Ok(value),
        }
    };
    let resources = Arg::buffers(&args).filter_map(Arg::resource);
    let has_work_elsewhere = !launcher.takes_stream && resources.clone().next().is_some();
    if has_work_elsewhere {
        queue.refuse_capture("a launcher with no `#[stream]`, which uses the default stream,")?;
    }
    queue.submit_fast(
        Call::Launcher(launcher.name, launcher.is_safe),
        resources,
        || Arg::buffers(&args).map(Arg::usage).collect::<SmallVec<[_; 16]>>(),
        || if has_work_elsewhere { on_default_stream(queue, call) } else { call(queue) },
    )
}

/// Puts what `call` queues on the default stream in order with `queue`'s work.
#[inline(never)]
fn on_default_stream<R>(queue: &Queue, call: impl FnOnce(&Queue) -> Result<R>) -> Result<R> {
    if queue.stream == RawStream::DEFAULT {
        return call(queue);
    }
    let default = Queue::wrap(queue.slot, RawStream::DEFAULT, Kind::External(None));
    default.wait(&queue.record()?)?;
    let value = call(&default);
    default.record().and_then(|end| queue.wait(&end)).inspect_err(|_| default.drain())?;
    value
}
