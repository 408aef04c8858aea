//! <span class="stab portability">feature <code>cusparse</code></span>
//! cuSPARSE: a sparse matrix times a vector. Start at [`Csr::new`] and [`Device::sparse`].
//!
//! ```
//! # use affinity_core::{Device, sparse::Csr};
//! # affinity_core::configure("sim:1")?;
//! Device::<0>::open()?.run(|gpu| {
//!     // 2 0 1
//!     // 0 3 0
//!     let a = Csr::new(gpu, 3, &[0, 2, 3], &[0, 2, 1], &[2.0f32, 1.0, 3.0])?;
//!     let (x, mut y) = (gpu.upload(&[1.0, 2.0, 3.0])?, gpu.scratch(2)?);
//!     gpu.sparse()?.spmv(1.0, &a, &x, 0.0, &mut y)?;
//!     assert_eq!(gpu.download(&y)?, [5.0, 6.0]);
//!     Ok::<(), affinity_core::Error>(())
//! })?;
//! # Ok::<(), affinity_core::Error>(())
//! ```

mod api;
mod csr;
#[cfg(feature = "sim")]
mod host;

use std::ffi::c_int;

use cudarc::cusparse::sys::cusparseHandle_t;

use super::aligned;
use super::descriptor::{Descriptor, checked, descriptor};
use super::element::pointer;
use super::host::{Backend, stand_in};
use super::object::Object;
use super::shape::{exactly, on_device};
use super::value::library_value;
use crate::{
    Active, Bound, Buffer, BufferMut, Device, DeviceSlice, Float, Raw, Result, Synchronous,
};
use api::{Api, POOL};
pub use csr::Csr;

const INDEX_32I: c_int = 2;
const INDEX_BASE_ZERO: c_int = 0;
const NON_TRANSPOSE: c_int = 0;
const ALG_DEFAULT: c_int = 0;

/// A matrix as its entries' coordinates, sorted by row.
#[derive(Clone, Copy)]
struct Entries<'a, const N: usize, T> {
    rows: &'a DeviceSlice<N, u32>,
    columns: &'a DeviceSlice<N, u32>,
    values: &'a DeviceSlice<N, T>,
}

/// cuSPARSE on device `N` and a token's stream. It stays on its thread.
///
/// Each call takes a handle from the device's [pool](crate::handle) and gives it back.
pub struct Sparse<'a, const N: usize, S = Bound> {
    gpu: &'a Device<N, S>,
}

library_value!(Sparse);

impl<const N: usize, S> Device<N, S> {
    /// <span class="stab portability">feature <code>cusparse</code></span>
    /// cuSPARSE on this token's stream. The first call loads the library.
    pub fn sparse(&self) -> Result<Sparse<'_, N, S>>
    where
        S: Active + Synchronous,
    {
        Backend::<&Api>::of(self.queue().slot).map(|_| Sparse { gpu: self })
    }
}

impl<'a, const N: usize, S: Active> Sparse<'a, N, S> {
    /// Queues `y = alpha * A * x + beta * y`. What a zero `alpha` or `beta` scales may hold anything.
    pub fn spmv<T: Float>(
        &self,
        alpha: T,
        a: &Csr<N, T>,
        x: &(impl Buffer<N, T> + ?Sized),
        beta: T,
        y: &mut (impl BufferMut<N, T> + ?Sized),
    ) -> Result<()> {
        let (gpu, x, y) = (self.gpu, x.as_device_slice(), y.as_device_slice_mut());
        gpu.check_slot("matrix", a.slot())?;
        on_device(gpu, [x.slot(), y.slot()])?;
        exactly("spmv", "x", x.len(), a.columns())?;
        exactly("spmv", "y", y.len(), a.rows())?;
        if y.is_empty() {
            return Ok(());
        }
        if a.values.is_empty() || alpha.widen() == 0.0 {
            // cuSPARSE needs an entry, and may let a NaN through.
            let (index, zero) = (gpu.zeros(1)?, gpu.zeros(1)?);
            let a = Entries { rows: &index, columns: &index, values: &zero };
            return aligned::update(gpu, y, |y| self.multiply(T::narrow(1.0), a, &zero, beta, y));
        }
        let a = Entries { rows: &a.entry_rows, columns: &a.indices, values: &a.values };
        let x = aligned::input(gpu, x)?;
        aligned::update(gpu, y, |y| self.multiply(alpha, a, &x, beta, y))
    }

