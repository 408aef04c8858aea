//! Borrowing cudarc's buffers, in order with cudarc's own work on them.
//!
//! A loan's owner stream is the one that cudarc's order is kept on. That is the buffer's own stream,
//! unless cudarc is tracking the buffer with events and the token's stream is cudarc's too. The
//! buffer's event is recorded there after each use, not when the borrow ends, as a borrow can be
//! forgotten.

use std::mem::ManuallyDrop;
use std::sync::Arc;

use cudarc::driver::{CudaEvent, CudaSlice, CudaStream, DevicePtrMut, DriverError, SyncOnDrop};

use super::borrowed::{Borrowed, BorrowedMut, Loan, extent};
use super::buffers::sealed::Outlives;
use super::buffers::{CudarcBuffer, CudarcBufferMut};
use super::last_readers::LastReaders;
use super::streams::{as_cudarc, queue_of};
use crate::context::bind::with_context;
use crate::context::slot::Slot;
use crate::device::tagged::same_slot;
use crate::driver::{RawEvent, RawStream};
use crate::queue::Queue;
use crate::track::lender::Listener;
use crate::{Device, Error, ErrorKind, Result};

/// A buffer's address, and the event that cudarc would record after using it.
pub(super) struct CudarcPointer {
    pub(super) address: u64,
    pub(super) event: Option<*const CudaEvent>,
    recording: Recording,
    /// Whether the default stream, which is the buffer's, must wait for each use. cudarc forgets its
    /// events, even for a free, once the context's last created stream is dropped.
    holds_default: bool,
}

/// What an event must go on covering when it is recorded for a use.
#[derive(Clone, Copy)]
enum Recording {
    /// Nothing: the use comes after all that the event stood for.
    Alone,
    /// Whatever others have recorded it for since the borrow began.
    Chained,
    /// The reads on other streams. This one is on the buffer's own.
    Read,
    /// The same, for a read on another stream.
    ReadElsewhere,
}

