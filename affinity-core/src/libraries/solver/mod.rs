//! <span class="stab portability">feature <code>cusolver</code></span>
//! cuSOLVER: dense linear systems. Start at [`Device::solver`].
//!
//! ```
//! # use affinity_core::Device;
//! # affinity_core::configure("sim:1")?;
//! Device::<0>::open()?.run(|gpu| {
//!     let (a, mut b) = (gpu.upload(&[0.0, 2.0, 4.0, 0.0])?, gpu.upload(&[6.0, 4.0])?);
//!     gpu.solver()?.lu_solve(2, &a, &mut b)?;
//!     assert_eq!(gpu.download(&b)?, [1.0, 3.0]);
//!     Ok::<(), affinity_core::Error>(())
//! })?;
//! # Ok::<(), affinity_core::Error>(())
//! ```

mod api;
#[cfg(feature = "sim")]
mod host;

use std::ffi::c_int;

use cudarc::cusolver::sys::cusolverDnHandle_t;

use super::aligned;
use super::element::by_precision;
use super::handle::tracked::Tracked;
use super::host::{Backend, stand_in};
use super::setup::LibraryHandle;
use super::shape::{count, exactly, int, on_device, volume};
use super::value::library_value;
use crate::{
    Active, Bound, Buffer, BufferMut, Device, DeviceSlice, DeviceVec, Error, ErrorKind, Float,
    NotCapturing, Raw, Result, Synchronous,
};
use api::{Api, POOL};

// cuSOLVER is column-major, so it sees the transpose of the caller's matrix.
const FILL_MODE_LOWER: c_int = 0;
const OP_T: c_int = 1;

/// cuSOLVER on device `N` and a token's stream. It stays on its thread.
///
/// Each call takes a handle from the device's [pool](crate::handle) and gives it back.
pub struct Solver<'a, const N: usize, S = Bound> {
    gpu: &'a Device<N, S>,
}

library_value!(Solver);

impl<const N: usize, S> Device<N, S> {
    /// <span class="stab portability">feature <code>cusolver</code></span>
    /// cuSOLVER on this token's stream. The first call loads the library.
    pub fn solver(&self) -> Result<Solver<'_, N, S>>
    where
        S: Active + Synchronous,
    {
        Backend::<&Api>::of(self.queue().slot).map(|_| Solver { gpu: self })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    Cholesky,
    Lu,
}

/// A matrix that is being factored in place.
struct Factors<const N: usize, T> {
    method: Method,
    order: c_int,
    matrix: DeviceVec<N, T>,
    /// A pivot for each row, and then cuSOLVER's status.
    report: DeviceVec<N, i32>,
}

impl<const N: usize, T> Factors<N, T> {
    /// The addresses of the matrix, the pivots and the status.
    fn addresses(&self) -> (u64, u64, u64) {
        let pivots = self.report.address();
        (self.matrix.address(), pivots, pivots + (count(self.order) * size_of::<i32>()) as u64)
    }
}

impl<'a, const N: usize, S: Active> Solver<'a, N, S> {
    /// Solves `A * x = b` for a symmetric, positive definite `A`, and replaces `b` with `x`.
    ///
    /// `a` is row-major and `n` by `n`, and only its upper triangle is read. `b` holds any number of
    /// right-hand sides, one after another. The call waits for the factorization. If `A` is not
    /// positive definite, the error is [`Numerical`](ErrorKind::Numerical) and `b` is unchanged.
    ///
    /// `a` is left as it is. A NaN in it may only show as NaN in the solution.
    pub fn cholesky_solve<T: Float>(
        &self,
        n: usize,
        a: &(impl Buffer<N, T> + ?Sized),
        b: &mut (impl BufferMut<N, T> + ?Sized),
    ) -> Result<()>
    where
        S: NotCapturing,
    {
        let (a, b) = (a.as_device_slice(), b.as_device_slice_mut());
        self.solve("cholesky_solve", Method::Cholesky, n, a, b)
    }

