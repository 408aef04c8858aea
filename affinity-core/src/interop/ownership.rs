//! Moving an allocation from cudarc to us, and back.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, DevicePtr, DevicePtrMut};

use super::borrowed::extent;
use super::contexts::discard;
use super::lending::{CudarcPointer, check_cudarc, own_queue};
use super::streams::queue_of;
use crate::alloc::graph::temporaries;
use crate::alloc::{self};
use crate::context::bind::relax;
use crate::context::entered::Entered;
use crate::device::tagged::same_slot;
use crate::driver::{Context, RawEvent};
use crate::queue::Queue;
use crate::track::graph::escape::Call;
use crate::track::graph::listing::{self, Paused};
use crate::track::resource::{Release, Resource};
use crate::{Device, DeviceVec, Error, ErrorKind, Result};

fn discard_slice<T>(slice: CudaSlice<T>) {
    // SAFETY: a slice keeps its context alive.
    unsafe { discard(Context(slice.context().cu_ctx() as usize), slice) };
}

fn sole(resource: &mut Arc<Resource>) -> &mut Resource {
    Arc::get_mut(resource).expect("a new buffer, or one in no graph, has one holder")
}

fn refuse_if_in_graph(resource: &Arc<Resource>) -> Result<()> {
    let message = "a graph still uses this buffer, and could not keep it from being freed by \
                   cudarc; drop the graph first, or hand over a `duplicate`";
    if Arc::strong_count(resource) > 1 {
        Err(Error::new(ErrorKind::Capture, message))
    } else {
        Ok(())
    }
}

/// A resource for a slice's memory that comes after all cudarc's uses, and does not free it yet.
fn succeed<T>(user: &Queue, slice: &mut CudaSlice<T>) -> Result<Arc<Resource>> {
    let (len, stream) = (slice.len(), slice.stream().clone());
    let own = own_queue(user, &stream)?;
    own.refuse_capture("taking a buffer over")?;
    let _entered = Entered::new(own.slot)?;
    let write = CudarcPointer::new(slice.device_ptr_mut(&stream));
    let read = CudarcPointer::new(slice.device_ptr(&stream));
    check_cudarc(own.slot, &stream)?;
    // Once a context's last stream is dropped, cudarc no longer waits for the work left there.
    if !stream.context().is_managing_stream_synchronization() {
        for event in [write.event, read.event].into_iter().flatten() {
            // SAFETY: the slice holds its events and its stream, and their context is current.
            unsafe {
                own.slot.driver.wait_event(own.stream, RawEvent((*event).cu_event() as usize))
            }
            .map_err(|error| own.slot.diagnose(error))?;
        }
    }
    Resource::created_on(own, extent::<T>(write.address, len)?, Release::Nothing)
}

impl<const N: usize, S> Device<N, S> {
    /// Takes a `CudaSlice`'s memory over, if it is on this device. Nothing is copied, and our uses
    /// come after cudarc's. [The error holds the slice.](Error::recover)
    ///
    /// ```no_run
    /// # use affinity_core::{Device, DeviceVec, cudarc::driver::CudaContext};
    /// let stream = CudaContext::new(0)?.default_stream();
    /// let x: DeviceVec<0> = Device::<0>::open()?.take_cudarc(stream.alloc_zeros(1024)?)?;
    /// assert_eq!(x.len(), 1024);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn take_cudarc<T: 'static>(&self, mut slice: CudaSlice<T>) -> Result<DeviceVec<N, T>> {
        let slot = self.queue().slot;
        let prepared = succeed(self.queue(), &mut slice)
            .and_then(|resource| Ok((resource, relax(slot.driver)?, Entered::new(slot)?)));
        let (mut resource, _relaxed, _entered) = match prepared {
            Ok(prepared) => prepared,
            Err(error) => return Err(error.returning_foreign(slice, discard_slice)),
        };
        let len = slice.len();
        if resource.extent.is_empty() {
            drop(slice);
        } else {
            // The free is the one that cudarc would have made.
            sole(&mut resource).release =
                alloc::release_of_foreign(slice.context().has_async_alloc());
            slice.leak();
        }
        Ok(DeviceVec::new(resource, len))
    }
}