impl CudarcPointer {
    /// Takes the recording over from cudarc's guard, which owns nothing.
    #[inline]
    pub(super) fn new((address, guard): (u64, SyncOnDrop<'_>)) -> Self {
        let event = match &*ManuallyDrop::new(guard) {
            SyncOnDrop::Record(target) => target.map(|(event, _)| std::ptr::from_ref(event)),
            SyncOnDrop::Sync(_) => None,
        };
        Self { address, event, recording: Recording::Alone, holds_default: false }
    }

    /// The same access, on a stream that is not the buffer's `own`.
    fn elsewhere(self, own: &CudaStream) -> Self {
        let recording = match self.recording {
            Recording::Read => Recording::ReadElsewhere,
            other => other,
        };
        Self { recording, holds_default: own.cu_stream().is_null(), ..self }
    }

    /// # Safety
    /// The result is called only while the buffer stays in place, and `owner` and its stream are alive. Both
    /// are on one slot.
    #[inline]
    pub(super) unsafe fn listener(&self, owner: &Queue) -> Option<Listener> {
        macro_rules! call {
            ($($recording:ident),*) => {
                match (self.recording, self.holds_default) {$(
                    (Recording::$recording, false) => |_, words| record_if_tracking(words, Recording::$recording, false),
                    (Recording::$recording, true) => |_, words| record_if_tracking(words, Recording::$recording, true),
                )*}
            };
        }
        Some(Listener::new(call!(Alone, Chained, Read, ReadElsewhere), words(self.event?, owner)))
    }
}

/// What a listener remembers.
#[inline]
fn words(event: *const CudaEvent, owner: &Queue) -> [usize; 2] {
    [event.expose_provenance(), std::ptr::from_ref(owner).expose_provenance()]
}

/// The call of a [`CudarcPointer::listener`], whose caller vouches for the event and the queue.
#[inline]
fn record_if_tracking(words: [usize; 2], recording: Recording, holds_default: bool) -> Result<()> {
    // SAFETY: the event is a part of the buffer, which stays in place.
    let event = unsafe { &*std::ptr::with_exposed_provenance::<CudaEvent>(words[0]) };
    // Until a context has a second stream, cudarc records nothing. Making one synchronizes.
    if event.context().is_managing_stream_synchronization() {
        record(words, recording, holds_default)
    } else {
        Ok(())
    }
}

fn record([event, owner]: [usize; 2], recording: Recording, holds_default: bool) -> Result<()> {
    // SAFETY: as above, and the loan holds its owner queue.
    let (event, owner) = unsafe {
        (
            &*std::ptr::with_exposed_provenance::<CudaEvent>(event),
            &*std::ptr::with_exposed_provenance::<Queue>(owner),
        )
    };
    let (event, Queue { slot, stream, .. }) = (RawEvent(event.cu_event() as usize), owner);
    let calls = |is_chained| {
        // SAFETY: both handles are alive, and `bound` binds their context.
        bound(slot, || unsafe {
            if is_chained {
                slot.driver.wait_event(*stream, event)?;
            }
            slot.driver.record_event(event, *stream)?;
            if holds_default { slot.driver.wait_event(RawStream::DEFAULT, event) } else { Ok(()) }
        })
    };
    let read = |reader| {
        let mut last = LastReaders::lock(event);
        if last.may_differ(event, reader) {
            calls(true).map(|()| last.note(event, reader))
        } else {
            calls(false)
        }
    };
    match recording {
        Recording::Alone => calls(false),
        Recording::Chained => {
            let _one_step = LastReaders::lock(event);
            calls(true)
        }
        Recording::Read => read(None),
        Recording::ReadElsewhere => read(Some(owner.id)),
    }
    .map_err(|error| slot.diagnose(error))
}

/// Runs calls that bind no context but the slot's, for one driver call where a scope takes two.
#[inline]
fn bound<R>(slot: &Slot, calls: impl FnOnce() -> Result<R>) -> Result<R> {
    slot.check()?;
    // SAFETY: a slot holds its context for good.
    unsafe { with_context(slot.driver, slot.context, calls) }?
}

/// Reports the failure that cudarc has put aside, which makes it skip its next call.
#[inline]
pub(super) fn check_cudarc(slot: &Slot, stream: &CudaStream) -> Result<()> {
    stream.context().check_err().map_err(|error| cudarc_failed(slot, error))
}

#[cold]
fn cudarc_failed(slot: &Slot, error: DriverError) -> Error {
    const CAPTURE_ISOLATION: u32 = 905;
    let code = error.0 as u32;
    let error = slot.diagnose(slot.driver.error("this or an earlier cudarc call", code));
    if code != CAPTURE_ISOLATION {
        return error;
    }
    error.reworded(ErrorKind::Capture, |why| {
        format!("{why}; call `disable_event_tracking` on the context before capturing a graph")
    })
}

/// The queue of a buffer's own stream, if that is on `user`'s device.
#[inline]
pub(super) fn own_queue<'a>(user: &Queue, own: &'a Arc<CudaStream>) -> Result<&'a Queue> {
    let queue = queue_of(own)?;
    same_slot("buffer", queue.slot.index, user.slot.index).map(|()| queue)
}

/// Borrows a buffer of `len` elements for `user`. `access` makes a stream wait for cudarc's events.
///
/// # Safety
/// The loan is used only while the buffer, which holds `own`, and `user` stay borrowed.
#[inline]
unsafe fn lend<T>(
    user: &Queue,
    own: &Arc<CudaStream>,
    len: usize,
    is_unified: bool,
    mut access: impl FnMut(&CudaStream) -> CudarcPointer,
) -> Result<Loan> {
    let (owner, context) = (own_queue(user, own)?, own.context());
    if is_unified {
        // SAFETY: the caller's duties are the same.
        return unsafe { lend_unified::<T>(user, (owner, own), len, &mut access) };
    }
    let same_stream = owner.stream == user.stream;
    if !same_stream
        // SAFETY: the caller's duties are the same.
        && let Some(loan) = unsafe { lend_elsewhere::<T>(user, own, len, &mut access) }?
    {
        return Ok(loan);
    }
    // Without tracking, cudarc gives the address and makes no driver call.
    let access =
        if context.is_event_tracking() { tracked(owner.slot, own, access)? } else { access(own) };
    // SAFETY: the caller keeps the buffer borrowed while the loan is used, and it holds its stream.
    let listener = unsafe { access.listener(owner) };
    let user = if same_stream { user } else { owner };
    Ok(Loan::reusing(owner, user, extent::<T>(access.address, len)?, listener))
}

