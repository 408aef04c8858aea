//! Allocations that move between cudarc and us, and cudarc's contexts as slots.

use std::ptr::null_mut;
use std::sync::Arc;

use affinity_core::cudarc::driver::sys::CUcontext;
use affinity_core::cudarc::driver::{CudaContext, CudaSlice, DevicePtr};
use affinity_core::{ANY, Device, DeviceVec, ErrorKind, current_device, sim};

use super::{LONG, SHORT, cudarc_context, first_gpu, handles, warm_up};
use crate::common::{add, first, refused, second, stall};
use crate::harness::{Outcome, cases, child, transcript};

cases![
    memory_moves_both_ways: GPU | ALONE,
    memory_moves_both_ways_without_a_pool: GPU,
    taking_over_waits_for_a_dropped_stream: GPU | ALONE,
    each_context_is_a_device_of_its_own: GPU | TWO | ALONE,
];

fn memory_moves_both_ways() -> Outcome {
    warm_up(first())?;
    let ours = first().new_stream()?;
    for (tracking, created) in [(true, true), (true, false), (false, true), (false, false)] {
        let context = cudarc_context(tracking);
        let stream = if created { context.new_stream()? } else { context.default_stream() };
        let reader = if tracking && created { context.new_stream()? } else { stream.clone() };
        let (fives, mut slice) = (stream.clone_htod(&[5_u32; 64])?, stream.alloc_zeros(64)?);
        let (address, empty) = (slice.device_ptr(&stream).0, stream.alloc_zeros::<u32>(0)?);
        let (unwanted, fresh) =
            (stream.alloc_zeros::<u8>(64)?, ours.run(|gpu| gpu.upload(&[5; 64]))?);
        Device::<0>::from_cudarc(&stream)?.run(|gpu| stall(gpu, LONG))?;
        stream.memcpy_dtod(&fives, &mut slice)?;

        sim::set_current(None);
        let taken = first().take_cudarc(slice)?;
        for (mut x, expected_address) in [(taken, Some(address)), (fresh, None)] {
            sim::set_current(None);
            ours.run(|gpu| stall(gpu, SHORT).and_then(|()| add(gpu, 1, &mut x)))?;
            let slice = x.into_cudarc(&stream)?;
            assert_eq!(current_device(), None);
            assert_eq!(reader.clone_dtoh(&slice)?, [6; 64], "{tracking} {created}");
            assert!(expected_address.is_none_or(|address| address == slice.device_ptr(&stream).0));
        }

        sim::set_current(None);
        drop(first().take_cudarc(unwanted)?);
        let empty = first().take_cudarc(empty)?.into_cudarc(&stream)?;
        assert_eq!((empty.len(), current_device()), (0, None));
        // A free that failed, or came twice, shows here.
        context.synchronize()?;
        drop(empty);
        context.check_err()?;
        first().run(Device::synchronize)?;
    }
    a_graphs_buffer_is_refused()
}

fn a_graphs_buffer_is_refused() -> Outcome {
    let stream = cudarc_context(true).default_stream();
    let mut x = first().run(|gpu| gpu.zeros::<u32>(4))?;
    let mut graph = first().run(|gpu| gpu.capture(|gpu| add(gpu, 1, &mut x)))?;
    let mut error = refused(x.into_cudarc(&stream), ErrorKind::Capture, &["drop the graph first"]);
    let x: DeviceVec<0, u32> = error.recover().unwrap();
    first().run(|gpu| gpu.replay(&mut graph))?;
    drop(graph);
    assert_eq!(stream.clone_dtoh(&x.into_cudarc(&stream)?)?, [1; 4]);

    // This one is a part of the graph's memory, which cudarc could not free.
    let mut kept = None;
    first().run(|gpu| {
        let mut graph = gpu.capture(|gpu| add(gpu, 1, kept.insert(gpu.zeros(1 << 20)?)))?;
        gpu.replay(&mut graph)
    })?;
    let slice = kept.unwrap().into_cudarc(&stream)?;
    assert!(stream.clone_dtoh(&slice)?.iter().all(|&value| value == 1));
    drop(slice);
    stream.context().check_err()?;
    Ok(())
}

