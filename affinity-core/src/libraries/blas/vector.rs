//! Operations on vectors.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Api, Blas, POOL};
use crate::libraries::element::{by_precision, pointer};
use crate::libraries::host::stand_in;
use crate::libraries::shape::{exactly, int};
use crate::{Buffer, BufferMut, Float, NotCapturing, Result};

impl<const N: usize, S> Blas<'_, N, S> {
    /// Queues `y += alpha * x`, for vectors of equal length. If `alpha` is zero, `x` may hold anything.
    #[inline]
    pub fn axpy<T: Float>(
        &self,
        alpha: T,
        x: &(impl Buffer<N, T> + ?Sized),
        y: &mut (impl BufferMut<N, T> + ?Sized),
    ) -> Result<()> {
        let (x, y) = (x.as_device_slice(), y.as_device_slice_mut());
        let (from, to, y_len) = (x.address(), y.address(), y.len());
        let uses = [x.read_by(self.gpu)?, y.written_by(self.gpu)?];
        exactly("axpy", "y", y_len, x.len())?;
        let n = int("axpy", "the length", y_len)?;
        if n == 0 || alpha.widen() == 0.0 {
            return Ok(());
        }
        let (name, axpy) = by_precision!(T, Api, cublasSaxpy_v2, cublasDaxpy_v2);
        // SAFETY: both vectors have `n` elements.
        let native = |api: &Api, raw| unsafe { axpy(api)(raw, n, pointer(&alpha), from, 1, to, 1) };
        self.submit((name, alpha.widen().to_bits()), uses, |object, uses| {
            object.run(name, uses, native, stand_in!(super::host::axpy, alpha))
        })
    }

    /// Queues `x *= alpha`. It only multiplies, so a NaN stays when `alpha` is zero.
    #[inline]
    pub fn scal<T: Float>(&self, alpha: T, x: &mut (impl BufferMut<N, T> + ?Sized)) -> Result<()> {
        let x = x.as_device_slice_mut();
        let (address, len) = (x.address(), x.len());
        let uses = [x.written_by(self.gpu)?];
        let n = int("scal", "the length", len)?;
        if n == 0 {
            return Ok(());
        }
        let (name, scal) = by_precision!(T, Api, cublasSscal_v2, cublasDscal_v2);
        // SAFETY: the vector has `n` elements.
        let native = |api: &Api, raw| unsafe { scal(api)(raw, n, pointer(&alpha), address, 1) };
        self.submit((name, alpha.widen().to_bits()), uses, |object, uses| {
            object.run(name, uses, native, stand_in!(super::host::scal, alpha))
        })
    }

    /// The dot product of two vectors of equal length. It waits for the stream.
    pub fn dot<T: Float>(
        &self,
        x: &(impl Buffer<N, T> + ?Sized),
        y: &(impl Buffer<N, T> + ?Sized),
    ) -> Result<T>
    where
        S: NotCapturing,
    {
        let (x, y, queue) = (x.as_device_slice(), y.as_device_slice(), self.gpu.queue());
        let uses = [x.read_by(self.gpu)?, y.read_by(self.gpu)?];
        exactly("dot", "y", y.len(), x.len())?;
        let n = int("dot", "the length", x.len())?;
        queue.refuse_capture("`dot`, which returns its result to the host,")?;
        if n == 0 {
            return Ok(T::zeroed());
        }
        let (name, dot) = by_precision!(T, Api, cublasSdot_v2, cublasDdot_v2);
        // The sum is written to its first bytes.
        let result = Arc::new(AtomicU64::new(0));
        let (target, shared) = (result.as_ptr().cast(), result.clone());
        // SAFETY: both vectors have `n` elements, and `result` has room for a `T` and outlives the wait below.
        let native =
            |api: &Api, raw| unsafe { dot(api)(raw, n, x.address(), 1, y.address(), 1, target) };
        POOL.lease(queue)?.submit(queue, name, uses, |handle, uses| {
            let queued = handle.in_mode(self.mode)?.run(
                name,
                uses,
                native,
                stand_in!(super::host::dot::<T>, &shared),
            );
            // SAFETY: the queue keeps its stream alive, and `submit` has bound its context.
            let wait = |()| unsafe { queue.slot.driver.synchronize_stream(queue.stream) };
            queued.and_then(wait).inspect_err(|_| queue.drain())
        })?;
        let bytes = result.load(Ordering::Acquire).to_ne_bytes();
        queue.slot.check_results().map(|()| bytemuck::pod_read_unaligned(&bytes[..size_of::<T>()]))
    }
}