/// Unified memory has one event, tracking or not, which each launch waits for and records. The host waits
/// for it too, so it must cover every use.
///
/// # Safety
/// As for [`lend`].
unsafe fn lend_unified<T>(
    user: &Queue,
    (owner, own): (&Queue, &Arc<CudaStream>),
    len: usize,
    access: &mut dyn FnMut(&CudaStream) -> CudarcPointer,
) -> Result<Loan> {
    user.refuse_capture("a use of a `UnifiedSlice`, which waits for an event,")?;
    let (owner, pointer) = bound(user.slot, || {
        // Otherwise cudarc's copies record nothing, and only the buffer's own stream covers them.
        let context = own.context();
        let is_tracked = |stream: &Arc<CudaStream>| {
            Arc::ptr_eq(stream.context(), context) && context.is_managing_stream_synchronization()
        };
        let users = as_cudarc(user, context).filter(is_tracked);
        let (owner, stream) = users.as_ref().map_or((owner, own), |stream| (user, stream));
        let pointer = access(stream);
        check_cudarc(user.slot, stream).map(|()| (owner, pointer))
    })?;
    // The caller keeps the event and the stream alive.
    let call = |_: &Slot, words| record(words, Recording::Chained, false);
    let listener = pointer.event.map(|event| Listener::new(call, words(event, owner)));
    Ok(Loan::new(owner, extent::<T>(pointer.address, len)?, listener))
}

/// Makes `stream` wait for the events with which cudarc may be tracking a buffer.
#[inline]
fn tracked(
    slot: &Slot,
    stream: &CudaStream,
    mut access: impl FnMut(&CudaStream) -> CudarcPointer,
) -> Result<CudarcPointer> {
    // With one stream cudarc makes no driver call. If another thread adds one just now, cudarc may bind its
    // context here, as its own calls do. A scope around this undoes that.
    let context = stream.context();
    let access = if context.is_in_multi_stream_mode() {
        bound(slot, || Ok(access(stream)))?
    } else {
        slot.check().map(|()| access(stream))?
    };
    if context.is_in_multi_stream_mode() {
        check_cudarc(slot, stream)?;
    }
    Ok(access)
}

/// A loan whose owner stream is `user`'s and not the buffer's, where cudarc's order allows that.
///
/// # Safety
/// As for [`lend`].
#[inline(never)]
unsafe fn lend_elsewhere<T>(
    user: &Queue,
    own: &CudaStream,
    len: usize,
    access: &mut dyn FnMut(&CudaStream) -> CudarcPointer,
) -> Result<Option<Loan>> {
    let (slot, context) = (user.slot, own.context());
    let (address, listener) = if context.is_managing_stream_synchronization() {
        let wait = || {
            // cudarc stops tracking when a context object has no stream left, and only a stream of
            // the same object holds that off.
            let same_object = |stream: &Arc<CudaStream>| Arc::ptr_eq(stream.context(), context);
            let Some(stream) = as_cudarc(user, context).filter(same_object) else {
                return Ok(None);
            };
            let access = access(&stream).elsewhere(own);
            check_cudarc(slot, &stream).map(|()| Some(access))
        };
        // A buffer that was made while tracking was off has no events.
        match bound(slot, wait)?.filter(|access| access.event.is_some()) {
            // SAFETY: the caller keeps the buffer and `user` borrowed while the loan is used.
            Some(access) => (access.address, unsafe { access.listener(user) }),
            None => return Ok(None),
        }
    } else if !context.is_event_tracking() && user.is_externally_captured()? {
        // A capture cannot wait for another stream. Whoever turned tracking off has promised to
        // order the graph's replays with this buffer's other uses.
        (access(own).address, None)
    } else {
        return Ok(None);
    };
    Ok(Some(Loan::new(user, extent::<T>(address, len)?, listener)))
}

