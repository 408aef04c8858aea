//! Operations on vectors.

use std::sync::{Arc, OnceLock};

use super::{Api, Blas};
use crate::libraries::element::{by_precision, pointer};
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
        self.submit(uses, |object, uses| {
            object.run(
                name,
                uses,
                // SAFETY: both vectors have `n` elements.
                |api, raw| unsafe { axpy(api)(raw, n, pointer(&alpha), from, 1, to, 1) },
                move |memory| {
                    for (x, y) in memory.slice::<T>().iter().zip(memory.slice_mut::<T>()) {
                        *y = T::narrow(y.widen() + alpha.widen() * x.widen());
                    }
                },
            )
        })
    }

    /// Queues `x *= alpha`.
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
        self.submit(uses, |object, uses| {
            object.run(
                name,
                uses,
                // SAFETY: the vector has `n` elements.
                |api, raw| unsafe { scal(api)(raw, n, pointer(&alpha), address, 1) },
                move |memory| {
                    for x in memory.slice_mut::<T>() {
                        *x = T::narrow(alpha.widen() * x.widen());
                    }
                },
            )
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
        let mut result = T::zeroed();
        if n == 0 {
            return Ok(result);
        }
        let (name, dot) = by_precision!(T, Api, cublasSdot_v2, cublasDdot_v2);
        let (target, simulated) = ((&raw mut result).cast(), Arc::new(OnceLock::new()));
        let sum = simulated.clone();
        self.submit(uses, |object, uses| {
            let queued = object.run(
                name,
                uses,
                // SAFETY: both vectors have `n` elements, and `result` outlives the wait below.
                |api, raw| unsafe { dot(api)(raw, n, x.address(), 1, y.address(), 1, target) },
                move |memory| {
                    let pairs = memory.slice::<T>().iter().zip(memory.slice::<T>());
                    sum.get_or_init(|| T::narrow(pairs.map(|(x, y)| x.widen() * y.widen()).sum()));
                },
            );
            // SAFETY: the queue keeps its stream alive, and `submit` has bound its context.
            let wait = |()| unsafe { queue.slot.driver.synchronize_stream(queue.stream) };
            queued.and_then(wait).inspect_err(|_| queue.drain())
        })?;
        queue.slot.check_results().map(|()| simulated.get().copied().unwrap_or(result))
    }
}
