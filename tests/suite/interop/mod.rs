//! Living with cudarc, C++ kernels and other owners of contexts, streams and memory.

mod borrowing;
mod external_graphs;
mod ffi;
mod glue;
pub mod ownership;
mod per_thread;
mod raw_memory;
mod raw_streams;

use std::sync::Arc;

use affinity_core::cudarc::driver::CudaContext;
use affinity_core::cudarc::driver::sys::{CUcontext, CUstream};
use affinity_core::{Device, Result, Stream};

use crate::common::{add, stall};

pub fn cases() -> Vec<crate::harness::Case> {
    [
        borrowing::cases,
        external_graphs::cases,
        ffi::cases,
        glue::cases,
        per_thread::cases,
        ownership::cases,
        raw_memory::cases,
        raw_streams::cases,
    ]
    .into_iter()
    .flat_map(|cases| cases())
    .collect()
}

/// A stall that work on another stream overtakes unless it waits, in microseconds.
const SHORT: u32 = 2000;
/// One that a [`SHORT`] stall on another stream does not make up for.
const LONG: u32 = 6000;

fn handles<const N: usize>(device: &Device<N>) -> Result<(CUcontext, CUstream)> {
    device.run(|gpu| gpu.with_raw(|raw| Ok((raw.context(), raw.stream()))))
}

/// A stream of ours, adopted as if it were someone else's. The result must not outlive it.
fn adopted<const N: usize>(owner: &Device<N>) -> Result<Stream<N>> {
    let (context, stream) = handles(owner)?;
    // SAFETY: a slot keeps its context for good, and each caller keeps the stream.
    unsafe { Stream::from_raw(context, stream) }
}

/// Loads the kernels, as loading may wait for the device and so hide a missing wait.
fn warm_up<const N: usize>(device: &Device<N>) -> Result<()> {
    device.run(|gpu| {
        stall(gpu, 0)?;
        add(gpu, 1, &mut gpu.zeros(1)?)?;
        gpu.synchronize()
    })
}

/// The driver's number for slot 0's GPU. It is read from the map, so that no slot is opened.
fn first_gpu() -> u16 {
    let map = std::env::var("AFFINITY_DEVICES").expect("only this variable puts the suite on GPUs");
    map.split(',').next().unwrap().trim().parse().unwrap()
}

/// A new cudarc object for slot 0's primary context. It has no streams yet, and is left bound.
fn cudarc_context(tracking: bool) -> Arc<CudaContext> {
    let context = CudaContext::new(first_gpu().into()).unwrap();
    if !tracking {
        // SAFETY: in these cases cudarc uses each slice on that slice's own stream only.
        unsafe { context.disable_event_tracking() };
    }
    context
}
