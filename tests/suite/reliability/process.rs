//! Faults, forks, resets, exits and exhaustion, each in a process of its own.

use std::panic::catch_unwind;

use affinity_core::cudarc::driver::sys;
use affinity_core::{Device, DeviceVec, ErrorKind, Result, sim};

use crate::common::{STAGED, add, fault, first, refused, second, stall};
use crate::harness::{Outcome, cases, child, transcript};

cases![
    a_case_that_hangs_is_named,
    hang: PROGRAM,
    a_fault_loses_the_device_and_drops_stay_quiet: ALONE,
    a_fault_on_one_device_spares_another: SIM,
    garbage_fetched_from_a_faulting_device_is_reported: TWO | ALONE,
    garbage_is_followed_from_device_to_device: SIM,
    a_forked_child_is_refused_and_drops_quietly: ALONE,
    a_foreign_reset_is_noticed: ALONE,
    memory_runs_out_and_comes_back: GREEDY,
    exit_with_everything_alive_is_clean,
    exit_with_everything_alive: PROGRAM,
];

/// A buffer that two streams have used, and one of everything else that has a `Drop`.
fn in_use() -> Result<(DeviceVec<0, u32>, impl Send)> {
    let (stream, mut x) = (first().new_stream()?, first().run(|gpu| gpu.upload(&[1, 2]))?);
    let rest = stream.run(|gpu| {
        add(gpu, 1, &mut x)?;
        pollster::block_on(gpu.download_async(&x))?;
        // This starts the copy threads, and leaves chunks on the bus.
        gpu.upload(&vec![0_u8; STAGED])?;
        let graph = gpu.capture(|gpu| add(gpu, 1, &mut x))?;
        gpu.blas()?.scal(2.0, &mut gpu.zeros::<f32>(2)?)?;
        Result::<_>::Ok((graph, gpu.new_event()?, gpu.download_pinned(&x, gpu.pinned(2)?)?))
    })?;
    Ok((x, (stream, rest)))
}

/// Asserts that each sort of operation on device 0 fails in this way.
fn everything_is_refused(x: &mut DeviceVec<0, u32>, kind: ErrorKind, why: &str) {
    first().run(|gpu| {
        refused(gpu.download(x), kind, &[why]);
        refused(add(gpu, 1, x), kind, &[why]);
        refused(gpu.zeros::<u8>(1), kind, &[why]);
        refused(gpu.new_stream(), kind, &[why]);
        refused(gpu.with_raw(|_| Ok(())), kind, &[why]);
        refused(gpu.blas().and_then(|blas| blas.scal(2.0_f32, &mut x.cast_mut()?)), kind, &[why]);
        refused(pollster::block_on(gpu.synchronize_async()), kind, &[why]);
    });
}

fn a_fault_loses_the_device_and_drops_stay_quiet() -> Outcome {
    let (mut x, rest) = in_use()?;
    let lost = "device 0 is lost until the process restarts: a kernel faulted";
    refused(
        first().run(|gpu| fault(gpu).and_then(|()| gpu.synchronize())),
        ErrorKind::DeviceLost,
        &[lost],
    );
    everything_is_refused(&mut x, ErrorKind::DeviceLost, lost);
    drop((x, rest));
    Ok(())
}

fn a_fault_on_one_device_spares_another() -> Outcome {
    let mut x = second().run(|gpu| gpu.upload(&[1]))?;
    let copy = first().run(|gpu| fault(gpu).and_then(|()| gpu.fetch(&x)))?;
    refused(first().run(Device::synchronize), ErrorKind::DeviceLost, &["`fault`"]);
    second().run(|gpu| {
        refused(gpu.fetch(&copy), ErrorKind::DeviceLost, &["device 0"]);
        add(gpu, 1, &mut x)?;
        assert_eq!(gpu.download(&x)?, [2]);
        Ok(())
    })
}

fn garbage_fetched_from_a_faulting_device_is_reported() -> Outcome {
    let mut x = first().run(|gpu| gpu.upload(&[1]))?;
    first().run(|gpu| add(gpu, 0, &mut x))?;
    let mut y = second().run(|gpu| gpu.fetch(&x))?;
    first().run(|gpu| {
        stall(gpu, 100_000).and_then(|()| fault(gpu)).and_then(|()| add(gpu, 41, &mut x))
    })?;
    let fetched = second().run(|gpu| gpu.fetch_into(&x, &mut y).and_then(|()| gpu.download(&y)));
    refused(fetched, ErrorKind::DeviceLost, &["is lost until the process restarts"]);
    Ok(())
}

fn garbage_is_followed_from_device_to_device() -> Outcome {
    let (third, fourth) = (Device::<2>::open()?, Device::<3>::open()?);
    let mut x = first().run(|gpu| gpu.upload(&[1]))?;
    let early =
        fourth.run(|gpu| gpu.fetch(&x).and_then(|early| gpu.synchronize().map(|()| early)))?;
    first().run(|gpu| fault(gpu).and_then(|()| add(gpu, 41, &mut x)))?;
    let y = second().run(|gpu| gpu.fetch(&x))?;
    let z = third.run(|gpu| gpu.fetch(&y))?;

    let why = ["may hold garbage that it fetched: device 0 is lost"];
    refused(third.run(|gpu| gpu.download(&z)), ErrorKind::DeviceLost, &why);
    refused(second().run(|gpu| gpu.download(&y)), ErrorKind::DeviceLost, &why);
    refused(fourth.run(|gpu| gpu.fetch(&x)), ErrorKind::DeviceLost, &["device 0"]);
    assert_eq!(fourth.run(|gpu| gpu.download(&early))?, [1]);
    Ok(())
}