    /// [`cholesky_solve`](Self::cholesky_solve) for any square `A`, by LU with partial pivoting. A
    /// pivot of exactly zero makes the error [`Numerical`](ErrorKind::Numerical).
    pub fn lu_solve<T: Float>(
        &self,
        n: usize,
        a: &(impl Buffer<N, T> + ?Sized),
        b: &mut (impl BufferMut<N, T> + ?Sized),
    ) -> Result<()>
    where
        S: NotCapturing,
    {
        self.solve("lu_solve", Method::Lu, n, a.as_device_slice(), b.as_device_slice_mut())
    }

    fn solve<T: Float>(
        self,
        call: &str,
        method: Method,
        n: usize,
        a: &DeviceSlice<N, T>,
        b: &mut DeviceSlice<N, T>,
    ) -> Result<()>
    where
        S: NotCapturing,
    {
        let (gpu, queue) = (self.gpu, self.gpu.queue());
        on_device(gpu, [a.slot(), b.slot()])?;
        exactly(call, "a", a.len(), volume(call, "the matrix's size", &[n, n])?)?;
        int(call, "the length of `b`", b.len())?;
        if !b.len().is_multiple_of(n) {
            let message = format!(
                "`{call}` needs right-hand sides of {n} elements each, but `b` has {}; \
                 pass a whole number of them",
                b.len()
            );
            return Err(Error::new(ErrorKind::LengthMismatch, message));
        }
        queue.refuse_capture("a solve, which returns its status to the host,")?;
        if n == 0 {
            return Ok(());
        }
        let (order, matrix, report) = (int(call, "`n`", n)?, gpu.duplicate(a)?, gpu.zeros(n + 1)?);
        let mut factors = Factors { method, order, matrix, report };
        let mut handle = POOL.lease(queue)?;
        self.factor(&mut handle, &mut factors)?;
        judge(method, &gpu.download(&factors.report)?)?;
        match int(call, "the number of right-hand sides", b.len() / n)? {
            0 => Ok(()),
            sides => aligned::update(gpu, b, |b| self.apply(&mut handle, &mut factors, sides, b)),
        }
    }

    fn factor<T: Float>(
        self,
        handle: &mut Tracked<LibraryHandle<Api>>,
        factors: &mut Factors<N, T>,
    ) -> Result<()> {
        let (gpu, queue, method, n) = (self.gpu, self.gpu.queue(), factors.method, factors.order);
        let (a, pivots, status) = factors.addresses();
        let potrf_size =
            by_precision!(T, Api, cusolverDnSpotrf_bufferSize, cusolverDnDpotrf_bufferSize);
        let getrf_size =
            by_precision!(T, Api, cusolverDnSgetrf_bufferSize, cusolverDnDgetrf_bufferSize);
        let mut size = 0;
        // SAFETY: the matrix is `n` by `n`, and one integer is written.
        handle.ask(queue, |handle| unsafe {
            match method {
                Method::Cholesky => handle.object.call(potrf_size.0, |api, raw| {
                    potrf_size.1(api)(raw, FILL_MODE_LOWER, n, a, n, &raw mut size)
                }),
                Method::Lu => handle.object.call(getrf_size.0, |api, raw| {
                    getrf_size.1(api)(raw, n, n, a, n, &raw mut size)
                }),
            }
        })?;
        if size < 0 {
            return Err(Error::invalid(format!(
                "cuSOLVER's workspace for a matrix of order {n} is too large for 32-bit sizes; \
                 call its 64-bit functions through `with_raw`"
            )));
        }
        let mut workspace = gpu.scratch::<T>(count(size).max(1))?;
        let work = workspace.address();
        let potrf = by_precision!(T, Api, cusolverDnSpotrf, cusolverDnDpotrf);
        let getrf = by_precision!(T, Api, cusolverDnSgetrf, cusolverDnDgetrf);
        let Factors { matrix, report, .. } = factors;
        let uses = [matrix.written_by(gpu)?, report.written_by(gpu)?, workspace.written_by(gpu)?];
        let name = if method == Method::Cholesky { potrf.0 } else { getrf.0 };
        // SAFETY: the matrix is `n` by `n`, the report has room for `n` pivots and the
        // status, and the workspace is as large as was asked.
        let native = |api: &Api, raw| unsafe {
            match method {
                Method::Cholesky => potrf.1(api)(raw, FILL_MODE_LOWER, n, a, n, work, size, status),
                Method::Lu => getrf.1(api)(raw, n, n, a, n, work, pivots, status),
            }
        };
        handle.submit(queue, name, uses, |handle, uses| {
            handle.object.run(name, uses, native, stand_in!(host::factor::<T>, method, count(n)))
        })
    }