impl<const N: usize, S> Device<N, S> {
    /// Borrows a `CudaSlice`, a `UnifiedSlice` or a view of one, if it is on this device. Nothing is copied,
    /// and a view may be a temporary.
    ///
    /// Our uses come after cudarc's earlier ones, and cudarc's later uses and its free after ours.
    /// With event tracking off, that covers cudarc's work on the buffer's own stream. It is cheapest
    /// when that stream is this token's: then no event call is added to those that cudarc's own
    /// launch would make. A read that follows one on another stream makes its stream wait for that one afterwards.
    ///
    /// ```no_run
    /// # use affinity_core::{Device, cudarc::driver::CudaContext};
    /// let stream = CudaContext::new(0)?.default_stream();
    /// let x = stream.clone_htod(&[1.0f32, 2.0, 3.0])?;
    /// let device = Device::<0>::from_cudarc(&stream)?;
    /// let tail = device.run(|gpu| gpu.download(&gpu.borrow_cudarc(&x.slice(1..))?))?;
    /// assert_eq!(tail, [2.0, 3.0]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn borrow_cudarc<'a, 'b, T>(
        &'a self,
        buffer: &'b (impl CudarcBuffer<T> + Outlives<'b, 'a> + 'a),
    ) -> Result<Borrowed<'a, N, T>> {
        let len = buffer.len();
        let access = |stream: &CudaStream| CudarcPointer {
            recording: Recording::Read,
            ..CudarcPointer::new(buffer.device_ptr(stream))
        };
        // SAFETY: the result borrows both the buffer's slice and the token.
        unsafe { lend::<T>(self.queue(), buffer.stream(), len, buffer.is_unified(), access) }
            .map(|loan| Borrowed::new(loan, len))
    }

    /// [`borrow_cudarc`](Self::borrow_cudarc), for writing.
    #[inline]
    pub fn borrow_cudarc_mut<'a, T>(
        &'a self,
        buffer: &'a mut impl CudarcBufferMut<T>,
    ) -> Result<BorrowedMut<'a, N, T>> {
        let (len, is_unified) = (buffer.len(), buffer.is_unified());
        let recording = if buffer.is_part() { Recording::Chained } else { Recording::Alone };
        // SAFETY: the copy is never dropped, and the buffer holds the original during this call.
        let own = ManuallyDrop::new(unsafe { std::ptr::read(buffer.stream()) });
        let access = |stream: &CudaStream| CudarcPointer {
            recording,
            ..CudarcPointer::new(buffer.device_ptr_mut(stream))
        };
        // SAFETY: the result borrows both the buffer and the token.
        unsafe { lend::<T>(self.queue(), &own, len, is_unified, access) }
            .map(|loan| BorrowedMut::new(loan, len))
    }

    /// [`borrow_cudarc_mut`](Self::borrow_cudarc_mut) through a shared reference, as an engine writes its
    /// KV cache. The device is checked, and each use is ordered as a write.
    ///
    /// # Safety
    /// While the result lives, no other borrow of the slice, and no other thread, uses the elements that
    /// are written through it.
    #[inline]
    pub unsafe fn borrow_cudarc_mut_unchecked<'a, T>(
        &'a self,
        slice: &'a CudaSlice<T>,
    ) -> Result<BorrowedMut<'a, N, T>> {
        let access = |stream: &CudaStream| {
            // SAFETY: the copy is never dropped, and `device_ptr_mut` only reads it.
            let mut copy = ManuallyDrop::new(unsafe { std::ptr::read(slice) });
            let start = std::ptr::from_ref::<CudaSlice<T>>(&copy).addr();
            let pointer = CudarcPointer::new(copy.device_ptr_mut(stream));
            // An event that lies in the copy is at the same offset in the slice.
            let event = pointer.event.map(|event| match event.addr().wrapping_sub(start) {
                offset if offset < size_of::<CudaSlice<T>>() => {
                    std::ptr::from_ref(slice).wrapping_byte_add(offset).cast()
                }
                _ => event,
            });
            CudarcPointer { event, recording: Recording::Chained, ..pointer }
        };
        // SAFETY: the result borrows both the slice and the token.
        unsafe { lend::<T>(self.queue(), slice.stream(), slice.len(), false, access) }
            .map(|loan| BorrowedMut::new(loan, slice.len()))
    }
}
