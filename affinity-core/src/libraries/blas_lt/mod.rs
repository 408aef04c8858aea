//! <span class="stab portability">feature <code>cublaslt</code></span>
//! cuBLASLt: matrix products with a fused bias or activation, and in fp8. Start at [`Device::blas_lt`].
//!
//! ```
//! # use affinity_core::{Device, blas_lt::{Epilogue, Gemm}};
//! # affinity_core::configure("sim:1")?;
//! Device::<0>::open()?.run(|gpu| {
//!     let (x, weights) = (gpu.upload(&[1.0f32, 2.0])?, gpu.upload(&[1.0, 0.0, 3.0, 4.0])?);
//!     let (bias, mut y) = (gpu.upload(&[0.5, 0.25])?, gpu.scratch(2)?);
//!     let shape = Gemm::new(1, 2, 2).transpose_b();
//!     gpu.blas_lt()?.matmul(shape, &x, &weights, &mut y, Epilogue::new().bias(&bias))?;
//!     assert_eq!(gpu.download(&y)?, [1.5, 11.25]);
//!     Ok::<(), affinity_core::Error>(())
//! })?;
//! # Ok::<(), affinity_core::Error>(())
//! ```

mod api;
mod epilogue;
#[cfg(feature = "sim")]
mod host;
mod types;

use cudarc::cublaslt::sys::cublasLtHandle_t;
pub use float8::F8E4M3;

use super::aligned;
use super::element::{Number, pointer};
pub use super::gemm::element::Element;
use super::gemm::element::Factor;
use super::gemm::product::Product;
pub use super::gemm::shape::Gemm;
use super::host::{Backend, stand_in};
use super::shape::{count, exactly, on_device};
use super::value::library_value;
use crate::track::usage::Use;
use crate::{Active, Bound, Buffer, BufferMut, Device, DeviceSlice, Raw, Result, Synchronous};
use api::{Api, Fused, POOL};
pub use epilogue::Epilogue;
pub use types::Input;

/// cuBLASLt on device `N` and a token's stream. It stays on its thread.
///
/// Each call takes a handle from the device's [pool](crate::handle), with a workspace that is ordered
/// between streams.
pub struct BlasLt<'a, const N: usize, S = Bound> {
    gpu: &'a Device<N, S>,
}

library_value!(BlasLt);

impl<const N: usize, S> Device<N, S> {
    /// <span class="stab portability">feature <code>cublaslt</code></span>
    /// cuBLASLt on this token's stream. The first call loads the library.
    pub fn blas_lt(&self) -> Result<BlasLt<'_, N, S>>
    where
        S: Active + Synchronous,
    {
        Backend::<&Api>::of(self.queue().slot).map(|_| BlasLt { gpu: self })
    }
}

impl<'a, const N: usize, S: Active> BlasLt<'a, N, S> {
    /// Queues `C = activation(alpha * A * B + beta * C + bias)`, with [those steps](Epilogue) that are given,
    /// and with a result of [its own type](Input).
    ///
    /// fp8 needs compute capability 8.9, and the layout of a linear layer: row-major with
    /// [`transpose_b`](Gemm::transpose_b). Each matrix's rows, leading dimension and stride are multiples of
    /// 16 bytes. With an `f32` result it takes no bias.
    ///
    /// ```
    /// # use affinity_core::{Device, blas_lt::{Epilogue, F8E4M3, Gemm}};
    /// # affinity_core::configure("sim:1")?;
    /// Device::<0>::open()?.run(|gpu| {
    ///     let (x, w) = (gpu.upload(&[F8E4M3::ONE; 16])?, gpu.upload(&[F8E4M3::ONE; 4 * 16])?);
    ///     let (x_scale, w_scale, mut y) = (gpu.upload(&[0.5])?, gpu.upload(&[3.0])?, gpu.scratch::<f32>(4)?);
    ///     let epilogue = Epilogue::new().scales(&x_scale, &w_scale).relu();
    ///     gpu.blas_lt()?.matmul(Gemm::new(1, 4, 16).transpose_b(), &x, &w, &mut y, epilogue)?;
    ///     assert_eq!(gpu.download(&y)?, [24.0; 4]);
    ///     Ok::<(), affinity_core::Error>(())
    /// })?;
    /// # Ok::<(), affinity_core::Error>(())
    /// ```
    pub fn matmul<T: Input<C>, C: Element>(
        &self,
        shape: Gemm,
        a: &(impl Buffer<N, T> + ?Sized),
        b: &(impl Buffer<N, T> + ?Sized),
        c: &mut (impl BufferMut<N, C> + ?Sized),
        epilogue: Epilogue<'_, N, C>,
    ) -> Result<()> {
        let (a, b, c) = (a.as_device_slice(), b.as_device_slice(), c.as_device_slice_mut());
        let (gpu, Epilogue { bias, scales, activation }) = (self.gpu, epilogue);
        let slots = [a.slot(), b.slot(), c.slot()].into_iter().chain(bias.map(DeviceSlice::slot));
        on_device(gpu, slots.chain(scales.into_iter().flatten().map(DeviceSlice::slot)))?;
        let product = shape.check("matmul", [a.len(), b.len(), c.len()])?;
        bias.map_or(Ok(()), |bias| exactly("matmul", "bias", bias.len(), count(product.m)))?;
        if product.is_empty() {
            return Ok(());
        }
        types::check::<N, T, C>(&product, &epilogue)?;
        let bias = bias.map(|bias| aligned::input(gpu, bias)).transpose()?;
        let epilogue = Epilogue { bias: bias.as_deref(), scales: None, activation };
        aligned::update(gpu, c, |c| {
            if product.has_no_terms::<C>() {
                let (product, len) = product.over_zeros::<T>();
                let zeros = gpu.zeros::<T>(len)?;
                return self.multiply(product, [&zeros, &zeros], c, epilogue);
            }
            let (a, b) = (aligned::input(gpu, a)?, aligned::input(gpu, b)?);
            let scale = |i: usize| scales.map(|both| aligned::input(gpu, both[i])).transpose();
            let (of_a, of_b) = (scale(0)?, scale(1)?);
            let scales = of_a.as_deref().zip(of_b.as_deref()).map(Into::into);
            self.multiply(product, [&a, &b], c, Epilogue { scales, ..epilogue })
        })
    }