    /// The factors have passed [`judge`], and `b` holds `sides` vectors of their order.
    fn apply<T: Float>(
        self,
        handle: &mut Tracked<LibraryHandle<Api>>,
        factors: &mut Factors<N, T>,
        sides: c_int,
        b: &mut DeviceSlice<N, T>,
    ) -> Result<()> {
        let (gpu, method, n) = (self.gpu, factors.method, factors.order);
        let ((a, pivots, status), to) = (factors.addresses(), b.address());
        let potrs = by_precision!(T, Api, cusolverDnSpotrs, cusolverDnDpotrs);
        let getrs = by_precision!(T, Api, cusolverDnSgetrs, cusolverDnDgetrs);
        let uses =
            [factors.matrix.read_by(gpu)?, factors.report.written_by(gpu)?, b.written_by(gpu)?];
        let name = if method == Method::Cholesky { potrs.0 } else { getrs.0 };
        // SAFETY: the sizes are the buffers', and each pivot is a row of the matrix.
        let native = |api: &Api, raw| unsafe {
            match method {
                Method::Cholesky => {
                    potrs.1(api)(raw, FILL_MODE_LOWER, n, sides, a, n, to, n, status)
                }
                Method::Lu => getrs.1(api)(raw, OP_T, n, sides, a, n, pivots, to, n, status),
            }
        };
        handle.submit(gpu.queue(), name, uses, |handle, uses| {
            handle.object.run(name, uses, native, stand_in!(host::apply::<T>, method, count(n)))
        })
    }

    /// Lends `body` a handle for the rest of cuSOLVER's dense functions, as [`Device::with_raw`]
    /// lends pointers. Many of them wait for the stream, so this cannot be captured.
    ///
    /// The handle has this stream and the default deterministic and math modes, which are put back
    /// for the next user. Do not keep or destroy it. On the simulator it is a stand-in that cuSOLVER
    /// must not be given.
    pub fn with_raw<'b, R>(
        &self,
        body: impl FnOnce(cusolverDnHandle_t, &Raw<'b, N>) -> Result<R>,
    ) -> Result<R>
    where
        'a: 'b,
        S: NotCapturing,
    {
        self.gpu.queue().refuse_capture("a cuSOLVER call")?;
        super::object::check_lendable::<Api>(self.gpu.queue().slot)?;
        POOL.lend(self.gpu, |handle, raw| body(handle.object.raw as _, raw))
    }
}

/// Reads a factorization's pivots and status.
fn judge(method: Method, report: &[i32]) -> Result<()> {
    let (pivots, status) = (&report[..report.len() - 1], report[report.len() - 1]);
    let is_row = |&pivot: &i32| pivot >= 1 && count(pivot) <= pivots.len();
    let message = match (method, status) {
        (_, ..0) => {
            let message =
                format!("cuSOLVER refused parameter {} of a factorization", count(status));
            return Err(Error::new(ErrorKind::Library, message));
        }
        (Method::Cholesky, 1..) => format!(
            "the matrix is not positive definite: its leading {status} by {status} block is not; \
             use `lu_solve`, or add to its diagonal"
        ),
        (Method::Lu, 1..) => format!(
            "the matrix is singular: pivot {status} of {} is zero; check it for dependent rows",
            pivots.len()
        ),
        (Method::Lu, 0) if !pivots.iter().all(is_row) => {
            "the matrix has no usable pivots; check it for NaN and infinity".to_owned()
        }
        (_, 0) => return Ok(()),
    };
    Err(Error::new(ErrorKind::Numerical, message))
}
