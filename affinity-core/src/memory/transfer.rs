//! Copies to and from pinned memory, which return before they end.

use std::sync::Arc;

use bytemuck::Pod;

use crate::base::debug::debug_as;
use crate::base::size::same_length;
use crate::driver::shape::Shape;
use crate::queue::recorded::RecordedEvent;
use crate::queue::{background, reactor};
use crate::staging::host_copy::HostCopy;
use crate::track::graph::escape::Call;
use crate::track::usage::Use;
use crate::{Active, Buffer, BufferMut, Device, NotCapturing, PinnedVec, Result, Waiting};

/// A copy under way, which owns its host memory `H` until it has ended.
///
/// [`wait`](Self::wait) or `.await` gives the memory back. If it is dropped, the memory is freed
/// after the copy by another thread, at [the cost of unpinning](PinnedVec). If it is forgotten, the
/// memory leaks.
///
/// ```
/// # use affinity_core::Device;
/// # affinity_core::configure("sim:1")?;
/// Device::<0>::open()?.run(|gpu| {
///     let mut x = gpu.zeros(3)?;
///     let upload = gpu.upload_pinned(gpu.pin(vec![1, 2, 3])?, &mut x)?;
///     let download = gpu.download_pinned(&x, gpu.pinned(3)?)?;
///     assert_eq!(*download.wait()?, *upload.wait()?);
///     Ok::<(), affinity_core::Error>(())
/// })?;
/// # Ok::<(), affinity_core::Error>(())
/// ```
#[must_use = "`wait` or `.await` gives the pinned memory back"]
pub struct Transfer<H: Send + Sync + 'static> {
    event: RecordedEvent,
    /// `None` only while it is being taken apart.
    host: Option<H>,
}

impl<H: Send + Sync + 'static> Transfer<H> {
    fn take(&mut self) -> H {
        self.host.take().expect("only a method that consumes the transfer takes it")
    }

    /// Whether the copy has ended, so that [`wait`](Self::wait) will not block.
    pub fn is_done(&self) -> Result<bool> {
        self.event.is_done()
    }

    /// Blocks until the copy has ended. [The error holds the memory.](crate::Error::recover)
    pub fn wait(mut self) -> Result<H> {
        match self.event.synchronize().and_then(|()| self.event.slot().check_results()) {
            Ok(()) => Ok(self.take()),
            Err(error) => Err(error.returning(self.take())),
        }
    }
}

impl<H: Send + Sync + 'static> IntoFuture for Transfer<H> {
    type Output = Result<H>;
    type IntoFuture = Waiting<'static, H>;

    fn into_future(mut self) -> Self::IntoFuture {
        Waiting::new(async move {
            let ended = reactor::after(self.event.clone(), || ()).await;
            match ended.and_then(|()| self.event.slot().check_results()) {
                Ok(()) => Ok(self.take()),
                Err(error) => Err(error.returning(self.take())),
            }
        })
    }
}

impl<H: Send + Sync + 'static> Drop for Transfer<H> {
    fn drop(&mut self) {
        if let Some(host) = self.host.take() {
            drop(reactor::after(self.event.clone(), move || background::drop_later(host)));
        }
    }
}

debug_as!([H: Send + Sync + 'static] Transfer<H>, |it| { device: it.event.slot().index });

mod sealed {
    pub trait Sealed<T> {
        fn pinned(&self) -> &crate::PinnedVec<T>;
    }
}

/// What an upload can own: a [`PinnedVec`], or an `Arc` of one to send it to several devices at once.
#[diagnostic::on_unimplemented(
    message = "an upload from pinned memory must own it, and `{Self}` is not a `PinnedVec<{T}>`",
    label = "pass a `PinnedVec<{T}>` by value, or an `Arc` of one",
    note = "the copy outlives this call, and `wait` gives the memory back; `upload_into` copies from a borrowed slice"
)]
pub trait PinnedSource<T>: sealed::Sealed<T> + Send + Sync + 'static {}

impl<T> sealed::Sealed<T> for PinnedVec<T> {
    fn pinned(&self) -> &PinnedVec<T> {
        self
    }
}

impl<T> sealed::Sealed<T> for Arc<PinnedVec<T>> {
    fn pinned(&self) -> &PinnedVec<T> {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T: Pod + Send + Sync> PinnedSource<T> for PinnedVec<T> {}
#[diagnostic::do_not_recommend]
impl<T: Pod + Send + Sync> PinnedSource<T> for Arc<PinnedVec<T>> {}

impl<const N: usize, S> Device<N, S> {
    /// Queues a copy from pinned memory to a buffer of equal length, and returns at once.
    /// [The error holds the memory.](crate::Error::recover)
    ///
    /// [`Transfer`] has an example.
    ///
    /// # Errors
    /// [`LengthMismatch`](crate::ErrorKind::LengthMismatch) if the lengths differ.
    pub fn upload_pinned<T: Pod, H: PinnedSource<T>>(
        &self,
        source: H,
        target: &mut (impl BufferMut<N, T> + ?Sized),
    ) -> Result<Transfer<H>>
    where
        S: Active + NotCapturing,
    {
        let (host, target) = (source.pinned(), target.as_device_slice_mut());
        let copy =
            HostCopy::upload(host.start(), target.address(), Shape::contiguous(target.bytes()));
        let usage =
            same_length("upload_pinned", host.len(), target.len()).and(target.written_by(self));
        // SAFETY: with equal lengths, the copy is of all of both.
        unsafe { self.start(source, usage, copy) }
    }

    /// Queues a copy from a buffer to pinned memory of equal length, and returns at once.
    /// [The error holds the memory.](crate::Error::recover)
    ///
    /// [`Transfer`] has an example.
    ///
    /// # Errors
    /// [`LengthMismatch`](crate::ErrorKind::LengthMismatch) if the lengths differ.
    pub fn download_pinned<T: Pod + Send + Sync>(
        &self,
        source: &(impl Buffer<N, T> + ?Sized),
        target: PinnedVec<T>,
    ) -> Result<Transfer<PinnedVec<T>>>
    where
        S: Active + NotCapturing,
    {
        let source = source.as_device_slice();
        let copy =
            HostCopy::download(target.start(), source.address(), Shape::contiguous(source.bytes()));
        let usage =
            same_length("download_pinned", source.len(), target.len()).and(source.read_by(self));
        // SAFETY: with equal lengths, the copy is of all of both.
        unsafe { self.start(target, usage, copy) }
    }

    /// # Safety
    /// If there is a use, the copy is between its range and the memory that `host` owns.
    unsafe fn start<H: Send + Sync + 'static>(
        &self,
        host: H,
        usage: Result<Use<'_>>,
        copy: HostCopy,
    ) -> Result<Transfer<H>> {
        let queue = self.queue();
        let started = usage.and_then(|usage| {
            queue.refuse_capture("a copy to or from the host")?;
            // SAFETY: `host` is kept until the event or the drain, and `submit` binds and orders.
            let queued = queue.submit(Call::HostCopy("a pinned copy"), &[usage], || unsafe {
                copy.queue_on(queue)
            });
            queued.and_then(|()| queue.record()).inspect_err(|_| queue.drain())
        });
        match started {
            Ok(event) => Ok(Transfer { event, host: Some(host) }),
            Err(error) => Err(error.returning(host)),
        }
    }
}
