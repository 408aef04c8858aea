//! A communicator's calls on a token's stream.

use std::ffi::c_void;

use super::launch::{Destination, Watched, abort, await_ready};
use super::link::Link;
use super::watchdog::Watchdog;
use super::{Communicator, Element, Reduction, group};
use crate::base::sync::lock;
use crate::base::{linked, lock_order};
use crate::libraries::value::library_value;
use crate::{Active, Bound, Buffer, BufferMut, Device, Error, ErrorKind, Raw, Result};

/// A [`Communicator`]'s calls, on a token's stream. They can be captured, in
/// [`Device::capture`] or by the stream's owner.
///
/// A call's timeout runs from when the rank's previous call has ended, so it must also cover the work that
/// is queued between the two. For a replay of one of our graphs, it must cover the whole replay.
///
/// ```
/// use std::time::Duration;
/// use affinity_core::nccl::{Communicator, Reduction, UniqueId};
///
/// # affinity_core::configure("sim:2")?;
/// let id = UniqueId::new()?;
/// let sums = affinity_core::on_each_device(|gpu| {
///     let world = Communicator::join(gpu, &id, gpu.slot(), 2, Duration::from_secs(60))?;
///     let mut x = gpu.upload(&[1, 10])?;
///     let mut double = gpu.capture(|gpu| gpu.nccl(&world)?.all_reduce_in_place(&mut x, Reduction::Sum))?;
///     gpu.replay(&mut double)?;
///     gpu.replay(&mut double)?;
///     gpu.download(&x)
/// })?;
/// assert_eq!(sums, [[4, 40]; 2]);
/// # Ok::<(), affinity_core::Error>(())
/// ```
pub struct Nccl<'a, const N: usize, S = Bound> {
    gpu: &'a Device<N, S>,
    communicator: &'a Communicator<N>,
}

library_value!(Nccl, communicator);

impl<const N: usize, S> Device<N, S> {
    /// A communicator's calls, on this token's stream.
    #[inline]
    pub fn nccl<'a>(&'a self, communicator: &'a Communicator<N>) -> Result<Nccl<'a, N, S>>
    where
        S: Active,
    {
        self.check_slot("communicator", communicator.device().slot())?;
        Ok(Nccl { gpu: self, communicator })
    }
}

impl<'a, const N: usize, S> Nccl<'a, N, S> {
    /// See [`Communicator::all_reduce`].
    pub fn all_reduce<T: Element>(
        &self,
        source: &(impl Buffer<N, T> + ?Sized),
        target: &mut (impl BufferMut<N, T> + ?Sized),
        how: Reduction,
    ) -> Result<()> {
        group(|group| group.member_on(self.gpu, self.communicator)?.all_reduce(source, target, how))
    }

    /// See [`Communicator::all_reduce_in_place`].
    pub fn all_reduce_in_place<T: Element>(
        &self,
        buffer: &mut (impl BufferMut<N, T> + ?Sized),
        how: Reduction,
    ) -> Result<()> {
        group(|group| {
            group.member_on(self.gpu, self.communicator)?.all_reduce_in_place(buffer, how)
        })
    }

    /// See [`Communicator::broadcast`].
    pub fn broadcast<T: Element>(
        &self,
        buffer: &mut (impl BufferMut<N, T> + ?Sized),
        root: usize,
    ) -> Result<()> {
        group(|group| group.member_on(self.gpu, self.communicator)?.broadcast(buffer, root))
    }

    /// See [`Communicator::all_gather`].
    pub fn all_gather<T: Element>(
        &self,
        source: &(impl Buffer<N, T> + ?Sized),
        target: &mut (impl BufferMut<N, T> + ?Sized),
    ) -> Result<()> {
        group(|group| group.member_on(self.gpu, self.communicator)?.all_gather(source, target))
    }

    /// See [`Communicator::reduce_scatter`].
    pub fn reduce_scatter<T: Element>(
        &self,
        source: &(impl Buffer<N, T> + ?Sized),
        target: &mut (impl BufferMut<N, T> + ?Sized),
        how: Reduction,
    ) -> Result<()> {
        group(|group| {
            group.member_on(self.gpu, self.communicator)?.reduce_scatter(source, target, how)
        })
    }

    /// See [`Communicator::send`].
    pub fn send<T: Element>(&self, source: &(impl Buffer<N, T> + ?Sized), to: usize) -> Result<()> {
        group(|group| group.member_on(self.gpu, self.communicator)?.send(source, to))
    }

    /// See [`Communicator::receive`].
    pub fn receive<T: Element>(
        &self,
        target: &mut (impl BufferMut<N, T> + ?Sized),
        from: usize,
    ) -> Result<()> {
        group(|group| group.member_on(self.gpu, self.communicator)?.receive(target, from))
    }

    /// Lends `body` the `ncclComm_t` for the rest of NCCL, as [`Device::with_raw`] lends pointers.
    ///
    /// The timeout covers `body` and what it queues, but those calls are not compared with the other ranks'. In a capture, give NCCL
    /// no buffer that was allocated in a capture before the device had a communicator. If `body`
    /// fails or panics, the rank is aborted, as peers may be waiting. Do not keep, abort or destroy the communicator,
    /// or leave a group open. On the simulator it is a stand-in that NCCL must not be given.
    pub fn with_raw<'b, R>(
        &self,
        body: impl FnOnce(*mut c_void, &Raw<'b, N>) -> Result<R>,
    ) -> Result<R>
    where
        'a: 'b,
    {
        /// Aborts the rank if `body` panics.
        struct OnPanic<'a>(&'a Watchdog);
        impl Drop for OnPanic<'_> {
            fn drop(&mut self) {
                drop(abort(&[self.0], Error::new(ErrorKind::Library, "`with_raw` panicked")));
            }
        }

        let (queue, rank) = (self.gpu.queue(), self.communicator.untyped().start_calling()?);
        let watchdog = &rank.0.watchdog;
        if queue.slot.driver.host().is_none() && linked::is_static("nccl") {
            let message = "with `static-linking`, a copy of NCCL may be part of this program, and the \
                           communicator belongs to the shared one; use `dynamic-linking` or `dynamic-loading`";
            return Err(Error::new(ErrorKind::Configuration, message));
        }
        let destination = Destination::of(queue)?;
        let _unmatched = watchdog.matcher.hold_off_device_syncs();
        self.gpu.raw_scope(|raw| {
            let on_panic = OnPanic(watchdog);
            let outcome = Watched::begin((watchdog, queue), destination, &[]).and_then(|watched| {
                let link = lock(&watchdog.link);
                // Only a rank that has failed has no link.
                watchdog.error.check()?;
                let handle = link.as_ref().map_or(std::ptr::null_mut(), Link::raw);
                let value = lock_order::start_anew(|| body(handle, raw))?;
                drop(link);
                await_ready(watchdog, || watchdog.error.check())?;
                watched.end().and_then(|()| watchdog.error.check()).map(|()| value)
            });
            std::mem::forget(on_panic);
            outcome.map_err(|cause| abort(&[watchdog], cause))
        })
    }
}
