//! <span class="stab portability">feature <code>cublas</code></span>
//! cuBLAS: vectors and dense matrices. Start at [`Device::blas`].
//!
//! ```
//! use affinity_core::blas::Gemm;
//! use affinity_core::{Device, Result, on_device};
//!
//! #[on_device(handles(blas))]
//! fn square<const N: usize>(gpu: &Device<N>, matrix: &[f32; 4]) -> Result<Vec<f32>> {
//!     let (a, mut c) = (gpu.upload(matrix)?, gpu.scratch(4)?);
//!     blas.gemm(Gemm::new(2, 2, 2), &a, &a, &mut c)?;
//!     gpu.download(&c)
//! }
//!
//! # affinity_core::configure("sim:1")?;
//! assert_eq!(square(Device::<0>::open()?, &[1.0, 2.0, 3.0, 4.0])?, [7.0, 10.0, 15.0, 22.0]);
//! # Ok::<(), affinity_core::Error>(())
//! ```

mod api;
#[cfg(feature = "sim")]
mod host;
mod matrix;
mod types;
mod vector;

use cudarc::cublas::sys::cublasHandle_t;

pub use super::gemm::element::Element;
pub use super::gemm::shape::Gemm;
use super::host::Backend;
use super::object::Object;
use super::value::library_value;
use crate::track::usage::Use;
use crate::{Active, Bound, Device, Raw, Result, Synchronous};
use api::{Api, POOL};
pub use matrix::Gemv;
pub use types::{Input, Output};

/// How much precision cuBLAS may trade for speed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MathMode {
    /// Tensor cores are used where they keep the type's precision.
    #[default]
    Default,
    /// Every step is done in the prescribed precision, for tests and debugging.
    Pedantic,
    /// `f32` products may round their inputs to TF32's 10-bit mantissa.
    Tf32,
}

/// cuBLAS on device `N` and a token's stream, with its settings. It stays on its thread.
///
/// It holds no handle: each call takes one from the device's [pool](crate::handle) and gives it back.
pub struct Blas<'a, const N: usize, S = Bound> {
    gpu: &'a Device<N, S>,
    mode: MathMode,
}

library_value!(Blas, mode);

/// # NVIDIA's libraries
impl<const N: usize, S> Device<N, S> {
    /// <span class="stab portability">feature <code>cublas</code></span>
    /// cuBLAS on this token's stream. The first call loads the library.
    ///
    /// [The module](crate::blas) has an example.
    ///
    /// # Errors
    /// [`MissingLibrary`](crate::ErrorKind::MissingLibrary) if the system's loader finds no copy that the driver can run.
    #[inline]
    pub fn blas(&self) -> Result<Blas<'_, N, S>>
    where
        S: Active + Synchronous,
    {
        Backend::<&Api>::of(self.queue().slot).map(|_| Blas { gpu: self, mode: MathMode::Default })
    }
}

impl<'a, const N: usize, S> Blas<'a, N, S> {
    /// The same, with another math mode. No other value's calls are affected.
    #[inline]
    #[must_use]
    pub fn math_mode(self, mode: MathMode) -> Self {
        Self { mode, ..self }
    }

    /// Lends `body` a handle for the rest of cuBLAS, as [`Device::with_raw`] lends pointers.
    ///
    /// The handle has this stream, this math mode, host pointer mode and a workspace. These, the
    /// atomics mode and the multiprocessor target are put back for the next user. Do not keep or
    /// destroy it. On the simulator it is a stand-in that cuBLAS must not be given.
    ///
    /// ```no_run
    /// # use affinity_core::{Device, cudarc::cublas::sys, handle};
    /// # Device::<0>::open()?.run(|gpu| {
    /// let (x, mut norm) = (gpu.upload(&[3.0f32, 4.0])?, 0.0);
    /// gpu.blas()?.with_raw(|blas, raw| {
    ///     // SAFETY: `x` has two elements, and the call returns after it has written `norm`.
    ///     let status = unsafe { sys::cublasSnrm2_v2(blas, 2, raw.read(&x)?, 1, &raw mut norm) };
    ///     status.result().map_err(|error| handle::error(format!("cublasSnrm2: {error}")))
    /// })
    /// # })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    pub fn with_raw<'b, R>(
        &self,
        body: impl FnOnce(cublasHandle_t, &Raw<'b, N>) -> Result<R>,
    ) -> Result<R>
    where
        'a: 'b,
    {
        super::object::check_lendable::<Api>(self.gpu.queue().slot)?;
        POOL.lend(self.gpu, |handle, raw| body(handle.in_mode(self.mode)?.raw as _, raw))
    }

    /// `arguments` are all that decides the call's work, but for its buffers.
    #[inline]
    fn submit<const K: usize>(
        &self,
        (name, arguments): (&'static str, impl std::hash::Hash),
        uses: [Use<'_>; K],
        operation: impl Fn(&Object<Api>, &[Use<'_>]) -> Result<()>,
    ) -> Result<()> {
        let queue = self.gpu.queue();
        POOL.lease(queue)?.submit_repeatable(
            queue,
            (name, (arguments, self.mode)),
            uses,
            |handle, uses| operation(handle.in_mode(self.mode)?, uses),
        )
    }
}
