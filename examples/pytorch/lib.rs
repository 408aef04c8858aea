//! A library for Python to load: it runs kernels and collectives on PyTorch's tensors, on PyTorch's stream.
//!
//! ```text
//! cargo build --release --example pytorch
//! python3 examples/pytorch/check.py target/release/examples/libpytorch.so
//! python3 examples/pytorch/collectives.py target/release/examples/libpytorch.so
//! ```

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::ptr::{null, null_mut};
use std::time::Duration;

use affinity_core::blas::Gemm;
use affinity_core::blas_lt::Epilogue;
use affinity_core::cudarc::driver::sys::CUstream;
use affinity_core::nccl::{Communicator, Reduction, UniqueId};
use affinity_core::{ANY, Bound, Device, Grid, PerDevice, Result, Stream, handle, kernels};

#[kernels(file = "examples/kernels/saxpy.cu", tests)]
unsafe extern "C" {
    #[grid(Grid::for_len(y.len()))]
    safe fn saxpy(a: f32, x: &[f32], y: &mut [f32], #[len(x, y)] n: u32);
}

/// Null for success. Otherwise the message, which lasts until this thread's next failure.
fn report(result: Result<()>) -> *const c_char {
    thread_local! {
        static MESSAGE: RefCell<CString> = RefCell::default();
    }
    let Err(error) = result else { return null() };
    MESSAGE.set(CString::new(error.to_string()).unwrap_or_default());
    MESSAGE.with_borrow(|message| message.as_ptr())
}

/// Queues `y += a * x` on `stream`. It returns null, or what went wrong.
///
/// # Safety
/// `stream` is PyTorch's current stream. `x` and `y` are contiguous tensors of these lengths that do
/// not overlap, and that PyTorch may use on that stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn add_scaled(
    stream: CUstream,
    a: f32,
    x: *const f32,
    x_len: usize,
    y: *mut f32,
    y_len: usize,
) -> *const c_char {
    let queue = || {
        // SAFETY: PyTorch keeps its streams for good, in primary contexts.
        let stream = unsafe { Stream::<ANY>::from_raw(null_mut(), stream) }?;
        // SAFETY: the caller vouches for both tensors, and PyTorch frees them in stream order.
        let (x, mut y) =
            unsafe { (stream.borrow_raw(x, x_len)?, stream.borrow_raw_mut(y, y_len)?) };
        stream.try_run(|gpu| saxpy(gpu, a, &x, &mut y))
    };
    report(queue())
}

/// Queues `y = relu(x * x) * x` for `n` by `n` matrices, on pooled handles and through a buffer of ours. It
/// returns null, or what went wrong.
///
/// # Safety
/// As for `add_scaled`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn two_products(
    stream: CUstream,
    x: *const f32,
    y: *mut f32,
    n: usize,
) -> *const c_char {
    let queue = || {
        // SAFETY: PyTorch keeps its streams for good, in primary contexts.
        let stream = unsafe { Stream::<ANY>::from_raw(null_mut(), stream) }?;
        // SAFETY: the caller vouches for both tensors, and PyTorch frees them in stream order.
        let (x, mut y) =
            unsafe { (stream.borrow_raw(x, n * n)?, stream.borrow_raw_mut(y, n * n)?) };
        stream.try_run(|gpu| {
            let (shape, mut hidden) = (Gemm::new(n, n, n), gpu.scratch::<f32>(n * n)?);
            gpu.blas_lt()?.matmul(shape, &x, &x, &mut hidden, Epilogue::new().relu())?;
            gpu.blas()?.gemm(shape, &hidden, &x, &mut y)
        })
    };
    report(queue())
}

/// Replaces the host's `*y` with `*y + a * x`, on a device and in memory that PyTorch knows nothing of.
/// It returns null, or what went wrong.
#[unsafe(no_mangle)]
pub extern "C" fn add_scaled_on(slot: usize, a: f32, x: f32, y: &mut f32) -> *const c_char {
    let compute = |device: &Device<ANY>| {
        device.try_run(|gpu| {
            let mut sum = gpu.upload(&[*y])?;
            saxpy(gpu, a, &gpu.upload(&[x])?, &mut sum)?;
            gpu.download_into(&sum, std::slice::from_mut(y))
        })
    };
    report(Device::pick(slot).and_then(compute))
}

static WORLD: PerDevice<Communicator<ANY>> = PerDevice::new();

/// Makes the id by which ranks find each other. It returns null, or what went wrong.
#[unsafe(no_mangle)]
pub extern "C" fn new_id(id: &mut [u8; UniqueId::BYTES]) -> *const c_char {
    report(UniqueId::new().map(|new| *id = new.to_bytes()))
}

/// Joins as one of two ranks, on the first device. It returns null, or what went wrong.
#[unsafe(no_mangle)]
pub extern "C" fn join(id: &[u8; UniqueId::BYTES], rank: usize) -> *const c_char {
    let join = |gpu: &Device<0, Bound>| {
        let mut world =
            Communicator::join(gpu, &UniqueId::from_bytes(id)?, rank, 2, Duration::from_secs(60))?;
        world.set_timeout(Duration::from_secs(4)).map(|()| world)
    };
    report(Device::open().and_then(|device| WORLD.get_or_try_init(device, join).map(drop)))
}

/// Queues the sum of all ranks' `x`, in place. It returns null, or what went wrong.
///
/// # Safety
/// As for `add_scaled`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn all_reduce(stream: CUstream, x: *mut f32, len: usize) -> *const c_char {
    let queue = || {
        // SAFETY: PyTorch keeps its streams for good, in primary contexts.
        let stream = unsafe { Stream::<ANY>::from_raw(null_mut(), stream) }?;
        // SAFETY: the caller vouches for the tensor, and PyTorch frees it in stream order.
        let mut x = unsafe { stream.borrow_raw_mut(x, len) }?;
        let world = WORLD.get(&stream)?.ok_or_else(|| handle::error("call `join` first"))?;
        stream.try_run(|gpu| gpu.nccl(world)?.all_reduce_in_place(&mut x, Reduction::Sum))
    };
    report(queue())
}
