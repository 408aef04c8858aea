//! `with_raw`, the way out to C++ kernels.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::Command;

use affinity_core::__private::{Arg, Launcher, call_launcher};
use affinity_core::{ANY, Bound, Device, ErrorKind, Raw, Result, Stream, current_device, sim};

use super::{LONG, SHORT, first_gpu, warm_up};
use crate::common::{add, first, on_new_thread, refused, second, stall};
use crate::harness::{Outcome, cases, transcript};

cases![
    the_context_is_current_inside_and_restored_after: TWO,
    a_buffer_of_another_run_time_device_is_refused: TWO,
    uses_are_ordered_however_the_closure_ends,
    a_write_waits_for_a_raw_read,
    an_nvcc_library_runs_in_the_slots_context: GPU | TWO | ALONE,
    a_launch_that_fails_in_an_nvcc_library_is_an_error: GPU | ALONE,
];

/// The stream of a `with_raw`, on which a case queues work as foreign code would.
fn foreign_stream<const N: usize>(raw: &Raw<'_, N>) -> Result<Stream<N>> {
    // SAFETY: each case drops it inside the closure.
    unsafe { Stream::from_raw(raw.context(), raw.stream()) }
}

fn the_context_is_current_inside_and_restored_after() -> Outcome {
    on_new_thread(|| {
        second().run(|outer| {
            first().run(|_| {
                outer.with_raw(|_| {
                    assert_eq!(current_device(), Some(1));
                    Ok(())
                })?;
                assert_eq!(current_device(), Some(0));
                Result::<()>::Ok(())
            })?;
            outer.with_raw(|_| {
                sim::set_current(Some(0));
                Ok(())
            })?;
            assert_eq!(current_device(), Some(1));
            Ok(())
        })
    })
}

fn a_buffer_of_another_run_time_device_is_refused() -> Outcome {
    let mut x = Device::<ANY>::pick(0)?.run(|gpu| gpu.zeros::<u32>(1))?;
    Device::pick(1)?.run(|gpu| {
        let phrases = ["on device 0", "runs on device 1"];
        refused(gpu.with_raw(|raw| raw.read(&x)), ErrorKind::WrongDevice, &phrases);
        refused(gpu.with_raw(|raw| raw.write(&mut x)), ErrorKind::WrongDevice, &phrases);
    });
    Ok(())
}

fn uses_are_ordered_however_the_closure_ends() -> Outcome {
    let (ours, theirs) = (first().new_stream()?, first().new_stream()?);
    warm_up(&ours)?;
    let endings: [fn() -> Result<()>; 3] = [
        || Ok(()),
        || Device::pick(ANY).map(drop),
        || std::panic::resume_unwind(Box::new("after the launch")),
    ];
    for (index, ending) in endings.into_iter().enumerate() {
        let mut x = ours.run(|gpu| gpu.zeros::<u32>(8))?;
        ours.run(|gpu| stall(gpu, LONG).and_then(|()| gpu.fill(&mut x, 5)))?;
        let launch = |gpu: &Device<0, Bound>| {
            gpu.with_raw(|raw| {
                let (stream, pointer) = (foreign_stream(raw)?, raw.write(&mut x)?);
                // SAFETY: `with_raw` lends the eight elements for work on this stream.
                let mut y = unsafe { stream.borrow_raw_mut(pointer, 8) }?;
                stream.run(|gpu| stall(gpu, SHORT).and_then(|()| add(gpu, 1, &mut y)))?;
                ending()
            })
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| theirs.run(launch)));
        assert_eq!(outcome.ok().map(|ended| ended.is_ok()), [Some(true), Some(false), None][index]);
        assert_eq!(ours.run(|gpu| gpu.download(&x))?, [6; 8]);
    }
    Ok(())
}

fn a_write_waits_for_a_raw_read() -> Outcome {
    let (ours, theirs) = (first().new_stream()?, first().new_stream()?);
    let (mut x, mut y) = (ours.run(|gpu| gpu.upload(&[4_u32]))?, ours.run(|gpu| gpu.zeros(1))?);
    theirs.run(|gpu| {
        gpu.with_raw(|raw| {
            let (stream, from, to) = (foreign_stream(raw)?, raw.read(&x)?, raw.write(&mut y)?);
            // SAFETY: `with_raw` lends both elements for work on this stream.
            let (from, mut to) =
                unsafe { (stream.borrow_raw(from, 1)?, stream.borrow_raw_mut(to, 1)?) };
            stream.run(|gpu| stall(gpu, LONG).and_then(|()| gpu.copy(&from, &mut to)))
        })
    })?;
    ours.run(|gpu| gpu.zero(&mut x))?;
    assert_eq!(ours.run(|gpu| gpu.download(&y))?, [4]);
    Ok(())
}

