//! Raw streams and pointers, for code that is not ours.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use cudarc::driver::sys::{CUcontext, CUstream};
use smallvec::SmallVec;

use crate::base::debug::debug_as;
use crate::context::entered::Entered;
use crate::context::slot::Slot;
use crate::memory::buffer::sealed::Outlives;
use crate::queue::Queue;
use crate::track::graph::listing::Paused;
use crate::track::resource::{Release, Resource};
use crate::track::submit::Submission;
use crate::track::usage::Use;
use crate::{Active, Buffer, BufferMut, Device, DeviceSlice, Result};

/// Raw access to device `N`, inside [`with_raw`](Device::with_raw). `'a` is how long the buffers
/// that it has seen stay borrowed: until that call returns.
pub struct Raw<'a, const N: usize> {
    device: &'a Device<N>,
    submission: RefCell<Submission<'a>>,
    held: RefCell<SmallVec<[Held; 4]>>,
}

/// The resource of a buffer that may have dropped, at an address that does not change.
struct Held {
    #[expect(clippy::redundant_allocation, reason = "a use refers to the inner pointer")]
    resource: Rc<Arc<Resource>>,
    /// Whether it has made its stream the memory's raw writer. An enclosing closure may have done so already.
    is_raw_writer: bool,
}

impl Drop for Held {
    fn drop(&mut self) {
        if let (true, Release::External(lender)) = (self.is_raw_writer, &self.resource.release) {
            lender.replace_raw_writer(0);
        }
    }
}

impl<'a, const N: usize> Raw<'a, N> {
    /// The stream on which all the work must be queued. It is also a `cudaStream_t`.
    #[inline]
    pub fn stream(&self) -> CUstream {
        self.device.queue().stream.0 as _
    }

    /// The device's context, which is current.
    #[inline]
    pub fn context(&self) -> CUcontext {
        self.device.queue().slot.context.0 as _
    }

    /// The device address of a buffer that the work only reads. Earlier writes are waited for.
    ///
    /// A view or a [`Borrowed`](crate::interop::Borrowed) may be a temporary.
    #[inline]
    pub fn read<'b, T: 'a>(
        &self,
        buffer: &'b (impl Buffer<N, T> + Outlives<'b, 'a, false> + ?Sized + 'a),
    ) -> Result<*const T> {
        // SAFETY: the bounds are those that `Lasts` asks for.
        unsafe { self.address(buffer.as_device_slice(), false, buffer.may_be_temporary()) }
            .map(<*mut T>::cast_const)
    }

    /// The device address of a buffer that the work may write. Earlier uses are waited for.
    ///
    /// A [`BorrowedMut`](crate::interop::BorrowedMut) may be a temporary.
    #[inline]
    pub fn write<'b, T: 'a>(
        &self,
        buffer: &'b mut (impl BufferMut<N, T> + Outlives<'b, 'a, true> + ?Sized + 'a),
    ) -> Result<*mut T> {
        let may_end_first = (*buffer).may_be_temporary();
        // SAFETY: the bounds are those that `Lasts` asks for.
        unsafe { self.address(buffer.as_device_slice_mut(), true, may_end_first) }
    }

    /// # Safety
    /// The elements are borrowed for `'a`, and so is `buffer` itself unless it `may_end_first`.
    #[inline]
    unsafe fn address<T>(
        &self,
        buffer: &DeviceSlice<N, T>,
        write: bool,
        may_end_first: bool,
    ) -> Result<*mut T> {
        self.device.check_slot("buffer", buffer.slot())?;
        let (mut resource, address) =
            (std::ptr::from_ref(buffer.region().resource()), buffer.address());
        if may_end_first {
            let held = Held {
                resource: Rc::new(buffer.region().resource().clone()),
                is_raw_writer: false,
            };
            resource = Rc::as_ptr(&held.resource);
            self.held.borrow_mut().push(held);
        }
        // SAFETY: it is borrowed for `'a`, or is in `held`, which drops after the uses.
        let resource = unsafe { &*resource };
        self.add(Use::new(resource, address..address + buffer.bytes() as u64, write))?;
        if let (true, true, Release::External(lender)) = (write, may_end_first, &resource.release) {
            let is_first = lender.replace_raw_writer(self.device.queue().id) == 0;
            self.held.borrow_mut().last_mut().expect("it was just added").is_raw_writer = is_first;
        }
        Ok(pointer(address))
    }

    pub(crate) fn queue(&self) -> &Queue {
        self.device.queue()
    }

    pub(crate) fn slot(&self) -> &'static Slot {
        self.device.queue().slot
    }

    /// Orders a use now, and notes it when the closure has ended.
    #[inline]
    pub(crate) fn add(&self, usage: Use<'a>) -> Result<()> {
        // Ordering binds for itself, in case the closure has switched contexts.
        self.slot().check()?;
        self.submission.borrow_mut().add(usage)
    }
}

#[inline]
#[expect(clippy::cast_possible_truncation, reason = "CUDA exists for 64-bit hosts only")]
fn pointer<T>(address: u64) -> *mut T {
    std::ptr::without_provenance_mut(address as usize)
}

debug_as!([const N: usize] Raw<'_, N>, |it| { device: it.device.slot(), stream: it.stream() });

/// # Call other CUDA code
impl<const N: usize, S> Device<N, S> {
    /// Runs `body` with this device's context current, and with its stream and buffers' addresses at
    /// hand, to call C++ kernels or other libraries.
    ///
    /// The uses that `body` declares are ordered with all others, and the caller's context comes back
    /// even if `body` calls `cudaSetDevice`. Getting pointers is safe. Whoever uses them must queue
    /// the work on [`Raw::stream`] before `body` returns, and write only through [`Raw::write`]'s.
    ///
    /// ```
    /// # use affinity_core::{Active, Device, DeviceSlice, Result, on_device};
    /// # unsafe fn launch_relu(_: *const f32, _: *mut f32, _: usize, _: *mut std::ffi::c_void) {}
    /// #[on_device]
    /// fn relu<const N: usize>(gpu: &Device<N>, x: &DeviceSlice<N>, y: &mut DeviceSlice<N>) -> Result<()> {
    ///     let len = x.len().min(y.len());
    ///     gpu.with_raw(|raw| {
    ///         let (x, y) = (raw.read(x)?, raw.write(y)?);
    ///         // SAFETY: both buffers hold `len` elements, and the launch goes to our stream.
    ///         unsafe { launch_relu(x, y, len, raw.stream().cast()) };
    ///         Ok(())
    ///     })
    /// }
    /// ```
    ///
    /// `body` keeps conflicting replays out, so it must not wait for another thread's replay of a graph that uses its buffers.
    #[inline]
    pub fn with_raw<'a, R>(&'a self, body: impl FnOnce(&Raw<'a, N>) -> Result<R>) -> Result<R>
    where
        S: Active,
    {
        self.raw_scope(body)
    }

    /// [`Device::with_raw`] in any state.
    #[inline]
    pub(crate) fn raw_scope<'a, R>(
        &'a self,
        body: impl FnOnce(&Raw<'a, N>) -> Result<R>,
    ) -> Result<R> {
        let slot = self.queue().slot;
        let _entered = Entered::new(slot)?;
        // The stream and the addresses dangle if the device was reset.
        slot.with(|| Ok(()))?;
        let _paused = Paused::new();
        let submission = RefCell::new(Submission::new(self.queue())?);
        let mut raw = Raw { device: self.idle(), submission, held: RefCell::default() };
        let outcome = body(&raw);
        raw.submission.get_mut().end(outcome)
    }
}
