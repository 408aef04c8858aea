//! <span class="stab portability">feature <code>cudnn</code></span>
//! cuDNN 9: convolution and softmax. Start at [`Device::dnn`].
//!
//! ```
//! # use affinity_core::{Device, dnn::Conv2d};
//! # affinity_core::configure("sim:1")?;
//! Device::<0>::open()?.run(|gpu| {
//!     let shape = Conv2d::new([1, 1, 1, 3], [1, 1, 1, 2]);
//!     let (x, filter) = (gpu.upload(&[1.0f32, 4.0, 9.0])?, gpu.upload(&[-1.0, 1.0])?);
//!     let mut y = gpu.scratch(shape.output()?.iter().product())?;
//!     gpu.dnn()?.conv2d(shape, &x, &filter, &mut y)?;
//!     assert_eq!(gpu.download(&y)?, [3.0, 5.0]);
//!     Ok::<(), affinity_core::Error>(())
//! })?;
//! # Ok::<(), affinity_core::Error>(())
//! ```

mod api;
mod convolution;
#[cfg(feature = "sim")]
mod host;

use std::ffi::{c_int, c_void};

use super::aligned;
use super::descriptor::checked;
use super::element::pointer;
use super::host::{Backend, stand_in};
use super::shape::{at_most, count, exactly, int, on_device};
use super::value::library_value;
use crate::{
    Active, Bound, Buffer, BufferMut, Device, Error, ErrorKind, Float, Raw, Result, Synchronous,
};
use api::{Api, POOL};
pub use convolution::Conv2d;

const SOFTMAX_ACCURATE: c_int = 1;
const SOFTMAX_MODE_INSTANCE: c_int = 0;
/// cuDNN walks a row in steps of 256 with a 32-bit index, and faults if its last step overflows.
const MAX_WIDTH: usize = (1 << 31) - 256;
/// It walks the rows likewise, in steps of 65,535, so more than this many take two calls.
const ROWS_PER_CALL: c_int = 1 << 30;

/// cuDNN on device `N` and a token's stream. It stays on its thread.
///
/// Each call takes a handle from the device's [pool](crate::handle) and gives it back.
pub struct Dnn<'a, const N: usize, S = Bound> {
    gpu: &'a Device<N, S>,
}

library_value!(Dnn);

impl<const N: usize, S> Device<N, S> {
    /// <span class="stab portability">feature <code>cudnn</code></span>
    /// cuDNN on this token's stream. The first call loads the library.
    pub fn dnn(&self) -> Result<Dnn<'_, N, S>>
    where
        S: Active + Synchronous,
    {
        Backend::<&Api>::of(self.queue().slot).map(|_| Dnn { gpu: self })
    }
}

impl<'a, const N: usize, S: Active> Dnn<'a, N, S> {
    /// Queues the softmax of each row of `x` into `y`. A row has `width` elements, which is at most
    /// 2^31 - 256.
    ///
    /// All rows together have at most 2^31 - 1 elements. Beyond either limit cuDNN 9 overflows, as measured on an H100, so
    /// such a shape is an error on the simulator too.
    pub fn softmax<T: Float>(
        &self,
        width: usize,
        x: &(impl Buffer<N, T> + ?Sized),
        y: &mut (impl BufferMut<N, T> + ?Sized),
    ) -> Result<()> {
        let (gpu, x, y) = (self.gpu, x.as_device_slice(), y.as_device_slice_mut());
        on_device(gpu, [x.slot(), y.slot()])?;
        exactly("softmax", "y", y.len(), x.len())?;
        let len = int("softmax", "the length", x.len())?;
        if len == 0 {
            return Ok(());
        }
        at_most("softmax", "`width`", width, MAX_WIDTH)?;
        if !x.len().is_multiple_of(width) {
            let message = format!(
                "`softmax` needs rows of {width} elements, but `x` has {len}; \
                 pass a whole number of rows"
            );
            return Err(Error::new(ErrorKind::LengthMismatch, message));
        }
        let columns = int("softmax", "`width`", width)?;
        let (x, queue) = (aligned::input(gpu, x)?, gpu.queue());
        let (one, zero) = (T::narrow(1.0), T::zeroed());
        aligned::update(gpu, y, |y| {
            let (to, rows) = (y.address(), len / columns);
            let uses = [x.read_by(gpu)?, y.written_by(gpu)?];
            let call = ("cudnnSoftmaxForward", (width, size_of::<T>()));
            POOL.lease(queue)?.submit_repeatable(queue, call, uses, |handle, uses| {
                let object = &handle.object;
                #[rustfmt::skip]
                let native = |api: &Api| (0..rows).step_by(count(ROWS_PER_CALL)).try_for_each(|first| {
                    let part = api.tensor::<T>(object, [ROWS_PER_CALL.min(rows - first), columns, 1, 1])?;
                    let offset = (count(first) * width * size_of::<T>()) as u64;
                    // SAFETY: both buffers have the descriptor's rows from this offset on.
                    unsafe {
                        checked!(object, api.cudnnSoftmaxForward(
                            object.raw, SOFTMAX_ACCURATE, SOFTMAX_MODE_INSTANCE, pointer(&one),
                            part.raw, x.address() + offset, pointer(&zero), part.raw, to + offset,
                        ))
                    }
                });
                object.run_steps("cudnnSoftmaxForward", uses, native, stand_in!(host::softmax::<T>, width))
            })
        })
    }

    /// Lends `body` a `cudnnHandle_t` for the rest of cuDNN, as [`Device::with_raw`] lends pointers.
    ///
    /// The handle has this stream, and the next user gets its own whatever `body` sets. Do not keep
    /// or destroy it. On the simulator it is a stand-in that cuDNN must not be given.
    pub fn with_raw<'b, R>(
        &self,
        body: impl FnOnce(*mut c_void, &Raw<'b, N>) -> Result<R>,
    ) -> Result<R>
    where
        'a: 'b,
    {
        super::object::check_lendable::<Api>(self.gpu.queue().slot)?;
        POOL.lend(self.gpu, |handle, raw| body(handle.object.raw as _, raw))
    }
}