fn memory_moves_both_ways_without_a_pool() -> Outcome {
    let mut command = child("interop::ownership::memory_moves_both_ways");
    let output = command.env("AFFINITY_MEMORY_POOL", "off").output()?;
    assert!(output.status.success(), "{}", transcript(&output));
    Ok(())
}

fn taking_over_waits_for_a_dropped_stream() -> Outcome {
    warm_up(first())?;
    let (context, ours) = (cudarc_context(true), first().new_stream()?);
    let (own, other) = (context.default_stream(), context.new_stream()?);
    let (fives, mut slice) = (own.clone_htod(&[5_u32; 64])?, own.alloc_zeros::<u32>(64)?);
    Device::<0>::from_cudarc(&other)?.run(|gpu| stall(gpu, LONG))?;
    other.memcpy_dtod(&fives, &mut slice)?;
    drop(other);
    assert!(!context.is_managing_stream_synchronization());
    let x = ours.take_cudarc(slice)?;
    assert_eq!(ours.run(|gpu| gpu.download(&x))?, [5; 64]);
    Ok(())
}

/// cudarc's object for a context on slot 0's GPU, which it destroys when the last clone drops.
pub fn wrap(context: CUcontext) -> Arc<CudaContext> {
    // SAFETY: the context is live, and has no other owner.
    unsafe { CudaContext::from_raw_context(first_gpu().into(), first_gpu().into(), context) }
        .unwrap()
}

/// Only some of cudarc's version features can make a context.
pub fn create_context() -> CUcontext {
    type Create = unsafe extern "C" fn(*mut CUcontext, u32, i32) -> u32;
    let mut context = null_mut();
    // SAFETY: the driver is loaded already, and this is the function's signature in cuda.h.
    unsafe {
        let driver = libloading::Library::new("libcuda.so.1").unwrap();
        assert_eq!(
            driver.get::<Create>("cuCtxCreate_v2").unwrap()(
                &raw mut context,
                0,
                first_gpu().into()
            ),
            0
        );
    }
    context
}

fn each_context_is_a_device_of_its_own() -> Outcome {
    let stream = cudarc_context(true).new_stream()?;
    let (x, spare) = (stream.clone_htod(&[1_u32, 2])?, stream.clone_htod(&[3_u32])?);
    let y = second().run(|gpu| gpu.upload(&[4_u32]))?;

    sim::set_current(Some(1));
    let phrases = ["on device 0", "runs on device 1"];
    refused(second().borrow_cudarc(&x), ErrorKind::WrongDevice, &phrases);
    let mut error = refused(second().take_cudarc(x), ErrorKind::WrongDevice, &phrases);
    let x: CudaSlice<u32> = error.recover().unwrap();
    drop(second().take_cudarc(spare));
    let phrases = ["on device 1", "runs on device 0"];
    let mut error = refused(y.into_cudarc(&stream), ErrorKind::WrongDevice, &phrases);
    let y: DeviceVec<1, u32> = error.recover().unwrap();
    assert_eq!(current_device(), Some(1));
    assert_eq!(stream.clone_dtoh(&x)?, [1, 2]);

    let address = x.device_ptr(&stream).0 as *const u32;
    // SAFETY: the driver is only asked about the address.
    let too_long = unsafe { first().borrow_raw(address, 1 << 45) };
    refused(too_long, ErrorKind::LengthMismatch, &["35184372088832 elements", "room for"]);

    // Two slots on one GPU: only there does the second slot have a context of that GPU.
    if first().pci_address() == second().pci_address() {
        let stream = wrap(handles(second())?.0).default_stream();
        assert_eq!(stream.clone_dtoh(&y.into_cudarc(&stream)?)?, [4]);
    }

    let (mapped, context) = (Device::all()?.len(), wrap(create_context()));
    let z = context.default_stream().clone_htod(&[8_u32])?;
    let device = Device::<ANY>::from_cudarc_context(&context)?;
    assert_eq!((device.slot(), Device::all()?.len()), (mapped, mapped));
    let mut z = device.take_cudarc(z)?;
    drop(context);
    device.run(|gpu| add(gpu, 1, &mut z))?;
    assert_eq!(device.run(|gpu| gpu.download(&z))?, [9], "the context outlives cudarc's hold");
    Ok(())
}