    /// `product` fits the buffers.
    fn multiply<T: Number, C: Number>(
        self,
        product: Product,
        [a, b]: [&DeviceSlice<N, T>; 2],
        c: &mut DeviceSlice<N, C>,
        Epilogue { bias, scales, activation }: Epilogue<'_, N, C>,
    ) -> Result<()> {
        let (gpu, queue) = (self.gpu, self.gpu.queue());
        let (left, right) = product.operands(a.address(), b.address());
        let to = c.address();
        let (alpha, beta) = (Factor::new::<C>(product.alpha), Factor::new::<C>(product.beta));
        let fused = Fused {
            bias: bias.map(DeviceSlice::address),
            scales: scales.map(|[a, b]| product.operands(a.address(), b.address()).into()),
            activation,
        };
        let scale =
            |index: usize| scales.map_or(Ok(Use::nothing()), |both| both[index].read_by(gpu));
        let bias = bias.map_or(Ok(Use::nothing()), |bias| bias.read_by(gpu))?;
        let uses =
            [scale(0)?, scale(1)?, bias, a.read_by(gpu)?, b.read_by(gpu)?, c.written_by(gpu)?];
        let call = ("cublasLtMatmul", (product, T::DATA_TYPE, C::DATA_TYPE, activation as u32));
        POOL.lease(queue)?.submit_repeatable(queue, call, uses, |handle, uses| {
            let object = &handle.object;
            let (operands, algorithm) = object.prepare(|api| api.plan::<T, C>(object, &product, [left, right, to], &fused))?;
            let [operation, a, b, c] = operands.each_ref().map(|operand| operand.raw);
            let (workspace, bytes) = object.workspace();
            // SAFETY: the shape fits the buffers, the bias has an element for each row, and a scale has one.
            // The algorithm was chosen for these addresses and this workspace.
            #[rustfmt::skip]
            let native = |api: &Api, raw| unsafe {
                (api.cublasLtMatmul)(
                    raw, operation, pointer(&alpha), left, a, right, b, pointer(&beta), to, c, to, c,
                    &raw const algorithm, workspace, bytes, object.stream.0,
                )
            };
            object.run("cublasLtMatmul", uses, native, stand_in!(host::matmul::<T, C>, &product, activation))
        })
    }

    /// Lends `body` a handle and the device address of its workspace, for the rest of cuBLASLt, as
    /// [`Device::with_raw`] lends pointers.
    ///
    /// Work that uses the workspace must go to [`Raw::stream`]. Do not keep or destroy the handle.
    /// On the simulator it is a stand-in that cuBLASLt must not be given.
    pub fn with_raw<'b, R>(
        &self,
        body: impl FnOnce(cublasLtHandle_t, *mut [u8], &Raw<'b, N>) -> Result<R>,
    ) -> Result<R>
    where
        'a: 'b,
    {
        super::object::check_lendable::<Api>(self.gpu.queue().slot)?;
        POOL.lend(self.gpu, |handle, raw| {
            let (address, bytes) = handle.object.workspace();
            body(
                handle.object.raw as _,
                std::ptr::slice_from_raw_parts_mut(address as _, bytes),
                raw,
            )
        })
    }
}