fn a_forked_child_is_refused_and_drops_quietly() -> Outcome {
    let (device, (mut x, rest)) = (first(), in_use()?);
    let pinned = device.run(|gpu| gpu.pin(vec![3, 4]))?;
    let forked = device.run(|gpu| {
        // SAFETY: the child only runs the checks below, and leaves through `exit`.
        let forked = unsafe { libc::fork() };
        if forked == 0 {
            refused(add(gpu, 1, &mut x), ErrorKind::Process, &["forked", "std::process::Command"]);
        }
        forked
    });
    if forked == 0 {
        refused(Device::<0>::open(), ErrorKind::Process, &["forked"]);
        refused(
            device.try_run(|gpu| gpu.download(&x)),
            ErrorKind::Process,
            &["device 0 could not be bound", "forked"],
        );
        assert!(
            catch_unwind(|| device.run(|_| ()))
                .unwrap_err()
                .downcast::<String>()
                .unwrap()
                .contains("forked")
        );
        assert_eq!(pinned.into_vec(), [3, 4]);
        drop((x, rest));
        std::process::exit(42);
    }
    let mut status = 0;
    // SAFETY: the call writes one `int`.
    assert_eq!(unsafe { libc::waitpid(forked, &raw mut status, 0) }, forked);
    assert!(libc::WIFEXITED(status) && libc::WEXITSTATUS(status) == 42, "status {status}");
    assert_eq!(device.run(|gpu| gpu.download(&x))?, [2, 3]);
    Ok(())
}

fn a_foreign_reset_is_noticed() -> Outcome {
    let ((mut x, rest), pinned) = (in_use()?, first().run(|gpu| gpu.pin(vec![3, 4]))?);
    if sim::is_active() {
        sim::reset(0);
    } else {
        // SAFETY: no call is under way. The second call starts a new context, with the old handle.
        first().run(|_| unsafe {
            let (mut gpu, mut context) = (0, std::ptr::null_mut());
            sys::cuCtxGetDevice(&raw mut gpu).result()?;
            sys::cuDevicePrimaryCtxReset_v2(gpu).result()?;
            sys::cuDevicePrimaryCtxRetain(&raw mut context, gpu).result()
        })?;
    }
    everything_is_refused(&mut x, ErrorKind::DeviceLost, "other code reset it");
    assert_eq!(pinned.into_vec(), [3, 4]);
    drop((x, rest));
    Ok(())
}

fn memory_runs_out_and_comes_back() -> Outcome {
    sim::set_memory_limit(0, 64 << 20);
    first().run(|gpu| {
        let block = gpu.total_memory() / 16;
        let mut held = Vec::new();
        let error = loop {
            match gpu.scratch::<u8>(block) {
                Ok(buffer) => held.push(buffer),
                failed => {
                    break refused(
                        failed,
                        ErrorKind::OutOfMemory,
                        &["device 0 is out of memory", "drop some buffers"],
                    );
                }
            }
        };
        assert!((2..=16).contains(&held.len()), "{} blocks, then: {error}", held.len());
        held.truncate(held.len() - 2);
        let mut large = gpu.scratch::<u8>(block + block / 2)?;
        gpu.fill(&mut large, 7)?;
        assert_eq!(gpu.download(&large.slice(large.len() - 2..))?, [7, 7]);
        Ok(())
    })
}

fn exit_with_everything_alive() -> Outcome {
    thread_local!(static KEPT: std::cell::OnceCell<Box<dyn Send>> = const { std::cell::OnceCell::new() });
    let keep = || KEPT.with(|kept| drop(kept.set(Box::new(in_use().unwrap()))));
    keep();
    std::thread::spawn(keep).join().unwrap();

    let (ready, started) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let _held = in_use().unwrap();
        first().new_stream().unwrap().run(|gpu| {
            stall(gpu, 300_000).unwrap();
            ready.send(()).unwrap();
            drop(pollster::block_on(gpu.synchronize_async()));
            loop {
                std::thread::park();
            }
        })
    });
    Ok(started.recv()?)
}

fn exit_with_everything_alive_is_clean() -> Outcome {
    let output = child("reliability::process::exit_with_everything_alive").output()?;
    assert!(output.status.success() && output.stderr.is_empty(), "{}", transcript(&output));
    Ok(())
}

fn hang() -> Outcome {
    loop {
        std::thread::park();
    }
}

fn a_case_that_hangs_is_named() -> Outcome {
    let output =
        child("reliability::process::hang").env(crate::harness::HANG_VARIABLE, "0").output()?;
    assert!(
        !output.status.success()
            && transcript(&output).contains("reliability::process::hang hangs")
    );
    Ok(())
}