    /// `x` reaches each of the matrix's column indices, and `y` has an element for each row.
    fn multiply<T: Float>(
        self,
        alpha: T,
        a: Entries<'_, N, T>,
        x: &DeviceSlice<N, T>,
        beta: T,
        y: &mut DeviceSlice<N, T>,
    ) -> Result<()> {
        let (gpu, queue, ty) = (self.gpu, self.gpu.queue(), T::DATA_TYPE);
        let (scale, keep) = (pointer(&alpha), pointer(&beta));
        let mut handle = POOL.lease(queue)?;
        let mut bytes = 0;
        let [matrix, from, to] = handle.ask(queue, |handle| {
            let object = &handle.object;
            object.prepare(|api| {
                let operands = describe(api, object, a, x, y)?;
                let [a, x, y] = operands.each_ref().map(|operand| operand.raw);
                // SAFETY: the descriptors are live, and one size is written.
                #[rustfmt::skip]
                let asked = unsafe {
                    checked!(object, api.cusparseSpMV_bufferSize(
                        object.raw, NON_TRANSPOSE, scale, a, x, keep, y, ty, ALG_DEFAULT,
                        &raw mut bytes,
                    ))
                };
                asked.map(|()| operands)
            })
        })?;
        let mut workspace = gpu.scratch::<u8>(bytes.max(1))?;
        let work = workspace.address();
        if beta.widen() == 0.0 {
            // cuSPARSE does not promise to ignore a NaN there.
            gpu.zero(y)?;
        }
        let uses = [
            a.rows.read_by(gpu)?,
            a.columns.read_by(gpu)?,
            a.values.read_by(gpu)?,
            x.read_by(gpu)?,
            y.written_by(gpu)?,
            workspace.written_by(gpu)?,
        ];
        let call = ("cusparseSpMV", (ty, alpha.widen().to_bits(), beta.widen().to_bits()));
        handle.submit_repeatable(queue, call, uses, |handle, uses| {
            let (a, x, y) = (matrix.raw, from.raw, to.raw);
            // SAFETY: the indices are in bounds, and the workspace is as large as was asked.
            let native = |api: &Api, raw| unsafe {
                (api.cusparseSpMV)(raw, NON_TRANSPOSE, scale, a, x, keep, y, ty, ALG_DEFAULT, work)
            };
            handle.object.run("cusparseSpMV", uses, native, stand_in!(host::spmv, alpha, beta))
        })
    }

    /// Lends `body` a handle for the rest of cuSPARSE, as [`Device::with_raw`] lends pointers.
    ///
    /// The handle has this stream and host pointer mode, and the next user gets its own whatever `body`
    /// sets. Do not keep or destroy it. On the simulator it is a stand-in that cuSPARSE must
    /// not be given.
    pub fn with_raw<'b, R>(
        &self,
        body: impl FnOnce(cusparseHandle_t, &Raw<'b, N>) -> Result<R>,
    ) -> Result<R>
    where
        'a: 'b,
    {
        super::object::check_lendable::<Api>(self.gpu.queue().slot)?;
        POOL.lend(self.gpu, |handle, raw| body(handle.object.raw as _, raw))
    }
}

#[rustfmt::skip]
fn describe<const N: usize, T: Float>(
    api: &Api,
    object: &Object<Api>,
    a: Entries<'_, N, T>,
    x: &DeviceSlice<N, T>,
    y: &DeviceSlice<N, T>,
) -> Result<[Descriptor; 3]> {
    let [rows, columns, entries] = [y.len(), x.len(), a.values.len()].map(|n| n.cast_signed() as i64);
    let ty = T::DATA_TYPE;
    // SAFETY: each descriptor is paired with the function that destroys its sort.
    unsafe {
        Ok([
            descriptor!(object, api.cusparseCreateCoo(
                rows, columns, entries, a.rows.address(), a.columns.address(), a.values.address(),
                INDEX_32I, INDEX_BASE_ZERO, ty,
            ), cusparseDestroySpMat)?,
            descriptor!(object, api.cusparseCreateDnVec(columns, x.address(), ty), cusparseDestroyDnVec)?,
            descriptor!(object, api.cusparseCreateDnVec(rows, y.address(), ty), cusparseDestroyDnVec)?,
        ])
    }
}