impl<const N: usize, T: 'static> DeviceVec<N, T> {
    /// Hands the memory to cudarc, as a `CudaSlice` of `stream`, if that is on the buffer's device.
    /// cudarc's uses come after ours. Nothing is copied, unless the buffer was allocated in a capture, or
    /// `stream` is being captured: that graph then gets an allocation of its own, and a copy into it.
    ///
    /// A buffer that a [`Graph`](crate::Graph) still uses is refused.
    /// [The error holds the buffer.](Error::recover)
    pub fn into_cudarc(self, stream: &Arc<CudaStream>) -> Result<CudaSlice<T>> {
        let (resource, _paused) = (self.region().resource(), Paused::new());
        if Arc::strong_count(resource) > 1 {
            listing::release("into_cudarc");
        }
        // Another thread's call of `graphed` may still hold it.
        let is_listed = Arc::strong_count(resource) > 1 && !resource.was_captured();
        match self.copy_in_capture(stream) {
            Ok(None) => {}
            Ok(Some(slice)) => return Ok(slice),
            Err(error) => return Err(error.returning(self)),
        }
        if is_listed || temporaries::is_temporary(resource) {
            let device = Device::<N>::from_queue(Queue::root_of(resource.slot));
            let copy = if is_listed { Ok(()) } else { refuse_if_in_graph(resource) }
                .and_then(|()| device.try_run(|gpu| gpu.duplicate(&self)));
            let handed = copy.and_then(|copy| copy.alias(stream).map(|slice| (copy, slice)));
            let (copy, slice) = handed.map_err(|error| error.returning(self))?;
            sole(&mut copy.into_resource()).disown();
            return Ok(slice);
        }
        match self.alias(stream) {
            Ok(slice) => {
                sole(&mut self.into_resource()).disown();
                Ok(slice)
            }
            Err(error) => Err(error.returning(self)),
        }
    }

    fn queue_of<'a>(&self, stream: &'a Arc<CudaStream>) -> Result<&'a Queue> {
        let queue = queue_of(stream)?;
        same_slot("buffer", self.slot(), queue.slot.index).map(|()| queue)
    }

    /// A copy, if `stream` is being captured. A capture can free only what it has allocated.
    fn copy_in_capture(&self, stream: &Arc<CudaStream>) -> Result<Option<CudaSlice<T>>> {
        let queue = self.queue_of(stream)?;
        if !stream.context().has_async_alloc() || !queue.is_externally_captured()? {
            return Ok(None);
        }
        let (slot, driver, bytes) = (queue.slot, queue.slot.driver, self.bytes());
        // SAFETY: the pool and the stream are live, and `with` binds their context.
        let allocate = || unsafe {
            driver.allocate_async(driver.default_pool(slot.gpu)?, bytes, queue.stream)
        };
        let address = if bytes == 0 { 0 } else { slot.with(allocate)? };
        // SAFETY: the memory is new, and comes from a pool, which this GPU has.
        let mut slice = unsafe { upgrade(queue, stream, address, self.len()) }?;
        let copied = Device::<N>::from_queue(queue)
            .try_run(|gpu| gpu.copy(self, &mut gpu.borrow_cudarc_mut(&mut slice)?));
        match copied {
            Ok(()) => Ok(Some(slice)),
            Err(error) => {
                discard_slice(slice);
                Err(error)
            }
        }
    }

    /// A second owner of the memory. The caller keeps this one from freeing it.
    fn alias(&self, stream: &Arc<CudaStream>) -> Result<CudaSlice<T>> {
        let queue = self.queue_of(stream)?;
        refuse_if_in_graph(self.region().resource())?;
        queue.refuse_capture("handing a buffer to cudarc")?;
        queue.submit(Call::Unwatched, &[self.region().usage::<T>(true)], || Ok(()))?;
        // SAFETY: the allocation holds the elements. Without pools it is a plain one.
        unsafe { upgrade(queue, stream, self.address(), self.len()) }
    }
}

/// Makes a slice of memory whose uses `queue`, which is `stream`'s, comes after.
///
/// # Safety
/// An allocation of `len` elements starts at `address`. cudarc may free it: in stream order where the GPU
/// has pools, which the driver allows for any allocation, and otherwise as a plain one.
unsafe fn upgrade<T>(
    queue: &Queue,
    stream: &Arc<CudaStream>,
    address: u64,
    len: usize,
) -> Result<CudaSlice<T>> {
    let slot = queue.slot;
    let _entered = Entered::new(slot)?;
    check_cudarc(slot, stream)?;
    // SAFETY: the caller vouches for the allocation.
    let upgrade = || unsafe { stream.upgrade_device_ptr::<T>(address, len) };
    // cudarc panics if it cannot make the slice's events.
    let mut slice = catch_unwind(AssertUnwindSafe(upgrade)).map_err(|_| {
        Error::new(ErrorKind::Driver, "cudarc could not create the events of a new slice")
    })?;
    // cudarc's other streams know of our work only through the slice's event.
    let access = CudarcPointer::new(slice.device_ptr_mut(stream));
    // SAFETY: it is called at once, before the slice moves.
    let recorded = unsafe { access.listener(queue) }.map_or(Ok(()), |listener| listener.tell(slot));
    match recorded {
        Ok(()) => Ok(slice),
        Err(error) => {
            slice.leak();
            Err(error)
        }
    }
}