type LaunchAddOne =
    unsafe extern "C" fn(*mut u32, u32, *mut c_void, i32, extern "C" fn() -> i32, *mut i32) -> i32;

/// Builds `runtime.cu` with the `static` or the `shared` CUDA runtime, and loads it for good.
fn build_library(
    runtime: &str,
) -> Result<(&'static libloading::Library, PathBuf), Box<dyn std::error::Error + Send + Sync>> {
    let folder =
        std::env::temp_dir().join(format!("affinity-nvcc-{runtime}-{}", std::process::id()));
    std::fs::create_dir_all(&folder)?;
    std::fs::write(folder.join("runtime.cu"), include_str!("runtime.cu"))?;
    let build = |nvcc| {
        let options = ["-shared", "-Xcompiler=-fPIC", "-arch=native", "-o", "runtime.so"];
        Command::new(nvcc)
            .args(options)
            .args(["-cudart", runtime, "-Xlinker=-rpath=/usr/local/cuda/lib64", "runtime.cu"])
            .current_dir(&folder)
            .output()
    };
    let output = build("nvcc").or_else(|_| build("/usr/local/cuda/bin/nvcc"));
    let output = output.map_err(|error| format!("this case needs nvcc on the PATH: {error}"))?;
    assert!(output.status.success(), "{}", transcript(&output));
    // SAFETY: the library only registers its kernel as it loads.
    let library =
        Box::leak(Box::new(unsafe { libloading::Library::new(folder.join("runtime.so")) }?));
    Ok((library, folder))
}

fn an_nvcc_library_runs_in_the_slots_context() -> Outcome {
    extern "C" fn current_slot() -> i32 {
        current_device().and_then(|slot| slot.try_into().ok()).unwrap_or(-1)
    }

    let ((library, folder), stream) = (build_library("static")?, second().new_stream()?);
    std::fs::remove_dir_all(folder)?;
    // SAFETY: this is the function's signature in runtime.cu.
    let launch = *unsafe { library.get::<LaunchAddOne>("launch_add_one") }?;
    let mut y = second().run(|gpu| gpu.upload(&[7_u32; 1000]))?;
    // The second call comes after the library has chosen a device for itself.
    for _ in 0..2 {
        let mut seen = [-1; 2];
        stream.run(|gpu| {
            let status = gpu.with_raw(|raw| {
                let (y, stream) = (raw.write(&mut y)?, raw.stream().cast());
                // SAFETY: `y` has 1000 elements, `seen` has two, and the launch goes to our stream.
                Ok(unsafe {
                    launch(y, 1000, stream, first_gpu().into(), current_slot, seen.as_mut_ptr())
                })
            });
            assert_eq!(current_device(), Some(1), "`cudaSetDevice` outlived the call");
            status.map(|status| assert_eq!(status, 0, "the library's `cudaError_t`"))
        })?;
        assert_eq!(seen, [1, 0], "the slots current at the launch and after `cudaSetDevice`");
        assert_eq!(current_device(), None);
    }
    assert_eq!(second().run(|gpu| gpu.download(&y))?, [9; 1000]);
    Ok(())
}

/// The suite is linked without nvcc, so this does by hand what `#[launchers]` generates.
fn a_launch_that_fails_in_an_nvcc_library_is_an_error() -> Outcome {
    type InLayers = unsafe extern "C" fn(*mut u32, u32, usize);
    for runtime in ["static", "shared"] {
        let (library, folder) = build_library(runtime)?;
        // SAFETY: only its address is taken.
        let address = *unsafe { library.get("add_one_in_layers") }?;
        let launcher = &*Box::leak(Box::new(Launcher::new(
            "add_one_in_layers",
            Some(address),
            [true, false],
            None,
        )));
        first().run(|gpu| -> Outcome {
            let mut y = gpu.zeros::<u32>(1)?;
            // SAFETY: this is its signature in runtime.cu, and at most one thread writes the one element.
            let mut call = |layers: u32| unsafe {
                call_launcher(gpu.idle(), launcher, [Arg::write(&mut y)], None, |call| {
                    call.function::<InLayers>()(call.next_argument(), layers, call.stream());
                })
            };
            call(1)?;
            refused(call(65536), ErrorKind::Kernel, &["`add_one_in_layers` failed", "(invalid "]);
            // SAFETY: as above, and the launch fails. It leaves an error that is not the next call's.
            unsafe { launcher.function::<InLayers>()?(std::ptr::null_mut(), 65536, 0) };
            call(1)?;
            assert_eq!(gpu.download(&y)?, [2], "with the {runtime} runtime");
            Ok(())
        })?;
        std::fs::remove_dir_all(folder)?;
    }
    Ok(())
}
