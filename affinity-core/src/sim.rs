//! <span class="stab portability">feature <code>sim</code></span>
//! Steering and questioning the simulator, from your own tests.
//!
//! Ask for it with `AFFINITY_DEVICES=sim:4`, or [`configure`](crate::configure)`("sim:4")`. It is
//! stricter than hardware: it refuses a resource used under the wrong device or after its free,
//! and reports a missing wait between streams or a use of unwritten memory. A kernel runs on an
//! interpreter that checks its accesses, races and barriers, beside its host body if it has one.
//! A mistake in the one, or a panic in the other, loses the device, as a fault does on a GPU.
//!
//! ```
//! use affinity_core::{Device, sim};
//!
//! affinity_core::configure("sim:2")?;
//! let device = Device::<1>::open()?;
//! let (x, calls) = sim::record_calls(|| device.run(|gpu| gpu.zeros::<f32>(8)));
//! assert_eq!(x?.len(), 8);
//! assert!(calls.contains(&"cuMemsetAsync"));
//! assert_eq!(sim::contexts(), [1]);
//! assert!(sim::violations().is_empty());
//! # Ok::<(), affinity_core::Error>(())
//! ```

use crate::driver::sim::{FOREIGN, Sim, calls, world};
use crate::driver::{Context, Driver};
use crate::registry;
use crate::{Device, Result};

/// Whether this process's devices are simulated. It fixes the device map, as first use does.
pub fn is_active() -> bool {
    registry::map().is_ok_and(|map| map.driver.host().is_some())
}

/// Makes a slot current on this thread, or nothing, and does not restore: what foreign code does.
/// It works on real GPUs too.
///
/// # Panics
/// If the slot cannot be opened, or the driver refuses.
#[track_caller]
pub fn set_current(slot: Option<usize>) {
    let switch = || -> Result<()> {
        let context = match slot {
            Some(slot) => Device::pick(slot)?.queue().slot.context,
            None => Context::NONE,
        };
        // SAFETY: an open slot keeps its context for good.
        unsafe { registry::map()?.driver.set_current(context) }
    };
    if let Err(error) = switch() {
        panic!("sim::set_current({slot:?}) failed: {error}");
    }
}

/// Makes a context current on this thread that stands for another library's own.
///
/// # Panics
/// If the devices are not simulated.
#[track_caller]
pub fn set_foreign_current() {
    assert!(
        is_active(),
        "a simulated foreign context needs simulated devices; set AFFINITY_DEVICES=sim:2"
    );
    // SAFETY: the simulator takes any context.
    if let Err(error) = unsafe { Sim.set_current(FOREIGN) } {
        panic!("sim::set_foreign_current failed: {error}");
    }
}

/// Whether the context of [`set_foreign_current`] is current on this thread.
pub fn is_foreign_current() -> bool {
    Sim.current().is_ok_and(|context| context == FOREIGN)
}

/// The slots that have ever had a context, in order.
pub fn contexts() -> Vec<usize> {
    world().gpus.iter().filter(|(_, gpu)| gpu.had_context).map(|(&slot, _)| slot).collect()
}

/// Everything that the simulator has refused so far, also where a `Drop` could not say so.
pub fn violations() -> Vec<String> {
    [world().violations.clone(), crate::base::lock_order::breaches()].concat()
}

/// A line for each allocation, stream, event, graph and library handle that is alive. Compare two
/// lists to find a leak. Open devices keep a few streams, events and staging chunks for reuse.
pub fn live_resources() -> Vec<String> {
    world().inventory()
}

/// Runs `work`, and lists the driver and library calls that this thread made in it, under NVIDIA's
/// names, such as `cuLaunchKernel`.
pub fn record_calls<R>(work: impl FnOnce() -> R) -> (R, Vec<&'static str>) {
    calls::record(None, work)
}

/// As [`record_calls`], but the call at `index` in that list fails and has no effect.
///
/// To try every failure of a workload, count up from zero until the list is no longer than `index`. Run the
/// workload once before each try, as a first use makes calls that later uses do not.
/// A call that fails in a `Drop` is tried again, and its error comes from the device's next
/// [`synchronize`](Device::synchronize).
pub fn fail_call<R>(index: usize, work: impl FnOnce() -> R) -> (R, Vec<&'static str>) {
    calls::record(Some(index), work)
}

/// Sets how much memory a simulated device has. Each starts with 2 GiB, taken from the host only
/// as it is used.
pub fn set_memory_limit(slot: usize, bytes: usize) {
    world().gpu(slot).memory_limit = bytes;
}

/// Sets whether simulated devices can reach each other's memory directly. They start so. A pair of
/// devices settles the question at its first [`fetch`](Device::fetch).
pub fn set_peer_access(available: bool) {
    world().system.no_peer_access = !available;
}

/// Sets whether direct copies between simulated devices succeed and write nothing, as with some
/// drivers and mainboards. Copies through the host still arrive.
pub fn set_broken_peer_access(broken: bool) {
    world().system.broken_peer_access = broken;
}

/// Sets whether the simulated driver supports `cuMemHostRegister`, which pins memory. It starts so.
pub fn set_host_register(available: bool) {
    world().system.no_host_register = !available;
}

/// Sets whether simulated devices read pageable host memory by themselves, after the call that queued
/// the copy has returned. They start without that. Call it before a device is opened.
///
/// # Panics
/// If a device has been opened.
#[track_caller]
pub fn set_pageable_access(available: bool) {
    let mut world = world();
    let is_unused = world.gpus.values().all(|gpu| !gpu.had_context);
    assert!(is_unused, "call sim::set_pageable_access before any device is opened");
    world.system.pageable_access = available;
}

/// Sets the CUDA version of the simulated driver, which then refuses PTX and cubins that are too new
/// for it. At the start it takes any.
pub fn set_driver_version(major: u32, minor: u32) {
    world().system.driver_version = Some((major, minor));
}

/// Sets whether another library is capturing a graph in CUDA's global mode, as PyTorch does. The
/// calls that would break that capture are then refused, on every device.
pub fn set_foreign_capture(running: bool) {
    world().system.foreign_capture = running;
}

/// Sets whether the kernels that have a host body run too, from their next launch on. A result that
/// differs from the body's loses the device. Until this is called, `AFFINITY_COMPARE_HOST_BODIES` decides, and by default
/// each kernel runs that can.
pub fn set_compare_host_bodies(compare: bool) {
    world().system.compares_host_bodies = Some(compare);
}

/// Sets how many instructions the warps of one block may execute in all, in the launches from now on.
/// A kernel that needs more is taken to be endless. Until this is called, the limit is
/// `AFFINITY_INSTRUCTION_LIMIT`, or 20 million.
pub fn set_instruction_limit(instructions: u64) {
    world().system.instruction_limit = Some(instructions);
}

/// Allocates memory on a simulated device as another library would, for
/// [`borrow_raw`](Device::borrow_raw): from the default pool like cudarc, or from no pool like
/// PyTorch. It is never freed.
pub fn foreign_memory(slot: usize, bytes: usize, pooled: bool) -> Result<*mut u8> {
    #[expect(clippy::cast_possible_truncation, reason = "CUDA needs a 64-bit host")]
    let pointer = |address| std::ptr::without_provenance_mut(address as usize);
    world().allocate_foreign(slot, bytes, pooled).map(pointer)
}

/// Sets whether the simulated devices opened from now on have stream-ordered pools. They start so.
pub fn set_memory_pools(available: bool) {
    world().system.no_pools = !available;
}

/// Destroys everything on a simulated device, as foreign code does with `cudaDeviceReset`.
pub fn reset(slot: usize) {
    world().reset(slot);
}
